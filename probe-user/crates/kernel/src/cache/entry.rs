//! The format of a cache entry: the body, a checksum for each of its blocks, a footer in postcard,
//! the footer's length, and a CRC-32 of the footer. The footer is verified when the entry is
//! opened, and each block when it is first read.

use std::{
    fs::{self, File, Metadata},
    io::{self, BufWriter, Write as _},
    ops::Range,
    path::Path,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use kcompat_btf::blob::{Blob, Checksummer, Seal};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::ownership::{effective_uid, is_private};
use crate::artifact::ExtractedFile;

/// The suffix of an entry that is still being written.
pub const PARTIAL_SUFFIX: &str = ".kcache-new";
/// An entry's modification time is its last use, to within this interval.
const TOUCH_INTERVAL: Duration = Duration::from_secs(3600);

/// What an entry can hold.
pub trait Contents: Sized {
    /// The same, with a range of the body in place of each blob.
    type Stored: Serialize + DeserializeOwned;

    /// Passes each blob to `append`, which returns its range.
    fn store(
        &self,
        append: &mut dyn FnMut(&[u8]) -> io::Result<Range<usize>>,
    ) -> io::Result<Self::Stored>;

    fn load(stored: Self::Stored, body: &Blob) -> Option<Self>;
}

impl Contents for Blob {
    type Stored = Range<usize>;

    fn store(
        &self,
        append: &mut dyn FnMut(&[u8]) -> io::Result<Range<usize>>,
    ) -> io::Result<Self::Stored> {
        append(self)
    }

    fn load(range: Self::Stored, body: &Blob) -> Option<Self> {
        body.slice(range.start, range.len())
    }
}

impl Contents for Vec<ExtractedFile> {
    type Stored = Vec<ExtractedFile<Range<usize>>>;

    fn store(
        &self,
        append: &mut dyn FnMut(&[u8]) -> io::Result<Range<usize>>,
    ) -> io::Result<Self::Stored> {
        let store = |file: &ExtractedFile| file.clone().try_map(|bytes| append(&bytes));
        self.iter().map(store).collect()
    }

    fn load(files: Self::Stored, body: &Blob) -> Option<Self> {
        let load = |range| Blob::load(range, body).ok_or(());
        (files.into_iter().map(|file| file.try_map(load).ok())).collect()
    }
}

#[derive(Deserialize, Serialize)]
struct Footer<T> {
    /// The entry's file name, so that renaming it cannot make it pass for another.
    name: String,
    body_len: usize,
    body_hash: [u8; 32],
    contents: T,
}

/// An entry that is mapped, and whose footer is intact.
pub struct Entry<T: Contents> {
    file: Blob,
    footer: Footer<T::Stored>,
}

impl<T: Contents> Entry<T> {
    /// Returns `None` if the entry at `path` is missing, damaged, or not the user's own.
    pub fn open(path: &Path) -> Option<Self> {
        let file = open_without_blocking(path).ok()?;
        let metadata = file.metadata().ok();
        let metadata = metadata.filter(|metadata| is_private(metadata, effective_uid()))?;
        if age(&metadata) > TOUCH_INTERVAL {
            let _ = file.set_modified(SystemTime::now());
        }
        let file = Blob::of_cache_entry(&file, metadata, path).ok()?;
        let (rest, checksum) = file.split_last_chunk()?;
        let (rest, len) = rest.split_last_chunk()?;
        let footer = &rest[rest.len().checked_sub(u32::from_le_bytes(*len) as usize)?..];
        if crc32fast::hash(footer).to_le_bytes() != *checksum {
            return None;
        }
        let footer: Footer<_> = postcard::from_bytes(footer).ok()?;
        (footer.name == name_of(path)).then_some(Self { file, footer })
    }

    pub fn file_len(&self) -> u64 {
        self.file.len() as u64
    }

    /// Returns the contents, if all of the body is intact.
    pub fn verified(self) -> Option<T> {
        let body = self.file.part(0..self.footer.body_len);
        let mut checksummer = Checksummer::default();
        checksummer.add(body);
        let (len, checksums) = checksummer.finish();
        let is_intact = self.file.part(len..len + checksums.len()) == checksums;
        is_intact
            .then(|| self.verified_on_use(|_| anyhow::bail!("it changed while it was read")))?
    }

    /// Returns the contents. If a part of the body turns out to be damaged, `repair` gets the
    /// body's hash, and must return that body.
    pub fn verified_on_use(
        self,
        repair: impl Fn([u8; 32]) -> Result<Blob> + Send + Sync + 'static,
    ) -> Option<T> {
        let (len, hash) = (self.footer.body_len, self.footer.body_hash);
        let repair = Box::new(move || repair(hash));
        let body = self.file.sealed(Seal { len, hash, repair })?;
        T::load(self.footer.contents, &body)
    }
}

/// Returns the body that an entry of `contents` has.
pub fn body_of(contents: &impl Contents) -> io::Result<Vec<u8>> {
    let mut body = Vec::new();
    contents.store(&mut |bytes| {
        body.extend_from_slice(bytes);
        Ok(body.len() - bytes.len()..body.len())
    })?;
    Ok(body)
}

/// Writes the entry at `path`, and returns its size. It appears whole or not at all.
pub fn write(path: &Path, contents: &impl Contents) -> io::Result<u64> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let partial = tempfile::Builder::new()
        .suffix(PARTIAL_SUFFIX)
        .tempfile_in(folder)?;
    let mut output = BufWriter::with_capacity(1 << 18, partial);
    let (mut checksummer, mut hash) = (Checksummer::default(), blake3::Hasher::new());
    let contents = contents.store(&mut |bytes| {
        hash.update(bytes);
        output.write_all(bytes).map(|()| checksummer.add(bytes))
    })?;
    let (body_len, checksums) = checksummer.finish();
    let footer = postcard::to_allocvec(&Footer {
        name: name_of(path),
        body_len,
        body_hash: hash.finalize().into(),
        contents,
    });
    let footer = footer.map_err(io::Error::other)?;
    let len = u32::try_from(footer.len()).map_err(io::Error::other)?;
    let trailer = [len, crc32fast::hash(&footer)].map(u32::to_le_bytes);
    for part in [&checksums, &footer, trailer.as_flattened()] {
        output.write_all(part)?;
    }
    Ok(output.into_inner()?.persist(path)?.metadata()?.len())
}

/// Opening a pipe would block, and a link may lead to another user's file.
fn open_without_blocking(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(
        &mut options,
        nix::libc::O_NONBLOCK | nix::libc::O_NOFOLLOW,
    );
    options.read(true).open(path)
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

    fn read(path: &Path) -> Option<Blob> {
        Entry::open(path)?.verified()
    }

    fn entry_in(folder: &Path) -> std::path::PathBuf {
        let path = folder.join("entry");
        write(&path, &Blob::from(b"kernel/a.ko\n".to_vec())).unwrap();
        assert_eq!(&*read(&path).unwrap(), b"kernel/a.ko\n");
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
    fn damage_to_any_byte_is_detected() {
        let folder = tempfile::tempdir().unwrap();
        let path = entry_in(folder.path());
        let original = fs::read(&path).unwrap();
        for at in 0..original.len() {
            let mut damaged = original.clone();
            damaged[at] ^= 1;
            fs::write(&path, damaged).unwrap();
            assert!(read(&path).is_none(), "byte {at}");
        }
    }
}
