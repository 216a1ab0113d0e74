//! BTFHub's archives, for kernels that were built without BTF. They have no index or checksum.

use std::io::{self, Read as _};

use anyhow::{Context as _, Result, ensure};
use kcompat_kernel::{Arch, archive::decompress};

use crate::{download::Store, index::locate, mirror, table::Platform};

/// An archive is about 1 MiB.
const MAX_BYTES: u64 = 64 << 20;
const MAX_UNPACKED_BYTES: u64 = 256 << 20;

/// Why there is no archive.
#[derive(Debug, thiserror::Error)]
pub enum NoArchive {
    #[error("BTFHub does not have it")]
    NotPublished,
    #[error(
        "BTFHub is not asked beside a mirror unless {} is set too",
        mirror::variable(mirror::BTFHUB)
    )]
    NoMirror,
}

/// Returns `RELEASE.btf.tar.xz` for the kernel whose `uname -r` is `uname`.
pub fn archive(
    store: &Store,
    platform: &Platform,
    uname: &str,
) -> Result<Result<Vec<u8>, NoArchive>> {
    let number = platform.release.number();
    let hub = platform.distro.btfhub.as_ref();
    let hub = hub.filter(|hub| hub.releases.iter().any(|release| release == number));
    let (hub, arch) = match (hub, platform.arch) {
        (Some(hub), Arch::Amd64) => (hub, "x86_64"),
        (Some(hub), Arch::Arm64) => (hub, "arm64"),
        _ => return Ok(Err(NoArchive::NotPublished)),
    };
    let Some(bases) = mirror::btfhub(platform.distro)? else {
        return Ok(Err(NoArchive::NoMirror));
    };
    let path = format!("{}/{number}/{arch}/{uname}.btf.tar.xz", hub.folder);
    let url = locate(&bases.register(&store.http)[0], &path)?;

    // An empty entry records a 404, which only a run without the network goes by.
    let key = format!("btfhub {url}");
    let kept = store.cache.get(key.as_bytes());
    let archive = match kept.filter(|archive| !archive.is_empty() || store.http.is_offline()) {
        Some(archive) => archive.to_vec(),
        None => {
            let archive = store.http.get(&url, MAX_BYTES)?;
            if let Some(archive) = &archive {
                verify(archive).with_context(|| url.to_string())?;
            }
            let archive = archive.unwrap_or_default();
            store.cache.put(key.as_bytes(), archive.clone());
            archive
        }
    };
    Ok(if archive.is_empty() {
        Err(NoArchive::NotPublished)
    } else {
        Ok(archive)
    })
}

/// Has the decoder verify xz's own checksum, so that a damaged archive is not kept.
fn verify(archive: &[u8]) -> Result<()> {
    ensure!(
        archive.starts_with(b"\xfd7zXZ\0"),
        "it is not an xz archive"
    );
    io::copy(
        &mut decompress(archive)?.take(MAX_UNPACKED_BYTES),
        &mut io::sink(),
    )?;
    Ok(())
}
