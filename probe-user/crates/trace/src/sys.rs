//! The system calls that need `unsafe`.
#![expect(
    unsafe_code,
    reason = "shared maps, perf events and ethtool have no safe interface"
)]

use std::{
    fs::File,
    io,
    os::{
        fd::{AsRawFd as _, BorrowedFd, FromRawFd as _},
        unix::net::UnixDatagram,
    },
    sync::atomic::AtomicU64,
};

use nix::libc::{self, SYS_perf_event_open, c_ulong, syscall};

/// The words of a memory-mappable eBPF array, which the kernel changes concurrently.
pub struct SharedWords(memmap2::MmapRaw);

impl SharedWords {
    /// Maps the first `bytes` bytes of the array behind `map`.
    pub fn map(map: BorrowedFd<'_>, bytes: usize) -> io::Result<Self> {
        let options = memmap2::MmapOptions::new().len(bytes).map_raw(&map);
        options.map(Self)
    }

    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the map is page-aligned, writable and as long-lived as `self`, and atomics may
        // be changed behind a shared reference.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 8) }
    }
}

/// Calls `perf_event_open(2)` for this thread, with a `perf_event_attr` of the first published size.
pub fn open_perf_event(attr: &[u64; 8], leader: Option<&File>) -> io::Result<File> {
    const CLOSE_ON_EXEC: c_ulong = 1 << 3;
    let leader = leader.map_or(-1, File::as_raw_fd);
    // The kernel writes to the size field if it rejects the size.
    let mut attr = *attr;
    // SAFETY: the kernel takes a size of zero in `attr` for these 64 bytes, and touches no more.
    let descriptor = unsafe {
        syscall(
            SYS_perf_event_open,
            &raw mut attr,
            0,
            -1,
            leader,
            CLOSE_ON_EXEC,
        )
    };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok(unsafe { File::from_raw_fd(descriptor as i32) })
}

/// Returns a copy of the start of the event's `perf_event_mmap_page`.
pub fn perf_event_page(event: &File) -> io::Result<[u64; 8]> {
    let page = memmap2::MmapOptions::new()
        .len(64)
        .map_raw_read_only(event)?;
    // SAFETY: the map is page-aligned and at least this long, and any bytes are valid integers.
    Ok(unsafe { page.as_ptr().cast::<[u64; 8]>().read_volatile() })
}

/// Returns the names of an interface's statistics, in 32 bytes each, as `ETHTOOL_GSTRINGS` does.
pub fn ethtool_stat_names(interface: &str) -> io::Result<Vec<u8>> {
    const HEADER: [u32; 3] = [0x1b, 1, 0];
    const HEADER_LEN: usize = size_of_val(&HEADER);
    const NAME_LEN: usize = 32;
    /// The kernel takes no length, and refuses to return more than this.
    const MAX_BYTES: usize = HEADER_LEN + i32::MAX as usize;

    // Only the pages that the kernel writes to take memory.
    let mut buffer = memmap2::MmapOptions::new()
        .len(MAX_BYTES)
        .no_reserve_swap()
        .map_anon()?;
    buffer[..HEADER_LEN].copy_from_slice(bytemuck::bytes_of(&HEADER));
    let mut request = libc::ifreq {
        ifr_name: [0; libc::IFNAMSIZ],
        ifr_ifru: libc::__c_anonymous_ifr_ifru {
            ifru_data: buffer.as_mut_ptr().cast(),
        },
    };
    for (slot, byte) in request.ifr_name.iter_mut().zip(interface.bytes()) {
        *slot = byte as libc::c_char;
    }
    let socket = UnixDatagram::unbound()?;
    // SAFETY: `request` is a whole `ifreq`, and `buffer` has room for the longest answer.
    if unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request) } < 0 {
        return Err(io::Error::last_os_error());
    }
    let [_, _, count]: [u32; 3] = bytemuck::pod_read_unaligned(&buffer[..HEADER_LEN]);
    Ok(buffer[HEADER_LEN..][..count as usize * NAME_LEN].to_vec())
}
