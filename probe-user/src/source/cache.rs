//! The cache of unpacked files.
//!
//! An entry is one file: the parts' bytes, an index in JSON, the index's length, and a checksum
//! of all that. A vmlinux comes first, so that btf-rs can map the entry as it is. Entries appear
//! by renaming and are used through maps, so any process may delete any of them at any time.
//!
//! An entry's modification time is when its checksum was last verified, which is done again after an
//! hour, and whenever anything has written to it.

use std::{
    env,
    fs::{self, File},
    io::{self, BufWriter, Write as _},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::part::{Content, Part};
use crate::blob::Blob;

/// Changes whenever an entry's format does, or what unpacking makes of a file.
const GENERATION: &str = concat!("5/", env!("CARGO_PKG_VERSION"));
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
        Self {
            folder: variable("KCOMPAT_CACHE").or_else(|| Some(shared?.join("kcompat"))),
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

fn read(path: &Path) -> Option<Vec<Part>> {
    let entry = Blob::open(path).ok()?;
    let (body, checksum) = entry.split_last_chunk()?;
    let (checksum, modified) = (
        u32::from_le_bytes(*checksum),
        fs::metadata(path).ok()?.modified().ok()?,
    );
    if age(modified) > HOUR || modified != sealed(modified, checksum) {
        if crc32fast::hash(body) != checksum {
            return None;
        }
        let _ = File::open(path)
            .and_then(|entry| entry.set_modified(sealed(SystemTime::now(), checksum)));
    }
    let (rest, index_len) = body.split_last_chunk()?;
    let index_at = rest
        .len()
        .checked_sub(u64::from_le_bytes(*index_len).try_into().ok()?)?;
    let index: Vec<Indexed> = serde_json::from_slice(&rest[index_at..]).ok()?;
    let restore = |item: Indexed| {
        Some(Part {
            bytes: entry.slice(item.offset, item.len)?,
            ..item.part
        })
    };
    index.into_iter().map(restore).collect()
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
    let index = serde_json::to_vec(&index)?;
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
