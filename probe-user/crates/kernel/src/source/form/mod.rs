//! The forms that kernels come in. Each is told by its content, and they nest in any order.
//!
//! A new form is a file beside this one and an arm in `unpack`.

mod bzimage;
mod compression;
mod deb;
mod elf;
mod image;
mod limit;
mod members;
mod rpm;
mod tar;
mod xz;
mod zip;

use std::{
    fs::File,
    io::{BufReader, Cursor, Read, Seek as _},
};

use anyhow::{Result, ensure};
use kcompat_btf::{self as btf, blob::Blob};

use self::compression::Compression;
pub use self::{image::banner_release, limit::Limit, members::Members};
use super::{
    Arch, installed, names,
    part::{Content, Part},
    recover::Lists,
    role::Role,
};

/// How much of a file's start tells its form.
pub const SNIFF_LEN: u64 = 1024;
/// How deep forms may nest. A module in a package in a compressed archive is at depth 4.
const MAX_DEPTH: usize = 8;

/// Unpacks `input`, a file called `name`, down to the pieces of kernels in it.
pub fn unpack_stream(input: &mut dyn Read, name: &str, depth: usize) -> Result<Vec<Part>> {
    unpack(input, None, name, depth)
}

/// The same for a regular file of `len` bytes, which is not read if that is past a limit.
pub fn unpack_file(file: File, len: u64, name: &str) -> Result<Vec<Part>> {
    let mut input = BufReader::new(file);
    let is_zip = zip::has_magic(&peek(&mut input)?.0);
    input.rewind()?;
    match is_zip {
        true => zip::unpack(input, 0),
        false => unpack(&mut input, Some(len), name, 0),
    }
}

fn unpack(input: &mut dyn Read, len: Option<u64>, name: &str, depth: usize) -> Result<Vec<Part>> {
    let read_all = |input: &mut dyn Read| Limit::FILE.read(input, len);
    ensure!(
        depth <= MAX_DEPTH,
        "archives and compression are nested more than {MAX_DEPTH} deep"
    );
    let (start, mut input) = peek(input)?;
    let part = if let Some(compression) = Compression::detect(&start) {
        return unpack_stream(
            &mut compression.decoder(BufReader::new(input))?,
            name,
            depth + 1,
        );
    } else if deb::has_magic(&start) {
        return deb::unpack(&mut input, depth);
    } else if tar::has_magic(&start) {
        let parts = tar::unpack(&mut input, depth, |path| {
            !names::is_hidden(names::base(path))
        })?;
        return Ok(of_archive(parts));
    } else if zip::has_magic(&start) {
        return zip::unpack(Cursor::new(read_all(&mut input)?), depth);
    } else if rpm::has_magic(&start) {
        return rpm::unpack(&mut input, depth);
    } else if btf::has_magic(&start) {
        raw_btf(read_all(&mut input)?.into(), name, None)?
    } else if elf::has_magic(&start) {
        elf::unpack(&read_all(&mut input)?, name)?
    } else if bzimage::has_magic(&start) {
        bzimage::unpack(&read_all(&mut input)?, name)?
    } else if image::has_magic(&start) {
        image::unpack(&read_all(&mut input)?, name)?
    } else if let Some(role) = Role::of(name).filter(|role| role.fits(&start)) {
        role.into_part(name, Limit::TEXT.read(&mut input, len)?)
    } else {
        unknown(&start)
    };
    Ok(vec![part])
}

/// Notes what the paths of a tar's or a zip's members say.
fn of_archive(mut parts: Vec<Part>) -> Vec<Part> {
    if let [only] = &mut parts[..] {
        only.is_wrapped |= only.has_btf() && !only.member.contains('/');
    }
    installed::place_in_roots(parts)
}

/// A file of raw BTF, as a vmlinux or as a module.
pub fn raw_btf(bytes: Blob, name: &str, release: Option<String>) -> Result<Part> {
    let content = if btf::Header::parse(&bytes)?.is_split() {
        Content::Module {
            name: module_name(name),
            out_of_tree: false,
            built_for: None,
        }
    } else {
        Content::Vmlinux {
            release,
            lacks_btf: false,
            arch: None,
        }
    };
    Ok(Part::new(content, bytes))
}

/// The kernel writes `_` for each `-` in a module's file name.
pub fn module_name(file_name: &str) -> String {
    names::stem(file_name).replace('-', "_")
}

/// An image that was built without BTF, with the lists that were recovered from it.
fn without_btf(release: String, arch: Option<Arch>, big_endian: bool, lists: Lists) -> Part {
    let content = Content::Vmlinux {
        release: Some(release),
        lacks_btf: true,
        arch,
    };
    Part::new(content, empty_btf(big_endian)).with(lists)
}

/// A vmlinux's BTF with no types, and only the empty string.
pub fn empty_btf(big_endian: bool) -> Vec<u8> {
    let (start, word): (_, fn(u32) -> [u8; 4]) = match big_endian {
        true => ([0xeb, 0x9f, 1, 0], u32::to_be_bytes),
        false => ([0x9f, 0xeb, 1, 0], u32::to_le_bytes),
    };
    // The header's length, and the offset and length of the types and of the strings.
    let header = [24, 0, 0, 0, 1].into_iter().flat_map(word);
    start.into_iter().chain(header).chain([0]).collect()
}

/// Says what a file is, where that helps the user.
fn unknown(start: &[u8]) -> Part {
    let text = String::from_utf8_lossy(start).trim_start().to_lowercase();
    let unread: [(&[u8], _); 6] = [
        (b"7z\xbc\xaf\x27\x1c", "7z"),
        (b"Rar!\x1a\x07", "RAR"),
        (b"\x89LZO", "LZO"),
        (b"LZIP", "lzip"),
        (b"hsqs", "SquashFS"),
        (b"MSCF", "cabinet"),
    ];
    if let Some((_, format)) = unread.iter().find(|(magic, _)| start.starts_with(magic)) {
        return Part::other(format!(
            "kcompat does not read {format} files; unpack it, or pack it as tar or zip"
        ));
    }
    Part::other(if start.is_empty() {
        "it is empty; fetch or copy it again"
    } else if text.starts_with("version https://git-lfs") {
        "it is a Git LFS pointer; run `git lfs pull`"
    } else if text.starts_with("<!doctype") || text.starts_with("<html") {
        "it is a web page, probably from a failed download; fetch it again"
    } else {
        "it is not a kernel; give BTF, a boot image, a kernel package, a fixture or a folder of those"
    })
}

/// The start of `input`, and a reader that still gives all of it.
fn peek(input: &mut dyn Read) -> Result<(Vec<u8>, impl Read)> {
    let mut start = Vec::new();
    input.take(SNIFF_LEN).read_to_end(&mut start)?;
    Ok((start.clone(), Cursor::new(start).chain(input)))
}

/// `input`, decompressed if it is compressed.
pub fn decompress<'a>(mut input: impl Read + 'a) -> std::io::Result<Box<dyn Read + 'a>> {
    let mut start = Vec::new();
    input.by_ref().take(32).read_to_end(&mut start)?;
    let input = Cursor::new(start.clone()).chain(input);
    Ok(match Compression::detect(&start) {
        Some(compression) => Box::new(compression.decoder(BufReader::new(input))?),
        None => Box::new(input),
    })
}
