//! The forms that kernels come in. Each is told by its content, and they nest in any order.
//!
//! A new form is a file beside this one and an arm in [`unpack_stream`].

mod bzimage;
mod compression;
mod deb;
mod elf;
mod image;
mod members;
mod rpm;
mod tar;
mod xz;

use std::io::{BufReader, Cursor, Read};

use anyhow::{Result, ensure};

use self::compression::Compression;
pub use self::members::Members;
use super::{
    Evidence, fixture,
    installed::{self, Origin},
    names,
    part::{Content, Part},
};
use crate::{blob::Blob, btf};

/// How much of a file's start tells its form.
pub const SNIFF_LEN: u64 = 1024;
/// The most that one file or member may unpack to. A vmlinux with debug information is under 1 GiB.
const MAX_BYTES: u64 = 2 << 30;
/// The most that a text file may hold. A kallsyms with every module loaded is under 100 MiB.
const MAX_TEXT_BYTES: u64 = 256 << 20;
/// How deep forms may nest. A module in a package in a compressed archive is at depth 4.
const MAX_DEPTH: usize = 8;

/// Unpacks `input`, a file called `name`, down to the pieces of kernels in it.
pub fn unpack_stream(input: &mut dyn Read, name: &str, depth: usize) -> Result<Vec<Part>> {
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
            !names::base(path).starts_with('.')
        })?;
        return Ok(installed::place_all(parts, |root| {
            Origin::Root(root.to_owned())
        }));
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
    } else if let Some(content) = content_by_name(name) {
        Part::new(content, read_up_to(&mut input, MAX_TEXT_BYTES)?)
    } else {
        unknown(&start)
    };
    Ok(vec![part])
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
        Content::Vmlinux { release }
    };
    Ok(Part::new(content, bytes))
}

/// The kernel writes `_` for each `-` in a module's file name.
pub fn module_name(file_name: &str) -> String {
    names::stem(file_name).replace('-', "_")
}

fn content_by_name(name: &str) -> Option<Content> {
    let name = names::unpacked(name);
    let is_boot_config = name
        .strip_prefix("config-")
        .and_then(super::Version::parse)
        .is_some();
    match name {
        fixture::MANIFEST => Some(Content::FixtureManifest),
        installed::ORDER => Some(Content::ModuleOrder),
        fixture::LEFT_OUT => Some(Content::FixtureLeftOut),
        _ if is_boot_config => Some(Content::Evidence(Evidence::Config)),
        _ => Evidence::ALL
            .into_iter()
            .find(|evidence| evidence.file_name() == name)
            .map(Content::Evidence),
    }
}

/// Says what a file is, where that helps the user.
fn unknown(start: &[u8]) -> Part {
    let text = String::from_utf8_lossy(start).trim_start().to_lowercase();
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
fn decompressed<'a>(input: &'a mut dyn Read) -> Result<Box<dyn Read + 'a>> {
    let (start, input) = peek(input)?;
    Ok(match Compression::detect(&start) {
        Some(compression) => Box::new(compression.decoder(BufReader::new(input))?),
        None => Box::new(input),
    })
}

pub fn read_all(input: &mut dyn Read) -> Result<Vec<u8>> {
    read_up_to(input, MAX_BYTES)
}

fn read_up_to(input: &mut dyn Read, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= limit,
        "it unpacks to more than {} MiB",
        limit >> 20
    );
    Ok(bytes)
}
