//! A running trace: from attached hooks to the records of a recording.

use std::{
    fs,
    os::fd::{AsFd as _, BorrowedFd},
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, bail};
use aya::{
    Ebpf,
    maps::{HashMap, Map, MapData, RingBuf},
};
use aya_log::EbpfLogger;
use kcompat_ebpf::{Call, Control, Loss, state};
use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
};

use super::{
    Cause, End, Lost, Record, Settings, Start,
    clock::Clock,
    decode::{Decoded, Decoder},
    load, privilege,
    record::SCHEMA,
};
use crate::{plan::Plan, sys::SharedWords};

/// How long calls that are under way get to return once tracing ends.
const GRACE: Duration = Duration::from_secs(2);
/// A loss wakes nobody, so the counters are looked at this often.
const LOSS_INTERVAL: Duration = Duration::from_millis(500);
/// The most bytes to take from the ring at a time, so that a busy reader cannot hold up the caller.
const BATCH_BYTES: usize = 256 << 10;

/// Attached hooks, and what they have sent so far.
pub struct Tracer {
    /// Dropping it detaches the hooks.
    ebpf: Option<Ebpf>,
    ring: RingBuf<MapData>,
    log: EbpfLogger<&'static dyn log::Log>,
    calls: HashMap<MapData, u64, [u8; size_of::<Call>()]>,
    control: SharedWords,
    clock: Clock,
    decoder: Decoder,
    settings: Settings,
    /// The loss counters, as far as they have been reported.
    reported: [u64; Loss::ALL.len()],
    events: u64,
    lost: u64,
}

/// Takes each record as it is made.
pub type Sink<'a> = &'a mut dyn FnMut(Record) -> Result<()>;

impl Tracer {
    /// Attaches `plans`. Every call that begins after this returns is recorded or counted as lost.
    pub fn start(plans: &[Plan], settings: Settings) -> Result<(Self, Record)> {
        let clock = Clock::new()?;
        let tracer = Self::attach(plans, settings, clock).map_err(privilege::explain)?;
        let fact = |name| {
            Some(
                fs::read_to_string(format!("/proc/sys/kernel/{name}"))
                    .ok()?
                    .trim()
                    .to_owned(),
            )
        };
        let start = Start {
            schema: SCHEMA,
            version: env!("CARGO_PKG_VERSION"),
            time_ns: clock.now_ns(),
            host: fact("hostname"),
            boot_id: fact("random/boot_id"),
            release: fact("osrelease"),
            hooks: plans.iter().flat_map(|plan| plan.hooks.clone()).collect(),
            offsets: plans.iter().flat_map(|plan| plan.offsets.clone()).collect(),
            filter: tracer.settings.filter.clone(),
        };
        tracer.armed().store(1, Ordering::SeqCst);
        Ok((tracer, Record::Start(start)))
    }

    fn attach(plans: &[Plan], settings: Settings, clock: Clock) -> Result<Self> {
        let mut ebpf = load::load(plans, &settings)?;
        load::attach(&mut ebpf, plans)?;
        let mut take = |name| ebpf.take_map(name).with_context(|| load::missing(name));
        let Map::Array(control) = take("CONTROL")? else {
            bail!(load::missing("CONTROL array"));
        };
        Ok(Self {
            ring: take("EVENTS")?.try_into()?,
            calls: take("CALLS")?.try_into()?,
            control: SharedWords::map(control.fd().as_fd(), size_of::<Control>())?,
            log: EbpfLogger::init(&mut ebpf)?,
            ebpf: Some(ebpf),
            clock,
            decoder: Decoder::new(clock),
            settings,
            reported: Default::default(),
            events: 0,
            lost: 0,
        })
    }

    /// Whether as many reads as were asked for have been recorded.
    pub fn is_done(&self) -> bool {
        self.settings
            .count
            .is_some_and(|count| self.events >= count)
    }

    /// Waits until there are records, `wake` is readable or `timeout` is over, and hands on a batch.
    pub fn poll(&mut self, wake: BorrowedFd<'_>, timeout: Duration, sink: Sink<'_>) -> Result<()> {
        let mut sources = [self.ring.as_fd(), self.log.as_fd(), wake]
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        match poll(
            &mut sources,
            PollTimeout::try_from(timeout.min(LOSS_INTERVAL))?,
        ) {
            Ok(_) | Err(Errno::EINTR) => self.drain(sink).map(drop),
            Err(error) => Err(error).context("cannot wait for records"),
        }
    }

    /// Lets the calls that are under way return, detaches, and hands on all that is left.
    pub fn finish(mut self, sink: Sink<'_>) -> Result<End> {
        self.armed().store(0, Ordering::SeqCst);
        let deadline = Instant::now() + GRACE;
        while !self.is_done() && Instant::now() < deadline && self.calls_under_way() > 0 {
            if !self.drain(sink)? {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        // From here nothing changes, so no call is both recorded and counted as unfinished.
        self.ebpf = None;
        while self.drain(sink)? {}
        if !self.is_done() {
            self.lose(self.calls_under_way(), Cause::Unfinished, sink)?;
        }
        let end = End {
            time_ns: self.clock.now_ns(),
            events: self.events,
            lost: self.lost,
        };
        sink(Record::End(end.clone()))?;
        Ok(end)
    }

    /// Hands on one batch, and says whether there may be more.
    fn drain(&mut self, sink: Sink<'_>) -> Result<bool> {
        self.log.flush();
        if self.is_done() {
            return Ok(false);
        }
        let mut taken = 0;
        while taken < BATCH_BYTES && !self.is_done() {
            let Some(record) = self.ring.next() else {
                break;
            };
            taken += record.len();
            let decoded = self.decoder.decode(&record)?;
            drop(record);
            match decoded {
                Decoded::Read(read) if self.wants_device(read.device.as_ref()) => {
                    self.events += 1;
                    sink(Record::Read(*read))?;
                }
                Decoded::ValuesMissed => self.lose(1, Cause::ValuesMissed, sink)?,
                Decoded::Read(_) | Decoded::Pending => {}
            }
        }
        self.report_losses(sink)?;
        Ok(taken >= BATCH_BYTES)
    }

    /// The program filters only the devices that it can name. One with no name may be the one.
    fn wants_device(&self, device: Option<&String>) -> bool {
        let wanted = &self.settings.filter.devices;
        wanted.is_empty() || device.is_none_or(|device| wanted.contains(device))
    }

    fn report_losses(&mut self, sink: Sink<'_>) -> Result<()> {
        for loss in Loss::ALL {
            let word = std::mem::offset_of!(Control, lost) / size_of::<u64>() + loss as usize;
            let total = self.control.words()[word].load(Ordering::SeqCst);
            let count = total - std::mem::replace(&mut self.reported[loss as usize], total);
            let cause = match loss {
                Loss::RingFull => Cause::RingFull,
                Loss::StartMissed => Cause::StartMissed,
                Loss::EndMissed => Cause::EndMissed,
                Loss::ValuesMissed => Cause::ValuesMissed,
            };
            self.lose(count, cause, sink)?;
        }
        Ok(())
    }

    fn lose(&mut self, count: u64, cause: Cause, sink: Sink<'_>) -> Result<()> {
        self.lost += count;
        if count > 0 {
            sink(Record::Lost(Lost {
                time_ns: self.clock.now_ns(),
                count,
                cause,
            }))?;
        }
        Ok(())
    }

    fn calls_under_way(&self) -> u64 {
        // Iteration starts over when a key is deleted under it, so it is bounded.
        let calls = self
            .calls
            .iter()
            .take(kcompat_ebpf::MAX_CALLS as usize)
            .flatten();
        let states = calls.map(|(_, bytes)| bytemuck::pod_read_unaligned::<Call>(&bytes).state);
        states
            .filter(|bits| bits & (state::WANTED | state::UNIDENTIFIED) == state::WANTED)
            .count() as u64
    }

    fn armed(&self) -> &AtomicU64 {
        &self.control.words()[std::mem::offset_of!(Control, armed) / size_of::<u64>()]
    }
}
