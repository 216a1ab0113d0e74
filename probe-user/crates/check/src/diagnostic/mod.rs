//! What the rules report: a [`Problem`], how certain it is, and where it lies. None of it is text,
//! so rewording a message cannot change a verdict.

mod boot;
mod evidence;
mod fault;
mod loader;
mod note;
mod problem;
mod verifier;

use std::collections::hash_map::Entry;

use kcompat_report::{Location, Verdict};

pub use self::{
    boot::{BootFault, CiliumDifference, Obstacle},
    evidence::MissingEvidence,
    fault::{
        ArgumentFault, ExternFault, FeatureUser, FunctionFault, HelperFault, HookFault, MapFault,
        ObjectFault, ProgramFault, SectionFault, TracepointFault, TypeFault,
    },
    loader::{LoaderFault, LoaderNote, OwnerDifference},
    note::Note,
    problem::{Culprit, Problem},
    verifier::{
        ArgumentRefusal, CallFault, CriticalSection, Expected, ModelGap, Pointee, VerifierFault,
    },
};
use crate::loader::{Construct, Loader};

/// The most diagnostics that one program gets on one kernel.
pub const MAX_PER_PROGRAM: usize = 1000;
/// The most that all programs of an object get together.
const MAX_PER_OBJECT: usize = 20_000;

#[derive(Clone, Debug)]
pub struct Diagnostic {
    /// The identity: diagnostics with equal problems are duplicates.
    pub problem: Problem,
    pub verdict: Verdict,
    pub certainty: Certainty,
    pub location: Option<Location>,
    pub notes: Vec<Note>,
    pub loader_notes: Vec<LoaderNote>,
    /// What a booted kernel or the library printed about it.
    pub log: Vec<String>,
    /// The attach targets that it holds for, if the program has several.
    pub attach_targets: Vec<String>,
}

/// Whether the kernel's files prove a problem.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Certainty {
    Certain,
    /// The problem may not be real. The list is never empty.
    Uncertain(Vec<MissingEvidence>),
}

impl Problem {
    pub fn with_verdict(self, verdict: Verdict) -> Diagnostic {
        Diagnostic {
            problem: self,
            verdict,
            certainty: Certainty::Certain,
            location: None,
            notes: Vec::new(),
            loader_notes: Vec::new(),
            log: Vec::new(),
            attach_targets: Vec::new(),
        }
    }

    pub fn fail(self) -> Diagnostic {
        self.with_verdict(Verdict::Fail)
    }

    pub fn warn(self) -> Diagnostic {
        self.with_verdict(Verdict::Warn)
    }

    /// Returns the diagnostic for a problem which itself says that something cannot be checked.
    pub fn unknown(self) -> Diagnostic {
        self.with_verdict(Verdict::Unknown)
    }

    /// Returns the diagnostic for a problem that only the `missing` evidence could confirm.
    pub fn uncertain(self, missing: MissingEvidence) -> Diagnostic {
        self.unknown().with_missing([missing])
    }

    /// Returns a failure if `condition` holds, and an uncertain diagnostic if that is not known.
    pub fn fail_if(self, condition: Result<bool, MissingEvidence>) -> Option<Diagnostic> {
        (condition != Ok(false)).then(|| self.fail().with_missing(condition.err()))
    }

    pub fn fail_unless(self, condition: Result<bool, MissingEvidence>) -> Option<Diagnostic> {
        self.fail_if(condition.map(|holds| !holds))
    }
}

impl Diagnostic {
    /// Makes the diagnostic uncertain, and its verdict `unknown`, if any evidence is `missing`.
    pub fn with_missing(mut self, missing: impl IntoIterator<Item = MissingEvidence>) -> Self {
        for evidence in missing {
            self.verdict = Verdict::Unknown;
            match &mut self.certainty {
                Certainty::Certain => self.certainty = Certainty::Uncertain(vec![evidence]),
                Certainty::Uncertain(known) if known.contains(&evidence) => {}
                Certainty::Uncertain(known) => known.push(evidence),
            }
        }
        self
    }

    pub fn with_notes(mut self, notes: impl IntoIterator<Item = Note>) -> Self {
        self.notes.extend(notes);
        self
    }

    pub fn with_note(self, note: Note) -> Self {
        self.with_notes([note])
    }

    pub fn with_loader_note(mut self, note: LoaderNote) -> Self {
        self.loader_notes.push(note);
        self
    }

    /// Names the other loaders, if there are any, that do not have the problem.
    pub fn accepted_by(self, loaders: Vec<Loader>) -> Self {
        if loaders.is_empty() {
            return self;
        }
        self.with_loader_note(LoaderNote::AcceptedBy(loaders))
    }

    pub fn at(self, location: Option<Location>) -> Self {
        Self { location, ..self }
    }
}

/// Returns the failure for the first of one item's `constructs` that `loader` refuses.
pub fn refusal(loader: Loader, constructs: &[Construct]) -> Option<Diagnostic> {
    let refused = constructs.iter().find(|each| loader.refuses(each))?;
    let others = Loader::such_that(|rules| !constructs.iter().any(rules.refuses));
    let problem = Problem::Loader(LoaderFault::Refuses(loader, refused.clone()));
    Some(problem.fail().accepted_by(others))
}

/// Returns the diagnostic with the worst verdict; of several, the last.
pub fn worst(all: impl IntoIterator<Item = Diagnostic>) -> Option<Diagnostic> {
    all.into_iter().max_by_key(|diagnostic| diagnostic.verdict)
}

pub fn has_failure(all: &[Diagnostic]) -> bool {
    all.iter().any(|found| found.verdict == Verdict::Fail)
}

/// Returns how many diagnostics each program of an object with this many programs may get.
pub fn limit_per_program(programs: usize) -> usize {
    (MAX_PER_OBJECT / programs.max(1)).clamp(4, MAX_PER_PROGRAM)
}

/// Keeps one diagnostic for each problem: the first with the worst verdict. Past `limit`, one more
/// diagnostic stands for the rest, so the worst verdict is always kept.
pub fn distinct(all: impl IntoIterator<Item = Diagnostic>, limit: usize) -> Vec<Diagnostic> {
    let mut kept: Vec<Diagnostic> = Vec::new();
    let mut indices = foldhash::HashMap::default();
    let (mut worst_kept, mut worst_dropped) = (Verdict::Skipped, None);
    for diagnostic in all {
        let verdict = diagnostic.verdict;
        match indices.entry(diagnostic.problem.clone()) {
            Entry::Occupied(entry) => merge(&mut kept[*entry.get()], diagnostic),
            // The first diagnostic to worsen the verdict is its cause, so it is listed regardless.
            Entry::Vacant(entry) if kept.len() < limit || verdict > worst_kept => {
                entry.insert(kept.len());
                kept.push(diagnostic);
            }
            Entry::Vacant(_) => {
                worst_dropped = worst_dropped.max(Some(verdict));
                continue;
            }
        }
        worst_kept = worst_kept.max(verdict);
    }
    if let Some(verdict) = worst_dropped {
        let overflow = Problem::Object(ObjectFault::TooManyFindings(limit));
        match indices.get(&overflow) {
            Some(&index) => merge(&mut kept[index], overflow.with_verdict(verdict)),
            None => kept.push(overflow.with_verdict(verdict)),
        }
    }
    kept
}

fn merge(kept: &mut Diagnostic, duplicate: Diagnostic) {
    if duplicate.verdict > kept.verdict {
        *kept = duplicate;
    } else if duplicate.verdict == kept.verdict {
        for target in duplicate.attach_targets {
            if !kept.attach_targets.contains(&target) {
                kept.attach_targets.push(target);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn missing(path: &str) -> Problem {
        Problem::Type(path.into(), TypeFault::FieldMissing)
    }

    fn summary(all: Vec<Diagnostic>) -> Vec<(Problem, Verdict)> {
        let each = all.into_iter();
        each.map(|found| (found.problem, found.verdict)).collect()
    }

    #[test]
    fn only_missing_evidence_makes_a_failure_unknown() {
        let verdict = |passes| {
            missing("a.b")
                .fail_unless(passes)
                .map(|found| found.verdict)
        };
        assert_eq!(verdict(Ok(true)), None);
        assert_eq!(verdict(Ok(false)), Some(Verdict::Fail));
        assert_eq!(
            verdict(Err(MissingEvidence::Config)),
            Some(Verdict::Unknown)
        );
    }

    #[test]
    fn a_problem_is_listed_once_with_its_worst_verdict() {
        let (first, second) = (missing("a.b"), missing("a.c"));
        let all = [
            first.clone().warn(),
            second.clone().warn(),
            first.clone().fail(),
            first.clone().warn(),
        ];
        assert_eq!(
            summary(distinct(all, 10)),
            [(first, Verdict::Fail), (second, Verdict::Warn)]
        );
    }

    #[test]
    fn the_limit_hides_neither_the_verdict_nor_its_cause() {
        let all = [
            missing("a.a").warn(),
            missing("a.b").warn(),
            missing("a.c").fail(),
            missing("a.d").fail(),
        ];
        let overflow = Problem::Object(ObjectFault::TooManyFindings(1));
        assert_eq!(
            summary(distinct(all, 1)),
            [
                (missing("a.a"), Verdict::Warn),
                (missing("a.c"), Verdict::Fail),
                (overflow, Verdict::Fail),
            ]
        );
    }
}
