//! Reads every member of an archive or a compressed stream, whatever its format.

use std::io::{self, Cursor, Read};

use anyhow::Result;

use super::{compression::Compression, deb, entry::Entry, limit::Limit, rpm, tar, zip};

/// Whether `start` is that of a deb, rpm, tar or zip archive.
pub fn is_archive(start: &[u8]) -> bool {
    [
        deb::has_magic,
        rpm::has_magic,
        tar::has_magic,
        zip::has_magic,
    ]
    .iter()
    .any(|has_magic| has_magic(start))
}

/// Passes each file and link of the archive `input`, which begins with `start`, to `visit`. Only
/// a regular file has contents. Of a package, these are the files that it installs.
pub fn for_each_member(
    start: &[u8],
    input: &mut dyn Read,
    mut visit: impl FnMut(&str, Option<Vec<u8>>) -> Result<()>,
) -> Result<()> {
    let select = |_: &str| Some(Limit::FILE);
    let mut visit = |path: &str, entry| match entry {
        Entry::File(bytes) => visit(path, Some(bytes)),
        Entry::SparseFile | Entry::HardLink(_) | Entry::Symlink(_) => visit(path, None),
    };
    if deb::has_magic(start) {
        deb::walk(input, &select, &mut visit).map(drop)
    } else if rpm::has_magic(start) {
        rpm::walk(input, &select, &mut visit)
    } else if zip::has_magic(start) {
        zip::walk(Cursor::new(read_whole(input)?), &select, &mut visit)
    } else {
        tar::walk(input, &select, &mut visit)
    }
}

/// Reads `input` into memory, within the limit for one file.
pub fn read_whole(input: &mut dyn Read) -> Result<Vec<u8>> {
    Limit::FILE.read(input, None)
}

/// Whether `start` is that of a stream which [`decompress`](super::decompress) decodes.
pub fn is_compressed(start: &[u8]) -> bool {
    Compression::detect(start).is_some()
}

/// Returns a decoder of the compressed stream at the start of `bytes`, which may go on with
/// anything else.
pub fn embedded_stream(bytes: &[u8]) -> io::Result<Box<dyn Read + '_>> {
    let compression = Compression::detect_strictly(bytes).ok_or(io::ErrorKind::InvalidData)?;
    compression.first_stream(bytes)
}
