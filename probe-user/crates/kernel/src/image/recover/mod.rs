//! Recovers the config, kallsyms, tracefs's lists and the rules for eBPF programs from
//! a kernel's image and its modules.
//!
//! Each list is complete or missing: a failed consistency check drops it, and nothing is guessed.

mod bpf_rules;
mod events;
mod functions;
mod kallsyms;
mod memory;
mod module;
mod word;

use std::{collections::HashSet, fmt::Write as _, io::Read as _};

use memchr::memmem;

pub use self::{events::Lists, memory::Image, module::from_module};
use self::{kallsyms::Table, memory::Memory};
use crate::{
    arch::Arch,
    archive::Compression,
    evidence::{Evidence, aliases},
};

/// Real configs are under 1 MiB.
const MAX_CONFIG_BYTES: u64 = 16 << 20;

pub fn from_image(image: &Image<'_>) -> Lists {
    let mut lists = Lists::from_iter(config(image.bytes).map(|text| (Evidence::Config, text)));
    let Some(table) = Table::find(image.bytes, image.big_endian) else {
        return lists;
    };
    let mut kallsyms = String::new();
    for symbol in table
        .symbols
        .iter()
        .filter(|symbol| !symbol.name.is_empty())
    {
        let _ = writeln!(kallsyms, "0 {} {}", symbol.class, symbol.name);
    }
    lists.push((Evidence::Kallsyms, kallsyms));

    // The rules for the rest differ by architecture, and these two are tested against booted kernels.
    if matches!(image.arch, Some(Arch::Amd64 | Arch::Arm64))
        && let Some(memory) = Memory::new(image, &table)
    {
        let functions = functions::traceable(&memory);
        let mut rules = bpf_rules::read(&memory).unwrap_or_default();
        if let Some(functions) = &functions {
            let listed: HashSet<_> = functions.lines().collect();
            rules += &aliases::lines(memory.functions(), |name| listed.contains(name));
        }
        lists.extend((!rules.is_empty()).then_some((Evidence::BpfRules, rules)));
        lists.extend(functions.map(|text| (Evidence::AvailableFilterFunctions, text)));
        lists.extend(
            events::all(&memory)
                .iter()
                .flat_map(|events| events::to_lists(events)),
        );
    }
    lists
}

/// Returns the built-in config that `/proc/config.gz` serves, if the kernel has one.
fn config(bytes: &[u8]) -> Option<String> {
    const MARK: &[u8] = b"IKCFG_ST";
    let start = memmem::find(bytes, &[MARK, b"\x1f\x8b"].concat())? + MARK.len();
    let decoder = Compression::Gzip.first_stream(&bytes[start..]).ok()?;
    let text = std::io::read_to_string(decoder.take(MAX_CONFIG_BYTES)).ok()?;
    (text.contains("\nCONFIG_") && (text.len() as u64) < MAX_CONFIG_BYTES).then_some(text)
}
