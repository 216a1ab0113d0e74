//! Plans for the running kernel, and again whenever a hooked module loads or unloads.

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    os::unix::fs::MetadataExt as _,
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread,
    time::Duration,
};

use anyhow::Result;
use kcompat_kernel::{Cache, Kernel, KernelSet, Spec};

use crate::{
    outcome::{Outcome, Selection, check},
    paths::HOOKED_MODULES,
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Bounds the wait for modules to settle, because one can be stuck half loaded.
const MAX_TRIES: u32 = 100;

/// Opens the running kernel in its current state.
pub fn open_host() -> Result<Kernel> {
    KernelSet::only(Spec::host(), &Cache::from_env())
}

/// The state of the hooked modules.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct LoadedModules {
    /// The inode of each live module's `initstate` file, which changes when it is loaded again.
    live: BTreeMap<&'static str, u64>,
    /// Whether a module is being loaded or unloaded.
    is_changing: bool,
}

impl LoadedModules {
    fn now() -> Self {
        let mut modules = Self::default();
        for &name in HOOKED_MODULES.iter() {
            // A built-in module has no such file.
            let Ok(mut file) = File::open(format!("/sys/module/{name}/initstate")) else {
                continue;
            };
            match (io::read_to_string(&mut file), file.metadata()) {
                (Ok(state), Ok(metadata)) if state == "live\n" => {
                    modules.live.insert(name, metadata.ino());
                }
                _ => modules.is_changing = true,
            }
        }
        modules
    }

    /// Whether `module` has been loaded, unloaded or reloaded since `earlier`.
    pub fn has_changed(&self, earlier: &Self, module: &str) -> bool {
        self.live.get(module) != earlier.live.get(module)
    }
}

/// The running kernel's modules at one time, and the plans for them.
pub struct Snapshot {
    pub modules: LoadedModules,
    pub outcomes: Vec<Outcome>,
}

impl Snapshot {
    /// Plans again until no module has changed meanwhile. A module that loads between the reads of
    /// the BTF and of the symbols would look like a module without BTF.
    pub fn take(selection: &Selection) -> Result<Self> {
        let mut tries = 0;
        loop {
            tries += 1;
            let (modules, is_last_try) = (LoadedModules::now(), tries == MAX_TRIES);
            if modules.is_changing && !is_last_try {
                thread::sleep(POLL_INTERVAL);
                continue;
            }
            let host = open_host()?;
            let outcomes = check(&host, selection);
            if is_last_try || LoadedModules::now() == modules {
                for problem in host.problems() {
                    log::warn!("{problem:#}");
                }
                return Ok(Self { modules, outcomes });
            }
        }
    }
}

/// Takes a snapshot after each module change, on its own thread because reading kallsyms is slow.
pub struct ModuleWatcher {
    snapshots: Receiver<Result<Snapshot>>,
    /// Dropping it ends the thread.
    _keep_running: Sender<()>,
}

impl ModuleWatcher {
    pub fn start(selection: Selection, mut known: LoadedModules) -> Result<Self> {
        let (sender, snapshots) = mpsc::channel();
        let (_keep_running, stop) = mpsc::channel();
        let watch = move || {
            while stop.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let modules = LoadedModules::now();
                if modules != known {
                    let snapshot = Snapshot::take(&selection);
                    known = (snapshot.as_ref()).map_or(modules, |taken| taken.modules.clone());
                    let _ = sender.send(snapshot);
                }
            }
        };
        thread::Builder::new()
            .name("watch".to_owned())
            .spawn(watch)?;
        Ok(Self {
            snapshots,
            _keep_running,
        })
    }

    /// Returns the newest snapshot, if one has been taken since the last call.
    pub fn latest(&self) -> Option<Result<Snapshot>> {
        self.snapshots.try_iter().last()
    }
}
