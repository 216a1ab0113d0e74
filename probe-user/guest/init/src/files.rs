//! The requests that work on files.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use kcompat_vm_protocol::{CHUNK_SIZE, Reply, Stream};
use nix::errno::Errno;
use nix::kmod::{ModuleInitFlags, finit_module};

use crate::host::Host;

/// Keeps a FIFO or a file such as `trace_pipe` from blocking the init.
const OPEN_FLAGS: i32 = libc::O_NONBLOCK | libc::O_NOCTTY;

pub fn write(path: &Path, mode: u32, append: bool, bytes: &[u8]) -> io::Result<()> {
    let mut options = File::options();
    options.write(true).custom_flags(OPEN_FLAGS);
    if append {
        return options.append(true).open(path)?.write_all(bytes);
    }
    create_parent(path)?;
    let mut file = options.create(true).truncate(true).open(path)?;
    // The files of /proc can be written, but their modes are fixed.
    let _ = file.set_permissions(Permissions::from_mode(mode));
    file.write_all(bytes)
}

/// Sends a file's contents to the host. A file that would block ends there.
pub fn send(path: &Path, max_size: u64, host: &mut Host) -> io::Result<()> {
    let file = (File::options().read(true).custom_flags(OPEN_FLAGS)).open(path)?;
    let mut size = 0;
    loop {
        let chunk = read_chunk(&file)?.bytes;
        if chunk.is_empty() {
            return Ok(());
        }
        size += chunk.len() as u64;
        if size > max_size {
            return Err(Errno::EFBIG.into());
        }
        host.send(&Reply::Data(Stream::Stdout, chunk))?;
    }
}

/// What a non-blocking file had to give.
pub struct Chunk {
    pub bytes: Vec<u8>,
    pub at_end: bool,
}

/// Reads until a message is full, the file ends or it would block.
pub fn read_chunk(file: &File) -> io::Result<Chunk> {
    let mut bytes = Vec::new();
    let at_end = match file.take(CHUNK_SIZE as u64).read_to_end(&mut bytes) {
        Ok(size) => size < CHUNK_SIZE,
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => false,
        Err(error) => return Err(error),
    };
    Ok(Chunk { bytes, at_end })
}

pub fn symlink(target: &Path, path: &Path) -> io::Result<()> {
    create_parent(path)?;
    unix::fs::symlink(target, path)
}

pub fn insert_module(path: &Path) -> io::Result<()> {
    let module = File::open(path)?;
    fs::remove_file(path)?;
    Ok(finit_module(&module, c"", ModuleInitFlags::empty())?)
}

fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}
