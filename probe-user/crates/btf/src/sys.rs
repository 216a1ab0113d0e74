//! The system calls that need `unsafe`.
#![expect(
    unsafe_code,
    reason = "memory maps and signal handlers have no safe interface"
)]

use std::{fs::File, io};

use memmap2::{Mmap, MmapOptions};

/// Maps a whole file of `len` bytes for reading.
pub fn map_file(file: &File, len: u64) -> io::Result<Mmap> {
    let len = len.try_into().map_err(io::Error::other)?;
    // SAFETY: the map is sound while nobody changes the file in place. The cache only ever
    // replaces its files by renaming. A user's file is mapped only by a program that has
    // installed `blob::guard_mapped_files`, which turns such a change into an error.
    unsafe { MmapOptions::new().len(len).map(file) }
}

/// Installs a handler for faults in mapped files (`SIGBUS`), which prints the result of `explain`
/// and exits with `status`.
///
/// `explain` runs in the thread that faulted, and must take no lock that is held while a map is read.
#[cfg(target_os = "linux")]
pub fn exit_on_bus_error(explain: fn() -> String, status: u8) -> io::Result<()> {
    use std::{
        ffi::{c_int, c_void},
        sync::{Mutex, OnceLock},
    };

    use nix::{
        libc,
        sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction},
    };

    static EXIT: OnceLock<(fn() -> String, u8)> = OnceLock::new();
    static FIRST: Mutex<()> = Mutex::new(());

    extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
        // SAFETY: with SA_SIGINFO the kernel passes a valid `siginfo_t`.
        let is_fault = unsafe { (*info).si_code } == libc::BUS_ADRERR;
        let Some(&(explain, status)) = EXIT.get().filter(|_| is_fault) else {
            // SAFETY: both calls are async-signal-safe, and take no pointers.
            unsafe {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            return;
        };
        // Other threads that fault wait here for the exit.
        let _first = FIRST.lock();
        let message = explain();
        // SAFETY: the buffer is valid for its length. Standard error's lock is not used, as a
        // waiting thread may hold it.
        unsafe {
            libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
            libc::_exit(status.into());
        }
    }

    EXIT.get_or_init(|| (explain, status));
    let action = SigAction::new(
        SigHandler::SigAction(handle),
        SaFlags::empty(),
        SigSet::empty(),
    );
    // SAFETY: the handler allocates and locks only for a fault, which is synchronous: it comes from
    // a read of a map, and so never from within the allocator. It then never returns.
    unsafe { sigaction(Signal::SIGBUS, &action) }?;
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub fn exit_on_bus_error(_: fn() -> String, _: u8) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
