//! What a guest is asked about one object, and what it answers.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use kcompat_loader_protocol::{Library, Outcome, Refusal, Trial};
use serde::{Deserialize, Serialize};

use super::refusal::is_guest_fault;

/// One object's programs, to be loaded and attached on a kernel.
#[derive(Debug, Serialize)]
pub struct Experiment {
    /// The ELF file, with the values of its globals in it.
    #[serde(skip)]
    pub object: Vec<u8>,
    pub library: Library,
    pub trials: Vec<Trial>,
    /// `max_entries` by the name of the map, in place of the object's.
    pub map_sizes: BTreeMap<String, u32>,
    /// The kernel modules to load first.
    pub modules: BTreeSet<String>,
}

/// The result of an [`Experiment`].
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Answers {
    /// In the order of [`Experiment::trials`].
    pub trials: Vec<Answer>,
    /// Why the programs did not load together, if they did not.
    pub refused_together: Option<Refusal>,
    /// Whether the attempt to load them together was neither refused nor cut short.
    #[serde(default)]
    pub loaded_together: bool,
    /// The modules that could not be loaded, each with the reason.
    pub failed_modules: BTreeMap<String, String>,
    /// Whether a module failed for a reason that may pass, and not for being absent.
    #[serde(skip)]
    pub has_module_error: bool,
}

/// The result of one trial.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Answer {
    Finished(Outcome),
    /// The loader never reported an outcome.
    Interrupted {
        cause: Interruption,
        is_attaching: bool,
    },
}

#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Interruption {
    TimedOut(Duration),
    /// The lines are the console's last.
    Panicked(Vec<String>),
    OutOfMemory,
    LoaderCrashed(String),
}

impl Answers {
    /// Whether another run would give the same answers. An interruption can depend on the host's
    /// load and on what ran in the guest before.
    pub(super) fn are_repeatable(&self) -> bool {
        !self.has_module_error
            && self.trials.iter().all(|answer| match answer {
                Answer::Finished(Outcome::Loaded { .. }) => true,
                Answer::Finished(Outcome::Refused(refusal)) => !is_guest_fault(refusal),
                Answer::Interrupted { .. } => false,
            })
    }
}
