//! The PVH entry point, by which QEMU boots an amd64 ELF vmlinux without a bzImage around it.

use object::{
    LittleEndian as LE,
    elf::{EM_X86_64, FileHeader64},
    read::elf::{FileHeader as _, ProgramHeader as _},
};

/// The note that `CONFIG_PVH` adds, from the kernel's `include/xen/interface/elfnote.h`.
const XEN_ELFNOTE_PHYS32_ENTRY: u32 = 18;

/// Returns `elf` up to the end of its last segment, and so without its debug information, if it has
/// a PVH entry point.
pub fn loadable(elf: &[u8]) -> Option<&[u8]> {
    let header = FileHeader64::<LE>::parse(elf).ok()?;
    let segments = header.program_headers(LE, elf).ok()?;
    let notes = segments
        .iter()
        .filter_map(|segment| segment.notes(LE, elf).ok()?);
    let has_entry = notes
        .flat_map(|notes| notes.map_while(Result::ok))
        .any(|note| note.name() == b"Xen" && note.n_type(LE) == XEN_ELFNOTE_PHYS32_ENTRY);
    if header.e_machine(LE) != EM_X86_64 || !has_entry {
        return None;
    }
    let ranges = segments.iter().map(|segment| segment.file_range(LE));
    let end = ranges.map(|(start, len)| start.saturating_add(len)).max()?;
    elf.get(..end.try_into().ok()?)
}

/// Makes the header of a [`loadable`] file say that it has no section table.
pub fn forget_sections(elf: &mut [u8]) {
    if let Ok((header, _)) = object::pod::from_bytes_mut::<FileHeader64<LE>>(elf) {
        header.e_shoff.set(LE, 0);
        header.e_shnum.set(LE, 0);
        header.e_shstrndx.set(LE, 0);
    }
}
