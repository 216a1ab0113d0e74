//! The kfunc sets, and the hooks that they are registered with.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};

use super::{Generator, Rows, Tree, c};

pub(super) const GENERATOR: Generator = Generator {
    file: "kfuncs.txt",
    header: "\
# The kfuncs, with the names of their flags less KF_.
#
# kfunc.NAME has SET:FLAG|... for each set that has the kfunc.
# set.SET has the hooks that the set is registered with, ? if it has a filter function, and +TYPE for
# each program type that the filter always admits. fmod_ret attaches to the sets of the hook FMODRET.
# hook.TYPE has the hook whose sets that type of program may call, besides those of COMMON.
# flag.BIT has the flag with that number.
# trusted has the flag that implies TRUSTED_ARGS, or * if that is the default.
",
    rows,
};

fn rows(tree: &Tree) -> Result<Rows> {
    let Ok(switch) = tree.function("bpf_prog_type_to_kfunc_hook") else {
        return Ok(Rows::new());
    };
    let hooks = hooks(switch);
    let mut words = BTreeMap::<String, BTreeSet<String>>::new();
    for file in &tree.files {
        let variables = c::variables(file, "btf_kfunc_id_set");
        for (hook, variable) in registrations(file, &hooks) {
            let found = variables.iter().find(|(name, _)| *name == variable);
            let (_, body) = found.with_context(|| format!("there is no {variable}"))?;
            let set = c::member(body, "set").with_context(|| format!("{variable} has no set"))?;
            let set = set.trim_start_matches('&');
            let uses = words.entry(format!("set.{set}")).or_default();
            uses.insert(hook.into());
            if let Some(filter) = c::member(body, "filter") {
                let admitted = c::function_body(file, filter).map(admitted_types);
                uses.extend(admitted.into_iter().flatten().chain(["?".into()]));
            }
            for (name, flags) in members(tree, file, set)? {
                let sets = words.entry(format!("kfunc.{name}")).or_default();
                sets.insert(format!("{set}:{flags}"));
            }
        }
    }
    let words = (words.into_iter()).map(|(key, words)| (key, Vec::from_iter(words).join(" ")));
    let hooks = (hooks.iter()).map(|(name, hook)| (format!("hook.{name}"), (*hook).to_owned()));
    Ok(words.chain(hooks).chain(flags(tree)?).collect())
}

fn flags(tree: &Tree) -> Result<Rows> {
    let header = tree.read("include/linux/btf.h")?;
    let bits = header.split("#define KF_").skip(1).filter_map(|rest| {
        let bit = c::between(rest.lines().next()?, "(1 << ", ")")?;
        Some((format!("flag.{bit}"), c::leading_word(rest).to_owned()))
    });
    let mut rows: Rows = bits.collect();
    if !header.contains("KF_TRUSTED_ARGS") {
        rows.insert("trusted".into(), "*".into());
    } else if tree.code.contains("KF_TRUSTED_ARGS) || is_kfunc_release(") {
        rows.insert("trusted".into(), "RELEASE".into());
    }
    Ok(rows)
}

/// Returns the hook of each program type.
fn hooks(switch: &str) -> BTreeMap<&str, &str> {
    let arms = switch.split(';').filter_map(|arm| {
        let hook = c::words_after(arm, "return BTF_KFUNC_HOOK_").next()?;
        Some(c::words_after(arm, "case BPF_PROG_TYPE_").map(move |name| (name, hook)))
    });
    arms.flatten().collect()
}

/// Returns the hook and the `struct btf_kfunc_id_set` of each registration in `file`.
fn registrations<'a>(file: &'a str, hooks: &BTreeMap<&str, &'a str>) -> Vec<(&'a str, &'a str)> {
    let kfuncs = c::calls(file, "register_btf_kfunc_id_set").into_iter();
    let kfuncs = kfuncs.filter_map(|arguments| {
        let hook = hooks.get(arguments[0].strip_prefix("BPF_PROG_TYPE_")?)?;
        Some((*hook, arguments.get(1)?.strip_prefix('&')?))
    });
    let fmodret = c::calls(file, "register_btf_fmodret_id_set").into_iter();
    let fmodret = fmodret.filter_map(|it| Some(("FMODRET", it[0].strip_prefix('&')?)));
    kfuncs.chain(fmodret).collect()
}

/// Returns `+TYPE` for each program type that a filter admits before it can refuse anything.
fn admitted_types(filter: &str) -> Vec<String> {
    let start = filter.split("return -").next().unwrap_or_default();
    let tests = start.split("prog->type == BPF_PROG_TYPE_");
    let tests = tests.clone().zip(tests.skip(1));
    let admitted = tests.filter_map(|(before, rest)| {
        let name = c::leading_word(rest);
        let is_alone = !before.trim_end().ends_with("&&");
        (is_alone && rest[name.len()..].starts_with(")\n\t\treturn 0;")).then(|| format!("+{name}"))
    });
    admitted.collect()
}

/// Returns the functions of a set, with their flags.
fn members(tree: &Tree, file: &str, set: &str) -> Result<Vec<(String, String)>> {
    let body = c::between(file, &format!("_START({set})"), &format!("_END({set})"));
    let body = body.with_context(|| format!("there is no set {set}"))?;
    let mut members = Vec::new();
    for entry in c::calls(body, "BTF_ID_FLAGS") {
        let flags = entry.get(2).map(|flags| c::words_after(flags, "KF_"));
        let flags: BTreeSet<_> = flags.into_iter().flatten().collect();
        let flags = Vec::from_iter(flags).join("|");
        if body.contains("XDP_METADATA_KFUNC_xxx") {
            let header = tree.read("include/net/xdp.h")?;
            let names = c::words_after(&header, "bpf_xdp_metadata_rx_");
            let names = names.map(|name| format!("bpf_xdp_metadata_rx_{name}"));
            members.extend(names.map(|name| (name, flags.clone())));
        } else {
            members.push((entry[1].to_owned(), flags));
        }
    }
    ensure!(!members.is_empty(), "the set {set} is empty");
    Ok(members)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_is_registered_with_the_hook_of_its_program_type() {
        let hooks = hooks(
            "case BPF_PROG_TYPE_TRACING:\ncase BPF_PROG_TYPE_LSM:\nreturn BTF_KFUNC_HOOK_TRACING;",
        );
        let file = "register_btf_kfunc_id_set(BPF_PROG_TYPE_LSM,\n\t&one);\n\
                    register_btf_fmodret_id_set(&two);";
        let expected = [("TRACING", "one"), ("FMODRET", "two")];
        assert_eq!(registrations(file, &hooks), expected);
    }

    #[test]
    fn a_filter_admits_only_the_types_that_it_tests_first_and_alone() {
        let test = |name| format!("prog->type == BPF_PROG_TYPE_{name})\n\t\treturn 0;");
        let [a, b, c] = ["A", "B", "C"].map(test);
        let filter = format!("if (x || {a} if (y && {b} if (z) return -EACCES; if ({c}");
        assert_eq!(admitted_types(&filter), ["+A"]);
    }
}
