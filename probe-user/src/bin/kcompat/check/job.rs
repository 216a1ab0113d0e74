//! What one run of `check` judges: objects, a lock and the built-in probes.

use anyhow::Result;
use kcompat_check::{Policy, boot::Runner, program::Object};
use kcompat_compare::lock::{self, Lock};
use kcompat_kernel::Kernel;
use kcompat_report::{BUILTIN, CheckResult, ObjectResult, Verdict};
use kcompat_trace::{ReadPath, Selection};

use super::builtin;

/// The inputs that one run checks on each kernel.
#[derive(Default)]
pub struct Job {
    pub objects: Vec<Object>,
    pub lock: Option<Lock>,
    /// How far inside a pinned type a change counts.
    pub depth: Option<usize>,
    pub builtin: Option<Selection>,
    pub policy: Policy,
    /// What could not be searched for objects.
    pub warnings: Vec<String>,
}

impl Job {
    /// Returns the results on `kernel`, which `runner` boots, and the verdict on each whole object.
    /// Fails if its BTF is damaged.
    pub fn run(
        &self,
        kernel: &Kernel,
        mut runner: Option<&mut Runner<'_>>,
    ) -> Result<(Vec<CheckResult>, Vec<ObjectResult>)> {
        let mut all =
            kcompat_check::judge(kernel, &self.objects, &self.policy, runner.as_deref_mut());
        if let Some(lock) = &self.lock {
            all.extend(lock::verify::judge(kernel, lock, self.depth)?);
        }
        let selections = self.builtin.iter();
        for outcome in selections.flat_map(|selection| kcompat_trace::check(kernel, selection)) {
            let is_skipped = (self.policy).skips_program(kernel, BUILTIN, outcome.read_path.name());
            all.push(match &mut runner {
                Some(runner) if !is_skipped => builtin::attach(&outcome, runner)?,
                _ => CheckResult::from(&outcome),
            });
        }
        self.policy.apply(kernel, &mut all);
        // A result that fails needs no more evidence, so its unknowns are dropped.
        for judgement in all
            .iter_mut()
            .filter(|result| result.verdict == Verdict::Fail)
        {
            judgement
                .findings
                .retain(|finding| finding.verdict != Verdict::Unknown);
        }
        let objects = kcompat_check::judge_objects(kernel, &self.objects, &self.policy, &all);
        Ok((all, objects))
    }

    /// Whether anything is checked that a kernel could load, as a lock is not.
    pub fn has_programs(&self) -> bool {
        !self.objects.is_empty() || self.builtin.is_some()
    }

    /// Returns the subject and program of each result that a run would produce.
    pub fn rows(&self) -> impl Iterator<Item = (&str, String)> {
        let programs = self.objects.iter().flat_map(|object| {
            object
                .row_names()
                .map(|name| (object.name.as_str(), name.to_owned()))
        });
        let pins = (self.lock.iter())
            .flat_map(|lock| (lock.pins.iter()).map(|pin| (lock.name.as_str(), pin.name.clone())));
        let probes = (self.builtin.iter()).flat_map(|_| {
            ReadPath::ALL
                .iter()
                .map(|probe| (BUILTIN, probe.name().to_owned()))
        });
        programs.chain(pins).chain(probes)
    }
}
