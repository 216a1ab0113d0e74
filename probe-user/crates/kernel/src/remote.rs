//! What this crate needs from whoever downloads kernels. It has no network code of its own.

use std::{collections::BTreeMap, fmt::Debug, fs::File, sync::Arc};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::arch::Arch;

/// Knows the distributions' names for kernels.
pub trait Catalog: Send + Sync {
    /// Returns each kernel that `name` selects, and an error for each that cannot be listed.
    /// The list is never empty.
    fn resolve(&self, name: &str) -> Vec<Result<RemoteKernel>>;

    /// Whether a package was gone from its server while a stored index still listed it. The
    /// indexes are then read anew, so that a second try may succeed.
    fn should_retry(&self) -> bool;

    /// Returns an archive with the BTF of a kernel that was built without it, if one is published.
    fn external_btf(&self, kernel: &RemoteKernel, release: &str) -> Result<Option<Vec<u8>>>;
}

/// A package in a repository.
pub trait RemoteFile: Debug + Send + Sync {
    /// Returns the file's name, for messages.
    fn name(&self) -> &str;

    /// Returns `ALGORITHM:DIGEST`, which identifies the content.
    fn checksum(&self) -> &str;

    /// Opens the file, which is downloaded first unless a copy is at hand.
    fn open(&self) -> Result<File>;
}

/// One build of a kernel in a repository.
#[derive(Debug)]
pub struct RemoteKernel {
    pub provenance: Provenance,
    /// The distribution, as in a label.
    pub distro: String,
    /// The distribution's release, which tells two builds with one `uname -r` apart.
    pub codename: String,
    pub arch: Arch,
    /// The flavour, in case the kernel's release does not show one.
    pub flavour: String,
    pub packages: Vec<Arc<dyn RemoteFile>>,
}

/// Pins a kernel that was downloaded.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Provenance {
    /// The name that selects just this build.
    pub name: String,
    /// The [checksum](RemoteFile::checksum) of each package, by the package's name.
    pub packages: BTreeMap<String, String>,
}

/// The most files that are downloaded at once.
const DOWNLOAD_THREADS: usize = 6;

/// Runs `work`, whose parallel iterators then wait for the network on threads of their own.
pub fn side_by_side<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(DOWNLOAD_THREADS);
    match pool.build() {
        Ok(pool) => pool.install(work),
        Err(_) => work(),
    }
}
