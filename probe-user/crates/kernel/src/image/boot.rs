//! Boot images other than x86's: flat kernels, and self-extracting ones with a compressed payload.
//!
//! The magic numbers are in the kernel's `booting.rst` and `boot-image-header.rst` of each
//! architecture, and in its `zboot-header.S`.

use std::io::Read as _;

use anyhow::{Context as _, Result, bail};
use kcompat_btf::Header;
use memchr::memmem;

use super::{
    elf, pe, raw_btf,
    recover::{self, Image},
};
use crate::{
    arch::Arch,
    archive::{Compression, Limit},
    artifact::ExtractedFile,
    identity::banner_release,
};

/// How many offsets that look like compressed data are tried. The payload is among the first few,
/// but is not the first: the decompressor's own code holds the magic number.
const MAX_TRIES: usize = 32;
const DAMAGED: &str = "the boot image is cut short or damaged; fetch or copy it again";

pub fn has_magic(start: &[u8]) -> bool {
    flat_arch(start).is_some() || is_arm(start) || is_s390(start) || is_zboot(start)
}

/// Whether the image is an EFI program that decompresses the kernel.
pub fn is_zboot(start: &[u8]) -> bool {
    start.starts_with(b"MZ") && start.get(4..8) == Some(b"zimg")
}

/// Returns the architecture of an uncompressed `Image`.
fn flat_arch(start: &[u8]) -> Option<Arch> {
    match start.get(0x38..0x3c)? {
        b"ARM\x64" => Some(Arch::Arm64),
        b"RSC\x05" => Some(Arch::Riscv64),
        _ => None,
    }
}

fn is_arm(start: &[u8]) -> bool {
    start.get(0x24..0x28) == Some(&[0x18, 0x28, 0x6f, 0x01])
}

/// An IPL record begins with a program status word, and a channel command that reads the next card.
fn is_s390(start: &[u8]) -> bool {
    matches!(start, [0, 8, 0, 0, 0x80, 0, _, _, 2, 0, 0, 0x18, ..])
}

fn arch(start: &[u8]) -> Option<Arch> {
    flat_arch(start)
        .or(is_s390(start).then_some(Arch::S390x))
        .or(is_arm(start).then_some(Arch::Armhf))
}

pub fn extract(image: &[u8], name: &str) -> Result<ExtractedFile> {
    if flat_arch(image).is_some() {
        return extract_flat(image, name, arch(image));
    }
    match decompress_payload(image)? {
        Some(kernel) if elf::has_magic(&kernel) => elf::extract(&kernel, name),
        Some(kernel) => extract_flat(&kernel, name, arch(&kernel).or(arch(image))),
        // Without compression, s390's kernel follows its loader as it is.
        None if is_s390(image) => extract_flat(image, name, arch(image)).context(DAMAGED),
        None => bail!(DAMAGED),
    }
}

/// Returns the kernel inside a self-extracting image.
pub fn unwrap(image: &[u8]) -> Result<Vec<u8>> {
    decompress_payload(image)?.context(DAMAGED)
}

/// Returns the first compressed stream in `image` that holds a Linux banner. All tries together
/// are subject to the limit for one file.
fn decompress_payload(image: &[u8]) -> Result<Option<Vec<u8>>> {
    let mut total = 0;
    let streams =
        (0..image.len()).filter_map(|at| Some((at, Compression::detect_strictly(&image[at..])?)));
    let kernel = streams.take(MAX_TRIES).find_map(|(at, compression)| {
        let budget = (Limit::FILE.bytes() + 1).saturating_sub(total);
        let mut decoder = compression.first_stream(&image[at..]).ok()?.take(budget);
        let mut kernel = Vec::new();
        let result = Limit::FILE.read_into(&mut decoder, &mut kernel);
        total += budget - decoder.limit();
        // lz4's legacy frames have no end marker, so the bytes after them read as damage.
        let is_whole = decoder.limit() > 0 && (result.is_ok() || compression == Compression::Lz4);
        (is_whole && banner_release(&kernel).is_some()).then_some(kernel)
    });
    Limit::FILE.check(total)?;
    Ok(kernel)
}

/// Extracts a kernel that has no section table.
fn extract_flat(bytes: &[u8], name: &str, arch: Option<Arch>) -> Result<ExtractedFile> {
    let is_truncated = pe::stated_len(bytes).is_some_and(|len| bytes.len() < len);
    let release = banner_release(bytes)
        .filter(|_| !is_truncated)
        .context(DAMAGED)?;
    let mut image = Image {
        bytes,
        segments: vec![(0, 0..bytes.len())],
        btf: 0..0,
        big_endian: arch == Some(Arch::S390x),
        arch: None,
    };
    let file = match find_vmlinux_btf(bytes) {
        Some((start, header)) => {
            let end = start + header.file_len();
            image.btf = start as u64..end as u64;
            image.big_endian = header.big_endian;
            image.arch = flat_arch(bytes).filter(|_| !header.big_endian);
            raw_btf::extract(bytes[start..end].to_vec().into(), name, Some(release))?
        }
        None => raw_btf::missing(release, arch, image.big_endian),
    };
    Ok(file.with_recovered(recover::from_image(&image)))
}

/// Returns the offset and the header of the kernel's own BTF. The eBPF programs that a kernel
/// carries have small BTF too.
fn find_vmlinux_btf(bytes: &[u8]) -> Option<(usize, Header)> {
    [b"\x9f\xeb\x01\x00", b"\xeb\x9f\x01\x00"]
        .into_iter()
        .flat_map(|magic| memmem::find_iter(bytes, magic))
        .filter_map(|start| Some((start, Header::parse(&bytes[start..]).ok()?)))
        .max_by_key(|(_, header)| header.file_len())
        .filter(|(start, header)| {
            let btf = &bytes[*start..][..header.file_len()];
            btf.len() > 1 << 20 || memmem::find(btf, b"\0start_kernel\0").is_some()
        })
}
