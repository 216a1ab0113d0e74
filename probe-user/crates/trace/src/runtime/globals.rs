//! Setting the program's read-only globals in a copy of its object.
//!
//! aya can do that too, but only with a loader for each set of values, and each of its loaders
//! parses the whole kernel's BTF when it is made.

use anyhow::{Context as _, Result};
use object::{Object as _, ObjectSection as _, ObjectSymbol as _};

use super::load::missing;

/// `file`, with these bytes in each of the named globals.
pub fn with_globals(file: &[u8], values: &[(&str, Vec<u8>)]) -> Result<Vec<u8>> {
    let (elf, mut copy) = (object::File::parse(file)?, file.to_vec());
    for (name, value) in values {
        let place = || {
            let symbol = elf
                .symbol_by_name(name)
                .filter(|symbol| symbol.size() == value.len() as u64)?;
            let (start, _) = elf
                .section_by_index(symbol.section_index()?)
                .ok()?
                .file_range()?;
            usize::try_from(start + symbol.address()).ok()
        };
        let room = place().and_then(|start| copy.get_mut(start..start + value.len()));
        room.with_context(|| missing(name))?.copy_from_slice(value);
    }
    Ok(copy)
}
