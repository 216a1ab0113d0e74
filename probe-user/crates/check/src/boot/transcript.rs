//! Follows the loader's events over as many runs as an experiment takes.
//!
//! A run that is interrupted is blamed on the step that it had announced. The trials without an
//! answer then make up the next request.

use kcompat_loader_protocol::{Event, Refusal, Request, Step};

use super::experiment::{Answer, Experiment, Interruption};

pub struct Transcript<'a> {
    experiment: &'a Experiment,
    answers: Vec<Option<Answer>>,
    refused_together: Option<Refusal>,
    tries_together: bool,
    /// The index in the experiment of each trial of the current request.
    requested: Vec<usize>,
    /// The step that has started and not finished.
    step: Option<Step>,
}

impl<'a> Transcript<'a> {
    pub fn new(experiment: &'a Experiment) -> Self {
        Self {
            experiment,
            answers: vec![None; experiment.trials.len()],
            refused_together: None,
            tries_together: true,
            requested: Vec::new(),
            step: None,
        }
    }

    /// Returns the request for the trials that have no answer yet, if there are any.
    pub fn next_request(&mut self, keeps_whole_log: bool) -> Option<Request> {
        self.requested = self.unanswered().collect();
        self.step = None;
        let trials = self.requested.iter().map(|&at| &self.experiment.trials[at]);
        (!self.requested.is_empty()).then(|| Request {
            library: self.experiment.library,
            trials: trials.cloned().collect(),
            map_sizes: self.experiment.map_sizes.clone(),
            tries_together: self.tries_together,
            keeps_whole_log,
        })
    }

    pub fn record(&mut self, event: Event) {
        match event {
            Event::Started(step) => self.step = Some(step),
            Event::RefusedTogether(refusal) => {
                self.refused_together = Some(refusal);
                self.tries_together = false;
            }
            Event::Finished(trial, outcome) => {
                if let Some(&index) = self.requested.get(trial) {
                    self.answers[index] = Some(Answer::Finished(outcome));
                }
                self.step = None;
            }
        }
    }

    /// Whether nothing has kept the programs from loading together.
    pub fn loads_together(&self) -> bool {
        self.tries_together
    }

    pub fn is_complete(&self) -> bool {
        self.unanswered().next().is_none()
    }

    /// Records that the current run ended early. Each call either answers a trial or rules out
    /// loading together, so the runs come to an end.
    pub fn interrupt(&mut self, cause: &Interruption) {
        let unanswered: Vec<_> = self.unanswered().collect();
        let culprit = match self.step {
            Some(Step::Load(trial) | Step::Attach(trial)) => self.requested.get(trial),
            Some(Step::LoadTogether) if self.tries_together && unanswered.len() > 1 => {
                self.tries_together = false;
                return;
            }
            // What every program needs has failed, such as creating the maps.
            Some(Step::LoadTogether) => None,
            None => unanswered.first(),
        };
        let is_attaching = matches!(self.step, Some(Step::Attach(_)));
        let culprit = culprit.filter(|index| unanswered.contains(index));
        for &index in culprit.map_or(&unanswered[..], std::slice::from_ref) {
            self.answers[index] = Some(Answer::Interrupted {
                cause: cause.clone(),
                is_attaching,
            });
        }
    }

    /// Returns the answers, and why the programs did not load together. Every trial must have one.
    pub fn finish(self) -> (Vec<Answer>, Option<Refusal>) {
        let answers = self.answers.into_iter().flatten().collect();
        (answers, self.refused_together)
    }

    fn unanswered(&self) -> impl Iterator<Item = usize> {
        (0..self.answers.len()).filter(|&index| self.answers[index].is_none())
    }
}

#[cfg(test)]
mod tests {
    use kcompat_loader_protocol::{Library, Outcome, Trial};

    use super::*;

    const CAUSE: Interruption = Interruption::OutOfMemory;
    const LOADED: Outcome = Outcome::Loaded {
        instructions: Some(2),
        is_attached: true,
    };

    fn experiment() -> Experiment {
        let trial = |name: &str| Trial {
            program: name.to_owned(),
            target: None,
            attaches: false,
            struct_ops: Vec::new(),
        };
        Experiment {
            object: Vec::new(),
            library: Library::Libbpf,
            trials: ["a", "b", "c"].map(trial).into(),
            map_sizes: Default::default(),
            modules: Default::default(),
        }
    }

    /// Returns the programs of the next request, and whether they are tried together.
    fn next(transcript: &mut Transcript<'_>) -> Option<(String, bool)> {
        let request = transcript.next_request(false)?;
        let programs = request.trials.into_iter().map(|trial| trial.program);
        Some((programs.collect(), request.tries_together))
    }

    #[test]
    fn only_the_announced_program_is_blamed() {
        let experiment = experiment();
        let mut transcript = Transcript::new(&experiment);
        assert_eq!(next(&mut transcript), Some(("abc".into(), true)));
        transcript.record(Event::Finished(0, LOADED));
        transcript.record(Event::Started(Step::Attach(1)));
        transcript.interrupt(&CAUSE);
        assert_eq!(next(&mut transcript), Some(("c".into(), true)));
        transcript.record(Event::Finished(0, LOADED));
        assert_eq!(next(&mut transcript), None);

        let blamed = Answer::Interrupted {
            cause: CAUSE,
            is_attaching: true,
        };
        let loaded = Answer::Finished(LOADED);
        assert_eq!(transcript.finish().0, [loaded.clone(), blamed, loaded]);
    }

    #[test]
    fn an_interrupted_joint_load_is_repeated_apart_once() {
        let experiment = experiment();
        let mut transcript = Transcript::new(&experiment);
        for tries_together in [true, false] {
            assert_eq!(next(&mut transcript), Some(("abc".into(), tries_together)));
            transcript.record(Event::Started(Step::LoadTogether));
            transcript.interrupt(&CAUSE);
        }
        assert_eq!(next(&mut transcript), None);
    }

    #[test]
    fn a_loader_that_says_nothing_useful_is_not_run_for_ever() {
        let experiment = experiment();
        let mut transcript = Transcript::new(&experiment);
        for left in ["abc", "bc", "c"] {
            assert_eq!(next(&mut transcript), Some((left.into(), true)));
            transcript.record(Event::Finished(9, LOADED));
            transcript.interrupt(&CAUSE);
        }
        assert_eq!(next(&mut transcript), None);
    }
}
