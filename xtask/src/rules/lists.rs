//! The lists of functions, hooks, map types and members that the kernel restricts programs by.

use anyhow::{Context, Result};

use super::{Generator, Rows, Tree, c};

pub(super) const GENERATOR: Generator = Generator {
    file: "lists.txt",
    header: "\
# LIST is there if the kernel has that list, and LIST.NAME if NAME is on it. Most are BTF id sets.
#
# sleepable_maps: the map types that a sleepable program may use.
# sleepable_iterators: the iterators that a sleepable program may attach to.
# iterators_with_helpers: those that add helpers of their own.
# raw_tp_null_args: a digit for each argument, which is 1 if it may be null and 2 if it may be an errno.
# supported.OPS, unsupported.OPS: the members of a struct_ops that take a program, or that take none.
",
    rows,
};

const ID_SETS: [&str; 9] = [
    "bool_lsm_hooks",
    "bpf_lsm_disabled_hooks",
    "btf_allowlist_d_path",
    "btf_id_deny",
    "btf_non_sleepable_error_inject",
    "btf_sleepable_lsm_hooks",
    "noreturn_deny",
    "sleepable_lsm_hooks",
    "untrusted_lsm_hooks",
];

fn rows(tree: &Tree) -> Result<Rows> {
    let mut lists = Vec::new();
    for set in ID_SETS {
        let [start, end] = ["START", "END"].map(|word| format!("BTF_SET_{word}({set})"));
        if let Some(body) = c::between(&tree.code, &start, &end) {
            let names = c::calls(body, "BTF_ID").into_iter().map(|it| it[1]);
            lists.push((set.to_owned(), names.collect()));
        }
    }
    lists.push(("sleepable_maps".into(), sleepable_maps(tree)?));
    lists.extend(iterators(tree));
    lists.extend(struct_ops_members(tree)?);

    let keys = lists.into_iter().flat_map(|(list, names)| {
        let members: Vec<_> = names.iter().map(|name| format!("{list}.{name}")).collect();
        members.into_iter().chain([list])
    });
    let rows = keys.map(|key| (key, String::new()));
    Ok(rows.chain(null_arguments(tree)?).collect())
}

/// Reads entries such as `{ "NAME", 0x1 | 0x200 }`, in which each argument has a digit.
fn null_arguments(tree: &Tree) -> Result<Vec<(String, String)>> {
    let entries = c::between(&tree.code, "raw_tp_null_args[] = {", "};").unwrap_or_default();
    let row = |entry: &str| {
        let mut words = c::words(entry);
        let name = words
            .next()
            .context("raw_tp_null_args has an empty entry")?;
        let mut mask = 0;
        for word in words {
            mask |= u64::from_str_radix(word.trim_start_matches("0x"), 16)?;
        }
        Ok((
            format!("raw_tp_null_args.{name}"),
            format!("{mask:x}").chars().rev().collect(),
        ))
    };
    entries.split('{').skip(1).map(row).collect()
}

type List<'a> = (String, Vec<&'a str>);

fn sleepable_maps(tree: &Tree) -> Result<Vec<&str>> {
    let switch = tree.function("map_needs_no_rcu").ok().or_else(|| {
        let (_, rest) = tree.code.split_once("int check_map_prog_compatibility(")?;
        c::between(rest, "switch (map->map_type)", "default:")
    });
    let switch = switch.context("the map types for sleepable programs have moved")?;
    Ok(c::words_after(switch, "case BPF_MAP_TYPE_").collect())
}

fn iterators(tree: &Tree) -> [List<'_>; 2] {
    let all = c::variables(&tree.code, "bpf_iter_reg");
    let targets = |is_listed: fn(&str) -> bool| {
        let listed = all.iter().filter(|(_, body)| is_listed(body));
        let targets = listed.filter_map(|(_, body)| c::member(body, "target"));
        targets.map(|name| name.trim_matches('"')).collect()
    };
    let may_sleep =
        |body: &str| body.contains("BPF_ITER_RESCHED") && !body.contains("BPF_ITER_NOSLEEP");
    let has_helpers = |body: &str| body.contains(".get_func_proto");
    [
        ("sleepable_iterators".into(), targets(may_sleep)),
        ("iterators_with_helpers".into(), targets(has_helpers)),
    ]
}

/// A member takes a program if it has a CFI stub. Before those, the exceptions were listed.
fn struct_ops_members(tree: &Tree) -> Result<Vec<List<'_>>> {
    let mut lists = Vec::new();
    for (_, body) in c::variables(&tree.code, "bpf_struct_ops") {
        let (Some(kind), Some(stubs)) = (c::member(body, "name"), c::member(body, "cfi_stubs"))
        else {
            continue;
        };
        let (kind, stubs) = (kind.trim_matches('"'), stubs.trim_start_matches('&'));
        let mut variables = c::variables(&tree.code, kind).into_iter();
        let found = variables.find(|(name, _)| *name == stubs);
        let (_, members) = found.with_context(|| format!("there is no {stubs}"))?;
        let members = c::words_after(members, "\t.").collect();
        lists.push((format!("supported.{kind}"), members));
    }
    let exceptions = c::between(&tree.code, "u32 unsupported_ops[] = {", "};");
    let exceptions = c::calls(exceptions.unwrap_or_default(), "offsetof");
    if let Some(first) = exceptions.first() {
        let list = format!("unsupported.{}", c::trailing_word(first[0]));
        lists.push((list, exceptions.iter().map(|it| it[1]).collect()));
    }
    Ok(lists)
}
