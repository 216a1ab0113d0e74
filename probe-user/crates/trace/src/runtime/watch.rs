//! Planning for the running kernel, again whenever a module that has hooks comes or goes.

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

use crate::plan::{self, Outcome, Selection};

const INTERVAL: Duration = Duration::from_millis(100);
/// A module can be stuck half loaded.
const MAX_TRIES: u32 = 100;

/// The running kernel, as it is now.
pub fn open_host() -> Result<Kernel> {
    KernelSet::only(Spec::host(), &Cache::from_env())
}

/// The modules that are there, each with a number that differs from one loading to the next.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Modules {
    live: BTreeMap<&'static str, u64>,
    /// Whether one is being loaded or removed.
    in_flux: bool,
}

impl Modules {
    fn now() -> Self {
        let mut modules = Self::default();
        for name in plan::MODULES {
            // A module that is built in has no such file.
            let Ok(mut file) = File::open(format!("/sys/module/{name}/initstate")) else {
                continue;
            };
            match (io::read_to_string(&mut file), file.metadata()) {
                (Ok(state), Ok(found)) if state == "live\n" => {
                    modules.live.insert(name, found.ino());
                }
                _ => modules.in_flux = true,
            }
        }
        modules
    }

    /// Whether `module` has come, gone or been loaded anew since `earlier`.
    pub fn differ_in(&self, earlier: &Self, module: &str) -> bool {
        self.live.get(module) != earlier.live.get(module)
    }
}

/// What `check --builtin` says of the running kernel at one time.
pub struct Survey {
    pub modules: Modules,
    pub outcomes: Vec<Outcome>,
}

impl Survey {
    /// Plans again until no module has changed meanwhile. One that loads between our reading the
    /// BTF and the symbols would pass for a module that has no BTF.
    pub fn take(selection: &Selection) -> Result<Self> {
        let mut tries = 0;
        loop {
            tries += 1;
            let (modules, is_last) = (Modules::now(), tries == MAX_TRIES);
            if modules.in_flux && !is_last {
                thread::sleep(INTERVAL);
                continue;
            }
            let host = open_host()?;
            let outcomes = plan::check(&host, selection);
            if is_last || Modules::now() == modules {
                for problem in host.problems() {
                    log::warn!("{problem:#}");
                }
                return Ok(Self { modules, outcomes });
            }
        }
    }
}

/// Takes surveys on a thread of its own, since reading the kernel's symbols is slow.
pub struct Watch {
    surveys: Receiver<Result<Survey>>,
    /// Dropping it ends the thread.
    _keep_going: Sender<()>,
}

impl Watch {
    pub fn start(selection: Selection, mut known: Modules) -> Result<Self> {
        let (sender, surveys) = mpsc::channel();
        let (_keep_going, stop) = mpsc::channel();
        thread::Builder::new()
            .name("watch".to_owned())
            .spawn(move || {
                while stop.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    let modules = Modules::now();
                    if modules != known {
                        let survey = Survey::take(&selection);
                        known = survey
                            .as_ref()
                            .map_or(modules, |taken| taken.modules.clone());
                        let _ = sender.send(survey);
                    }
                }
            })?;
        Ok(Self {
            surveys,
            _keep_going,
        })
    }

    /// The newest survey, if one has been taken since the last call.
    pub fn latest(&self) -> Option<Result<Survey>> {
        self.surveys.try_iter().last()
    }
}
