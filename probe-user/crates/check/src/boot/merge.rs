//! Combines a guest's answers with the prediction for each program.

use kcompat_loader_protocol::{Library, Outcome, Refusal, Stage, Trial};
use kcompat_releases::uapi::Enumerator;
use kcompat_report::{Basis, Code, Finding, Load, Location, Verdict};

use super::{
    experiment::{Answer, Answers, Experiment, Interruption},
    explain,
    plan::{Plan, ProgramPlan},
    refusal::{excerpt, is_guest_fault, is_regardless_of_modules, lacks_array_programs, reason},
    settle::{self, Milestone},
    verifier_log::VerifierLog,
};
use crate::{
    diagnostic::{
        BootFault, Certainty, Diagnostic, HelperFault, LoaderFault, LoaderNote, Note, Obstacle,
        Problem, ProgramFault,
    },
    program::{Object, Program, insn::MAX_VERIFIED_INSNS},
    wording,
};

/// From this many verified instructions on, a small change of the program, the compiler or the
/// kernel can exceed the limit.
const MANY_INSTRUCTIONS: u32 = (MAX_VERIFIED_INSNS / 10 * 8) as u32;

/// All that is known of one program on one kernel.
pub struct Row {
    pub diagnostics: Vec<Diagnostic>,
    pub basis: Basis,
    pub load: Option<Load>,
    pub verifier_log: Option<String>,
}

impl Row {
    pub fn predicted(diagnostics: Vec<Diagnostic>) -> Self {
        Self {
            diagnostics,
            basis: Basis::Predicted,
            load: None,
            verifier_log: None,
        }
    }
}

impl Plan {
    /// Revises the predicted `rows` of the object's programs by what the guest answered.
    pub(crate) fn merge(&self, object: &Object, answers: &Answers, rows: &mut [Row]) {
        for ((program, plan), row) in object.programs.iter().zip(&self.programs).zip(&mut *rows) {
            let (trials, modules) = match plan {
                ProgramPlan::Skipped => continue,
                ProgramPlan::Predicted(obstacle) => {
                    row.diagnostics.push(not_loaded(obstacle.clone()));
                    continue;
                }
                ProgramPlan::Tried { trials, modules } => (trials.clone(), modules),
            };
            let asked = &self.experiment.trials[trials.clone()];
            let mut answered: Vec<_> = asked.iter().zip(&answers.trials[trials]).collect();
            let mut failed = answers.failed_modules.iter();
            // Without the module, even a load that works may have taken another path.
            if let Some(failed) = failed.find(|(module, _)| modules.contains(*module)) {
                answered.retain(|(_, answer)| match answer {
                    Answer::Finished(Outcome::Refused(refusal)) => {
                        is_regardless_of_modules(refusal)
                    }
                    _ => false,
                });
                if answered.is_empty() {
                    row.diagnostics.push(module_failed(failed));
                    continue;
                }
            }
            let merger = Merger {
                object,
                program,
                library: self.experiment.library,
            };
            merger.merge(row, &answered);
        }
        if self.loads_together {
            self.report_joint_refusal(object, answers, rows);
        }
    }

    /// Programs can clash although each works alone, as two kinds that share a program array do.
    fn report_joint_refusal(&self, object: &Object, answers: &Answers, rows: &mut [Row]) {
        let has_loaded = |answer| reached(answer).is_some();
        let refusal = answers.refused_together.as_ref();
        let is_clash = |each: &Diagnostic| {
            matches!(
                each.problem,
                Problem::Loader(LoaderFault::ForeignProgramArray { .. })
            )
        };
        let is_predicted = (rows.iter()).any(|row| row.diagnostics.iter().any(is_clash));
        let is_tried = |plan: &ProgramPlan| !matches!(plan, ProgramPlan::Predicted(_));
        if answers.loaded_together
            && answers.trials.iter().all(has_loaded)
            && self.programs.iter().all(is_tried)
        {
            for row in &mut *rows {
                row.diagnostics.retain(|each| !is_clash(each));
            }
        }
        let Some(refusal) = refusal.filter(|refusal| !is_guest_fault(refusal)) else {
            return;
        };
        if !is_predicted && answers.trials.iter().all(has_loaded) {
            let problem = Problem::Boot(BootFault::RefusedTogether(reason(refusal)));
            for (program, row) in object.programs.iter().zip(rows) {
                let is_blamed = (refusal.program.as_ref()).is_none_or(|name| *name == program.name);
                if is_blamed && row.basis == Basis::Loaded {
                    row.diagnostics.push(problem.clone().warn());
                }
            }
        }
    }
}

struct Merger<'a> {
    object: &'a Object,
    program: &'a Program,
    library: Library,
}

impl Merger<'_> {
    fn merge(&self, row: &mut Row, trials: &[(&Trial, &Answer)]) {
        let section = &self.program.section;
        row.diagnostics.retain(|diagnostic| {
            let mut own = trials
                .iter()
                .filter(|(trial, _)| concerns(diagnostic, trial));
            let milestone = settle::blocks(diagnostic, section);
            milestone.is_none() || own.any(|(_, answer)| reached(answer) < milestone)
        });

        let (mut has_failed, mut is_undecided) = (false, false);
        for &(trial, answer) in trials {
            let found = match answer {
                Answer::Finished(Outcome::Refused(refusal)) => {
                    Some(self.refusal(row, trial, refusal))
                }
                _ => unexplained(self.library, trial, answer),
            };
            let Some(mut found) = found else { continue };
            has_failed |= found.verdict == Verdict::Fail;
            is_undecided |= found.verdict != Verdict::Fail;
            if let Problem::Boot(_) = found.problem {
                found.location = found.location.take().or_else(|| self.entry());
                found
                    .attach_targets
                    .extend(trial.target.clone().filter(|_| trials.len() > 1));
            }
            row.diagnostics.push(found);
        }
        if has_failed || !is_undecided {
            row.basis = Basis::Loaded;
        }

        // Its advice is to boot the kernel, which has been done.
        let has_timed_out = |it: &Diagnostic| it.problem.code() == Code::LoadTimeout;
        if row.basis == Basis::Loaded || row.diagnostics.iter().any(has_timed_out) {
            (row.diagnostics).retain(|diagnostic| diagnostic.problem.code() != Code::NotModelled);
        }

        row.load = load(trials.iter().map(|&(_, answer)| answer));
        if let Some(load) = row.load {
            // The kernel has decided what the analysis gave up on, except for what the program
            // reads. Only without CO-RE can that be a failure.
            for diagnostic in &mut row.diagnostics {
                if let Problem::Program(ProgramFault::LimitExceeded(_)) = diagnostic.problem
                    && !self.object.is_built_by_rustc
                {
                    diagnostic.verdict = Verdict::Warn;
                }
            }
            let count = load
                .verified_instructions
                .filter(|&count| count >= MANY_INSTRUCTIONS);
            let warning = count.map(|count| Problem::Boot(BootFault::NearComplexityLimit(count)));
            row.diagnostics
                .extend(warning.map(|problem| problem.warn().at(self.entry())));
        }
    }

    /// Returns the diagnostic for a refusal. If a predicted one explains it, that is taken from
    /// `row` and completed.
    fn refusal(&self, row: &mut Row, trial: &Trial, refusal: &Refusal) -> Diagnostic {
        let log = VerifierLog::parse(&refusal.log);
        let words = match refusal.stage {
            Stage::Verifier => log.reason.join("\n"),
            _ => refusal.messages.join("\n"),
        };
        // Another program of the same struct_ops may be the one that was refused.
        let mut programs = self.object.programs.iter();
        let refused = programs.find(|program| Some(&program.name) == refusal.program.as_ref());
        let sibling = refused.filter(|program| program.name != self.program.name);

        let is_of_refused = |diagnostic: &Diagnostic| {
            let blamed = diagnostic.notes.iter().find_map(|note| match note {
                Note::RefusedSibling(name) => Some(name),
                _ => None,
            });
            blamed == sibling.map(|program| &program.name)
        };
        let candidates = (row.diagnostics.iter().enumerate())
            .filter(|(_, diagnostic)| concerns(diagnostic, trial) && is_of_refused(diagnostic));
        let cause = explain::cause(candidates, &self.program.section, refusal, &words);
        if is_guest_fault(refusal) {
            return not_loaded(Obstacle::OutOfMemory);
        } else if lacks_array_programs(refusal) {
            return not_loaded(Obstacle::ArrayPrograms);
        } else if cause.is_some_and(|at| settle::hinges_on_missing_module(&row.diagnostics[at])) {
            return not_loaded(Obstacle::ModulesMissing);
        }

        if !refusal.log.is_empty() {
            row.verifier_log
                .get_or_insert_default()
                .push_str(&refusal.log);
        }
        let location = refused.and_then(|program| explain::location(self.object, program, &log));
        let Some(cause) = cause else {
            let note = sibling.map(|program| Note::RefusedSibling(program.name.clone()));
            return refused_by(self.library, trial, refusal)
                .with_notes(note)
                .at(location);
        };
        let mut diagnostic = row.diagnostics.remove(cause);
        // A refusal does not show that the application would have chosen this target.
        let mut notes = diagnostic.loader_notes.iter();
        if !notes.any(|note| matches!(note, LoaderNote::TargetAssumed(_))) {
            diagnostic.verdict = Verdict::Fail;
        }
        diagnostic.certainty = Certainty::Certain;
        diagnostic.location = diagnostic.location.or(location);
        diagnostic.log = excerpt(refusal);
        if let Problem::Helper(helper, HelperFault::Missing) = diagnostic.problem {
            diagnostic
                .notes
                .extend(Enumerator::Helper(helper).added_in().map(Note::AddedIn));
        }
        diagnostic
    }

    fn entry(&self) -> Option<Location> {
        (self.object).location(self.object.functions[self.program.function].code.start)
    }
}

impl Answers {
    /// Returns the finding for the trial `index` of `experiment`, unless it went through. This is
    /// for callers that have no object's prediction to join it with.
    pub fn finding(&self, experiment: &Experiment, index: usize) -> Option<Finding> {
        let (trial, answer) = (experiment.trials.get(index)?, self.trials.get(index)?);
        let diagnostic = match (answer, self.failed_modules.first_key_value()) {
            (Answer::Finished(Outcome::Refused(refusal)), Some(failed))
                if !is_regardless_of_modules(refusal) =>
            {
                module_failed(failed)
            }
            _ => unexplained(experiment.library, trial, answer)?,
        };
        Some(wording::finding(diagnostic))
    }
}

/// Sums up `answers` if the kernel loaded the program in each.
pub fn load<'a>(answers: impl IntoIterator<Item = &'a Answer>) -> Option<Load> {
    let nothing = Load {
        attached: true,
        verified_instructions: None,
    };
    answers
        .into_iter()
        .try_fold(nothing, |sum, answer| match *answer {
            Answer::Finished(Outcome::Loaded {
                instructions,
                is_attached,
            }) => Some(Load {
                attached: sum.attached && is_attached,
                verified_instructions: sum.verified_instructions.max(instructions),
            }),
            _ => None,
        })
}

fn unexplained(library: Library, trial: &Trial, answer: &Answer) -> Option<Diagnostic> {
    let (cause, is_attaching) = match answer {
        Answer::Finished(Outcome::Loaded { .. }) => return None,
        Answer::Finished(Outcome::Refused(refusal)) if is_guest_fault(refusal) => {
            return Some(not_loaded(Obstacle::OutOfMemory));
        }
        Answer::Finished(Outcome::Refused(refusal)) => {
            return Some(refused_by(library, trial, refusal));
        }
        Answer::Interrupted {
            cause,
            is_attaching,
        } => (cause, *is_attaching),
    };
    Some(match cause {
        Interruption::TimedOut(limit) => {
            let seconds = limit.as_secs();
            Problem::Boot(BootFault::TimedOut {
                seconds,
                is_attaching,
            })
            .unknown()
        }
        Interruption::Panicked(console) => Diagnostic {
            log: console.clone(),
            ..Problem::Boot(BootFault::Panicked { is_attaching }).fail()
        },
        Interruption::OutOfMemory => not_loaded(Obstacle::OutOfMemory),
        Interruption::LoaderCrashed(reason) => not_loaded(Obstacle::LoaderCrashed(reason.clone())),
    })
}

fn refused_by(library: Library, trial: &Trial, refusal: &Refusal) -> Diagnostic {
    let reason = reason(refusal);
    let log = VerifierLog::parse(&refusal.log);
    let fault = match refusal.stage {
        Stage::Verifier => BootFault::VerifierRefused {
            reason,
            suggestion: log.suggestion.clone(),
        },
        Stage::Attach => BootFault::AttachRefused {
            target: trial.target.clone().unwrap_or_default(),
            reason,
        },
        stage => BootFault::LoadRefused {
            library,
            stage,
            reason,
        },
    };
    let mut log = excerpt(refusal);
    // The message has a lone line already.
    if log.len() == 1 {
        log.clear();
    }
    Diagnostic {
        log,
        ..Problem::Boot(fault).fail()
    }
}

fn not_loaded(obstacle: Obstacle) -> Diagnostic {
    // A load that was tried and did not get through is no ground for `ok`.
    let verdict = match obstacle {
        Obstacle::OutOfMemory | Obstacle::LoaderCrashed(_) => Verdict::Unknown,
        _ => Verdict::Ok,
    };
    Problem::Boot(BootFault::NotLoaded(obstacle)).with_verdict(verdict)
}

fn module_failed((module, reason): (&String, &String)) -> Diagnostic {
    let (module, reason) = (module.clone(), reason.clone());
    not_loaded(Obstacle::ModuleFailed { module, reason })
}

fn concerns(diagnostic: &Diagnostic, trial: &Trial) -> bool {
    let targets = &diagnostic.attach_targets;
    // A trial has a tracepoint as `CATEGORY/NAME`, which the config may write with a colon.
    let is_same = |target: &String| {
        [target.clone(), target.replacen(':', "/", 1)]
            .map(Some)
            .contains(&trial.target)
    };
    targets.is_empty() || targets.iter().any(is_same)
}

fn reached(answer: &Answer) -> Option<Milestone> {
    match answer {
        Answer::Finished(Outcome::Loaded { is_attached, .. }) => Some(match is_attached {
            true => Milestone::Attached,
            false => Milestone::Loaded,
        }),
        Answer::Finished(Outcome::Refused(refusal)) => {
            (refusal.stage == Stage::Attach).then_some(Milestone::Loaded)
        }
        Answer::Interrupted { is_attaching, .. } => is_attaching.then_some(Milestone::Loaded),
    }
}
