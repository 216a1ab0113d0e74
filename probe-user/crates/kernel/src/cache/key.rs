//! The parts of cache keys, which change whenever what they stand for does.

use std::{fs::Metadata, time::Duration};

use kcompat_btf::blob::{Blob, Source};

/// How much of a file's start is part of its key, for file systems whose times are all zero.
const START_LEN: usize = 1024;

/// Returns a key for the bytes of `sources`, without reading them, or `None` if one is on the heap
/// or may still change unnoticed.
pub fn of_blobs(what: &str, sources: &[Blob]) -> Option<Vec<u8>> {
    let mut key = Vec::from(what);
    for blob in sources {
        let (source, range) = blob.source()?;
        match source {
            Source::Sealed(hash) => key.extend(hash),
            Source::File(metadata) if is_settled(metadata) => {
                key.extend(fingerprint(metadata).bytes());
                key.extend(blob.part(0..START_LEN));
            }
            Source::File(_) => return None,
        }
        key.extend(
            [range.start, range.end]
                .map(usize::to_le_bytes)
                .as_flattened(),
        );
    }
    Some(key)
}

/// Whether another write would change the file's times, which go by the kernel's tick at best.
fn is_settled(file: &Metadata) -> bool {
    let Ok(modified) = file.modified() else {
        return false;
    };
    let since_epoch = modified.duration_since(std::time::UNIX_EPOCH);
    let tick = match since_epoch.map(|time| time.subsec_nanos()) {
        Ok(0) => Duration::from_secs(2),
        _ => Duration::from_millis(10),
    };
    // A time in the future was set by hand, or by another machine's clock.
    modified.elapsed().map_or(true, |age| age > tick)
}

/// Returns a part of a key that changes whenever the file does. It includes the change time,
/// which cannot be set back as `cp -p` sets back the modification time.
#[cfg(unix)]
pub fn fingerprint(file: &Metadata) -> String {
    use std::os::unix::fs::MetadataExt as _;
    let times = (
        file.mtime(),
        file.mtime_nsec(),
        file.ctime(),
        file.ctime_nsec(),
    );
    format!("{} {} {} {times:?}", file.dev(), file.ino(), file.len())
}

#[cfg(not(unix))]
pub fn fingerprint(file: &Metadata) -> String {
    format!(
        "{} {:?} {:?}",
        file.len(),
        file.modified().ok(),
        file.created().ok()
    )
}
