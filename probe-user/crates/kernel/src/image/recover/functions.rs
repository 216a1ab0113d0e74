//! Recovers `available_filter_functions` from the table of ftrace's call sites.

use memchr::memmem;

use super::memory::Memory;
use crate::arch::Arch;

/// Returns how far a table entry can point before its function: arm64 keeps two words there.
pub fn site_padding(arch: Option<Arch>) -> u64 {
    if arch == Some(Arch::Arm64) { 8 } else { 0 }
}

/// On x86 the call is a function's first instruction, or follows `endbr64`.
const X86_MAX_OFFSET: u64 = 4;

pub fn traceable(memory: &Memory<'_>) -> Option<String> {
    let [start, stop, init_start, init_end] = [
        "__start_mcount_loc",
        "__stop_mcount_loc",
        "__init_begin",
        "__init_end",
    ]
    .map(|name| memory.address_of(name));
    let (freed, padding) = (init_start?..init_end?, site_padding(memory.image.arch));
    // A weak function that was overridden leaves a site with no symbol. Kernels that have this
    // text disable it, and older ones list it under the function before.
    let hides_orphans = memmem::find(memory.image.bytes, b"__ftrace_invalid_address__").is_some();

    let (mut list, mut sites, mut orphans) = (String::new(), 0, 0);
    for site in memory.pointers(start?, stop?)?.flatten() {
        let site = site.wrapping_add(padding);
        if freed.contains(&site) {
            continue;
        }
        let &(function, name) = memory.symbols_around(site).first()?;
        let is_orphan = site - function > X86_MAX_OFFSET + 2 * padding;
        (sites, orphans) = (sites + 1, orphans + u32::from(is_orphan));
        if !(is_orphan && hides_orphans) {
            list.extend([name, "\n"]);
        }
    }
    // A few in a thousand are weak. More mean that the table was misread.
    (orphans < sites / 10).then_some(list)
}
