//! The cache of unpacked files.
//!
//! An entry is one file: the parts' bytes, an index in JSON, the index's length, and a checksum
//! of all that. A vmlinux comes first, so that btf-rs can map the entry as it is. Entries appear
//! by renaming and are used through maps, so any process may delete any of them at any time.
//!
//! Only the user's own entries are read, and root keeps out of other users' folders.
//!
//! An entry's modification time is when its checksum was last verified, which is done again after an
//! hour, and whenever anything has written to it.

use std::{
    env,
    fs::{self, File, Metadata},
    io::{self, BufWriter, Write as _},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::Result;
use kcompat_btf::blob::Blob;
use serde::{Deserialize, Serialize};

use super::part::{Content, Part};

/// Changes whenever an entry's format does, or what unpacking makes of a file.
const GENERATION: &str = concat!("6/", env!("CARGO_PKG_VERSION"));
const ROOT: u32 = 0;
const DEFAULT_LIMIT_MIB: u64 = 2048;
const ENTRY_ENDING: &str = ".kcache";
const SCRATCH_ENDING: &str = ".kcache-new";
/// How stale an entry's time of last use may get, and when an unfinished one is given up for dead.
const HOUR: Duration = Duration::from_secs(3600);

/// Where unpacked files are kept. Every failure to use it only costs time. The default keeps nothing.
#[derive(Clone, Debug, Default)]
pub struct Cache {
    folder: Option<PathBuf>,
    limit: u64,
}

#[derive(Deserialize, Serialize)]
struct Index {
    /// The entry's file name, so that renaming it cannot make it pass for another.
    name: String,
    parts: Vec<Indexed>,
}

#[derive(Deserialize, Serialize)]
struct Indexed {
    part: Part,
    offset: usize,
    len: usize,
}

impl Cache {
    /// The cache that the environment names.
    pub fn from_env() -> Self {
        let variable = |name| {
            env::var_os(name)
                .filter(|value| !value.is_empty())
                .map(PathBuf::from)
        };
        let shared = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
        let limit = env::var("KCOMPAT_CACHE_MIB")
            .ok()
            .and_then(|mib| mib.parse().ok());
        let folder = variable("KCOMPAT_CACHE").or_else(|| Some(shared?.join("kcompat")));
        Self {
            folder: folder.filter(|folder| {
                let is_usable = may_use(folder, effective_uid());
                if !is_usable {
                    log::debug!("not caching in {}: it is another user's", folder.display());
                }
                is_usable
            }),
            limit: limit.unwrap_or(DEFAULT_LIMIT_MIB).saturating_mul(1 << 20),
        }
    }

    /// The parts stored under `key`, or those that `unpack` makes, which are then stored.
    pub(super) fn get_or_unpack(
        &self,
        key: &[u8],
        unpack: impl FnOnce() -> Result<Vec<Part>>,
    ) -> Result<Vec<Part>> {
        let Some(folder) = &self.folder else {
            return unpack();
        };
        let hash = blake3::Hasher::new_derive_key(GENERATION)
            .update(key)
            .finalize();
        let path = folder.join(format!("{}{ENTRY_ENDING}", &hash.to_hex()[..32]));
        if let Some(parts) = read(&path) {
            return Ok(parts);
        }
        let mut parts = unpack()?;
        if parts
            .iter()
            .all(|part| matches!(part.content, Content::Other { .. }))
            // The cause may pass, as a lack of memory does.
            || parts.iter().any(|part| matches!(part.content, Content::Unreadable { .. }))
        {
            return Ok(parts);
        }
        parts.iter_mut().for_each(Part::index);
        if let Err(error) = write(folder, &path, &parts) {
            log::debug!("not caching in {}: {error}", folder.display());
        }
        let mapped = read(&path);
        let _ = evict(folder, self.limit);
        Ok(mapped.unwrap_or(parts))
    }
}

/// Whether `user` may keep a cache in `folder`, which need not exist yet.
///
/// Root can write anywhere. Below another user's folder, as with `sudo -E`, it would leave folders
/// that this user cannot write to, and this user could replace whatever root keeps there.
fn may_use(folder: &Path, user: u32) -> bool {
    let Ok(folder) = std::path::absolute(folder) else {
        return false;
    };
    let Some(nearest) = folder.ancestors().find_map(|path| path.canonicalize().ok()) else {
        return false;
    };
    let is_trusted = |path: &Path| {
        fs::metadata(path).map_or(true, |metadata| [user, ROOT].contains(&owner(&metadata)))
    };
    if user == ROOT {
        folder
            .ancestors()
            .chain(nearest.ancestors())
            .all(is_trusted)
    } else {
        is_trusted(&nearest)
    }
}

#[cfg(unix)]
fn owner(file: &Metadata) -> u32 {
    std::os::unix::fs::MetadataExt::uid(file)
}

#[cfg(unix)]
fn effective_uid() -> u32 {
    nix::unistd::geteuid().as_raw()
}

#[cfg(not(unix))]
fn effective_uid() -> u32 {
    0
}

#[cfg(not(unix))]
fn owner(_: &Metadata) -> u32 {
    effective_uid()
}

/// Whether nobody but `user` can have written the file.
fn is_private(file: &Metadata, user: u32) -> bool {
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(file) & 0o022 != 0 {
        return false;
    }
    file.is_file() && owner(file) == user
}

fn name_of(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

fn read(path: &Path) -> Option<Vec<Part>> {
    let is_own = |metadata: &Metadata| is_private(metadata, effective_uid());
    // Opening a pipe would wait for ever.
    fs::symlink_metadata(path).ok().filter(is_own)?;
    let file = File::open(path).ok()?;
    let metadata = file.metadata().ok().filter(is_own)?;
    let entry = Blob::of_cache_entry(&file, path).ok()?;
    let (body, checksum) = entry.split_last_chunk()?;
    let (checksum, modified) = (u32::from_le_bytes(*checksum), metadata.modified().ok()?);
    if age(modified) > HOUR || modified != sealed(modified, checksum) {
        if crc32fast::hash(body) != checksum {
            return None;
        }
        let _ = file.set_modified(sealed(SystemTime::now(), checksum));
    }
    let (rest, index_len) = body.split_last_chunk()?;
    let index_at = rest
        .len()
        .checked_sub(u64::from_le_bytes(*index_len).try_into().ok()?)?;
    let index: Index = serde_json::from_slice(&rest[index_at..]).ok()?;
    if index.name != name_of(path) {
        return None;
    }
    let restore = |item: Indexed| {
        Some(Part {
            bytes: entry.slice(item.offset, item.len)?,
            ..item.part
        })
    };
    index.parts.into_iter().map(restore).collect()
}

fn write(folder: &Path, path: &Path, parts: &[Part]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let scratch = tempfile::Builder::new()
        .suffix(SCRATCH_ENDING)
        .tempfile_in(folder)?;
    let mut output = BufWriter::new(scratch);
    let mut checksum = crc32fast::Hasher::new();
    let mut put = |bytes: &[u8]| {
        checksum.update(bytes);
        output.write_all(bytes)
    };

    let mut index: Vec<_> = (parts.iter())
        .map(|part| Indexed {
            part: part.clone(),
            offset: 0,
            len: part.bytes.len(),
        })
        .collect();
    let mut in_file_order: Vec<_> = index.iter_mut().collect();
    in_file_order.sort_by_key(|item| !matches!(item.part.content, Content::Vmlinux { .. }));
    let mut offset = 0;
    for item in in_file_order {
        put(&item.part.bytes)?;
        item.offset = offset;
        offset += item.len;
    }
    let index = serde_json::to_vec(&Index {
        name: name_of(path),
        parts: index,
    })?;
    put(&index)?;
    put(&(index.len() as u64).to_le_bytes())?;
    output.write_all(&checksum.finalize().to_le_bytes())?;
    output.into_inner()?.persist(path)?;
    Ok(())
}

fn age(modified: SystemTime) -> Duration {
    modified.elapsed().unwrap_or_default()
}

/// The second of `time`, with nanoseconds that are taken from `checksum`. A write would change them.
fn sealed(time: SystemTime, checksum: u32) -> SystemTime {
    let seconds = time
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs();
    SystemTime::UNIX_EPOCH + Duration::new(seconds, 1 + checksum % 999_999_999)
}

/// Deletes the entries that were used longest ago, down to `limit` bytes, and no other file.
fn evict(folder: &Path, limit: u64) -> io::Result<()> {
    let mut entries = Vec::new();
    for file in fs::read_dir(folder)?.flatten() {
        let (name, Ok(metadata)) = (file.file_name(), file.metadata()) else {
            continue;
        };
        let (name, age) = (name.to_string_lossy(), age(metadata.modified()?));
        if name.ends_with(ENTRY_ENDING) {
            entries.push((age, metadata.len(), file.path()));
        } else if name.ends_with(SCRATCH_ENDING) && age > HOUR {
            let _ = fs::remove_file(file.path());
        }
    }
    entries.sort();
    let mut kept = 0;
    for (_, len, path) in entries {
        kept += len;
        if kept > limit {
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use std::os::unix::fs::{PermissionsExt as _, chown, symlink};

    use super::*;

    /// Gives `path` to an ordinary user, which is ourselves unless we are root.
    fn give_to_user(path: &Path) -> u32 {
        let user = Some(effective_uid())
            .filter(|&own| own != ROOT)
            .unwrap_or(4242);
        chown(path, Some(user), None).unwrap();
        user
    }

    #[test]
    fn nobody_caches_in_the_home_of_another_user() {
        let top = tempfile::tempdir().unwrap();
        let home = top.path().join("home");
        fs::create_dir_all(home.join("made_by_root")).unwrap();
        symlink(home.join("made_by_root"), top.path().join("link")).unwrap();
        let user = give_to_user(&home);
        let cache = home.join(".cache/kcompat");
        assert!(may_use(&cache, user) && !may_use(&cache, user + 1));
        for folder in [
            cache,
            home.join("made_by_root"),
            top.path().join("link/new"),
        ] {
            assert!(!may_use(&folder, ROOT), "{}", folder.display());
        }
        assert!(may_use(Path::new("/no/such/folder"), ROOT));
    }

    #[test]
    fn an_entry_that_another_user_could_have_made_is_not_read() {
        let folder = tempfile::tempdir().unwrap();
        let [path, renamed] = ["one", "two"].map(|name| folder.path().join(name));
        write(folder.path(), &path, &[Part::bare(Content::ModuleOrder)]).unwrap();
        assert!(read(&path).is_some());
        assert!(!is_private(
            &fs::metadata(&path).unwrap(),
            effective_uid() + 1
        ));
        fs::hard_link(&path, &renamed).unwrap();
        assert!(read(&renamed).is_none());
        fs::set_permissions(&path, fs::Permissions::from_mode(0o666)).unwrap();
        assert!(read(&path).is_none());
    }
}
