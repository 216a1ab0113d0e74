//! The system calls that need `unsafe`.
#![expect(unsafe_code, reason = "memory maps have no safe interface")]

use std::{fs::File, io};

use memmap2::Mmap;

/// Maps a whole file for reading.
pub fn map_file(file: &File) -> io::Result<Mmap> {
    // SAFETY: the map is sound while nobody changes the file in place. The cache only ever
    // replaces its files by renaming, and a user's input is trusted to keep still for one run.
    unsafe { Mmap::map(file) }
}

/// The words of a memory-mappable eBPF array, which the kernel changes while we look.
#[cfg(target_os = "linux")]
pub struct SharedWords(memmap2::MmapRaw);

#[cfg(target_os = "linux")]
impl SharedWords {
    /// Maps the first `bytes` bytes of the array behind `map`.
    pub fn map(map: std::os::fd::BorrowedFd<'_>, bytes: usize) -> io::Result<Self> {
        let options = memmap2::MmapOptions::new().len(bytes).map_raw(&map);
        options.map(Self)
    }

    /// The words.
    pub fn words(&self) -> &[std::sync::atomic::AtomicU64] {
        // SAFETY: the map is page-aligned, writable and as long-lived as `self`, and atomics may
        // be changed behind a shared reference.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 8) }
    }
}
