//! Which helpers each program type may call, and with which prototype.
//!
//! The kernel decides that in functions named `*_func_proto`. Each is a switch over helper ids that
//! falls back on other such functions. The table keeps that structure.

use anyhow::{Result, ensure};

use super::{Generator, Rows, Tree, c, prototypes};

pub(super) const GENERATOR: Generator = Generator {
    file: "switches.txt",
    header: "\
# Which helpers each type of program may call. A switch is a function SWITCH_func_proto.
#
# PROGRAM_TYPE and SWITCH have the switches to ask, in order; * stands for the switch's own cases.
# SWITCH.HELPER has the prototypes that the case returns, or none if it refuses the helper.
# ?OPTION needs CONFIG_OPTION, @A,B holds only for those attach types, and @!A,B for all others.
",
    rows,
};

const CASE: &str = "case BPF_FUNC_";
const ATTACH_TYPE_IS: &str = "prog->expected_attach_type == BPF_";

fn rows(tree: &Tree) -> Result<Rows> {
    let types = tree.read("include/linux/bpf_types.h")?;
    let types = c::calls(&types, "BPF_PROG_TYPE");
    let types = (types.iter()).map(|it| (it[0].trim_start_matches("BPF_PROG_TYPE_"), it[1]));
    let operations = c::variables(&tree.code, "bpf_verifier_ops");

    let iterators = c::variables(&tree.code, "bpf_iter_reg").into_iter();
    let of_iterators = iterators.filter_map(|(_, body)| c::member(body, "get_func_proto"));
    let of_iterators: Vec<_> = of_iterators.collect();

    let (mut rows, mut pending) = (Rows::new(), Vec::new());
    for (name, owner) in types.chain([("tcp_congestion_ops", "bpf_tcp_ca")]) {
        let variable = format!("{owner}_verifier_ops");
        let found = operations.iter().find(|(name, _)| *name == variable);
        if let Some(function) = found.and_then(|(_, body)| c::member(body, "get_func_proto")) {
            rows.insert(name.into(), key(function).into());
            pending.push(function);
        }
    }
    while let Some(function) = pending.pop() {
        if rows.contains_key(key(function)) {
            continue;
        }
        let body = tree.function(function)?;
        let (order, callees) = order(body, &of_iterators);
        rows.insert(key(function).into(), order.join(" "));
        pending.extend(callees);
        for case in cases(body) {
            let returned = returned(tree, &case)?;
            let is_refusal = case.action == "return NULL;";
            ensure!(
                is_refusal || !returned.is_empty(),
                "{function}() has no prototype for {}",
                case.helper
            );
            let key = format!("{}.{}", key(function), case.helper);
            let value = [returned, conditions(&case)].concat().join(" ");
            rows.entry(key).or_insert(value);
        }
    }
    Ok(rows)
}

fn key(function: &str) -> &str {
    function.trim_end_matches("_func_proto")
}

/// Returns the words of a switch's own line, and the functions that it falls back on.
fn order<'a>(body: &'a str, of_iterators: &[&'a str]) -> (Vec<String>, Vec<&'a str>) {
    let mut steps = Vec::from_iter(body.find(CASE).map(|at| (at, "*".to_owned())));
    let mut callees = Vec::new();
    for (at, _) in body.match_indices("_func_proto(func_id") {
        let callee = c::trailing_word(&body[..at + "_func_proto".len()]);
        let line_before = body[..at].rsplit('\n').nth(1).unwrap_or_default();
        let guard = c::words_after(line_before, ATTACH_TYPE_IS).map(|name| format!("@{name}"));
        let guard: String = guard.collect();
        // That one calls the switch of the program's own iterator, through a pointer.
        let targets = match callee {
            "bpf_iter_get_func_proto" => of_iterators,
            _ => &[callee],
        };
        for &target in targets {
            if !callees.contains(&target) {
                steps.push((at, format!("{}{guard}", key(target))));
                callees.push(target);
            }
        }
    }
    steps.sort();
    (steps.into_iter().map(|(_, word)| word).collect(), callees)
}

struct Case<'a> {
    helper: &'a str,
    options: Vec<&'a str>,
    /// The statements, on one line.
    action: String,
}

fn cases(body: &str) -> impl Iterator<Item = Case<'_>> {
    body.match_indices(CASE).map(|(at, _)| {
        let lines = body[at..].lines();
        let lines = lines.filter(|line| !line.starts_with('#') && !line.trim().is_empty());
        let lines = lines.skip_while(|line| line.contains(CASE));
        let action: Vec<_> = lines.take_while(|line| line.starts_with("\t\t")).collect();
        let action: Vec<_> = action.iter().map(|line| line.trim()).collect();
        Case {
            helper: c::leading_word(&body[at + CASE.len()..]),
            options: c::open_ifdefs(&body[..at]).collect(),
            action: action.join(" "),
        }
    })
}

/// Returns the prototypes that a case returns, itself or through a getter.
fn returned(tree: &Tree, case: &Case<'_>) -> Result<Vec<String>> {
    let mut found = Vec::new();
    let mut add = |code: &str| {
        let variables = c::words_after(code, "&").filter(|name| name.contains("_proto"));
        found.extend(variables.map(prototypes::key));
    };
    add(&case.action);
    for (at, _) in case.action.match_indices("_proto(") {
        let getter = tree.function(c::trailing_word(&case.action[..at + "_proto".len()]))?;
        match cases(getter).find(|inner| inner.helper == case.helper) {
            Some(inner) => add(&inner.action),
            None => add(getter),
        }
    }
    found.dedup();
    Ok(found)
}

fn conditions(case: &Case<'_>) -> Vec<String> {
    let options = case.options.iter().map(|option| format!("?{option}"));
    options.chain(attach_types(&case.action)).collect()
}

/// Returns `@A,B` or `@!A,B` if a case depends on the attach type in a form that this recognises.
fn attach_types(action: &str) -> Option<String> {
    let is_switch = action.starts_with("switch (prog->expected_attach_type)");
    let is_test = ["return ", "if ("]
        .iter()
        .any(|start| action.starts_with(&format!("{start}{ATTACH_TYPE_IS}")));
    let labels = || Vec::from_iter(c::words_after(action, "case BPF_")).join(",");
    if is_switch && action.ends_with("default: return NULL; }") {
        Some(format!("@{}", labels()))
    } else if is_switch && action.contains(": return NULL; default: return &") {
        Some(format!("@!{}", labels()))
    } else if is_test && action.ends_with("NULL;") {
        let types: Vec<_> = c::words_after(action, ATTACH_TYPE_IS).collect();
        Some(format!("@{}", types.join(",")))
    } else {
        let rest = action.strip_prefix("if (prog->expected_attach_type != BPF_")?;
        Some(format!("@{}", c::leading_word(rest)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BODY: &str = "\tif (prog->expected_attach_type == BPF_B) {\n\
                        \t\tfound = first_func_proto(func_id);\n\t}\n\
                        \tswitch (func_id) {\n\
                        \tcase BPF_FUNC_one:\n\tcase BPF_FUNC_two:\n\t\treturn NULL;\n\
                        #ifdef CONFIG_INET\n\tcase BPF_FUNC_three:\n\t\treturn &three;\n#endif\n\
                        \tcase BPF_FUNC_four:\n\t\treturn prog->expected_attach_type == BPF_A ?\n\
                        \t\t\t&four : NULL;\n\
                        \tdefault:\n\t\treturn base_func_proto(func_id);\n\t}";

    #[test]
    fn cases_are_parsed_with_their_conditions() {
        let cases =
            cases(BODY).map(|case| format!("{}{}", case.helper, conditions(&case).concat()));
        assert_eq!(
            Vec::from_iter(cases),
            ["one", "two", "three?INET", "four@A"]
        );
    }

    #[test]
    fn fallbacks_keep_their_order_and_their_guards() {
        assert_eq!(order(BODY, &[]).0, ["first@B", "*", "base"]);
    }
}
