//! Sends the attributes of the events in a perf read, from which user space names them.

use bytemuck::{Pod, Zeroable};
use kcompat_ebpf::{Call, PerfEvent, state, tag};

use crate::{
    calls,
    memory::{self, offsets},
    output,
};

offsets!(
    EVENT_ATTR,
    EVENT_CPU,
    EVENT_ID,
    EVENT_LEADER,
    EVENT_SIBLINGS,
    EVENT_PMU,
    PMU_DEVICE,
    PMU_TYPE
);

/// The start of `struct perf_event_attr`, which is user ABI.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    sample_period: u64,
    sample_type: u64,
    pub read_format: u64,
    flags: u64,
}

const FORMAT_GROUP: u64 = 1 << 3;
const TYPE_HARDWARE: u32 = 0;
const TYPE_SOFTWARE: u32 = 1;
const TYPE_CACHE: u32 = 3;
/// `PERF_TYPE_MAX`. The types from here on are given out as PMUs register.
const FIRST_DYNAMIC_TYPE: u32 = 6;
/// `PMU_NULL_DEV`.
const HIDDEN_PMU: u64 = u64::MAX;

/// A group's values fill at most 16 KiB.
const MAX_GROUP: usize = 2048;
const BATCH: usize = 16;

#[inline(always)]
pub fn attributes(event: u64) -> Option<Attributes> {
    memory::member(event, &EVENT_ATTR)
}

/// Sends the event of `call`, or each event of its group, in the order of the values.
#[inline(always)]
pub fn send(call: &mut Call, attr: &Attributes) -> Option<()> {
    if attr.read_format & FORMAT_GROUP == 0 {
        let event = describe(call.object, attr)?;
        output::send_payload::<PerfEvent>(call, tag::NAMES, |slot| {
            // SAFETY: the reservation is ours until it is sent.
            unsafe { slot.write(event) };
            Some(size_of::<PerfEvent>() as u32)
        });
        return Some(());
    }
    let leader = memory::member(call.object, &EVENT_LEADER)?;
    let mut next = leader;
    for _ in 0..MAX_GROUP / BATCH {
        next = perf_send_batch(leader, next);
        if next == 0 {
            break;
        }
    }
    Some(())
}

/// Sends a batch of events from `first` on. Returns the next event, or zero at the end of the group.
///
/// It is a global function, so that the verifier checks it once and not in each iteration.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn perf_send_batch(leader: u64, first: u64) -> u64 {
    let Some(call) = calls::current().filter(|call| call.state & state::PAYLOAD_DROPPED == 0)
    else {
        return 0;
    };
    let mut event = first;
    output::send_payload::<[PerfEvent; BATCH]>(call, tag::NAMES, |slot| {
        for index in 0..BATCH {
            let description = describe(event, &attributes(event)?)?;
            // SAFETY: the reservation is ours until it is sent, and the index is within it.
            unsafe { slot.cast::<PerfEvent>().add(index).write(description) };
            // The leader holds the list's head in the member that links its siblings.
            let link: u64 = memory::member(event, &EVENT_SIBLINGS)?;
            event = link - u64::from(EVENT_SIBLINGS.load());
            if event == leader {
                return Some(((index + 1) * size_of::<PerfEvent>()) as u32);
            }
        }
        Some(size_of::<[PerfEvent; BATCH]>() as u32)
    });
    if event == leader { 0 } else { event }
}

#[inline(always)]
fn describe(event: u64, attr: &Attributes) -> Option<PerfEvent> {
    let pmu = || memory::member(event, &EVENT_PMU);
    let (mut kind, mut owner) = (attr.kind, attr.kind);
    match kind {
        TYPE_HARDWARE | TYPE_CACHE => owner = memory::member(pmu()?, &PMU_TYPE)?,
        // From Linux 6.4 the two clocks get PMUs of their own, the only ones that sysfs does not
        // show.
        FIRST_DYNAMIC_TYPE.. if memory::member::<u64>(pmu()?, &PMU_DEVICE)? == HIDDEN_PMU => {
            kind = TYPE_SOFTWARE;
        }
        _ => {}
    }
    Some(PerfEvent {
        pmu: kind,
        flags: attr.flags as u32,
        config: attr.config,
        owner,
        cpu: memory::member(event, &EVENT_CPU)?,
        id: memory::member(event, &EVENT_ID)?,
    })
}
