//! The mad read path: InfiniBand PortCounters, through sysfs, umad and the wire.

mod abi;
mod umad;
mod wire;

use core::mem::MaybeUninit;

use aya_ebpf::{macros::kprobe, programs::ProbeContext};
use kcompat_ebpf::tag;

use crate::calls;

/// `show_pma_counter`.
#[kprobe]
pub fn mad_sysfs_enter(_ctx: ProbeContext) -> u32 {
    let mut slot = MaybeUninit::uninit();
    let call = calls::begin(&mut slot, tag::MAD_SYSFS, 0);
    calls::open(call);
    0
}

/// `get_perf_mad(device, port, attribute, ...)`, whose attribute gives the counter's width.
#[kprobe]
pub fn mad_sysfs_attribute(ctx: ProbeContext) -> u32 {
    if let Some(call) = calls::current_of(tag::MAD_SYSFS) {
        call.mad.attribute = u16::from_be(ctx.arg::<u64>(2).unwrap_or(0) as u16);
    }
    0
}

/// Completes the current thread's call at the return of a system call.
#[inline(always)]
pub fn leave(result: i64) {
    match calls::current() {
        Some(call) if call.tag == tag::MAD_UMAD => umad::leave(call, result),
        Some(call) => calls::finish(call, result),
        None => {}
    }
}
