//! Zip archives.

use std::io::{Read, Seek};

use ::zip::{CompressionMethod, ZipArchive};
use anyhow::{Context as _, Result, ensure};

use super::{Limit, members::Members, of_archive};
use crate::source::{names, part::Part};

const DAMAGED: &str = "the zip archive is cut short or damaged; fetch or copy it again";

/// The second begins an archive with no members, and the third one that is split over files.
pub fn has_magic(start: &[u8]) -> bool {
    matches!(
        start.first_chunk(),
        Some(b"PK\x03\x04" | b"PK\x05\x06" | b"PK\x07\x08")
    )
}

pub fn unpack(input: impl Read + Seek, depth: usize) -> Result<Vec<Part>> {
    let mut archive = ZipArchive::new(input).context(DAMAGED)?;
    let mut members = Members::new(depth);
    (0..archive.len()).try_for_each(|_| members.count())?;
    for index in 0..archive.len() {
        let entry = archive.by_index_data(index).context(DAMAGED)?;
        // Some of Windows's tools write backslashes.
        let path = entry.name().context(DAMAGED)?.replace('\\', "/");
        let path = names::tidy(&path);
        if path.ends_with('/') || path.is_empty() || names::is_hidden(names::base(path)) {
            continue;
        }
        ensure!(
            !entry.encrypted(),
            "the zip archive is encrypted; unzip it, and give the folder"
        );
        let (len, is_link) = (entry.size(), entry.is_symlink());
        ensure!(
            matches!(
                entry.compression(),
                CompressionMethod::Stored | CompressionMethod::Deflated
            ),
            "{path}: its compression method is not deflate, the only one that is read in a zip; \
             unzip the archive, and give the folder"
        );
        let mut file = archive.by_index(index).context(DAMAGED)?;
        let limit = Limit::for_name(names::base(path));
        limit.check(len).with_context(|| path.to_owned())?;
        let bytes = limit.read(&mut file.by_ref().take(len + 1), None);
        let bytes = bytes.context(DAMAGED).with_context(|| path.to_owned())?;
        ensure!(bytes.len() as u64 == len, "{path}: {DAMAGED}");
        if is_link {
            members.symlink(path, &String::from_utf8_lossy(&bytes))?;
        } else {
            members.add(path.to_owned(), bytes)?;
        }
    }
    Ok(of_archive(members.finish()?))
}
