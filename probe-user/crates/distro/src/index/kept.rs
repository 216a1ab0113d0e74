//! Keeps what each index lists: for the run, and in the cache for some hours.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, OnceLock, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use anyhow::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{Address, Listing, apt, pacman, rpm};
use crate::{download::Store, table::Format};

const MAX_AGE: Duration = Duration::from_secs(6 * 3600);

#[derive(Deserialize, Serialize)]
struct Kept {
    read_at: SystemTime,
    listing: Listing,
}

type Slot = Arc<OnceLock<Result<Arc<Listing>, String>>>;

pub struct Indexes {
    store: Arc<Store>,
    /// Whether the server is asked even for an index that is fresh.
    refreshes: AtomicBool,
    /// Whether any listing came from the cache without the server being asked.
    has_trusted_cache: AtomicBool,
    of_this_run: Mutex<HashMap<String, Slot>>,
}

impl Indexes {
    pub fn new(store: Arc<Store>, refreshes: bool) -> Self {
        Self {
            store,
            refreshes: refreshes.into(),
            has_trusted_cache: false.into(),
            of_this_run: Mutex::default(),
        }
    }

    pub fn get(&self, address: &Address<'_>) -> Result<Arc<Listing>> {
        let Address {
            bases,
            path,
            component,
            arch,
            ..
        } = address;
        let bases: Vec<_> = bases.iter().map(|base| base.as_str()).collect();
        let key = format!("index {bases:?} {path} {component} {arch}");
        let mut slots = self
            .of_this_run
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let slot = Arc::clone(slots.entry(key.clone()).or_default());
        drop(slots);
        let load = || {
            self.load(&key, address)
                .map(Arc::new)
                .map_err(|error| format!("{error:#}"))
        };
        slot.get_or_init(load).clone().map_err(Error::msg)
    }

    /// Has each index read from its server from now on. Returns whether that can change any.
    pub fn expire(&self) -> bool {
        if self.store.http.is_offline() || !self.has_trusted_cache.load(Relaxed) {
            return false;
        }
        let mut slots = self
            .of_this_run
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if !self.refreshes.swap(true, Relaxed) {
            slots.clear();
        }
        true
    }

    fn load(&self, key: &str, address: &Address<'_>) -> Result<Listing> {
        let Store { cache, http, .. } = &*self.store;
        let kept = cache.get(key.as_bytes());
        let is_fresh = |kept: &Kept| {
            !self.refreshes.load(Relaxed) && kept.read_at.elapsed().is_ok_and(|age| age < MAX_AGE)
        };
        let old = match kept.and_then(|bytes| serde_json::from_slice::<Kept>(&bytes).ok()) {
            Some(kept) if http.is_offline() || is_fresh(&kept) => {
                self.has_trusted_cache.store(true, Relaxed);
                return Ok(kept.listing);
            }
            Some(kept) => kept.listing,
            None => Listing::Missing,
        };
        let kept = Kept {
            read_at: SystemTime::now(),
            listing: self.read(address, &old)?,
        };
        cache.put(key.as_bytes(), serde_json::to_vec(&kept)?);
        Ok(kept.listing)
    }

    fn read(&self, address: &Address<'_>, old: &Listing) -> Result<Listing> {
        for base in address.bases {
            let listing = match address.format {
                Format::Apt => apt::read(&self.store, base, address, old)?,
                Format::Rpm => rpm::read(&self.store, base, address, old)?,
                Format::Pacman => pacman::read(&self.store, base, address)?,
            };
            if !matches!(listing, Listing::Missing) {
                return Ok(listing);
            }
        }
        Ok(Listing::Missing)
    }
}
