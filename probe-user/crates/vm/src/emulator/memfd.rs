//! Anonymous files in memory, which vanish with the last process that has them open.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::unistd::{Whence, lseek};

/// Creates a file of zeroes, which take no memory until they are touched.
pub fn sparse(name: &str, size: u64) -> io::Result<File> {
    let file = File::from(memfd_create(name, MFdFlags::MFD_CLOEXEC)?);
    file.set_len(size)?;
    Ok(file)
}

pub fn with_contents(name: &str, bytes: &[u8]) -> io::Result<File> {
    let mut file = sparse(name, 0)?;
    file.write_all(bytes)?;
    Ok(file)
}

/// Returns the path by which this process, or a child that inherits the file, can open it.
pub fn path(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

/// Returns the parts of a sparse file that have been touched.
pub fn data_ranges(file: &File) -> io::Result<Vec<Range<u64>>> {
    let (mut ranges, mut end) = (Vec::new(), 0);
    loop {
        let start = match lseek(file, end, Whence::SeekData) {
            Err(Errno::ENXIO) => return Ok(ranges),
            start => start?,
        };
        end = lseek(file, start, Whence::SeekHole)?;
        ranges.push(start as u64..end as u64);
    }
}
