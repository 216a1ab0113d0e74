//! The numbers of helpers and map types, from include/uapi/linux/bpf.h.

use anyhow::Result;

use super::{Generator, Rows, Tree, c};

pub(super) const GENERATOR: Generator = Generator {
    file: "ids.txt",
    header: "# The number of each helper and map type.\n",
    rows,
};

fn rows(tree: &Tree) -> Result<Rows> {
    let header = tree.read("include/uapi/linux/bpf.h")?;
    let helpers = c::words_after(&header, "\tFN(").map(|name| format!("helper.{name}"));
    let maps = c::enumerators(&header, "bpf_map_type").into_iter();
    let maps = (maps.filter(|(_, alias)| alias.is_none()))
        .filter_map(|(name, _)| name.strip_prefix("BPF_MAP_TYPE_"))
        .map(|name| format!("map.{}", name.trim_end_matches("_DEPRECATED")));
    let numbered = helpers.enumerate().chain(maps.enumerate());
    Ok(numbered.map(|(id, key)| (key, id.to_string())).collect())
}
