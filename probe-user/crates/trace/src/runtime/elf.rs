//! The embedded eBPF object, and the patching of its read-only globals.
//!
//! aya can set globals too, but it needs a new loader for each set of values, and each new loader
//! parses the whole kernel's BTF.

use anyhow::{Context as _, Result, bail};
use object::{Object as _, ObjectSection as _, ObjectSymbol as _};

/// Returns the object for this architecture, which `cargo xtask build-ebpf` builds.
fn embedded() -> Result<&'static [u8]> {
    if cfg!(target_arch = "x86_64") {
        Ok(aya::include_bytes_aligned!(
            "../../../../../probe-ebpf/objects/amd64.o"
        ))
    } else if cfg!(all(target_arch = "aarch64", target_endian = "little")) {
        Ok(aya::include_bytes_aligned!(
            "../../../../../probe-ebpf/objects/arm64.o"
        ))
    } else {
        bail!("only the amd64 and arm64 builds of kcompat can trace")
    }
}

/// Returns a copy of the object with these bytes in each of the named globals.
pub fn with_globals(globals: &[(&str, Vec<u8>)]) -> Result<Vec<u8>> {
    let original = embedded()?;
    let (elf, mut copy) = (object::File::parse(original)?, original.to_vec());
    let file_offset = |name, len: usize| {
        let symbol = (elf.symbol_by_name(name)).filter(|symbol| symbol.size() == len as u64)?;
        let section = elf.section_by_index(symbol.section_index()?).ok()?;
        usize::try_from(section.file_range()?.0 + symbol.address()).ok()
    };
    for (name, value) in globals {
        file_offset(name, value.len())
            .and_then(|start| copy.get_mut(start..start + value.len()))
            .with_context(|| missing(name))?
            .copy_from_slice(value);
    }
    Ok(copy)
}

/// Returns the error message for a program, map or global that the object lacks.
pub fn missing(name: &str) -> String {
    format!("the eBPF object has no {name}; rebuild it with `cargo xtask build-ebpf`")
}
