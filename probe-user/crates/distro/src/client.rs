//! From a name to packages that can be downloaded.

use std::{
    collections::HashSet,
    mem,
    sync::{Arc, Mutex, PoisonError, atomic::Ordering::Relaxed},
};

use anyhow::{Context as _, Error, Result, anyhow};
use kcompat_kernel::{
    Cache,
    remote::{Catalog, Provenance, RemoteFile, RemoteKernel},
};
use kcompat_report::words::join_limited;
use rayon::prelude::*;
use url::Url;

use crate::{
    btfhub,
    download::{Download, Http, OnProgress, Store},
    index::{Indexes, Package},
    name::Name,
    select::{Absent, Found, NoRepository, Selector},
    table::is_glob,
};

/// The most platforms that one message names.
const MAX_NAMED: usize = 8;
const NO_REPOSITORIES: &str =
    "the server answered 404 Not Found for their indexes; check the mirror if you named one";

/// How a [`Client`] may use the network.
#[derive(Clone, Copy)]
pub struct Settings {
    /// Use only the cache.
    pub is_offline: bool,
    /// Ask for each index, even if the cache has a fresh copy.
    pub refreshes: bool,
    pub on_progress: OnProgress,
}

/// Resolves names, and downloads their packages when those are opened.
pub struct Client {
    store: Arc<Store>,
    indexes: Indexes,
    warnings: Mutex<Vec<String>>,
}

impl Client {
    /// Touches neither the network nor the cache.
    pub fn new(cache: Cache, settings: Settings) -> Result<Self> {
        let http = Http::new(settings.is_offline, settings.on_progress)?;
        let store = Arc::new(Store::new(http, cache));
        Ok(Self {
            indexes: Indexes::new(Arc::clone(&store), settings.refreshes),
            store,
            warnings: Mutex::default(),
        })
    }

    /// Returns each build that `name` selects, and an error for each that cannot be listed. It
    /// reads only indexes, and the list is never empty.
    pub fn find(&self, name: &str) -> Vec<Result<Found>> {
        let parsed = match Name::parse(name) {
            Ok(parsed) => parsed,
            Err(error) => return vec![Err(error.context(name.to_owned()))],
        };
        let mut results = self.select(&parsed);
        // What an index lacked some hours ago may be there by now.
        let mut errors = results.iter().filter_map(|result| result.as_ref().err());
        let lacks_repository =
            errors.any(|error| error.is::<NoRepository>() && !is_passed_over(error, &parsed));
        if (lacks_repository || results.iter().all(Result::is_err)) && self.indexes.expire() {
            results = self.select(&parsed);
        }

        if results.iter().any(Result::is_ok) {
            let passed = results.extract_if(.., |result| {
                (result.as_ref()).is_err_and(|error| is_passed_over(error, &parsed))
            });
            let passed: Vec<_> = passed.filter_map(Result::err).collect();
            if !passed.is_empty() {
                self.warn(format!(
                    "{name}: the server has no kernel for {}",
                    platforms(&passed)
                ));
            }
        }
        let (mut found, mut errors, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for result in results {
            match result {
                // Two flavours may be at the same build.
                Ok(build) => found.extend(seen.insert(build.name.clone()).then_some(Ok(build))),
                Err(error) => errors.push(error),
            }
        }
        found.extend(merge_alike(errors).map(Err));
        found
    }

    fn select(&self, name: &Name) -> Vec<Result<Found>> {
        let selector = Selector {
            indexes: &self.indexes,
            http: &self.store.http,
            warn: &|warning| self.warn(warning),
        };
        let platforms = name.platforms.par_iter().with_max_len(1);
        platforms
            .flat_map_iter(|platform| selector.select(name, platform))
            .collect()
    }

    /// Returns the distinct warnings since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        let mut warnings = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        warnings.sort();
        warnings.dedup();
        mem::take(&mut warnings)
    }

    fn warn(&self, warning: String) {
        self.warnings
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(warning);
    }

    fn remote(&self, found: Found) -> Result<RemoteKernel> {
        let Found {
            name,
            platform,
            flavour,
            packages,
            ..
        } = found;
        let pin = |package: &Package| (package.name.clone(), package.checksum.as_str().to_owned());
        let download = |package: &Package| -> Result<Arc<dyn RemoteFile>> {
            Ok(Arc::new(Download {
                store: Arc::clone(&self.store),
                name: package
                    .location
                    .rsplit('/')
                    .next()
                    .unwrap_or_default()
                    .to_owned(),
                url: Url::parse(&package.location)?,
                size: package.size,
                checksum: package.checksum.clone(),
            }))
        };
        Ok(RemoteKernel {
            provenance: Provenance {
                name,
                packages: packages.iter().map(pin).collect(),
            },
            distro: platform.distro.label().to_owned(),
            codename: platform.release.codename().to_owned(),
            arch: platform.arch,
            flavour,
            packages: packages.iter().map(download).collect::<Result<_>>()?,
        })
    }
}

impl Catalog for Client {
    fn resolve(&self, name: &str) -> Vec<Result<RemoteKernel>> {
        let found = self.find(name).into_iter();
        found.map(|found| self.remote(found?)).collect()
    }

    fn should_retry(&self) -> bool {
        self.store.has_lost_package.swap(false, Relaxed) && self.indexes.expire()
    }

    fn external_btf(&self, kernel: &RemoteKernel, release: &str) -> Result<Option<Vec<u8>>> {
        let name = &kernel.provenance.name;
        let platforms = Name::parse(name)?.platforms;
        let platform = platforms.first().with_context(|| name.clone())?;
        match btfhub::archive(&self.store, platform, release)? {
            Ok(archive) => Ok(Some(archive)),
            Err(reason) => {
                self.warn(format!(
                    "{name} was built without BTF, and {reason}; its types are unknown"
                ));
                Ok(None)
            }
        }
    }
}

/// Whether `error` only means that a glob in `name` has no match there. Mirrors seldom carry ended
/// releases, and a flavour's own repository may end before its release does.
fn is_passed_over(error: &Error, name: &Name) -> bool {
    match error.downcast_ref::<NoRepository>() {
        Some(missing) if missing.is_mirror && name.has_release_glob => true,
        Some(missing) => {
            !missing.is_default_flavour && name.flavour.as_deref().is_some_and(is_glob)
        }
        None => error.is::<Absent>(),
    }
}

/// Lists what `errors` are about, which is the outermost context of each.
fn platforms(errors: &[Error]) -> String {
    let names: Vec<_> = errors.iter().map(Error::to_string).collect();
    join_limited(&names, MAX_NAMED)
}

/// Makes one error of those with the same cause, as a glob over twenty releases has without a
/// network.
fn merge_alike(errors: Vec<Error>) -> impl Iterator<Item = Error> {
    let mut groups = Vec::<(String, Vec<Error>)>::new();
    for error in errors {
        let cause = if error.is::<NoRepository>() {
            NO_REPOSITORIES.to_owned()
        } else {
            let causes: Vec<_> = error.chain().skip(1).map(ToString::to_string).collect();
            causes.join(": ")
        };
        match groups.iter_mut().find(|(known, _)| *known == cause) {
            Some((_, alike)) => alike.push(error),
            None => groups.push((cause, vec![error])),
        }
    }
    groups.into_iter().map(|(cause, mut alike)| {
        if alike.len() == 1 {
            return alike.remove(0);
        }
        anyhow!("{}: {cause}", platforms(&alike))
    })
}
