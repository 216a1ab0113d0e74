//! Finds the programs that the initialisers of program arrays name.

use std::collections::BTreeMap;

use anyhow::Result;
use object::{Object as _, ObjectSection as _, ObjectSymbol as _, RelocationTarget, SymbolKind};

use super::reader::Reader;

pub fn read(reader: &mut Reader<'_>) -> Result<()> {
    let Some(section) = reader.elf.section_by_name(".maps") else {
        return Ok(());
    };
    let by_offset: BTreeMap<_, _> = (reader.maps.iter())
        .filter(|((index, _), _)| *index == section.index())
        .map(|(&(_, offset), &map)| (offset, map))
        .collect();
    for (offset, relocation) in section.relocations() {
        reader.budget.spend(16)?;
        if let RelocationTarget::Symbol(index) = relocation.target()
            && let Ok(symbol) = reader.elf.symbol_by_index(index)
            && symbol.kind() == SymbolKind::Text
            && let Some(code) = symbol.section_index()
            && let Some(function) = reader.function_in(code, symbol.address())
            && let Some((_, &map)) = by_offset.range(..=offset).next_back()
        {
            reader.object.map_definitions[map].programs.push(function);
        }
    }
    Ok(())
}
