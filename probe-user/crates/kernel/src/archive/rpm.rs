//! Walks RPM packages: a lead, two headers that are skipped, and a compressed cpio archive.

use std::io::{self, Read};

use anyhow::{Context as _, Result, ensure};

use super::{
    compression::decompress,
    entry::{Entry, Select, Visit, check_entry_count},
    path::relative,
};

const DAMAGED: &str = "the RPM package is cut short or damaged; fetch it again";
const LEAD_LEN: u64 = 96;
const HEADER_MAGIC: [u8; 3] = [0x8e, 0xad, 0xe8];
const CPIO_HEADER_LEN: usize = 110;
const PATH_MAX: u64 = 4096;
const S_IFMT: u64 = 0o170_000;
const S_IFREG: u64 = 0o100_000;

pub fn has_magic(start: &[u8]) -> bool {
    start.starts_with(&[0xed, 0xab, 0xee, 0xdb])
}

/// Visits the selected regular files that the package installs.
pub fn walk(input: &mut dyn Read, select: Select<'_>, visit: Visit<'_>) -> Result<()> {
    skip(input, LEAD_LEN)?;
    // Only the first header, the signature, is padded.
    for alignment in [8, 1] {
        let mut header = [0; 16];
        input.read_exact(&mut header).context(DAMAGED)?;
        ensure!(header.starts_with(&HEADER_MAGIC), DAMAGED);
        let [_, _, entries, data] = bytemuck::cast::<_, [u32; 4]>(header).map(u32::from_be);
        let len = 16 * u64::from(entries) + u64::from(data);
        skip(input, len.next_multiple_of(alignment))?;
    }
    walk_cpio(&mut decompress(input)?, select, visit)
}

fn walk_cpio(input: &mut dyn Read, select: Select<'_>, visit: Visit<'_>) -> Result<()> {
    for count in 1.. {
        let CpioHeader { path, mode, len } = CpioHeader::read(input)?;
        if path == "TRAILER!!!" {
            break;
        }
        check_entry_count(count)?;
        let mut unread = len.next_multiple_of(4);
        // Of the names of a hard link, only the last has the data.
        let has_data = mode & S_IFMT == S_IFREG && len > 0;
        if has_data && let Some(limit) = select(&path) {
            let bytes = limit
                .read(&mut input.take(len), Some(len))
                .with_context(|| path.clone())?;
            ensure!(bytes.len() as u64 == len, DAMAGED);
            visit(&path, Entry::File(bytes))?;
            unread -= len;
        }
        skip(input, unread)?;
    }
    // Reading on makes the decompressor verify its checksum.
    io::copy(&mut input.take(1 << 20), &mut io::sink())?;
    Ok(())
}

struct CpioHeader {
    path: String,
    mode: u64,
    len: u64,
}

impl CpioHeader {
    /// Reads the "new ASCII" format: a magic number, 13 fields of 8 hexadecimal digits, and a path.
    fn read(input: &mut dyn Read) -> Result<Self> {
        let mut header = [0; CPIO_HEADER_LEN];
        input.read_exact(&mut header).context(DAMAGED)?;
        ensure!(
            !header.starts_with(b"07070X"),
            "the package's archive has no file names, as in RPM 6; unpack it with `rpm2archive`"
        );
        let field = |index: usize| {
            let digits = str::from_utf8(&header[6 + 8 * index..][..8]).ok();
            digits
                .and_then(|digits| u64::from_str_radix(digits, 16).ok())
                .context(DAMAGED)
        };
        let (mode, len, path_len) = (field(1)?, field(6)?, field(11)?);
        ensure!(
            header.starts_with(b"07070") && path_len <= PATH_MAX,
            DAMAGED
        );
        let padded_len = (CPIO_HEADER_LEN + path_len as usize).next_multiple_of(4);
        let mut path = vec![0; padded_len - CPIO_HEADER_LEN];
        input.read_exact(&mut path).context(DAMAGED)?;
        let path = relative(String::from_utf8_lossy(&path).trim_end_matches('\0')).to_owned();
        Ok(Self { path, mode, len })
    }
}

fn skip(input: &mut dyn Read, len: u64) -> Result<()> {
    let skipped = io::copy(&mut input.take(len), &mut io::sink())?;
    ensure!(skipped == len, DAMAGED);
    Ok(())
}
