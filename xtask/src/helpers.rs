//! Derives from the kernel's source which BPF helpers each program type may call.
//!
//! The kernel decides that in functions named `*_func_proto`. Each is a switch over helper ids that
//! falls back on other such functions. The table keeps that structure.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::{files, workspace};

const TABLE: &str = "probe-user/crates/releases/src/helpers/helpers.txt";
const FOLDERS: [&str; 4] = ["kernel/bpf", "kernel/trace", "net", "drivers/media/rc"];
const HEADER: &str = "\
# Which helpers each type of program may call. `cargo xtask helpers` derives it from Linux's source.
#
# A line lists what one of the kernel's functions allows. A word that ends in _func_proto stands for
# that function's line. !NAME is refused, NAME?OPTION needs CONFIG_OPTION, and NAME@A,B is only for
# those attach types.
";

/// Writes the table for these series and their source trees. Helper and map type ids come from the
/// last tree.
pub fn write(trees: &[(String, PathBuf)]) -> Result<()> {
    let (_, newest) = trees.last().context("give at least one SERIES=FOLDER")?;
    let mut table = format!("{HEADER}\n{}", id_lists(newest)?);
    for (series, tree) in trees {
        write!(table, "\n[{series}]\n{}", rules(tree)?)?;
    }
    files::write(&workspace::root().join(TABLE), table)
}

/// Returns the table's lines that list helpers and map types by id, and the GPL-only helpers.
fn id_lists(tree: &Path) -> Result<String> {
    let header = strip_comments(&files::read_text(&tree.join("include/uapi/linux/bpf.h"))?);
    let helpers: Vec<_> = words_after(&header, "\tFN(").collect();
    let maps = between(&header, "enum bpf_map_type {", "};").context("no enum bpf_map_type")?;
    let maps = maps.lines().filter(|line| !line.contains('='));
    let maps = maps.filter_map(|line| words_after(line, "\tBPF_MAP_TYPE_").next());
    let maps: Vec<_> = (maps.map(|name| name.trim_end_matches("_DEPRECATED"))).collect();

    let source = read_sources(tree)?;
    let needs_gpl = |name: &&str| {
        let start = format!("struct bpf_func_proto bpf_{name}_proto = {{");
        let flag = between(&source, &start, "};").and_then(|body| between(body, ".gpl_only", ","));
        flag.is_some_and(|flag| flag.ends_with("true"))
    };
    let gpl: Vec<_> = helpers.iter().copied().filter(needs_gpl).collect();
    let [helpers, maps, gpl] = [helpers, maps, gpl].map(|names| names.join(" "));
    Ok(format!("helpers = {helpers}\ngpl = {gpl}\nmaps = {maps}\n"))
}

fn rules(tree: &Path) -> Result<String> {
    let source = read_sources(tree)?;
    let types = files::read_text(&tree.join("include/linux/bpf_types.h"))?;
    let types = types.lines().filter_map(|line| {
        let (name, rest) = line
            .strip_prefix("BPF_PROG_TYPE(BPF_PROG_TYPE_")?
            .split_once(", ")?;
        Some((name, leading_word(rest)))
    });
    let (mut text, mut wanted) = (String::new(), Vec::new());
    for (name, owner) in types.chain([("tcp_congestion_ops", "bpf_tcp_ca")]) {
        let operations = between(&source, &format!(" {owner}_verifier_ops = {{"), "};");
        if let Some(function) = operations.and_then(|body| between(body, ".get_func_proto", ",")) {
            let function = function.trim_start_matches(['=', ' ', '\t']);
            writeln!(text, "{name} = {function}")?;
            wanted.push(function.to_owned());
        }
    }
    let mut functions = BTreeMap::new();
    while let Some(function) = wanted.pop() {
        if let Entry::Vacant(entry) = functions.entry(function) {
            let body = function_body(&source, entry.key())
                .with_context(|| format!("no {}", entry.key()))?;
            let fallbacks = fallbacks(body);
            let words = [cases(body), fallbacks.clone()].concat();
            wanted.extend(fallbacks);
            entry.insert(words.join(" "));
        }
    }
    for (function, words) in functions {
        writeln!(text, "{function} = {words}")?;
    }
    Ok(text)
}

fn read_sources(tree: &Path) -> Result<String> {
    let mut all = String::new();
    for folder in FOLDERS {
        let mut sources = files::walk(&tree.join(folder))?;
        sources.retain(|file| files::has_extension(file, "c"));
        sources.sort();
        for file in sources {
            let text = String::from_utf8_lossy(&files::read(&file)?).into_owned();
            if text.contains("bpf_func_proto") {
                all += &strip_comments(&text);
            }
        }
    }
    Ok(all)
}

/// Returns the body of the function's longest definition, since any others are weak stubs.
fn function_body<'a>(source: &'a str, function: &str) -> Option<&'a str> {
    let start = format!("{function}(enum bpf_func_id");
    let bodies = source.match_indices(&start).filter_map(|(at, _)| {
        let is_whole_name = source[..at].ends_with(['\n', ' ', '*']);
        let rest = source[at..].split_once(')')?.1.strip_prefix("\n{")?;
        Some(rest.split_once("\n}")?.0).filter(|_| is_whole_name)
    });
    bodies.max_by_key(|body| body.len())
}

fn fallbacks(body: &str) -> Vec<String> {
    let calls = body.match_indices("_func_proto(func_id").map(|(at, _)| {
        let before = body[..at].trim_end_matches(is_identifier_char);
        leading_word(&body[before.len()..]).to_owned()
    });
    // Each iterator adds helpers of its own, through a pointer.
    let calls = calls.filter(|name| name != "bpf_iter_get_func_proto");
    calls.collect::<BTreeSet<_>>().into_iter().collect()
}

fn cases(body: &str) -> Vec<String> {
    const CASE: &str = "case BPF_FUNC_";
    let found = body.match_indices(CASE).map(|(at, _)| {
        let name = leading_word(&body[at + CASE.len()..]);
        let is_label = |line: &&str| line.contains(CASE) || line.starts_with('#');
        let lines = body[at..].lines().skip_while(is_label);
        let action: Vec<_> = lines.take_while(|line| line.starts_with("\t\t")).collect();
        let action = action.join(" ").replace('\t', "");
        if action == "return NULL;" {
            return format!("!{name}");
        }
        let options = open_ifdefs(&body[..at]).map(|option| format!("?{option}"));
        format!(
            "{name}{}{}",
            options.collect::<String>(),
            attach_types(&action)
        )
    });
    found.collect()
}

/// Returns the config options of the `#ifdef`s that are open at the end of `text`.
fn open_ifdefs(text: &str) -> impl Iterator<Item = &str> {
    let mut open = Vec::new();
    for line in text.lines() {
        if line.starts_with("#if") {
            open.push(line.strip_prefix("#ifdef CONFIG_").map(leading_word));
        } else if line.starts_with("#endif") {
            open.pop();
        } else if line.starts_with("#el") {
            open.pop();
            open.push(None);
        }
    }
    open.into_iter().flatten()
}

/// Returns `@A,B` if a case is restricted to those attach types in a form that this recognises, and
/// an empty string otherwise.
fn attach_types(action: &str) -> String {
    let test = "prog->expected_attach_type == BPF_";
    let is_plain_test = [format!("return {test}"), format!("if ({test}")]
        .iter()
        .any(|start| action.starts_with(start))
        && action.ends_with("NULL;");
    let types: Vec<_> = if action.starts_with("switch (prog->expected_attach_type)")
        && action.ends_with("default: return NULL; }")
    {
        words_after(action, "case BPF_").collect()
    } else if is_plain_test {
        words_after(action, test).collect()
    } else {
        let refusal = "if (prog->expected_attach_type != BPF_";
        action
            .strip_prefix(refusal)
            .map(leading_word)
            .into_iter()
            .collect()
    };
    if types.is_empty() {
        return String::new();
    }
    format!("@{}", types.join(","))
}

fn strip_comments(text: &str) -> String {
    let mut pieces = text.split("/*");
    let first = pieces.next().unwrap_or_default();
    let rest = pieces.filter_map(|piece| Some(piece.split_once("*/")?.1));
    std::iter::once(first).chain(rest).collect()
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

fn words_after<'a>(text: &'a str, start: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(start).skip(1).map(leading_word)
}

fn leading_word(text: &str) -> &str {
    &text[..text.len() - text.trim_start_matches(is_identifier_char).len()]
}

fn is_identifier_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn switch_cases_are_parsed_with_their_conditions() {
        let body = "\tswitch (func_id) {\n\
                    \tcase BPF_FUNC_one:\n\tcase BPF_FUNC_two:\n\t\treturn NULL;\n\
                    #ifdef CONFIG_INET\n\tcase BPF_FUNC_three:\n\t\treturn &three;\n#endif\n\
                    \tcase BPF_FUNC_four:\n\t\treturn prog->expected_attach_type == BPF_A ?\n\
                    \t\t\t&four : NULL;\n\
                    \tdefault:\n\t\treturn base_func_proto(func_id);\n\t}";
        assert_eq!(cases(body), ["!one", "!two", "three?INET", "four@A"]);
        assert_eq!(fallbacks(body), ["base_func_proto"]);
    }
}
