//! The hwstats read path: a driver's statistics, through `hw_counters/` and netlink.
//!
//! This file opens sysfs reads, and finds out whether they were served from the kernel's cache. The
//! kernel queries the hardware once `timestamp + lifespan` has passed, and renews the timestamp if
//! the driver updated every counter. That decision is inlined, and the drivers' functions have no
//! common name, so it is inferred afterwards, while the reader still holds the statistics' lock.

mod netlink;

use core::mem::MaybeUninit;

use aya_ebpf::{
    helpers::generated::bpf_jiffies64,
    macros::{kprobe, map},
    maps::LruHashMap,
    programs::ProbeContext,
};
use kcompat_ebpf::{NO_OFFSET, state, tag};

use crate::{
    calls,
    memory::{self, offsets},
    sysfs,
};

offsets!(
    STATS_TIMESTAMP,
    STATS_LIFESPAN,
    // Up to Linux 5.13, `show_hw_stats` is not given the statistics.
    IB_DEVICE_STATS,
    IB_DEVICE_PORT_DATA,
    PORT_DATA_SIZE,
    PORT_DATA_STATS,
);

/// Indices of [`Call::scratch`].
const BEGAN_JIFFIES: usize = 0;
const STATS: usize = 1;

/// The timestamp of each `rdma_hw_stats`, as its last reader left it.
#[map]
static TIMESTAMPS: LruHashMap<u64, u64> = LruHashMap::with_max_entries(4096, 0);

/// `show_hw_stats(device, stats, ...)`.
#[kprobe]
pub fn hwstats_sysfs_enter(ctx: ProbeContext) -> u32 {
    let mut slot = MaybeUninit::uninit();
    let call = calls::begin(&mut slot, tag::HWSTATS_SYSFS, 0);
    call.scratch[BEGAN_JIFFIES] = jiffies();
    call.scratch[STATS] = ctx.arg(1).unwrap_or(0);
    // An unwanted call is stored too, because it may renew the timestamp.
    calls::open(call);
    0
}

/// `rdma_counter_get_hwstat_value(device, port, index)`.
#[kprobe]
pub fn hwstats_cached(ctx: ProbeContext) -> u32 {
    let _ = detect_cached(&ctx);
    0
}

/// Completes the current thread's call at the return of a system call.
#[inline(always)]
pub fn leave(result: i64) {
    match sysfs::current() {
        Some(call) => calls::finish(call, result),
        None => netlink::leave(),
    }
}

/// Sets the call's detail to 1 if the values came from the cache, and to 0 if from the hardware.
#[inline(always)]
fn detect_cached(ctx: &ProbeContext) -> Option<()> {
    let call = calls::current_of(tag::HWSTATS_SYSFS)?;
    let stats = if PORT_DATA_STATS.load() == NO_OFFSET {
        call.scratch[STATS]
    } else {
        stats_of(ctx.arg(0)?, ctx.arg::<u64>(1)? as u8)?
    };
    let timestamp: u64 = memory::member(stats, &STATS_TIMESTAMP)?;
    let expiry = timestamp.wrapping_add(memory::member(stats, &STATS_LIFESPAN)?);
    // SAFETY: the value is copied at once, and writers hold the statistics' lock as we do.
    let is_renewed = unsafe { TIMESTAMPS.get(stats) } != Some(&timestamp);
    if is_renewed {
        TIMESTAMPS.insert(stats, timestamp, 0).ok()?;
    }

    let began = call.scratch[BEGAN_JIFFIES];
    call.detail = if (is_renewed && timestamp >= began) || began > expiry {
        0
    } else if jiffies() <= expiry {
        1
    } else {
        // The lifespan expired during the call, either before or after the kernel checked it.
        return None;
    };
    call.state |= state::HAS_DETAIL;
    Some(())
}

#[inline(always)]
fn stats_of(device: u64, port: u8) -> Option<u64> {
    if port == 0 {
        return memory::member(device, &IB_DEVICE_STATS);
    }
    let ports: u64 = memory::member(device, &IB_DEVICE_PORT_DATA)?;
    let data = ports + u64::from(port) * u64::from(PORT_DATA_SIZE.load());
    memory::member(data, &PORT_DATA_STATS)
}

#[inline(always)]
fn jiffies() -> u64 {
    // SAFETY: the helper takes no argument.
    unsafe { bpf_jiffies64() }
}
