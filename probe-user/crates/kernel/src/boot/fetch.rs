//! Reads images and modules again, from the inputs that they were found in.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs::{self, File},
    io::{BufReader, ErrorKind},
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use super::error::BootFileError;
use crate::{
    archive::{Limit, decompress, find_members, path::resolve_below},
    content_id::ContentId,
    image::{pe, pvh},
    kernel::boot_index::Location,
};

/// The files to take from one file on disk, each with its path in that file.
type Wanted<'a> = Vec<(&'a str, &'a Location)>;

/// Returns the decompressed bytes at each of `locations`, by their ids. Each archive is read once,
/// and only as far as is needed.
pub fn fetch<'a>(
    locations: impl IntoIterator<Item = &'a Location>,
) -> Result<HashMap<ContentId, Vec<u8>>, BootFileError> {
    let mut by_file = BTreeMap::<_, Wanted<'_>>::new();
    for location in locations {
        let (file, member) = file_on_disk(location).ok_or_else(|| changed(location))?;
        by_file.entry(file).or_default().push((member, location));
    }
    let mut found = HashMap::new();
    for (file, wanted) in by_file {
        fetch_from(&file, &wanted, &mut found)?;
    }
    Ok(found)
}

/// Whether `path` is a pipe or a device. Opening one again could block.
pub fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// Returns the file that holds `location`, and the path inside that file.
fn file_on_disk(location: &Location) -> Option<(PathBuf, &str)> {
    let Location { input, member, .. } = location;
    if location.remote.is_some() || !input.is_dir() {
        return Some((input.to_path_buf(), member));
    }
    // In a root file system, the member is a file or lies in an archive.
    let archives = member.match_indices('/');
    let splits = archives.map(|(at, _)| (&member[..at], &member[at + 1..]));
    [(member.as_str(), "")]
        .into_iter()
        .chain(splits)
        .filter_map(|(file, rest)| Some((resolve_below(input, file).ok()?, rest)))
        .find(|(file, _)| file.is_file())
}

fn fetch_from(
    file: &Path,
    wanted: &Wanted<'_>,
    found: &mut HashMap<ContentId, Vec<u8>>,
) -> Result<(), BootFileError> {
    let unreadable = |reason| BootFileError::Unreadable {
        place: file.display().to_string(),
        reason,
    };
    let remote = wanted
        .iter()
        .find_map(|(_, location)| location.remote.as_ref());
    let mut input = BufReader::new(match remote {
        Some(remote) => remote
            .open()
            .map_err(|error| unreadable(format!("{error:#}")))?,
        None if is_stream(file) => return Err(BootFileError::Pipe(file.to_owned())),
        None => File::open(file).map_err(|error| match error.kind() {
            ErrorKind::NotFound => BootFileError::Changed(file.display().to_string()),
            _ => unreadable(error.to_string()),
        })?,
    });
    let mut missing: HashSet<_> = wanted.iter().map(|(_, location)| location.id).collect();
    let members: Vec<_> = wanted.iter().map(|&(member, _)| member).collect();
    find_members(&mut input, &members, &mut |_, mut bytes| {
        if let Some(image) = unified_kernel(&bytes) {
            bytes = image;
        }
        bytes.truncate(pvh::loadable(&bytes).map_or(bytes.len(), <[u8]>::len));
        let id = ContentId::of(&bytes);
        if missing.remove(&id) {
            found.insert(id, bytes);
        }
        if missing.is_empty() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    })
    .map_err(|error| unreadable(format!("{error:#}")))?;
    let mut locations = wanted.iter().map(|&(_, location)| location);
    let lost = locations.find(|location| missing.contains(&location.id));
    lost.map_or(Ok(()), |location| Err(changed(location)))
}

/// Returns the decompressed boot image inside `file`, if that is a unified kernel image.
fn unified_kernel(file: &[u8]) -> Option<Vec<u8>> {
    let mut image = decompress(pe::unified_kernel(file).ok()??).ok()?;
    Limit::FILE.read(&mut image, None).ok()
}

fn changed(location: &Location) -> BootFileError {
    BootFileError::Changed(location.describe())
}
