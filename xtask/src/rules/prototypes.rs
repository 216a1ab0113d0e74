//! The helpers' prototypes: each variable of the type `struct bpf_func_proto`.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};

use super::{Generator, Rows, Tree, c};

pub(super) const GENERATOR: Generator = Generator {
    file: "prototypes.txt",
    header: "\
# Each struct bpf_func_proto, by its name less bpf_ and _proto.
#
# The value has the result, the arguments, and then the flags that are set. A type is
# BASE|FLAG...:STRUCT#SIZE, with the names of include/linux/bpf.h less RET_ and ARG_.
",
    rows,
};

const FLAGS: [&str; 3] = ["gpl_only", "pkt_access", "might_sleep"];

/// Returns the key of the prototype in `variable`.
pub(super) fn key(variable: &str) -> String {
    variable.trim_start_matches("bpf_").replace("_proto", "")
}

fn rows(tree: &Tree) -> Result<Rows> {
    let header = tree.read("include/linux/bpf.h")?;
    let enums = ["bpf_arg_type", "bpf_return_type"].map(|name| c::enumerators(&header, name));
    let aliases = (enums.into_iter().flatten())
        .filter_map(|(name, value)| Some((name, value.filter(|value| value.contains('|'))?)));
    let names = Names {
        aliases: aliases.collect(),
        id_header: tree.read("include/linux/btf_ids.h")?,
        code: &tree.code,
    };
    // Before there was `might_sleep`, a switch gave these only to sleepable programs.
    let guarded = tree.code.split("sleepable ? &").skip(1).filter_map(|rest| {
        let variable = c::leading_word(rest);
        (rest[variable.len()..].starts_with(" : NULL")).then_some(variable)
    });
    let guarded: Vec<_> = guarded.collect();

    let mut rows = Rows::new();
    for (variable, body) in c::variables(&tree.code, "bpf_func_proto") {
        let places = ["ret", "arg1", "arg2", "arg3", "arg4", "arg5"];
        let types = places.map(|place| names.describe(body, place));
        let types = types.into_iter().collect::<Result<Vec<_>>>();
        let mut words = types.with_context(|| format!("cannot read {variable}"))?;
        while words.pop_if(|word| word == "DONTCARE").is_some() {}
        let is_set = |flag: &&str| {
            c::member(body, flag) == Some("true")
                || (*flag == "might_sleep" && guarded.contains(&variable))
        };
        words.extend(FLAGS.into_iter().filter(is_set).map(str::to_owned));
        rows.insert(key(variable), words.join(" "));
    }
    Ok(rows)
}

/// What the names in a prototype stand for.
struct Names<'a> {
    /// The types that combine a base type with flags.
    aliases: HashMap<&'a str, &'a str>,
    id_header: String,
    code: &'a str,
}

impl Names<'_> {
    /// Returns the type of the result or of an argument.
    fn describe(&self, body: &str, place: &str) -> Result<String> {
        let member = |suffix| c::member(body, &format!("{place}_{suffix}"));
        let zero = match place {
            "ret" => "RET_INTEGER",
            _ => "ARG_DONTCARE",
        };
        let names = c::words(member("type").unwrap_or(zero));
        let names = names.flat_map(|name| c::words(self.aliases.get(name).unwrap_or(&name)));
        let base = |name: &'_ str| ["ARG_", "RET_"].iter().any(|it| name.starts_with(it));
        let mut names: Vec<_> = names.map(|name| (!base(name), name)).collect();
        names.sort_unstable();
        names.dedup();
        let names = (names.iter()).map(|&(is_flag, name)| if is_flag { name } else { &name[4..] });

        let mut text = Vec::from_iter(names).join("|");
        if let Some(id) = member("btf_id").and_then(|id| id.strip_prefix('&')) {
            let name = self.btf_type(id);
            text += &format!(":{}", name.with_context(|| format!("{id} is unknown"))?);
        }
        if let Some(size) = member("size") {
            text += &format!("#{}", size_of_type(size)?);
        }
        Ok(text)
    }

    /// Returns the struct whose id is in `list[index]`, or in a variable.
    fn btf_type(&self, place: &str) -> Option<&str> {
        let (list, index) = place.split_once('[').unwrap_or((place, "0"));
        let index = c::leading_word(index);
        // net/ipv4/bpf_tcp_ca.c looks this one up when it starts.
        if list == "tcp_sock_id" {
            return Some("tcp_sock");
        }
        let Ok(index) = index.parse::<usize>() else {
            return c::between(&self.id_header, &format!("({index}, "), ")");
        };
        let single = c::between(self.code, &format!("_SINGLE({list}, struct,"), ")");
        single.map(str::trim).or_else(|| {
            let entries = c::between(self.code, &format!("BTF_ID_LIST({list})"), "\n\n")?;
            Some(c::calls(entries, "BTF_ID").get(index)?[1])
        })
    }
}

fn size_of_type(expression: &str) -> Result<u32> {
    Ok(match c::between(expression, "sizeof(", ")") {
        Some("u32") => 4,
        Some("u64" | "s64") => 8,
        Some("struct iphdr" | "struct tcphdr") => 20,
        Some("struct ipv6hdr") => 40,
        _ => bail!("the value of {expression} is unknown"),
    })
}
