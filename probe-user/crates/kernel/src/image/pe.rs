//! EFI programs: the section table, and the kernel inside a unified kernel image.
//!
//! The fields are those of Microsoft's "PE Format", and the section `.linux` is that of the UAPI
//! Group's specification of unified kernel images.

use std::ops::Range;

use anyhow::{Context as _, Result};

const SECTION_HEADER_LEN: usize = 40;

struct Section<'a> {
    name: &'a [u8],
    /// Its place in the file, with the padding.
    range: Range<usize>,
    /// Its size in memory, which has no padding.
    virtual_size: usize,
}

pub fn has_magic(start: &[u8]) -> bool {
    start.starts_with(b"MZ")
}

/// Returns the length of the file, by its section table.
pub fn stated_len(file: &[u8]) -> Option<usize> {
    sections(file)?.map(|section| section.range.end).max()
}

/// Returns the boot image inside `file`, if that is a unified kernel image.
pub fn unified_kernel(file: &[u8]) -> Result<Option<&[u8]>> {
    let mut sections = sections(file).into_iter().flatten();
    let Some(linux) = sections.find(|section| section.name == b".linux\0\0") else {
        return Ok(None);
    };
    let padded = file
        .get(linux.range)
        .context("the unified kernel image is cut short; fetch or copy it again")?;
    Ok(Some(match linux.virtual_size {
        0 => padded,
        size => &padded[..size.min(padded.len())],
    }))
}

fn sections(file: &[u8]) -> Option<impl Iterator<Item = Section<'_>>> {
    let field = |at: usize| Some(u32::from_le_bytes(*file.get(at..)?.first_chunk()?) as usize);
    let pe = field(0x3c).filter(|&at| has_magic(file) && at < 4096)?;
    let (count, table) = (field(pe + 4)? >> 16, pe + 24 + (field(pe + 20)? & 0xffff));
    Some((0..count).filter_map(move |index| {
        let header = table + SECTION_HEADER_LEN * index;
        let (len, start) = (field(header + 16)?, field(header + 20)?);
        Some(Section {
            name: file.get(header..header + 8)?,
            range: start..start.checked_add(len)?,
            virtual_size: field(header + 8)?,
        })
    }))
}
