//! Planning for the running kernel, again whenever a module that has hooks comes or goes.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt as _,
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread,
    time::Duration,
};

use anyhow::Result;

use crate::{
    check::{self, Outcome, Selection},
    kernel::{Kernel, KernelSet},
    plan,
    source::Spec,
};

const INTERVAL: Duration = Duration::from_millis(100);

/// The running kernel, as it is now.
pub fn open_host() -> Result<Kernel> {
    KernelSet::only(Spec::host())
}

/// The loaded modules, each with a number that differs from one loading to the next.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Modules(BTreeMap<&'static str, u64>);

impl Modules {
    /// Looks again. A module counts once it has finished loading.
    fn now(&self) -> Self {
        let loading = |name: &'static str| {
            let folder = format!("/sys/module/{name}");
            let inode = fs::metadata(&folder).ok()?.ino();
            let is_live = self.0.get(name) == Some(&inode)
                || fs::read(format!("{folder}/initstate")).is_ok_and(|state| state == b"live\n");
            is_live.then_some((name, inode))
        };
        Self(plan::MODULES.into_iter().filter_map(loading).collect())
    }

    /// Whether `module` has come, gone or been loaded anew since `earlier`.
    pub fn differ_in(&self, earlier: &Self, module: &str) -> bool {
        self.0.get(module) != earlier.0.get(module)
    }
}

/// What `check --builtin` says of the running kernel at one time.
pub struct Survey {
    pub modules: Modules,
    pub outcomes: Vec<Outcome>,
}

impl Survey {
    pub fn take(selection: &Selection) -> Result<Self> {
        // First, so that a change during the planning shows at the next look.
        let modules = Modules::default().now();
        let host = open_host()?;
        let outcomes = check::builtin(&host, selection);
        for problem in host.problems() {
            log::warn!("{problem:#}");
        }
        Ok(Self { modules, outcomes })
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
                    let modules = known.now();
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
