//! One read path in the running kernel: its copy of the eBPF object, its hooks and its ring buffer.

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
    clock::Clock,
    load::{self, Loader},
    settings::Settings,
};
use crate::{
    decode::{
        devices::Devices,
        ring::{Decoded, RingDecoder},
    },
    object::missing,
    paths::ReadPath,
    plan::{hook::Hook, obstacle::Obstacle, planner::Plan},
    recording::{Cause, Read},
    sys::SharedWords,
};

/// The bytes to take from a ring buffer at a time, so that a busy reader cannot stall the caller.
const MAX_BATCH_BYTES: usize = 256 << 10;

type CallMap<const KEY: usize> = HashMap<MapData, [u8; KEY], [u8; size_of::<Call>()]>;

/// The reads and losses of one pass over the sessions.
#[derive(Default)]
pub struct Batch {
    pub reads: Vec<Read<'static>>,
    pub losses: Vec<(ReadPath, Cause, u64)>,
    /// Whether a ring buffer may hold more.
    pub is_partial: bool,
}

pub struct Session {
    pub read_path: ReadPath,
    /// Dropping it detaches the hooks.
    ebpf: Ebpf,
    /// Each attached hook, and how many of its recursion misses have been reported.
    hooks: Vec<(Hook, u64)>,
    ring: RingBuf<MapData>,
    log: EbpfLogger<&'static dyn log::Log>,
    calls: CallMap<8>,
    requests: CallMap<{ size_of::<RequestKey>() }>,
    control: SharedWords,
    decoder: RingDecoder,
    /// The values of [`Control::lost`] that have been reported.
    reported_losses: [u64; Loss::ALL.len()],
}

impl Session {
    /// Attaches the required hooks of `plan`. Nothing is recorded before [`Self::arm`].
    pub fn open(
        read_path: ReadPath,
        plan: &Plan,
        settings: &Settings,
        clock: Clock,
        loader: &mut Loader,
    ) -> Result<Self, Obstacle> {
        let mut session = (loader.load(read_path, plan, settings))
            .and_then(|ebpf| Self::new(read_path, ebpf, settings, clock))
            .map_err(|error| load::refusal(&error, None))?;
        let required = plan.hooks.iter().filter(|hook| hook.group.is_none());
        session.attach(&Vec::from_iter(required), loader)?;
        Ok(session)
    }

    fn new(read_path: ReadPath, mut ebpf: Ebpf, settings: &Settings, clock: Clock) -> Result<Self> {
        let log = EbpfLogger::init(&mut ebpf)?;
        // A program that is loaded later needs these, so they stay open for the whole session.
        let mut take = |name| ebpf.take_map(name).with_context(|| missing(name));
        let (ring, calls, requests) = (take("EVENTS")?, take("CALLS")?, take("REQUESTS")?);
        let Some(Map::Array(control)) = ebpf.map("CONTROL") else {
            bail!(missing("CONTROL array"));
        };
        Ok(Self {
            read_path,
            hooks: Vec::new(),
            ring: ring.try_into()?,
            log,
            calls: calls.try_into()?,
            requests: requests.try_into()?,
            control: SharedWords::map(control.fd().as_fd(), size_of::<Control>())?,
            ebpf,
            decoder: RingDecoder::new(
                read_path.name(),
                (read_path.decoder)(),
                clock.unix_offset_ns,
                Devices::new(settings.filter.devices.clone()),
            ),
            reported_losses: Default::default(),
        })
    }

    pub fn hooks(&self) -> impl Iterator<Item = &Hook> {
        self.hooks.iter().map(|(hook, _)| hook)
    }

    /// Attaches the optional groups of `plan` that are not attached yet. Returns the refusals.
    pub fn attach_groups(&mut self, plan: &Plan, loader: &Loader) -> Vec<Obstacle> {
        let mut groups = Vec::new();
        for group in plan.hooks.iter().filter_map(|hook| hook.group) {
            if !groups.contains(&group) && self.hooks().all(|hook| hook.group != Some(group)) {
                groups.push(group);
            }
        }
        let mut refusals = Vec::new();
        for group in groups {
            self.set_late_offsets(plan);
            let hooks = plan.hooks.iter().filter(|hook| hook.group == Some(group));
            refusals.extend(self.attach(&Vec::from_iter(hooks), loader).err());
        }
        refusals
    }

    fn set_late_offsets(&self, plan: &Plan) {
        for global in &plan.globals {
            if let Some(index) = LATE_OFFSETS.iter().position(|&name| name == global.name) {
                let word = self.control_word(offset_of!(Control, late_offsets), index);
                word.store(global.value.offset.0, SeqCst);
            }
        }
    }

    /// Attaches all of `hooks`, or none.
    fn attach(&mut self, hooks: &[&Hook], loader: &Loader) -> Result<(), Obstacle> {
        for &hook in hooks {
            if let Err(error) = loader.attach(&mut self.ebpf, hook) {
                self.detach(|attached| hooks.contains(&attached));
                return Err(load::refusal(&error, Some(hook)));
            }
            self.hooks.push((hook.clone(), 0));
        }
        Ok(())
    }

    /// Detaches and returns the hooks that match `predicate`.
    pub fn detach(&mut self, predicate: impl Fn(&Hook) -> bool) -> Vec<Hook> {
        let detached = self.hooks.extract_if(.., |(hook, _)| predicate(hook));
        let detached: Vec<_> = detached.map(|(hook, _)| hook).collect();
        for hook in detached.iter().rev() {
            load::detach(&mut self.ebpf, hook);
        }
        detached
    }

    /// Sets whether new calls are recorded.
    pub fn arm(&self, is_armed: bool) {
        (self.control_word(offset_of!(Control, armed), 0)).store(is_armed.into(), SeqCst);
    }

    /// Returns the descriptors that become readable when there is something to drain.
    pub fn descriptors(&self) -> [BorrowedFd<'_>; 2] {
        [self.ring.as_fd(), self.log.as_fd()]
    }

    /// Adds the next records of the ring buffer, and the new losses, to `batch`.
    pub fn drain(&mut self, batch: &mut Batch) -> Result<()> {
        self.log.flush();
        let mut taken = 0;
        while taken < MAX_BATCH_BYTES {
            let Some(record) = self.ring.next() else {
                break;
            };
            taken += record.len();
            let decoded = self.decoder.decode(&record)?;
            drop(record);
            self.add(decoded, batch)?;
        }
        batch.is_partial |= taken >= MAX_BATCH_BYTES;

        for loss in Loss::ALL {
            let total = (self.control_word(offset_of!(Control, lost), loss as usize)).load(SeqCst);
            let count = total - std::mem::replace(&mut self.reported_losses[loss as usize], total);
            let cause = match loss {
                Loss::RingFull => Cause::RingFull,
                Loss::StartMissed => Cause::StartMissed,
                Loss::EndMissed => Cause::EndMissed,
                Loss::ValuesMissed => Cause::ValuesMissed,
            };
            batch.losses.push((self.read_path, cause, count));
        }
        Ok(())
    }

    fn add(&mut self, decoded: Decoded, batch: &mut Batch) -> Result<()> {
        match decoded {
            Decoded::Reads(reads) => batch.reads.extend(reads),
            Decoded::ValuesMissed => batch.losses.push((self.read_path, Cause::ValuesMissed, 1)),
            Decoded::Closed { file, time_ns } => self.cancel_requests(file, time_ns, batch)?,
        }
        Ok(())
    }

    /// Records as cancelled the requests that were pending when a client closed its `file`.
    fn cancel_requests(&mut self, file: u64, time_ns: u64, batch: &mut Batch) -> Result<()> {
        // A later client may have got the same address.
        let is_of_client = |call: &Call| call.object == file && call.start_ns < time_ns;
        let mut pending = entries(&self.requests);
        pending.retain(|(_, call)| is_of_client(call));
        pending.sort_by_key(|(_, call)| call.start_ns);
        let has_open_call = !pending.is_empty()
            && (entries(&self.calls).iter()).any(|(_, call)| is_of_client(call));
        for (key, mut call) in pending {
            if self.requests.remove(&key).is_err() {
                continue;
            }
            (self.control_word(offset_of!(Control, requests), 0)).fetch_sub(1, SeqCst);
            // The client may have got the response in a call whose return was missed.
            let missed_returns = self.control_word(offset_of!(Control, missed_umad_returns), 0);
            if has_open_call
                || (missed_returns.try_update(SeqCst, SeqCst, |count| count.checked_sub(1))).is_ok()
            {
                batch.losses.push((self.read_path, Cause::EndMissed, 1));
                continue;
            }
            call.result = -(Errno::ECANCELED as i32);
            call.end_ns = time_ns;
            let decoded = self.decoder.decode_call(&call)?;
            self.add(decoded, batch)?;
        }
        Ok(())
    }

    /// Adds as losses the calls whose only entry hook the kernel skipped.
    pub fn count_misses(&mut self, batch: &mut Batch) {
        for (hook, reported) in &mut self.hooks {
            if hook.is_only_entry_hook {
                let total = load::recursion_misses(&self.ebpf, hook).unwrap_or(*reported);
                let count = total - std::mem::replace(reported, total);
                (batch.losses).push((self.read_path, Cause::StartMissed, count));
            }
        }
    }

    /// Returns the number of wanted calls that have begun and not returned.
    pub fn calls_in_flight(&self) -> u64 {
        // A pending request that is still being written is in both maps.
        let mask = state::WANTED | state::UNIDENTIFIED | state::PENDING;
        let mut calls = entries(&self.calls);
        calls.retain(|(_, call)| call.state & mask == state::WANTED);
        (calls.len() + entries(&self.requests).len()) as u64
    }

    /// Returns element `index` of the field of [`Control`] at byte `offset`.
    fn control_word(&self, offset: usize, index: usize) -> &AtomicU64 {
        &self.control.words()[offset / size_of::<u64>() + index]
    }
}

fn entries<const KEY: usize>(map: &CallMap<KEY>) -> Vec<([u8; KEY], Call)> {
    // Iteration starts over if the current key is deleted, so bound it and drop duplicates.
    let all = map.iter().take(2 * MAX_CALLS as usize).flatten();
    let unique: std::collections::HashMap<_, _> = all.collect();
    let decode = |(key, bytes): (_, [u8; _])| (key, bytemuck::pod_read_unaligned(&bytes));
    unique.into_iter().map(decode).collect()
}
