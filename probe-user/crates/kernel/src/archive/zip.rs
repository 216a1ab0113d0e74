//! Walks zip archives.

use std::io::{Read, Seek};

use ::zip::{CompressionMethod, ZipArchive};
use anyhow::{Context as _, Result, ensure};

use super::{
    entry::{Entry, Select, Visit, check_entry_count},
    path::relative,
};

const DAMAGED: &str = "the zip archive is cut short or damaged; fetch or copy it again";

/// The second magic number starts an empty archive, and the third one that is split over files.
pub fn has_magic(start: &[u8]) -> bool {
    matches!(
        start.first_chunk(),
        Some(b"PK\x03\x04" | b"PK\x05\x06" | b"PK\x07\x08")
    )
}

/// Visits the selected files and symbolic links.
pub fn walk(input: impl Read + Seek, select: Select<'_>, visit: Visit<'_>) -> Result<()> {
    let mut archive = ZipArchive::new(input).context(DAMAGED)?;
    check_entry_count(archive.len())?;
    for index in 0..archive.len() {
        let member = archive.by_index_data(index).context(DAMAGED)?;
        // Some of Windows's tools write backslashes.
        let path = member.name().context(DAMAGED)?.replace('\\', "/");
        let path = relative(&path);
        let is_folder = path.is_empty() || path.ends_with('/');
        let Some(limit) = select(path).filter(|_| !is_folder) else {
            continue;
        };
        ensure!(
            !member.encrypted(),
            "the zip archive is encrypted; unzip it, and give the folder"
        );
        ensure!(
            matches!(
                member.compression(),
                CompressionMethod::Stored | CompressionMethod::Deflated
            ),
            "{path}: its compression method is not deflate, the only one that is read in a zip; \
             unzip the archive, and give the folder"
        );
        let (len, is_symlink) = (member.size(), member.is_symlink());
        limit.check(len).with_context(|| path.to_owned())?;
        let mut content = archive.by_index(index).context(DAMAGED)?.take(len + 1);
        let bytes = limit
            .read(&mut content, None)
            .context(DAMAGED)
            .with_context(|| path.to_owned())?;
        ensure!(bytes.len() as u64 == len, "{path}: {DAMAGED}");
        let entry = if is_symlink {
            Entry::Symlink(String::from_utf8_lossy(&bytes).into_owned())
        } else {
            Entry::File(bytes)
        };
        visit(path, entry)?;
    }
    Ok(())
}
