//! Tries each way of reading perf events. The numbers are those of `perf_event_open(2)`.

use std::{
    fs::File,
    io::{self, Read as _},
};

use nix::errno::Errno;

use super::diagnosis::PerfFeature;
use crate::sys;

const TYPE_HARDWARE: u32 = 0;
const TYPE_SOFTWARE: u32 = 1;
const FORMAT_GROUP: u64 = 1 << 3;
const FORMAT_LOST: u64 = 1 << 4;

// The positions of one-bit fields in `perf_event_attr` and `perf_event_mmap_page`.
const INHERIT: u32 = 1;
const EXCLUDE_KERNEL: u32 = 5;
const EXCLUDE_HYPERVISOR: u32 = 6;
const CAN_USE_RDPMC: u32 = 2;

pub fn features() -> Vec<PerfFeature> {
    let attempts: [(_, fn() -> _); 4] = [
        ("format_lost", || try_read(FORMAT_LOST, 0, 2)),
        ("group_read", || try_read(FORMAT_GROUP, 0, 3)),
        ("group_read_inherit", || {
            try_read(FORMAT_GROUP, bit(INHERIT), 3)
        }),
        ("rdpmc", try_rdpmc),
    ];
    // A failure says something about a feature only if a plain event opens.
    let plain = open(TYPE_SOFTWARE, 0, 0, None).map(drop);
    let try_feature = |(name, attempt): (_, fn() -> io::Result<()>)| {
        let (available, reason) = match plain.as_ref().map(|()| attempt()) {
            Ok(Ok(())) => (Some(true), None),
            Ok(Err(error)) if error.kind() == io::ErrorKind::PermissionDenied => {
                (None, Some(error.to_string()))
            }
            Ok(Err(error)) => (Some(false), Some(error.to_string())),
            Err(error) => (
                None,
                Some(format!("this process can open no perf event: {error}")),
            ),
        };
        PerfFeature {
            name,
            available,
            reason,
        }
    };
    attempts.map(try_feature).into()
}

/// Opens an event with one sibling, and checks that a read returns `words` integers.
fn try_read(format: u64, flags: u64, words: usize) -> io::Result<()> {
    let mut leader = open(TYPE_SOFTWARE, format, flags, None)?;
    let _sibling = open(TYPE_SOFTWARE, 0, flags, Some(&leader))?;
    match leader.read(&mut [0; 64])? {
        len if len == words * size_of::<u64>() => Ok(()),
        len => Err(io::Error::other(format!("a read gave {len} bytes"))),
    }
}

fn try_rdpmc() -> io::Result<()> {
    let event = open(TYPE_HARDWARE, 0, 0, None).map_err(|error| {
        match error.raw_os_error().map(Errno::from_raw) {
            Some(Errno::ENOENT) => io::Error::other("the machine has no hardware counters"),
            _ => error,
        }
    })?;
    let page = sys::perf_event_page(&event)?;
    // arm64 claims the capability even when it then provides no counter index.
    let [_, index]: [u32; 2] = bytemuck::cast(page[1]);
    if page[5] & bit(CAN_USE_RDPMC) == 0 || index == 0 {
        return Err(io::Error::other(
            "the kernel keeps the counters from user space",
        ));
    }
    Ok(())
}

/// Opens event 0 of `kind`, which is `cpu-clock` or `cycles`, counting only user space.
fn open(kind: u32, format: u64, flags: u64, leader: Option<&File>) -> io::Result<File> {
    let flags = flags | bit(EXCLUDE_KERNEL) | bit(EXCLUDE_HYPERVISOR);
    // On arm64, an event has to ask for access from user space.
    let asks_access = kind == TYPE_HARDWARE && cfg!(target_arch = "aarch64");
    let config1 = if asks_access { 2 } else { 0 };
    let kind_and_size = bytemuck::cast([kind, 0]);
    sys::open_perf_event(&[kind_and_size, 0, 0, 0, format, flags, 0, config1], leader)
}

/// Returns the mask of a one-bit field. On a big-endian machine, C starts from the high bit.
fn bit(number: u32) -> u64 {
    1 << if cfg!(target_endian = "big") {
        63 - number
    } else {
        number
    }
}
