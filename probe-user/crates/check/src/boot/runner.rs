//! Gets the answers to experiments on one kernel: from the cache, or else from its guests.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::Result;
use kcompat_kernel::{BootFileError, Cache};
use kcompat_vm::{Arch, Guest};

use super::{
    experiment::{Answers, Experiment, Interruption},
    guest_loader,
    transcript::Transcript,
};

/// Change this with the meaning of a cached answer. The loader's own bytes are in the key already.
const CACHE_FORMAT: &str = "kcompat-check answers 1";

/// Starts the guests of one kernel.
pub trait Guests {
    fn arch(&self) -> Arch;

    /// Identifies all that a guest's answers depend on: the image, the modules, the kernel's
    /// config and the machine.
    fn id(&self) -> String;

    /// Restores the guest that was saved under `key`, or else boots one, calls `prepare` and saves it.
    fn start(&self, key: &[u8], prepare: &dyn Fn(&mut Guest) -> Result<()>) -> Result<Guest>;

    /// Loads a module and those that it depends on.
    fn load_module(&self, guest: &mut Guest, name: &str) -> Result<()>;

    /// Is told the name of each object before a guest works on it.
    fn announce(&self, object: &str);
}

#[derive(Clone, Debug)]
pub struct Settings {
    /// For loading one program or one whole object, and again for attaching each program.
    pub time_limit: Duration,
    /// Whether results have the verifier's whole log.
    pub keeps_whole_logs: bool,
    /// Where answers are remembered, so that an unchanged object starts no guest.
    pub cache: Cache,
}

/// Runs experiments on one kernel. It starts a guest only when it needs one, and keeps it for the
/// next experiment.
pub struct Runner<'a> {
    guests: &'a dyn Guests,
    settings: &'a Settings,
    idle: Option<ReadyGuest>,
    failure: Option<anyhow::Error>,
}

struct ReadyGuest {
    guest: Guest,
    /// The modules that were asked for. No others are loaded, since they could change an answer.
    modules: BTreeSet<String>,
    failed_modules: BTreeMap<String, String>,
    has_module_error: bool,
}

impl<'a> Runner<'a> {
    pub fn new(guests: &'a dyn Guests, settings: &'a Settings) -> Self {
        Self {
            guests,
            settings,
            idle: None,
            failure: None,
        }
    }

    /// Returns `None` if the kernel does not boot.
    pub fn run(&mut self, name: &str, experiment: &Experiment) -> Option<Answers> {
        if self.failure.is_some() {
            return None;
        }
        if experiment.trials.is_empty() {
            return Some(Answers::default());
        }
        let answers = self.recall_or_ask(name, experiment);
        answers.map_err(|error| self.failure = Some(error)).ok()
    }

    /// Ends the guest, and returns why the kernel gave no answers, if it did not.
    pub fn into_failure(self) -> Option<anyhow::Error> {
        self.failure
    }

    pub(crate) fn keeps_whole_logs(&self) -> bool {
        self.settings.keeps_whole_logs
    }

    fn recall_or_ask(&mut self, name: &str, experiment: &Experiment) -> Result<Answers> {
        let key = self.cache_key(experiment)?;
        let remembered = self.settings.cache.get(&key);
        if let Some(answers) = remembered.and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
            return Ok(answers);
        }
        self.guests.announce(name);
        let answers = self.ask(experiment)?;
        if answers.are_repeatable() {
            self.settings.cache.put(&key, serde_json::to_vec(&answers)?);
        }
        Ok(answers)
    }

    /// The time limit is not in the key, since no answer that depends on it is remembered.
    fn cache_key(&self, experiment: &Experiment) -> Result<Vec<u8>> {
        let loader = guest_loader::compressed(self.guests.arch());
        let description = (
            CACHE_FORMAT,
            self.guests.id(),
            loader.len(),
            self.keeps_whole_logs(),
            experiment,
        );
        Ok([
            &serde_json::to_vec(&description)?,
            loader,
            &experiment.object,
        ]
        .concat())
    }

    fn ask(&mut self, experiment: &Experiment) -> Result<Answers> {
        let mut transcript = Transcript::new(experiment);
        let (mut failed_modules, mut has_module_error) = (BTreeMap::new(), false);
        while let Some(request) = transcript.next_request(self.settings.keeps_whole_logs) {
            let mut ready = match self
                .idle
                .take()
                .filter(|idle| idle.modules == experiment.modules)
            {
                Some(idle) => idle,
                None => self.start(&experiment.modules)?,
            };
            failed_modules.extend(ready.failed_modules.clone());
            has_module_error |= ready.has_module_error;
            let (object, limit) = (&experiment.object, self.settings.time_limit);
            let record = |event| transcript.record(event);
            match guest_loader::run(&mut ready.guest, object, &request, limit, record)? {
                None if transcript.is_complete() => self.idle = Some(ready),
                None => transcript.interrupt(&Interruption::LoaderCrashed("no answer".into())),
                Some(cause) => transcript.interrupt(&cause),
            }
        }
        let loaded_together = transcript.loads_together();
        let (trials, refused_together) = transcript.finish();
        Ok(Answers {
            trials,
            refused_together,
            loaded_together,
            failed_modules,
            has_module_error,
        })
    }

    fn start(&self, modules: &BTreeSet<String>) -> Result<ReadyGuest> {
        let arch = self.guests.arch();
        let install = |guest: &mut Guest| guest_loader::install(guest, arch);
        let (mut failed_modules, mut has_module_error) = (BTreeMap::new(), false);
        'fresh_guest: loop {
            let mut guest = self
                .guests
                .start(guest_loader::compressed(arch), &install)?;
            // Before Linux 5.11, maps count as locked memory.
            guest.lift_limits()?;
            for module in modules {
                if !failed_modules.contains_key(module)
                    && let Err(error) = self.guests.load_module(&mut guest, module)
                {
                    has_module_error |= !matches!(
                        error.downcast_ref(),
                        Some(BootFileError::MissingModule { .. })
                    );
                    failed_modules.insert(
                        module.clone(),
                        format!("{error:#}").lines().take(1).collect(),
                    );
                    if guest.is_lost() {
                        continue 'fresh_guest;
                    }
                }
            }
            return Ok(ReadyGuest {
                guest,
                modules: modules.clone(),
                failed_modules,
                has_module_error,
            });
        }
    }
}
