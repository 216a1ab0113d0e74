//! Keeping the attached hooks in step with the plans.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use kcompat_report::{Code, Finding, Verdict};

use super::{
    Attach, Detach, Filter, Record, Settings, Skip,
    clock::Clock,
    load::Loader,
    privilege,
    session::Session,
    watch::{Modules, Survey},
};
use crate::plan::{Hook, Outcome, Plan, ReadPath, Selection};

/// The probes that run, and why the others do not.
pub struct Probes {
    pub sessions: Vec<Session>,
    /// The modules that the sessions were attached to.
    modules: Modules,
    /// The last reasons that were given for each probe, which are not given again.
    excuses: BTreeMap<ReadPath, Vec<Finding>>,
    settings: Settings,
    clock: Clock,
}

impl Probes {
    /// Attaches every probe that works, unarmed, and gives an `attach` or `skip` record for each.
    ///
    /// Where evidence is missing the kernel itself gets to decide, when the hooks are attached.
    pub fn start(survey: &Survey, settings: Settings, clock: Clock) -> Result<(Self, Vec<Record>)> {
        let named = settings.selection.named.clone();
        let refuse = |probe: ReadPath, reasons: String| -> Result<()> {
            let name = probe.name();
            ensure!(
                !named.contains(&probe),
                "the {name} probe cannot work here: {reasons}"
            );
            Ok(())
        };
        for outcome in survey.outcomes.iter().filter(|outcome| !outcome.loads()) {
            refuse(outcome.plan.probe, outcome.reasons())?;
        }
        let mut probes = Self {
            sessions: Vec::new(),
            modules: survey.modules.clone(),
            excuses: BTreeMap::new(),
            settings,
            clock,
        };
        let records = probes.attach(survey);
        let mut reasons = Vec::new();
        for (&probe, findings) in &probes.excuses {
            let lines: Vec<_> = findings.iter().map(Finding::to_string).collect();
            if probes.position(probe).is_none() {
                refuse(probe, lines.join("\n"))?;
            }
            reasons.extend(
                lines
                    .iter()
                    .map(|line| format!("\n{}: {line}", probe.name())),
            );
        }
        // With a filter of devices, there is only the RDMA probes' modules to wait for.
        let is_waiting =
            |outcome: &Outcome| outcome.plan.probe == ReadPath::Perf && outcome.loads();
        let is_waiting = !probes.wants(ReadPath::Perf) && survey.outcomes.iter().any(is_waiting);
        if probes.sessions.is_empty() && !(is_waiting && named.is_empty()) {
            bail!("no probe can work here{}", reasons.concat());
        }
        Ok((probes, records))
    }

    /// Takes off the hooks whose modules have changed. A session that loses a hook which it cannot
    /// do without is given back, to be drained and dropped.
    pub fn detach(&mut self, survey: &Survey) -> (Vec<Session>, Vec<Record>) {
        let earlier = std::mem::replace(&mut self.modules, survey.modules.clone());
        let has_changed = |module: &str| survey.modules.differ_in(&earlier, module);
        let is_dead = |hook: &Hook| hook.module.as_deref().is_some_and(has_changed);
        let (mut ended, mut records) = (Vec::new(), Vec::new());
        for mut session in std::mem::take(&mut self.sessions) {
            let dead: Vec<_> = session
                .hooks()
                .filter(|hook| is_dead(hook))
                .cloned()
                .collect();
            let is_over = dead.iter().any(|hook| hook.part.is_none());
            let hooks = if is_over {
                session.hooks().cloned().collect()
            } else {
                session.detach(|hook| dead.iter().any(|dead| dead.part == hook.part))
            };
            if !hooks.is_empty() {
                records.push(Record::Detach(Detach {
                    probe: session.probe,
                    time_ns: self.clock.now_ns(),
                    hooks,
                }));
            }
            if is_over {
                session.arm(false);
                ended.push(session);
            } else {
                self.sessions.push(session);
            }
        }
        (ended, records)
    }

    /// Attaches what the survey's plans have and the sessions lack. New sessions are unarmed.
    pub fn attach(&mut self, survey: &Survey) -> Vec<Record> {
        let (mut records, mut loader) = (Vec::new(), Loader::default());
        for outcome in &survey.outcomes {
            let (plan, probe) = (&outcome.plan, outcome.plan.probe);
            if !self.wants(probe) {
                continue;
            }
            let (hooks, mut findings) = match self.position(probe) {
                _ if outcome.loads() => self.attach_plan(plan, &mut loader),
                Some(_) => continue,
                None => (Vec::new(), outcome.findings.clone()),
            };
            let time_ns = self.clock.now_ns();
            if !hooks.is_empty() {
                let mut warnings = outcome.findings.clone();
                warnings.retain(|finding| finding.verdict == Verdict::Warn);
                records.push(Record::Attach(Attach {
                    probe,
                    time_ns,
                    hooks,
                    offsets: plan.offsets.clone(),
                    warnings,
                }));
            }
            for finding in &mut findings {
                finding.verdict = Verdict::Skipped;
            }
            let known = self.excuses.insert(probe, findings.clone());
            if !findings.is_empty() && known.as_ref() != Some(&findings) {
                records.push(Record::Skip(Skip {
                    probe,
                    time_ns,
                    findings,
                }));
            }
        }
        // Freeing a kernel's types would hold up the start.
        let _ = std::thread::Builder::new().spawn(|| drop(loader));
        records
    }

    /// Gives the hooks that are newly attached, and why the others are not.
    fn attach_plan(&mut self, plan: &Plan, loader: &mut Loader) -> (Vec<Hook>, Vec<Finding>) {
        let (index, before) = match self.position(plan.probe) {
            Some(index) => (index, self.sessions[index].hooks().count()),
            None => match Session::open(plan, &self.settings, self.clock, loader) {
                Ok(session) => {
                    self.sessions.push(session);
                    (self.sessions.len() - 1, 0)
                }
                Err(error) => return (Vec::new(), vec![refusal(error)]),
            },
        };
        let session = &mut self.sessions[index];
        let failures = attach_parts(session, plan, loader);
        let hooks = session.hooks().skip(before).cloned().collect();
        (hooks, failures.into_iter().map(refusal).collect())
    }

    /// A perf event is of no RDMA device.
    fn wants(&self, probe: ReadPath) -> bool {
        probe != ReadPath::Perf || self.settings.filter.devices.is_empty()
    }

    fn position(&self, probe: ReadPath) -> Option<usize> {
        self.sessions.iter().position(|one| one.probe == probe)
    }
}

/// Attaches each optional part that `session` lacks, and gives the errors of those that fail.
fn attach_parts(session: &mut Session, plan: &Plan, loader: &mut Loader) -> Vec<anyhow::Error> {
    let mut parts = BTreeMap::<_, Vec<_>>::new();
    for hook in &plan.hooks {
        if let Some(part) = hook.part
            && !session.hooks().any(|attached| attached.part == hook.part)
        {
            parts.entry(part).or_default().push(hook.clone());
        }
    }
    let attach = |(part, hooks): (&'static str, Vec<Hook>)| {
        let error = session.attach(&hooks, &plan.offsets, loader).err()?;
        Some(error.context(part))
    };
    parts.into_iter().filter_map(attach).collect()
}

fn refusal(error: anyhow::Error) -> Finding {
    let message = format!("{:#}", privilege::explain(error));
    Finding::fail(Code::AttachRefused, message, "run `kcompat doctor`")
}

/// Attaches each of `plans` and takes it off again, with nothing recorded in between.
pub fn try_to_attach(plans: &[&Plan]) -> Vec<Result<()>> {
    let settings = Settings {
        selection: Selection::default(),
        filter: Filter::default(),
        ring_bytes: super::DEFAULT_RING_KIB << 10,
        count: None,
    };
    // All at once, as a trace has them: a limit on locked memory counts their sum.
    let (mut loader, mut sessions) = (Loader::default(), Vec::new());
    let mut attempt = |plan: &Plan| {
        let mut session = Session::open(plan, &settings, Clock::default(), &mut loader)?;
        let failure = attach_parts(&mut session, plan, &mut loader).pop();
        sessions.push(session);
        failure.map_or(Ok(()), Err)
    };
    let results = plans.iter().map(|plan| attempt(plan));
    results.map(|one| one.map_err(privilege::explain)).collect()
}
