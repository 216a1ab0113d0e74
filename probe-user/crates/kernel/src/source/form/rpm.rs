//! RPM packages: a lead, two headers that are of no use here, and a compressed cpio archive.

use std::io::{self, Read};

use anyhow::{Context as _, Result, ensure};

use super::{Limit, decompress, members::Members};
use crate::source::{
    installed::{self, Origin},
    names,
    part::Part,
};

const DAMAGED: &str = "the RPM package is cut short or damaged; fetch it again";
const LEAD_LEN: u64 = 96;
const HEADER_MAGIC: [u8; 3] = [0x8e, 0xad, 0xe8];
/// `PATH_MAX`.
const MAX_PATH_LEN: u64 = 4096;
const KIND_MASK: u64 = 0o170_000;
const REGULAR: u64 = 0o100_000;

pub fn has_magic(start: &[u8]) -> bool {
    start.starts_with(&[0xed, 0xab, 0xee, 0xdb])
}

pub fn unpack(input: &mut dyn Read, depth: usize) -> Result<Vec<Part>> {
    skip(input, LEAD_LEN)?;
    // Only the first header, the signature, is padded.
    for alignment in [8, 1] {
        let mut header = [0; 16];
        input.read_exact(&mut header).context(DAMAGED)?;
        ensure!(header.starts_with(&HEADER_MAGIC), DAMAGED);
        let [_, _, entries, data] = bytemuck::cast::<_, [u32; 4]>(header).map(u32::from_be);
        skip(
            input,
            (16 * u64::from(entries) + u64::from(data)).next_multiple_of(alignment),
        )?;
    }
    let parts = unpack_cpio(&mut decompress(&mut *input)?, depth)?;
    Ok(match parts.is_empty() {
        true => vec![Part::other(
            "the package holds no kernel; give kernel-core and kernel-modules",
        )],
        false => installed::place_all(parts, &Origin::Rpm),
    })
}

/// The "new ASCII" format. A header is a magic number and 13 fields of 8 hexadecimal digits.
fn unpack_cpio(input: &mut dyn Read, depth: usize) -> Result<Vec<Part>> {
    let mut members = Members::new(depth);
    loop {
        let mut header = [0; 110];
        input.read_exact(&mut header).context(DAMAGED)?;
        ensure!(
            !header.starts_with(b"07070X"),
            "the package's archive has no file names, as in RPM 6; unpack it with `rpm2archive`"
        );
        let field = |index: usize| {
            let digits = str::from_utf8(&header[6 + 8 * index..][..8]).ok();
            (digits.and_then(|digits| u64::from_str_radix(digits, 16).ok())).context(DAMAGED)
        };
        let (mode, len, path_len) = (field(1)?, field(6)?, field(11)?);
        ensure!(
            header.starts_with(b"07070") && path_len <= MAX_PATH_LEN,
            DAMAGED
        );
        let mut path = vec![0; (110 + path_len).next_multiple_of(4) as usize - 110];
        input.read_exact(&mut path).context(DAMAGED)?;
        let path = String::from_utf8_lossy(&path);
        let path = path.trim_end_matches('\0').trim_start_matches("./");
        if path == "TRAILER!!!" {
            // Reading on has the decompressor check its checksum.
            io::copy(&mut input.take(1 << 20), &mut io::sink())?;
            return members.finish();
        }
        let mut unread = len.next_multiple_of(4);
        members.count()?;
        // Of the names of a hard link, only the last has the data.
        if mode & KIND_MASK == REGULAR && len > 0 && installed::split(path).is_some() {
            let limit = Limit::for_name(names::base(path));
            let bytes = limit.read(&mut input.take(len), Some(len));
            let bytes = bytes.with_context(|| path.to_owned())?;
            ensure!(bytes.len() as u64 == len, DAMAGED);
            members.add(path.to_owned(), bytes)?;
            unread -= len;
        }
        skip(input, unread)?;
    }
}

fn skip(input: &mut dyn Read, len: u64) -> Result<()> {
    ensure!(
        io::copy(&mut input.take(len), &mut io::sink())? == len,
        DAMAGED
    );
    Ok(())
}
