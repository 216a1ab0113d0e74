//! Converts a `System.map` to the lines that `/proc/kallsyms` would have for vmlinux.

use anyhow::{Context as _, Result};

use super::{raw_config::RawConfig, symbol::SymbolFormat};
use crate::text;

/// The rules are those of `symbol_valid` in the kernel's `scripts/kallsyms.c`. FileData is listed only
/// with `CONFIG_KALLSYMS_ALL`, so it is left out unless `config` shows that option.
pub fn to_kallsyms(map: &[u8], config: RawConfig<'_>) -> Result<Vec<u8>> {
    let has_data = config.is_set("KALLSYMS_ALL");
    let text = text::as_str(map)?;
    let mut list = String::with_capacity(text.len());
    for (number, line) in (1..).zip(text.lines()) {
        // `nm` gives undefined symbols no address.
        if line.trim().is_empty() || line.starts_with(' ') {
            continue;
        }
        let symbol = SymbolFormat::Kallsyms.parse(line).with_context(|| {
            format!("line {number}: expected ADDRESS TYPE NAME; copy the file again")
        })?;
        let is_section_bound =
            symbol.name.starts_with("__start_") || symbol.name.starts_with("__stop_");
        let is_listed = !matches!(symbol.class, "A" | "a" | "N" | "U")
            && (has_data || is_section_bound || symbol.is_function());
        if is_listed {
            list.extend(["0 ", symbol.class, " ", symbol.name, "\n"]);
        }
    }
    Ok(list.into_bytes())
}
