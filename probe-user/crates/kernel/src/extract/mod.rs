//! Extracts the files that make up kernels from an input.
//!
//! Formats are recognised by content, and nest in any order. To add one, write its reader in
//! `archive` or `image`, and add a branch to [`extract`].

mod members;
mod packages;

use std::{
    fs::File,
    io::{BufReader, Cursor, Read, Seek},
    path::Path,
};

use anyhow::{Context as _, Result, ensure};
use kcompat_btf::blob::Blob;

use self::members::Members;
use crate::{
    archive::{
        Compression, Limit, MAX_DEPTH, deb, decompress, path::base_name, peek, rpm, tar, zip,
    },
    artifact::{BinaryKind, ExtractedFile, FileKind, Role, file_name, installed},
    cache::fingerprint,
    fixture,
    image::{boot, bzimage, elf, pe, pvh, raw_btf},
    text,
};

/// A kallsyms with every module loaded is under 100 MiB.
const TEXT_LIMIT: Limit = Limit::mib(256, "one text file");

/// Extracts a stream whose file name is `name`.
pub fn from_stream(mut input: impl Read, name: &str) -> Result<Vec<ExtractedFile>> {
    extract(&mut input, None, name, 0)
}

/// Extracts a regular file of `len` bytes, which is not read if that exceeds a limit.
pub fn from_file(file: File, len: u64, name: &str) -> Result<Vec<ExtractedFile>> {
    let mut input = BufReader::new(file);
    let is_zip = zip::has_magic(&peek(&mut input)?.0);
    input.rewind()?;
    // A zip needs seeking, which a file allows without being read into memory.
    if is_zip {
        from_zip(input, 0)
    } else {
        extract(&mut input, Some(len), name, 0)
    }
}

/// Maps the file at `path`, of `len` bytes, if its `start` shows that extraction would only copy it:
/// it is raw BTF, or evidence in plain text.
pub fn in_place(path: &Path, len: u64, name: &str, start: &[u8]) -> Result<Option<ExtractedFile>> {
    if kcompat_btf::has_magic(start) {
        Limit::FILE.check(len)?;
        return raw_btf::extract(Blob::open(path)?, name, None).map(Some);
    }
    let is_plain = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let is_evidence = |role: &Role<'_>| {
        matches!(role.kind, FileKind::Evidence(_))
            && start.iter().all(is_plain)
            && role.accepts(start)
    };
    let Some(role) = Role::of(name).filter(is_evidence) else {
        return Ok(None);
    };
    TEXT_LIMIT.check(len)?;
    Ok(Some(ExtractedFile::new(role.kind, Blob::open(path)?)))
}

/// Replaces a fixture's differences among `files` with the members that they and its base stand
/// for. The fixture is at `path`.
pub fn expand_fixture(mut files: Vec<ExtractedFile>, path: &Path) -> Result<Vec<ExtractedFile>> {
    if let Some(delta) = files.iter_mut().find(|file| file.member == fixture::DELTA) {
        let (expanded, name) = fixture::delta::expand(&delta.bytes, path)?;
        let fingerprint = fingerprint(&fixture::delta::find_base(path, &name)?.metadata()?);
        *delta = ExtractedFile::empty(FileKind::FixtureBase { name, fingerprint });
        let mut members = members_at(0);
        for (name, bytes) in expanded {
            members.add_file(&name, bytes.to_vec())?;
        }
        files.extend(members.finish()?);
    }
    Ok(files)
}

/// Extracts files on disk as the members of one archive. Each is a member's path, a real path and a length.
pub fn from_members<'a>(
    files: impl Iterator<Item = (&'a str, &'a Path, u64)>,
) -> Result<Vec<ExtractedFile>> {
    let mut members = members_at(0);
    for (member, path, len) in files {
        let read = || member_limit(member).read(&mut File::open(path)?, Some(len));
        members.add_file(member, read().with_context(|| member.to_owned())?)?;
    }
    members.finish()
}

fn extract(
    input: &mut dyn Read,
    len: Option<u64>,
    name: &str,
    depth: usize,
) -> Result<Vec<ExtractedFile>> {
    ensure!(
        depth <= MAX_DEPTH,
        "archives and compression are nested more than {MAX_DEPTH} deep"
    );
    if name.ends_with(fixture::BASE_SUFFIX) {
        let reason = "it is the base that the fixtures beside it share; give those";
        return Ok(vec![ExtractedFile::unrelated(reason)]);
    }
    let read_all = |input: &mut dyn Read| Limit::FILE.read(input, len);
    let (start, mut input) = peek(input)?;
    let file = if Compression::detect(&start).is_some() {
        return extract(&mut decompress(input)?, None, name, depth + 1);
    } else if deb::has_magic(&start) {
        let mut members = members_at(depth);
        let control = deb::walk(&mut input, &select_installed, &mut members.visitor())?;
        return Ok(packages::from_deb(members.finish()?, &control));
    } else if tar::has_magic(&start) {
        let mut members = members_at(depth);
        tar::walk(&mut input, &select_visible, &mut members.visitor())?;
        return Ok(packages::from_plain_archive(members.finish()?));
    } else if zip::has_magic(&start) {
        return from_zip(Cursor::new(read_all(&mut input)?), depth);
    } else if rpm::has_magic(&start) {
        let mut members = members_at(depth);
        rpm::walk(&mut input, &select_installed, &mut members.visitor())?;
        return Ok(packages::from_rpm(members.finish()?));
    } else if kcompat_btf::has_magic(&start) {
        raw_btf::extract(read_all(&mut input)?.into(), name, None)?
    } else if elf::has_magic(&start) {
        from_elf(&read_all(&mut input)?, name)?
    } else if bzimage::has_magic(&start) {
        let image = read_all(&mut input)?;
        bzimage::extract(&image, name)?.with_binary(BinaryKind::BootImage, &image)
    } else if boot::has_magic(&start) {
        let image = read_all(&mut input)?;
        boot::extract(&image, name)?.with_binary(BinaryKind::BootImage, &image)
    } else if pe::has_magic(&start) {
        match pe::unified_kernel(&read_all(&mut input)?)? {
            Some(mut image) => return extract(&mut image, None, name, depth + 1),
            None => unrecognised(&start),
        }
    } else {
        extract_by_name(&mut input, len, name)?.unwrap_or_else(|| unrecognised(&start))
    };
    Ok(vec![file])
}

fn from_elf(bytes: &[u8], name: &str) -> Result<ExtractedFile> {
    let file = elf::extract(bytes, name)?;
    // A file of only debug information keeps the notes, but not the banner.
    Ok(
        match file.banner_release().and_then(|_| pvh::loadable(bytes)) {
            Some(loadable) => file.with_binary(BinaryKind::PvhElf, loadable),
            None => file,
        },
    )
}

fn from_zip(input: impl Read + Seek, depth: usize) -> Result<Vec<ExtractedFile>> {
    let mut members = members_at(depth);
    zip::walk(input, &select_visible, &mut members.visitor())?;
    Ok(packages::from_plain_archive(members.finish()?))
}

/// Reads a file that has no magic number, if its name and its start give it a role.
fn extract_by_name(
    input: &mut dyn Read,
    len: Option<u64>,
    name: &str,
) -> Result<Option<ExtractedFile>> {
    let Some(role) = Role::of(name) else {
        return Ok(None);
    };
    // These are the only roles of binary files.
    if matches!(role.kind, FileKind::FixtureLeftOut | FileKind::FixtureDelta) {
        return Ok(Some(role.into_file(name, TEXT_LIMIT.read(input, len)?)));
    }
    let (start, mut input) = peek(text::reader(input))?;
    if !role.accepts(&start) {
        return Ok(None);
    }
    Ok(Some(
        role.into_file(name, TEXT_LIMIT.read(&mut input, len)?),
    ))
}

/// Returns a collector for the members of an archive that is nested `depth` deep.
fn members_at(depth: usize) -> Members {
    Members::new(move |mut bytes, name| {
        let len = bytes.len() as u64;
        extract(&mut bytes, Some(len), name, depth + 1)
    })
}

fn select_installed(path: &str) -> Option<Limit> {
    installed::parse(path).map(|_| member_limit(path))
}

fn select_visible(path: &str) -> Option<Limit> {
    let is_skipped = file_name::is_hidden(base_name(path)) || fixture::is_boot_file(path);
    (!is_skipped).then(|| member_limit(path))
}

/// Returns the limit for an archive's member, before its content is known.
fn member_limit(path: &str) -> Limit {
    match Role::of(base_name(path)) {
        Some(role) if !role.is_tentative => TEXT_LIMIT,
        _ => Limit::FILE,
    }
}

/// Describes a file of no known format, as precisely as helps the user.
fn unrecognised(start: &[u8]) -> ExtractedFile {
    const UNSUPPORTED: [(&[u8], &str); 6] = [
        (b"7z\xbc\xaf\x27\x1c", "7z"),
        (b"Rar!\x1a\x07", "RAR"),
        (b"\x89LZO", "LZO"),
        (b"LZIP", "lzip"),
        (b"hsqs", "SquashFS"),
        (b"MSCF", "cabinet"),
    ];
    if let Some((_, format)) = UNSUPPORTED
        .iter()
        .find(|(magic, _)| start.starts_with(magic))
    {
        return ExtractedFile::unrelated(format!(
            "kcompat does not read {format} files; unpack it, or pack it as tar or zip"
        ));
    }
    let text = String::from_utf8_lossy(start).trim_start().to_lowercase();
    ExtractedFile::unrelated(if start.is_empty() {
        "it is empty; fetch or copy it again"
    } else if text.starts_with("version https://git-lfs") {
        "it is a Git LFS pointer; run `git lfs pull`"
    } else if text.starts_with("<!doctype") || text.starts_with("<html") {
        "it is a web page, probably from a failed download; fetch it again"
    } else {
        "it is not a kernel; give BTF, a boot image, a kernel package, a fixture or a folder of those"
    })
}
