//! Keeps the attached hooks in step with the plans, as modules load and unload.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use kcompat_report::{Attachment, Finding, Verdict};

use super::{
    clock::Clock,
    load::{self, Loader},
    session::Session,
    settings::Settings,
    watch::{LoadedModules, Snapshot},
};
use crate::{
    object::DEFAULT_RING_KIB,
    outcome::{Outcome, Selection},
    paths::ReadPath,
    plan::{hook::Hook, obstacle::Obstacle},
    recording::{Attach, Detach, Filter, Record, Skip},
};

/// The read paths that are attached, and why the others are not.
pub struct Sessions {
    pub active: Vec<Session>,
    /// The modules that the sessions were attached to.
    modules: LoadedModules,
    /// The last `skip` of each read path, by its name. It is not reported twice.
    skips: HashMap<&'static str, Skip>,
    settings: Settings,
    clock: Clock,
}

impl Sessions {
    /// Attaches every read path that works, unarmed. Returns their `attach` and `skip` records.
    ///
    /// Where evidence is missing, the kernel decides when the hooks are attached.
    pub fn start(
        snapshot: &Snapshot,
        settings: Settings,
        clock: Clock,
        loader: &mut Loader,
    ) -> Result<(Self, Vec<Record<'static>>)> {
        let named = settings.selection.named.clone();
        let fail_if_named = |path: ReadPath, findings: &[Finding]| -> Result<()> {
            ensure!(
                !named.contains(&path),
                "the {} read path cannot be traced here: {}",
                path.name(),
                Vec::from_iter(findings.iter().map(Finding::to_string)).join("\n")
            );
            Ok(())
        };
        for outcome in snapshot.outcomes.iter().filter(|outcome| !outcome.loads()) {
            fail_if_named(outcome.read_path, &outcome.findings)?;
        }
        let mut sessions = Self {
            active: Vec::new(),
            modules: snapshot.modules.clone(),
            skips: HashMap::new(),
            settings,
            clock,
        };
        let records = sessions.attach(snapshot, loader);

        let mut reasons = String::new();
        for &path in ReadPath::ALL {
            let Some(Skip { findings, .. }) = sessions.skips.get(path.name()) else {
                continue;
            };
            if sessions.position(path).is_none() {
                fail_if_named(path, findings)?;
            }
            reasons
                .extend((findings.iter()).map(|finding| format!("\n{}: {finding}", path.name())));
        }
        // If `--device` turned off a read path that works, tracing is possible, and it is worth
        // waiting for the modules of the others.
        let can_wait = named.is_empty()
            && !sessions.skips.values().any(Skip::is_gap)
            && (snapshot.outcomes.iter())
                .any(|outcome| outcome.loads() && !sessions.passes_filter(outcome.read_path));
        if sessions.active.is_empty() && !can_wait {
            bail!("no read path can be traced here{reasons}");
        }
        Ok((sessions, records))
    }

    /// Detaches the hooks whose modules have changed, and returns the `detach` records. A session
    /// that loses a required hook is returned too, for the caller to drain and drop.
    pub fn detach(&mut self, snapshot: &Snapshot) -> (Vec<Session>, Vec<Record<'static>>) {
        let earlier = std::mem::replace(&mut self.modules, snapshot.modules.clone());
        let is_stale = |hook: &&Hook| {
            let module = hook.attachment.module.as_deref();
            module.is_some_and(|module| snapshot.modules.has_changed(&earlier, module))
        };
        let (mut ended, mut records) = (Vec::new(), Vec::new());
        for mut session in std::mem::take(&mut self.active) {
            let stale_groups: Vec<_> = (session.hooks().filter(is_stale))
                .map(|hook| hook.group)
                .collect();
            let lost_required_hook = stale_groups.contains(&None);
            let hooks = if lost_required_hook {
                attachments(session.hooks())
            } else {
                attachments(&session.detach(|hook| stale_groups.contains(&hook.group)))
            };
            if !hooks.is_empty() {
                records.push(Record::Detach(Detach {
                    probe: session.read_path.name(),
                    time_ns: self.clock.now_ns(),
                    hooks,
                }));
            }
            if lost_required_hook {
                session.arm(false);
                ended.push(session);
            } else {
                self.active.push(session);
            }
        }
        (ended, records)
    }

    /// Attaches the planned hooks that are not attached yet, and returns the `attach` and `skip`
    /// records. New sessions are unarmed.
    pub fn attach(&mut self, snapshot: &Snapshot, loader: &mut Loader) -> Vec<Record<'static>> {
        let plans = snapshot.outcomes.iter().map(|outcome| &outcome.plan);
        loader.with_targets(plans, |loader| self.attach_each(&snapshot.outcomes, loader))
    }

    fn attach_each(&mut self, outcomes: &[Outcome], loader: &mut Loader) -> Vec<Record<'static>> {
        let mut records = Vec::new();
        for outcome in outcomes {
            if !self.passes_filter(outcome.read_path) {
                continue;
            }
            let (hooks, refusals) = match self.position(outcome.read_path) {
                _ if outcome.loads() => self.attach_plan(outcome, loader),
                Some(_) => continue,
                None => Default::default(),
            };
            let (probe, time_ns) = (outcome.read_path.name(), self.clock.now_ns());
            if !hooks.is_empty() {
                // An `attach` ends the read path's last `skip`.
                self.skips.remove(probe);
                let mut warnings = outcome.findings.clone();
                warnings.retain(|finding| finding.verdict == Verdict::Warn);
                let globals = outcome.plan.globals.iter();
                records.push(Record::Attach(Attach {
                    probe,
                    time_ns,
                    hooks,
                    offsets: globals.map(|global| global.value.clone()).collect(),
                    warnings,
                }));
            }
            records.extend(self.skip(outcome, &refusals, time_ns).map(Record::Skip));
        }
        records
    }

    /// Returns the record of what is not attached of a read path, if that has changed.
    fn skip(&mut self, outcome: &Outcome, refusals: &[Obstacle], time_ns: u64) -> Option<Skip> {
        let mut findings = outcome.findings.clone();
        findings.retain(|finding| matches!(finding.verdict, Verdict::Fail | Verdict::Skipped));
        findings.extend(refusals.iter().map(Finding::from));
        for finding in &mut findings {
            finding.verdict = Verdict::Skipped;
        }
        let is_blind = self.position(outcome.read_path).is_none()
            || outcome.is_gap()
            || refusals.iter().any(Obstacle::hides_calls);
        let name = outcome.read_path.name();
        let skip = Skip::new(name, time_ns, findings, outcome.is_needed && is_blind);
        let is_new = match self.skips.insert(name, skip.clone()) {
            Some(last) => last.findings != skip.findings || last.is_gap() != skip.is_gap(),
            None => !skip.findings.is_empty(),
        };
        is_new.then_some(skip)
    }

    /// Returns the newly attached hooks, and the kernel's refusals of others.
    fn attach_plan(
        &mut self,
        outcome: &Outcome,
        loader: &mut Loader,
    ) -> (Vec<Attachment>, Vec<Obstacle>) {
        let (path, plan) = (outcome.read_path, &outcome.plan);
        let (index, already_attached) = match self.position(path) {
            Some(index) => (index, self.active[index].hooks().count()),
            None => match Session::open(path, plan, &self.settings, self.clock, loader) {
                Ok(session) => {
                    self.active.push(session);
                    (self.active.len() - 1, 0)
                }
                Err(refusal) => return (Vec::new(), vec![refusal]),
            },
        };
        let session = &mut self.active[index];
        let refusals = session.attach_groups(plan, loader);
        let hooks = attachments(session.hooks().skip(already_attached));
        (hooks, refusals)
    }

    /// Whether reads of `path` can pass `--device`.
    fn passes_filter(&self, path: ReadPath) -> bool {
        path.has_device || self.settings.filter.devices.is_empty()
    }

    fn position(&self, path: ReadPath) -> Option<usize> {
        (self.active.iter()).position(|session| session.read_path == path)
    }
}

fn attachments<'a>(hooks: impl IntoIterator<Item = &'a Hook>) -> Vec<Attachment> {
    (hooks.into_iter().map(|hook| hook.attachment.clone())).collect()
}

/// Attaches the plan of each outcome and detaches it again, recording nothing. Returns the
/// kernel's refusal of each, if there was one.
pub fn try_to_attach(outcomes: &[&Outcome]) -> Vec<Option<Obstacle>> {
    let settings = Settings {
        selection: Selection::default(),
        filter: Filter::default(),
        ring_bytes: DEFAULT_RING_KIB << 10,
        count: None,
    };
    // All stay attached together, as in a trace, because a limit on locked memory counts their sum.
    let mut sessions = Vec::new();
    let mut attempt = |outcome: &Outcome, loader: &mut Loader| {
        let (path, plan) = (outcome.read_path, &outcome.plan);
        match Session::open(path, plan, &settings, Clock::default(), loader) {
            Ok(mut session) => {
                let refusals = session.attach_groups(plan, loader);
                let refusal = refusals.into_iter().max_by_key(Obstacle::hides_calls);
                sessions.push(session);
                refusal
            }
            Err(refusal) => Some(refusal),
        }
    };
    match Loader::new() {
        Ok(mut loader) => loader
            .with_targets(outcomes.iter().map(|outcome| &outcome.plan), |loader| {
                Vec::from_iter(outcomes.iter().map(|outcome| attempt(outcome, loader)))
            }),
        Err(error) => vec![Some(load::refusal(&error, None)); outcomes.len()],
    }
}
