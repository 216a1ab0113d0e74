//! Finds known members in archives that nest in any order.

use std::{
    io::{Cursor, Read},
    ops::ControlFlow,
};

use anyhow::Result;

use super::{
    compression::{Compression, decompress},
    deb,
    entry::Entry,
    limit::Limit,
    peek::peek,
    rpm, tar, zip,
};

/// How deep formats may nest. A module in a package in a compressed archive is at depth 4.
pub const MAX_DEPTH: usize = 8;

/// Receives a member's path and its decompressed bytes, and says whether to look further.
type Found<'a> = &'a mut dyn FnMut(&str, Vec<u8>) -> ControlFlow<()>;

/// Ends a walk early.
#[derive(Debug, thiserror::Error)]
#[error("the search is over")]
struct Stop;

/// Passes each file of `input` that is at one of `paths` to `found`. A path treats archives as
/// folders, and the empty path is `input` itself.
pub fn find_members(input: &mut dyn Read, paths: &[&str], found: Found<'_>) -> Result<()> {
    match search(input, "", paths, found, 0) {
        Err(error) if error.is::<Stop>() => Ok(()),
        result => result,
    }
}

/// Searches `input`, which is itself at the path `at`.
fn search(
    input: &mut dyn Read,
    at: &str,
    paths: &[&str],
    found: Found<'_>,
    depth: usize,
) -> Result<()> {
    if depth > MAX_DEPTH {
        return Ok(());
    }
    let (start, mut input) = peek(input)?;
    if Compression::detect(&start).is_some() {
        return search(&mut decompress(input)?, at, paths, found, depth + 1);
    }
    if paths.contains(&at) {
        return match found(at, Limit::FILE.read(&mut input, None)?) {
            ControlFlow::Continue(()) => Ok(()),
            ControlFlow::Break(()) => Err(Stop.into()),
        };
    }
    let full_path = |member: &str| match at {
        "" => member.to_owned(),
        _ => format!("{at}/{member}"),
    };
    let select = |member: &str| {
        let member = full_path(member);
        let mut rests = paths.iter().filter_map(|path| path.strip_prefix(&member));
        rests
            .any(|rest| rest.is_empty() || rest.starts_with('/'))
            .then_some(Limit::FILE)
    };
    let mut visit = |member: &str, entry| match entry {
        Entry::File(bytes) => search(&mut &*bytes, &full_path(member), paths, found, depth + 1),
        _ => Ok(()),
    };
    if deb::has_magic(&start) {
        deb::walk(&mut input, &select, &mut visit).map(drop)
    } else if tar::has_magic(&start) {
        tar::walk(&mut input, &select, &mut visit)
    } else if zip::has_magic(&start) {
        let archive = Cursor::new(Limit::FILE.read(&mut input, None)?);
        zip::walk(archive, &select, &mut visit)
    } else if rpm::has_magic(&start) {
        rpm::walk(&mut input, &select, &mut visit)
    } else {
        Ok(())
    }
}
