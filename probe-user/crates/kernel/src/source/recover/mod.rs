//! The lists that a running kernel gives, recovered from its image and its modules.
//!
//! Each list is whole or missing: whatever does not check out leaves it out, and nothing is guessed.

mod events;
pub mod formats;
mod functions;
mod kallsyms;
mod memory;
mod module;

use std::{fmt::Write as _, io::Read as _};

use memchr::memmem;

use self::{kallsyms::Table, memory::Memory};
pub use self::{memory::Image, module::from_module};
use super::{Arch, Evidence};

/// Each list that was recovered, as the text of its file.
pub type Lists = Vec<(Evidence, String)>;

/// The most that a config may unpack to. Real ones are under 1 MiB.
const MAX_CONFIG_BYTES: u64 = 16 << 20;

pub fn from_image(image: &Image<'_>) -> Lists {
    let mut lists = Lists::from_iter(config(image.bytes).map(|text| (Evidence::Config, text)));
    let Some(table) = Table::find(image.bytes, image.big_endian) else {
        return lists;
    };
    let mut names = String::new();
    for symbol in table.symbols.iter().filter(|one| !one.name.is_empty()) {
        let _ = writeln!(names, "0 {} {}", symbol.class, symbol.name);
    }
    lists.push((Evidence::Kallsyms, names));

    // The rules for the rest differ by architecture, and these two are held against booted kernels.
    if matches!(image.arch, Some(Arch::Amd64 | Arch::Arm64))
        && let Some(memory) = Memory::new(image, &table)
    {
        let functions = functions::traceable(&memory);
        lists.extend(functions.map(|text| (Evidence::AvailableFilterFunctions, text)));
        lists.extend(
            events::all(&memory)
                .iter()
                .flat_map(|all| events::lists(all)),
        );
    }
    lists
}

/// What `/proc/config.gz` serves, if the kernel has it built in.
fn config(bytes: &[u8]) -> Option<String> {
    const MARK: &[u8] = b"IKCFG_ST";
    let start = memmem::find(bytes, &[MARK, b"\x1f\x8b"].concat())? + MARK.len();
    let decoder = flate2::bufread::GzDecoder::new(&bytes[start..]);
    let text = std::io::read_to_string(decoder.take(MAX_CONFIG_BYTES)).ok()?;
    (text.contains("\nCONFIG_") && (text.len() as u64) < MAX_CONFIG_BYTES).then_some(text)
}

/// Whether `name` can stand as one word of a list.
fn is_word(name: &str) -> bool {
    name.bytes()
        .all(|byte| byte.is_ascii_graphic() && !b"[],;\"".contains(&byte))
}
