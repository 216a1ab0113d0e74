//! A running trace, from its `start` record to its `end` record.

use std::{
    fs,
    os::fd::BorrowedFd,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, bail, ensure};
use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
};

use super::{
    clock::Clock,
    load::Loader,
    recorder::{Recorder, Sink},
    session::Session,
    sessions::Sessions,
    settings::Settings,
    unmatched,
    watch::{ModuleWatcher, Snapshot},
};
use crate::recording::{End, Filter, Record, SCHEMA, Start};

/// How long calls in flight get to return once tracing ends.
const GRACE_PERIOD: Duration = Duration::from_secs(2);
/// Losses, module changes and a nearly empty ring buffer cause no wakeup, so they are polled.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A running trace. Dropping it detaches the hooks.
pub struct Tracer {
    sessions: Sessions,
    loader: Loader,
    watcher: ModuleWatcher,
    recorder: Recorder,
    /// When recursion misses and module changes were last looked for.
    last_check: Instant,
}

impl Tracer {
    /// Attaches the hooks. Every call that begins after this returns is recorded or counted as lost.
    ///
    /// No other thread may open a file during this call.
    pub fn start(settings: Settings) -> Result<(Self, Start<'static>)> {
        let Settings {
            selection,
            filter,
            count,
            ..
        } = settings.clone();
        if !filter.devices.is_empty()
            && let Some(path) = selection.named.iter().find(|path| !path.has_device)
        {
            let name = path.name();
            bail!("{name} reads have no RDMA device; leave out --device or --probe {name}");
        }
        let read_paths = selection.read_paths();
        ensure!(
            !filter.keeps_only_resets() || read_paths.iter().any(|path| path.has_resets),
            "--only resets can match nothing, as only the mad probe sees resets; add it to --probe"
        );
        let mut loader = Loader::new()?;
        let (clock, snapshot) = (Clock::new()?, Snapshot::take(&selection)?);
        let (sessions, records) = Sessions::start(&snapshot, settings, clock, &mut loader)?;
        let mut start = start_record(clock.now_ns(), filter.clone(), &records);
        start.unmatched = unmatched::reasons(&filter, &read_paths);
        let tracer = Self {
            sessions,
            loader,
            watcher: ModuleWatcher::start(selection, snapshot.modules)?,
            recorder: Recorder {
                clock,
                max_events: count.unwrap_or(u64::MAX),
                filter,
                events: 0,
                lost: 0,
                spare: Vec::new(),
            },
            last_check: Instant::now(),
        };
        tracer.arm(true);
        Ok((tracer, start))
    }

    /// Whether [`Settings::count`] has been reached.
    pub fn is_done(&self) -> bool {
        self.recorder.is_done()
    }

    /// Waits until there are records, `wake` is readable or `timeout` has passed, and then sends
    /// one batch of records to `sink`.
    pub fn poll(&mut self, wake: BorrowedFd<'_>, timeout: Duration, sink: Sink<'_>) -> Result<()> {
        let descriptors = self.sessions.active.iter().flat_map(Session::descriptors);
        let readable = |descriptor| PollFd::new(descriptor, PollFlags::POLLIN);
        let mut sources: Vec<_> = descriptors.chain([wake]).map(readable).collect();
        let timeout = PollTimeout::try_from(timeout.min(POLL_INTERVAL))?;
        match poll(&mut sources, timeout) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error).context("cannot wait for records"),
        }
        self.recorder.drain(&mut self.sessions.active, sink)?;
        if self.last_check.elapsed() >= POLL_INTERVAL {
            self.last_check = Instant::now();
            (self.recorder).count_misses(&mut self.sessions.active, sink)?;
            if let Some(snapshot) = self.watcher.latest() {
                let snapshot = snapshot.context("cannot plan for the changed modules")?;
                self.reattach(&snapshot, sink)?;
            }
        }
        Ok(())
    }

    fn reattach(&mut self, snapshot: &Snapshot, sink: Sink<'_>) -> Result<()> {
        let (mut ended, detached) = self.sessions.detach(snapshot);
        self.recorder.drain_to_end(&mut ended, sink)?;
        // Detaching a hook is slow, and the other ring buffers would fill meanwhile.
        let _ = std::thread::Builder::new().spawn(|| drop(ended));
        let mut attached = self.sessions.attach(snapshot, &mut self.loader);
        self.arm(true);
        for record in &mut attached {
            if let Record::Attach(attach) = record {
                attach.time_ns = self.recorder.clock.now_ns();
            }
        }
        detached.into_iter().chain(attached).try_for_each(sink)
    }

    /// Waits for the calls in flight, and sends the remaining records and the `end` to `sink`.
    pub fn finish(&mut self, sink: Sink<'_>) -> Result<End> {
        self.arm(false);
        let (sessions, recorder) = (&mut self.sessions.active, &mut self.recorder);
        let is_busy = |session: &Session| session.calls_in_flight() > 0;
        let deadline = Instant::now() + GRACE_PERIOD;
        while !recorder.is_done() && Instant::now() < deadline && sessions.iter().any(is_busy) {
            if !recorder.drain(sessions, sink)? {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        recorder.count_misses(sessions, sink)?;
        // Detach first, so that no call is both recorded and counted as unfinished.
        for session in sessions.iter_mut().filter(|session| is_busy(session)) {
            session.detach(|_| true);
        }
        recorder.drain_to_end(sessions, sink)?;
        let end = End {
            time_ns: Some(recorder.clock.now_ns()),
            events: recorder.events,
            lost: recorder.lost,
        };
        sink(Record::End(end.clone()))?;
        Ok(end)
    }

    fn arm(&self, is_armed: bool) {
        for session in &self.sessions.active {
            session.arm(is_armed);
        }
    }
}

/// Returns the `start` record, with the first `attach` and `skip` records merged into it.
fn start_record(time_ns: u64, filter: Filter, records: &[Record<'_>]) -> Start<'static> {
    let sysctl = |name| {
        let text = fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?;
        Some(text.trim().to_owned().into())
    };
    let mut start = Start {
        schema: SCHEMA,
        version: env!("CARGO_PKG_VERSION").into(),
        time_ns: Some(time_ns),
        host: sysctl("hostname"),
        boot_id: sysctl("random/boot_id"),
        release: sysctl("osrelease"),
        filter,
        ..Start::default()
    };
    for record in records {
        start.apply(record);
    }
    start
}
