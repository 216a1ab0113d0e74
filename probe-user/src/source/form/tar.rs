//! Tar archives.

use std::io::{self, Read};

use anyhow::{Context as _, Result, ensure};
use rayon::prelude::*;

use super::{read_all, unpack_stream};
use crate::source::{names, part::Part};

/// Members are read in order and unpacked in parallel, this many bytes of them at a time.
const BATCH_BYTES: usize = 32 << 20;
const DAMAGED: &str = "the tar archive is cut short or damaged";

pub fn has_magic(start: &[u8]) -> bool {
    start.get(257..262) == Some(b"ustar")
}

/// Unpacks the regular files whose paths `wanted` accepts.
pub fn unpack(
    input: &mut dyn Read,
    depth: usize,
    wanted: impl Fn(&str) -> bool,
) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    let (mut batch, mut batch_bytes) = (Vec::new(), 0);
    for_each_file(input, wanted, |path, bytes| {
        batch_bytes += bytes.len();
        batch.push((path, bytes));
        if batch_bytes >= BATCH_BYTES {
            parts.extend(unpack_members(std::mem::take(&mut batch), depth));
            batch_bytes = 0;
        }
    })?;
    parts.extend(unpack_members(batch, depth));
    Ok(parts)
}

/// Hands each wanted regular file's path and bytes to `found`.
pub fn for_each_file(
    input: &mut dyn Read,
    wanted: impl Fn(&str) -> bool,
    mut found: impl FnMut(String, Vec<u8>),
) -> Result<()> {
    let mut archive = ::tar::Archive::new(input);
    for entry in archive.entries().context(DAMAGED)? {
        let mut entry = entry.context(DAMAGED)?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let path = path.trim_start_matches("./").trim_start_matches('/');
        if entry.header().entry_type().is_file() && wanted(path) {
            let bytes = read_all(&mut entry).with_context(|| path.to_owned())?;
            ensure!(
                bytes.len() as u64 == entry.size(),
                "{DAMAGED}: {path} is incomplete"
            );
            found(path.to_owned(), bytes);
        }
    }
    // The reader stops after the first of the two empty blocks that end an archive. Reading on
    // finds an archive that was cut between members, and has a decompressor check its checksum.
    let rest = io::copy(
        &mut archive.into_inner().take(BATCH_BYTES as u64),
        &mut io::sink(),
    )?;
    ensure!(rest > 0, "{DAMAGED}: it has no end marker");
    Ok(())
}

/// A bad member becomes a part that says so, and does not hide the others.
fn unpack_members(members: Vec<(String, Vec<u8>)>, depth: usize) -> Vec<Part> {
    let unpack_member = |(path, bytes): (String, Vec<u8>)| {
        let parts = unpack_stream(&mut bytes.as_slice(), names::base(&path), depth + 1);
        let parts = parts.unwrap_or_else(|error| vec![Part::unreadable(&error)]);
        parts.into_iter().map(move |part| Part {
            member: match part.member.as_str() {
                "" => path.clone(),
                inner => format!("{path}/{inner}"),
            },
            ..part
        })
    };
    members
        .into_par_iter()
        .flat_map_iter(unpack_member)
        .collect()
}
