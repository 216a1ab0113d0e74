//! The kfunc sets, and the hooks that they are registered with.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};

use super::{Generator, Rows, Tree, c};

pub(super) const GENERATOR: Generator = Generator {
    file: "kfuncs.txt",
    header: "\
# The kfuncs. hook.PROGRAM_TYPE has the hook whose kfuncs that type may call, besides COMMON's.
#
# A kfunc has HOOK,...:FLAG|... for each combination of KF_ flags that it is registered with.
# HOOK? has a filter function. The hook FMODRET has the functions that fmod_ret may attach to.
",
    rows,
};

fn rows(tree: &Tree) -> Result<Rows> {
    let Ok(switch) = tree.function("bpf_prog_type_to_kfunc_hook") else {
        return Ok(Rows::new());
    };
    let hooks = hooks(switch);
    let is_trust_default = !tree
        .read("include/linux/btf.h")?
        .contains("KF_TRUSTED_ARGS");
    let is_release_trusted = tree.code.contains("KF_TRUSTED_ARGS) || is_kfunc_release(");

    let mut kfuncs = BTreeMap::<_, BTreeMap<String, BTreeSet<String>>>::new();
    for file in &tree.files {
        let variables = c::variables(file, "btf_kfunc_id_set");
        for (hook, variable) in registrations(file, &hooks) {
            let found = variables.iter().find(|(name, _)| *name == variable);
            let (_, body) = found.with_context(|| format!("there is no {variable}"))?;
            let set = c::member(body, "set").with_context(|| format!("{variable} has no set"))?;
            let filter = c::member(body, "filter").map_or("", |_| "?");
            for (name, mut flags) in members(tree, file, set.trim_start_matches('&'))? {
                let is_trusted =
                    is_trust_default || (is_release_trusted && flags.contains("RELEASE"));
                if is_trusted && hook != "FMODRET" {
                    flags.insert("TRUSTED_ARGS");
                }
                let flags = Vec::from_iter(flags).join("|");
                let hooks = kfuncs.entry(name).or_default().entry(flags).or_default();
                hooks.insert(format!("{hook}{filter}"));
            }
        }
    }
    let kfuncs = kfuncs.into_iter().map(|(name, uses)| {
        let word = |(flags, hooks)| format!("{}:{flags}", Vec::from_iter(hooks).join(","));
        let words: Vec<_> = uses.into_iter().map(word).collect();
        (name, words.join(" "))
    });
    let hooks = (hooks.iter()).map(|(name, hook)| (format!("hook.{name}"), (*hook).to_owned()));
    Ok(kfuncs.chain(hooks).collect())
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

/// Returns the functions of a set, with their flags.
fn members<'a>(tree: &Tree, file: &'a str, set: &str) -> Result<Vec<(String, BTreeSet<&'a str>)>> {
    let body = c::between(file, &format!("_START({set})"), &format!("_END({set})"));
    let body = body.with_context(|| format!("there is no set {set}"))?;
    let mut members = Vec::new();
    for entry in c::calls(body, "BTF_ID_FLAGS") {
        let flags = entry.get(2).map(|flags| c::words_after(flags, "KF_"));
        let flags: BTreeSet<_> = flags.into_iter().flatten().collect();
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
}
