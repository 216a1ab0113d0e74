//! The folder of downloaded packages, each under its checksum.

use std::{
    fmt,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::SystemTime,
};

use anyhow::{Context as _, Result, bail};
use kcompat_kernel::{Cache, PACKAGE_SUFFIX, PARTIAL_SUFFIX, remote::RemoteFile};
use tempfile::{NamedTempFile, TempDir};
use url::Url;

use super::{
    checksum::Checksum,
    http::{Http, Size},
};

pub struct Store {
    pub http: Http,
    pub cache: Cache,
    /// Whether a server lacked a package that its index lists.
    pub has_lost_package: AtomicBool,
    /// The folder, which is a temporary one if the cache cannot be written to.
    folder: OnceLock<io::Result<(PathBuf, Option<TempDir>)>>,
}

impl Store {
    pub fn new(http: Http, cache: Cache) -> Self {
        Self {
            http,
            cache,
            has_lost_package: AtomicBool::new(false),
            folder: OnceLock::new(),
        }
    }

    /// Downloads a file and verifies it. Returns `None` if the server does not have it.
    pub fn download(
        &self,
        url: &Url,
        size: Size,
        checksum: &Checksum,
    ) -> Result<Option<NamedTempFile>> {
        let mut file = self.http.download(url, size, || self.create())?;
        if let Some(file) = &mut file {
            checksum
                .verify(file.as_file_mut())
                .with_context(|| url.to_string())?;
        }
        Ok(file)
    }

    /// Creates a file that is deleted unless it is persisted.
    pub fn create(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::with_suffix_in(PARTIAL_SUFFIX, self.folder()?)
    }

    fn folder(&self) -> io::Result<&Path> {
        let is_writable = |folder: &PathBuf| {
            fs::create_dir_all(folder).is_ok() && tempfile::tempfile_in(folder).is_ok()
        };
        let choose = || match self.cache.packages_folder().filter(is_writable) {
            Some(folder) => Ok((folder, None)),
            None => tempfile::tempdir().map(|folder| (folder.path().to_owned(), Some(folder))),
        };
        match self.folder.get_or_init(choose) {
            Ok((folder, _)) => Ok(folder),
            Err(error) => Err(io::Error::new(error.kind(), error.to_string())),
        }
    }
}

/// A package that is downloaded when it is opened.
pub struct Download {
    pub store: Arc<Store>,
    pub name: String,
    pub url: Url,
    pub size: u64,
    pub checksum: Checksum,
}

impl RemoteFile for Download {
    fn name(&self) -> &str {
        &self.name
    }

    fn checksum(&self) -> &str {
        self.checksum.as_str()
    }

    fn open(&self) -> Result<File> {
        let Self {
            store,
            url,
            checksum,
            ..
        } = self;
        let name = format!("{}{PACKAGE_SUFFIX}", checksum.digest());
        // A cache that is read-only may still have it.
        let folders = [
            store.cache.packages_folder(),
            store.folder().ok().map(Path::to_owned),
        ];
        for path in folders.iter().flatten().map(|folder| folder.join(&name)) {
            if path.is_file()
                && let Ok(mut file) = File::open(&path)
                && checksum.verify(&mut file).is_ok()
            {
                let _ = file.set_modified(SystemTime::now());
                return Ok(file);
            }
        }
        let Some(partial) = store.download(url, Size::Exactly(self.size), checksum)? else {
            store.has_lost_package.store(true, Relaxed);
            bail!(
                "cannot download {url}: the server answered 404 Not Found, though its index lists the file"
            );
        };
        // The file stays readable even if the cache has no room for it.
        let file = partial.persist(store.folder()?.join(name));
        let file = file.unwrap_or_else(|unsaved| unsaved.file.into_file());
        store.cache.trim();
        Ok(file)
    }
}

impl fmt::Debug for Download {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.url.as_str())
    }
}
