//! A running trace: from attached hooks to the records of a recording.

use std::{
    fs,
    os::fd::BorrowedFd,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, ensure};
use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
};

use super::{
    End, Record, SCHEMA, Settings, Start,
    clock::Clock,
    probes::Probes,
    session::Session,
    tally::{Sink, Tally},
    watch::{Survey, Watch},
};
use crate::plan::ReadPath;

/// How long calls that are under way get to return once tracing ends.
const GRACE: Duration = Duration::from_secs(2);
/// Losses, new surveys and a ring that is nearly empty wake nobody, so they are looked for this often.
const INTERVAL: Duration = Duration::from_millis(100);

/// Attached hooks, and what they have sent so far.
pub struct Tracer {
    probes: Probes,
    watch: Watch,
    tally: Tally,
    last_look: Instant,
}

impl Tracer {
    /// Attaches the probes. Every call that begins after this returns is recorded or counted as lost.
    pub fn start(settings: Settings) -> Result<(Self, Start)> {
        let Settings {
            selection,
            filter,
            count,
            ..
        } = settings.clone();
        ensure!(
            filter.devices.is_empty() || !selection.named.contains(&ReadPath::Perf),
            "a perf event is of no RDMA device; leave out --device, or the perf probe"
        );
        let (clock, survey) = (Clock::new()?, Survey::take(&selection)?);
        let (probes, records) = Probes::start(&survey, settings, clock)?;
        let fact = |name| {
            let text = fs::read_to_string(format!("/proc/sys/kernel/{name}"));
            Some(text.ok()?.trim().to_owned())
        };
        let mut start = Start {
            schema: SCHEMA,
            version: env!("CARGO_PKG_VERSION"),
            time_ns: clock.now_ns(),
            host: fact("hostname"),
            boot_id: fact("random/boot_id"),
            release: fact("osrelease"),
            hooks: Vec::new(),
            offsets: Vec::new(),
            skipped: Vec::new(),
            warnings: Vec::new(),
            filter,
        };
        records.into_iter().for_each(|record| start.take_in(record));
        let tracer = Self {
            probes,
            watch: Watch::start(selection, survey.modules)?,
            tally: Tally {
                clock,
                limit: count.unwrap_or(u64::MAX),
                events: 0,
                lost: 0,
            },
            last_look: Instant::now(),
        };
        tracer.arm(true);
        Ok((tracer, start))
    }

    /// Whether as many reads as were asked for have been recorded.
    pub fn is_done(&self) -> bool {
        self.tally.is_done()
    }

    /// Waits until there are records, `wake` is readable or `timeout` is over, and hands on a batch.
    pub fn poll(&mut self, wake: BorrowedFd<'_>, timeout: Duration, sink: Sink<'_>) -> Result<()> {
        let descriptors = self.probes.sessions.iter().flat_map(Session::descriptors);
        let readable = |descriptor| PollFd::new(descriptor, PollFlags::POLLIN);
        let mut sources: Vec<_> = descriptors.chain([wake]).map(readable).collect();
        match poll(&mut sources, PollTimeout::try_from(timeout.min(INTERVAL))?) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error).context("cannot wait for records"),
        }
        self.tally.drain(&mut self.probes.sessions, sink)?;
        if self.last_look.elapsed() >= INTERVAL {
            self.last_look = Instant::now();
            self.tally.count_misses(&mut self.probes.sessions, sink)?;
            if let Some(survey) = self.watch.latest() {
                self.follow(
                    &survey.context("cannot plan for the changed modules")?,
                    sink,
                )?;
            }
        }
        Ok(())
    }

    fn follow(&mut self, survey: &Survey, sink: Sink<'_>) -> Result<()> {
        let (mut ended, detached) = self.probes.detach(survey);
        self.tally.settle(&mut ended, sink)?;
        // The kernel takes a while over each hook, and the other rings fill meanwhile.
        let _ = std::thread::Builder::new().spawn(|| drop(ended));
        let mut attached = self.probes.attach(survey);
        self.arm(true);
        for record in &mut attached {
            if let Record::Attach(attach) = record {
                attach.time_ns = self.tally.clock.now_ns();
            }
        }
        detached.into_iter().chain(attached).try_for_each(sink)
    }

    /// Lets the calls that are under way return, and hands on all that is left.
    pub fn finish(&mut self, sink: Sink<'_>) -> Result<End> {
        self.arm(false);
        let (sessions, tally) = (&mut self.probes.sessions, &mut self.tally);
        let is_busy = |session: &Session| session.calls_under_way() > 0;
        let deadline = Instant::now() + GRACE;
        while !tally.is_done() && Instant::now() < deadline && sessions.iter().any(is_busy) {
            if !tally.drain(sessions, sink)? {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        tally.count_misses(sessions, sink)?;
        // From here nothing changes, so no call is both recorded and counted as unfinished.
        for session in sessions.iter_mut().filter(|session| is_busy(session)) {
            session.detach(|_| true);
        }
        tally.settle(sessions, sink)?;
        let end = End {
            time_ns: tally.clock.now_ns(),
            events: tally.events,
            lost: tally.lost,
        };
        sink(Record::End(end.clone()))?;
        Ok(end)
    }

    fn arm(&self, is_armed: bool) {
        for session in &self.probes.sessions {
            session.arm(is_armed);
        }
    }
}

impl Start {
    fn take_in(&mut self, record: Record) {
        match record {
            Record::Attach(attach) => {
                self.hooks.extend(attach.hooks);
                for offset in attach.offsets {
                    if self.offsets.iter().all(|known| known.path != offset.path) {
                        self.offsets.push(offset);
                    }
                }
                for warning in attach.warnings {
                    if !self.warnings.contains(&warning) {
                        self.warnings.push(warning);
                    }
                }
            }
            Record::Skip(skip) => self.skipped.push(skip),
            _ => {}
        }
    }
}
