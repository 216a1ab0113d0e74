//! The format of a cache entry: the files' bytes, an index in JSON, the index's length, and a
//! CRC-32 of all that. A vmlinux's BTF comes first, so that btf-rs can map the entry as it is.

use std::{
    fs::{self, File, Metadata},
    io::{self, BufWriter, Write as _},
    ops::Range,
    path::Path,
    time::{Duration, SystemTime},
};

use kcompat_btf::blob::Blob;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::ownership::{effective_uid, is_private};
use crate::artifact::ExtractedFile;

/// The suffix of an entry that is still being written.
pub const PARTIAL_SUFFIX: &str = ".kcache-new";
/// An entry's modification time is its last use, to within this interval.
const TOUCH_INTERVAL: Duration = Duration::from_secs(3600);

#[derive(Deserialize, Serialize)]
struct Index<T> {
    /// The entry's file name, so that renaming it cannot make it pass for another.
    name: String,
    /// Says what the entry's bytes are, by their ranges.
    contents: T,
}

/// Adds bytes to an entry, and returns their range.
type Append<'a> = &'a mut dyn FnMut(&[u8]) -> io::Result<Range<usize>>;

/// Maps an entry that [`write`] made.
pub fn read(path: &Path) -> Option<Vec<ExtractedFile>> {
    let (entry, files): (_, Vec<ExtractedFile<Range<usize>>>) = open(path)?;
    let slice = |range: Range<usize>| entry.slice(range.start, range.len()).ok_or(());
    files
        .into_iter()
        .map(|file| file.try_map(slice).ok())
        .collect()
}

/// Maps an entry that [`write_bytes`] made.
pub fn read_bytes(path: &Path) -> Option<Blob> {
    let (entry, range): (_, Range<usize>) = open(path)?;
    entry.slice(range.start, range.len())
}

/// Returns `None` if the entry at `path` is missing, damaged, or not the user's own.
fn open<T: DeserializeOwned>(path: &Path) -> Option<(Blob, T)> {
    let is_own = |metadata: &Metadata| is_private(metadata, effective_uid());
    // Opening a pipe would block.
    fs::symlink_metadata(path).ok().filter(is_own)?;
    let file = File::open(path).ok()?;
    let metadata = file.metadata().ok().filter(is_own)?;
    let entry = Blob::of_cache_entry(&file, path).ok()?;

    let (body, checksum) = entry.split_last_chunk()?;
    if crc32fast::hash(body) != u32::from_le_bytes(*checksum) {
        return None;
    }
    let (body, index_len) = body.split_last_chunk()?;
    let index_start = body
        .len()
        .checked_sub(u64::from_le_bytes(*index_len).try_into().ok()?)?;
    let index: Index<T> = serde_json::from_slice(&body[index_start..]).ok()?;
    if index.name != name_of(path) {
        return None;
    }
    if age(&metadata) > TOUCH_INTERVAL {
        let _ = file.set_modified(SystemTime::now());
    }
    Some((entry, index.contents))
}

pub fn write(folder: &Path, path: &Path, files: &[ExtractedFile]) -> io::Result<()> {
    create(folder, path, |append| {
        let first = files
            .iter()
            .position(ExtractedFile::is_vmlinux)
            .unwrap_or(0);
        let (before, from_first) = files.split_at(first);
        let mut stored = from_first
            .iter()
            .chain(before)
            .map(|file| file.clone().try_map(|bytes| append(&bytes)))
            .collect::<io::Result<Vec<_>>>()?;
        // The index keeps the files' own order.
        stored.rotate_right(first);
        Ok(stored)
    })
}

pub fn write_bytes(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    create(folder, path, |append| append(bytes))
}

/// Writes the entry at `path`, which is in `folder`. It appears whole or not at all.
fn create<T: Serialize>(
    folder: &Path,
    path: &Path,
    fill: impl FnOnce(Append<'_>) -> io::Result<T>,
) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let partial = tempfile::Builder::new()
        .suffix(PARTIAL_SUFFIX)
        .tempfile_in(folder)?;
    let mut output = BufWriter::new(partial);
    let (mut checksum, mut len) = (crc32fast::Hasher::new(), 0);
    let mut append = |bytes: &[u8]| {
        checksum.update(bytes);
        len += bytes.len();
        output.write_all(bytes).map(|()| len - bytes.len()..len)
    };

    let index = serde_json::to_vec(&Index {
        name: name_of(path),
        contents: fill(&mut append)?,
    })?;
    append(&index)?;
    append(&(index.len() as u64).to_le_bytes())?;
    output.write_all(&checksum.finalize().to_le_bytes())?;
    output.into_inner()?.persist(path)?;
    Ok(())
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}

/// Returns the time since an entry was last used.
pub fn age(entry: &Metadata) -> Duration {
    let elapsed = entry.modified().ok().and_then(|time| time.elapsed().ok());
    elapsed.unwrap_or_default()
}

#[cfg(unix)]
#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt as _;

    use super::*;
    use crate::artifact::FileKind;

    fn entry_in(folder: &Path) -> std::path::PathBuf {
        let path = folder.join("entry");
        let file = ExtractedFile::new(FileKind::ModuleOrder, b"kernel/a.ko\n".to_vec());
        write(folder, &path, &[file]).unwrap();
        assert_eq!(&*read(&path).unwrap()[0].bytes, b"kernel/a.ko\n");
        path
    }

    #[test]
    fn an_entry_that_another_user_could_have_made_is_not_read() {
        let folder = tempfile::tempdir().unwrap();
        let (path, renamed) = (entry_in(folder.path()), folder.path().join("renamed"));
        assert!(!is_private(
            &fs::metadata(&path).unwrap(),
            effective_uid() + 1
        ));
        fs::hard_link(&path, &renamed).unwrap();
        assert!(read(&renamed).is_none());
        fs::set_permissions(&path, fs::Permissions::from_mode(0o666)).unwrap();
        assert!(read(&path).is_none());
    }

    #[test]
    fn damage_that_keeps_the_modification_time_is_detected() {
        let folder = tempfile::tempdir().unwrap();
        let path = entry_in(folder.path());
        let mut file = File::options().write(true).open(&path).unwrap();
        let modified = file.metadata().unwrap().modified().unwrap();
        file.write_all(b"K").unwrap();
        file.set_modified(modified).unwrap();
        assert!(read(&path).is_none());
    }
}
