//! Boot images other than x86's: flat kernels, and wrappers with a compressed one somewhere inside.

use std::io::Read as _;

use anyhow::{Context as _, Result, bail};
use kcompat_btf::Header;
use memchr::memmem;

use super::{Compression, Limit, elf, raw_btf, without_btf};
use crate::source::{
    Arch, Version,
    part::Part,
    recover::{self, Image},
};

/// How many places that look like compressed data are tried. The payload is among the first few,
/// but is not the first: the decompressor's own code holds its magic.
const MAX_TRIES: usize = 32;
const DAMAGED: &str = "the boot image is cut short or damaged; fetch or copy it again";

/// The magic numbers are in the kernel's `booting.rst` and `boot-image-header.rst` of each
/// architecture, and in its `zboot-header.S`.
pub fn has_magic(start: &[u8]) -> bool {
    let is_zboot = start.starts_with(b"MZ") && start.get(4..8) == Some(b"zimg");
    is_flat(start) || is_arm(start) || is_s390(start) || is_zboot
}

fn is_arm(start: &[u8]) -> bool {
    start.get(0x24..0x28) == Some(&[0x18, 0x28, 0x6f, 0x01])
}

/// The architecture that an image's header shows.
fn arch(start: &[u8]) -> Option<Arch> {
    match start.get(0x38..0x3c)? {
        b"ARM\x64" => Some(Arch::Arm64),
        b"RSC\x05" => Some(Arch::Riscv64),
        _ if is_s390(start) => Some(Arch::S390x),
        _ => is_arm(start).then_some(Arch::Armhf),
    }
}

/// The initial program load begins with a status word, and a command that reads the next card.
fn is_s390(start: &[u8]) -> bool {
    matches!(start, [0, 8, 0, 0, 0x80, 0, _, _, 2, 0, 0, 0x18, ..])
}

fn is_flat(start: &[u8]) -> bool {
    matches!(start.get(0x38..0x3c), Some(b"ARM\x64" | b"RSC\x05"))
}

pub fn unpack(image: &[u8], name: &str) -> Result<Part> {
    if is_flat(image) {
        return flat(image, name, arch(image));
    }
    let (mut unpacked, limit) = (0, Limit::FILE);
    let found =
        (0..image.len()).filter_map(|at| Some((at, Compression::detect_among_code(&image[at..])?)));
    let kernel = found.take(MAX_TRIES).find_map(|(at, compression)| {
        let mut kernel = Vec::new();
        let decoder = compression.first_stream(&image[at..]).ok()?;
        let left = (limit.bytes() + 1).saturating_sub(unpacked);
        let mut decoder = decoder.take(left);
        let ended = limit.read_into(&mut decoder, &mut kernel);
        unpacked += left - decoder.limit();
        // lz4's legacy frames have no end, so what follows them reads as damage.
        let is_whole = decoder.limit() > 0 && (ended.is_ok() || compression == Compression::Lz4);
        (is_whole && banner_release(&kernel).is_some()).then_some(kernel)
    });
    limit.check(unpacked)?;
    match kernel {
        Some(kernel) if elf::has_magic(&kernel) => elf::unpack(&kernel, name),
        Some(kernel) => flat(&kernel, name, arch(&kernel).or(arch(image))),
        // Without compression, s390's kernel follows its loader as it is.
        None if is_s390(image) => flat(image, name, arch(image)).context(DAMAGED),
        None => bail!(DAMAGED),
    }
}

/// A kernel with no section table, whose BTF has to be searched for.
fn flat(bytes: &[u8], name: &str, arch: Option<Arch>) -> Result<Part> {
    let is_cut = stated_len(bytes).is_some_and(|len| bytes.len() < len);
    let release = banner_release(bytes).filter(|_| !is_cut).context(DAMAGED)?;
    let magics = [b"\x9f\xeb\x01\x00", b"\xeb\x9f\x01\x00"];
    let places = magics
        .into_iter()
        .flat_map(|magic| memmem::find_iter(bytes, magic));
    let headers = places.filter_map(|at| Some((at, Header::parse(&bytes[at..]).ok()?)));
    // The eBPF programs that a kernel carries have small BTF of their own.
    let describes_kernel = |(at, header): &(usize, Header)| {
        memmem::find(&bytes[*at..][..header.file_len()], b"\0start_kernel\0").is_some()
            || header.file_len() > 1 << 20
    };
    let largest = headers.max_by_key(|(_, header)| header.file_len());
    let Some((at, header)) = largest.filter(describes_kernel) else {
        let big_endian = arch == Some(Arch::S390x);
        let lists = recover::from_image(&Image {
            bytes,
            segments: vec![(0, 0..bytes.len())],
            btf: 0..0,
            big_endian,
            arch: None,
        });
        return Ok(without_btf(release, arch, big_endian, lists));
    };
    let end = at + header.file_len();
    let image = Image {
        bytes,
        segments: vec![(0, 0..bytes.len())],
        btf: at as u64..end as u64,
        big_endian: header.big_endian,
        arch: (bytes.get(0x38..0x3c) == Some(b"ARM\x64") && !header.big_endian)
            .then_some(Arch::Arm64),
    };
    let part = raw_btf(bytes[at..end].to_vec().into(), name, Some(release))?;
    Ok(part.with(recover::from_image(&image)))
}

/// The length of an image that is also an EFI program, by its PE section table.
fn stated_len(image: &[u8]) -> Option<usize> {
    let field = |at: usize| Some(u32::from_le_bytes(*image.get(at..)?.first_chunk()?) as usize);
    let pe = field(0x3c).filter(|&at| image.starts_with(b"MZ") && at < 4096)?;
    let (count, table) = (field(pe + 4)? >> 16, pe + 24 + (field(pe + 20)? & 0xffff));
    let end =
        |index: usize| field(table + 40 * index + 16)?.checked_add(field(table + 40 * index + 20)?);
    (0..count).filter_map(end).max()
}

/// The release in the banner that `/proc/version` shows.
pub fn banner_release(bytes: &[u8]) -> Option<String> {
    const BANNER: &[u8] = b"Linux version ";
    memmem::find_iter(bytes, BANNER).find_map(|at| {
        let rest = &bytes[at + BANNER.len()..];
        let mut words = rest[..rest.len().min(128)].split(|byte| !byte.is_ascii_graphic());
        let release = str::from_utf8(words.next()?).ok()?;
        Version::parse(release).map(|_| release.to_owned())
    })
}
