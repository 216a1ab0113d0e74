//! Finds the objects that a binary holds as data: plain, compressed, or gzipped and in base64.

use std::io::Read;

use base64::Engine as _;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use kcompat_btf::blob::Blob;
use kcompat_kernel::archive;
use memchr::memmem;
use object::{
    Endianness,
    elf::{self, FileHeader64},
    read::elf::{FileHeader as _, SectionHeader as _},
};

type Header = FileHeader64<Endianness>;

/// The magic numbers of gzip, xz and zstd.
const COMPRESSED: [&[u8]; 3] = [b"\x1f\x8b\x08", b"\xfd7zXZ\0", b"\x28\xb5\x2f\xfd"];
/// gzip's magic number in base64.
const GZIP_IN_BASE64: &[u8] = b"H4sI";
/// Enough base64 for gzip's header with a file name, a Huffman table and the ELF header.
const BASE64_START_LEN: usize = 2048;
/// Go stores its strings back to back, so the text may go on past the encoded data.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

/// Returns the type and the machine of the ELF file that begins with `start`.
fn elf_kind(start: &[u8]) -> Option<(u16, u16)> {
    let (magic, fields) = (start.get(..6)?, start.get(16..20)?);
    let read = match magic {
        [0x7f, b'E', b'L', b'F', _, elf::ELFDATA2LSB] => u16::from_le_bytes,
        [0x7f, b'E', b'L', b'F', _, elf::ELFDATA2MSB] => u16::from_be_bytes,
        _ => return None,
    };
    Some((read([fields[0], fields[1]]), read([fields[2], fields[3]])))
}

/// Whether `start` is that of an eBPF object.
pub fn is_object(start: &[u8]) -> bool {
    elf_kind(start).is_some_and(|(_, machine)| machine == elf::EM_BPF)
}

/// Whether `start` is that of an executable or a shared library.
pub fn is_linked_elf(start: &[u8]) -> bool {
    matches!(elf_kind(start), Some((elf::ET_EXEC | elf::ET_DYN, _)))
}

/// Returns the distinct objects in `binary`, in its order.
pub fn objects(binary: &[u8]) -> Vec<Blob> {
    let mut found = Vec::new();
    let mut search = |magic: &[u8], read: fn(&[u8]) -> Option<Vec<u8>>| {
        let starts = memmem::find_iter(binary, magic);
        found.extend(starts.filter_map(|at| Some((at, read(&binary[at..])?))));
    };
    search(&elf::ELFMAG, |bytes| {
        Some(bytes[..object_len(bytes)?].into())
    });
    for magic in COMPRESSED {
        search(magic, compressed_object);
    }
    search(GZIP_IN_BASE64, encoded_object);
    found.sort_by_key(|&(at, _)| at);

    let mut distinct = Vec::<Vec<u8>>::new();
    for (_, object) in found {
        if !distinct.contains(&object) {
            distinct.push(object);
        }
    }
    distinct.into_iter().map(Blob::from).collect()
}

/// Returns the length of the object at the start of `bytes`, which need not be aligned.
fn object_len(bytes: &[u8]) -> Option<usize> {
    let header = Header::parse(bytes).ok().filter(|_| is_object(bytes))?;
    let endian = header.endian().ok()?;
    let sections = header.section_headers(endian, bytes).ok()?;
    let table = (header.e_shoff(endian), size_of_val(sections) as u64);
    let ranges = sections.iter().filter_map(|each| each.file_range(endian));
    let ends = (ranges.chain([table])).map(|(start, len)| start.saturating_add(len));
    let len = usize::try_from(ends.max()?).ok()?;
    (!sections.is_empty() && len <= bytes.len()).then_some(len)
}

fn is_compressed_object(bytes: &[u8]) -> bool {
    let mut start = [0; size_of::<Header>()];
    archive::embedded_stream(bytes).is_ok_and(|mut stream| stream.read_exact(&mut start).is_ok())
        && is_object(&start)
}

fn compressed_object(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut stream =
        is_compressed_object(bytes).then(|| archive::embedded_stream(bytes).ok())??;
    archive::read_whole(&mut stream).ok()
}

fn encoded_object(bytes: &[u8]) -> Option<Vec<u8>> {
    let decode = |text: &[u8]| {
        let is_digit = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
        let len = text.iter().take_while(is_digit).count();
        // One digit alone encodes no byte.
        BASE64.decode(&text[..len - usize::from(len % 4 == 1)]).ok()
    };
    let start = decode(&bytes[..bytes.len().min(BASE64_START_LEN)])?;
    is_compressed_object(&start).then(|| compressed_object(&decode(bytes)?))?
}
