//! One probe in the kernel: its copy of the program, its hooks and its ring.

use std::{
    mem::offset_of,
    os::fd::{AsFd as _, BorrowedFd},
    sync::atomic::{AtomicU64, Ordering::SeqCst},
};

use anyhow::{Context as _, Result, bail};
use aya::{
    Ebpf,
    maps::{HashMap, Map, MapData, RingBuf},
};
use aya_log::EbpfLogger;
use kcompat_ebpf::{Call, Control, LATE_OFFSETS, Loss, MAX_CALLS, RequestKey, state};
use nix::errno::Errno;

use super::{
    Cause, Read, Settings,
    clock::Clock,
    decode::{Decoded, Decoder},
    load::{self, Loader},
};
use crate::{
    plan::{Hook, Offset, Plan, ReadPath},
    sys::SharedWords,
};

/// The most bytes to take from the ring at a time, so that a busy reader cannot hold up the caller.
const BATCH_BYTES: usize = 256 << 10;

type CallTable<const KEY: usize> = HashMap<MapData, [u8; KEY], [u8; size_of::<Call>()]>;

/// What the sessions have given since they were last asked.
#[derive(Default)]
pub struct Batch {
    pub reads: Vec<Read>,
    pub losses: Vec<(ReadPath, Cause, u64)>,
    /// Whether a ring may hold more.
    pub is_partial: bool,
}

pub struct Session {
    pub probe: ReadPath,
    /// Dropping it detaches the hooks.
    ebpf: Ebpf,
    /// Each attached hook, and how many of its misses have been reported.
    hooks: Vec<(Hook, u64)>,
    ring: RingBuf<MapData>,
    log: EbpfLogger<&'static dyn log::Log>,
    calls: CallTable<8>,
    requests: CallTable<{ size_of::<RequestKey>() }>,
    control: SharedWords,
    decoder: Decoder,
    /// The loss counters, as far as they have been reported.
    reported: [u64; Loss::ALL.len()],
}

impl Session {
    /// Attaches the hooks that `plan` cannot do without. Nothing is recorded before [`Self::arm`].
    pub fn open(
        plan: &Plan,
        settings: &Settings,
        clock: Clock,
        loader: &mut Loader,
    ) -> Result<Self> {
        let mut ebpf = load::load(plan, settings, loader)?;
        let log = EbpfLogger::init(&mut ebpf)?;
        // A program that is loaded later needs these, so they stay open for the whole session.
        let mut take = |name| ebpf.take_map(name).with_context(|| load::missing(name));
        let (ring, calls, requests) = (take("EVENTS")?, take("CALLS")?, take("REQUESTS")?);
        let Some(Map::Array(control)) = ebpf.map("CONTROL") else {
            bail!(load::missing("CONTROL array"));
        };
        let mut session = Self {
            probe: plan.probe,
            hooks: Vec::new(),
            ring: ring.try_into()?,
            log,
            calls: calls.try_into()?,
            requests: requests.try_into()?,
            control: SharedWords::map(control.fd().as_fd(), size_of::<Control>())?,
            ebpf,
            decoder: Decoder::new(plan.probe, clock, settings.filter.devices.clone()),
            reported: Default::default(),
        };
        let required = plan.hooks.iter().filter(|hook| hook.part.is_none());
        session.attach(&required.cloned().collect::<Vec<_>>(), &[], loader)?;
        Ok(session)
    }

    pub fn hooks(&self) -> impl Iterator<Item = &Hook> {
        self.hooks.iter().map(|(hook, _)| hook)
    }

    /// Attaches all of `hooks` or none. `offsets` has those that were not known at the start.
    pub fn attach(
        &mut self,
        hooks: &[Hook],
        offsets: &[Offset],
        loader: &mut Loader,
    ) -> Result<()> {
        for Offset { global, offset, .. } in offsets {
            if let Some(index) = LATE_OFFSETS.iter().position(|late| late == global) {
                let word = self.word(offset_of!(Control, late_offsets), index);
                word.store(offset.0, SeqCst);
            }
        }
        for hook in hooks {
            if let Err(error) = load::attach(&mut self.ebpf, hook, loader) {
                self.detach(|attached| hooks.contains(attached));
                return Err(error);
            }
            self.hooks.push((hook.clone(), 0));
        }
        Ok(())
    }

    /// Detaches the hooks that `goes` accepts, and gives them.
    pub fn detach(&mut self, goes: impl Fn(&Hook) -> bool) -> Vec<Hook> {
        let gone = self.hooks.extract_if(.., |(hook, _)| goes(hook));
        let gone: Vec<_> = gone.map(|(hook, _)| hook).collect();
        for hook in gone.iter().rev() {
            load::detach(&mut self.ebpf, hook);
        }
        gone
    }

    /// Says whether calls that begin from now on are recorded.
    pub fn arm(&self, is_armed: bool) {
        (self.word(offset_of!(Control, armed), 0)).store(is_armed.into(), SeqCst);
    }

    /// What becomes readable when there is something to drain.
    pub fn descriptors(&self) -> [BorrowedFd<'_>; 2] {
        [self.ring.as_fd(), self.log.as_fd()]
    }

    /// Adds the next records of the ring, and the new losses, to `batch`.
    pub fn drain(&mut self, batch: &mut Batch) -> Result<()> {
        self.log.flush();
        let mut taken = 0;
        while taken < BATCH_BYTES {
            let Some(record) = self.ring.next() else {
                break;
            };
            taken += record.len();
            let decoded = self.decoder.decode(&record)?;
            drop(record);
            self.add(decoded, batch)?;
        }
        batch.is_partial |= taken >= BATCH_BYTES;

        for loss in Loss::ALL {
            let total = (self.word(offset_of!(Control, lost), loss as usize)).load(SeqCst);
            let count = total - std::mem::replace(&mut self.reported[loss as usize], total);
            let cause = match loss {
                Loss::RingFull => Cause::RingFull,
                Loss::StartMissed => Cause::StartMissed,
                Loss::EndMissed => Cause::EndMissed,
                Loss::ValuesMissed => Cause::ValuesMissed,
            };
            batch.losses.push((self.probe, cause, count));
        }
        Ok(())
    }

    fn add(&mut self, decoded: Decoded, batch: &mut Batch) -> Result<()> {
        match decoded {
            Decoded::Reads(reads) => batch.reads.extend(reads),
            Decoded::ValuesMissed => batch.losses.push((self.probe, Cause::ValuesMissed, 1)),
            Decoded::Closed { file, time_ns } => self.cancel_requests(file, time_ns, batch)?,
        }
        Ok(())
    }

    /// Records the requests that a umad client left without an answer when it closed its `file`.
    fn cancel_requests(&mut self, file: u64, time_ns: u64, batch: &mut Batch) -> Result<()> {
        let mut left = entries(&self.requests);
        // The address may be another client's by now.
        left.retain(|(_, call)| call.object == file && call.start_ns < time_ns);
        left.sort_by_key(|(_, call)| call.start_ns);
        let is_reading = |(_, call): &(_, Call)| call.object == file && call.start_ns < time_ns;
        let is_in_doubt = !left.is_empty() && entries(&self.calls).iter().any(is_reading);
        for (key, mut call) in left {
            if self.requests.remove(&key).is_ok() {
                self.word(offset_of!(Control, requests), 0)
                    .fetch_sub(1, SeqCst);
                // The client may have got its answer in a call whose return was not seen.
                let unseen = self.word(offset_of!(Control, missed_umad_returns), 0);
                if is_in_doubt
                    || unseen
                        .try_update(SeqCst, SeqCst, |count| count.checked_sub(1))
                        .is_ok()
                {
                    batch.losses.push((self.probe, Cause::EndMissed, 1));
                    continue;
                }
                (call.result, call.end_ns) = (-(Errno::ECANCELED as i32), time_ns);
                let decoded = self.decoder.complete(&call)?;
                self.add(decoded, batch)?;
            }
        }
        Ok(())
    }

    /// Adds the calls that began while the kernel skipped the only hook that would have seen them.
    pub fn count_misses(&mut self, batch: &mut Batch) {
        for (hook, reported) in self
            .hooks
            .iter_mut()
            .filter(|(hook, _)| hook.is_sole_witness)
        {
            let total = load::misses(&self.ebpf, hook).unwrap_or(*reported);
            let count = total - std::mem::replace(reported, total);
            batch.losses.push((self.probe, Cause::StartMissed, count));
        }
    }

    /// How many wanted calls have begun and not returned.
    pub fn calls_under_way(&self) -> u64 {
        let is_empty = |offset| self.word(offset, 0).load(SeqCst) == 0;
        if is_empty(offset_of!(Control, calls)) && is_empty(offset_of!(Control, requests)) {
            return 0;
        }
        // A request that is still being written is in both tables.
        let telling = state::WANTED | state::UNIDENTIFIED | state::PENDING;
        let mut calls = entries(&self.calls);
        calls.retain(|(_, call)| call.state & telling == state::WANTED);
        (calls.len() + entries(&self.requests).len()) as u64
    }

    fn word(&self, offset: usize, index: usize) -> &AtomicU64 {
        &self.control.words()[offset / size_of::<u64>() + index]
    }
}

fn entries<const KEY: usize>(table: &CallTable<KEY>) -> Vec<([u8; KEY], Call)> {
    // Iteration starts over when a key is deleted under it, so it is bounded, and can repeat.
    let all = table.iter().take(2 * MAX_CALLS as usize).flatten();
    let unique: std::collections::HashMap<_, _> = all.collect();
    let decode = |(key, bytes): (_, [u8; _])| (key, bytemuck::pod_read_unaligned(&bytes));
    unique.into_iter().map(decode).collect()
}
