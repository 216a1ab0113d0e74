//! Hardware statistics over netlink: `rdma statistic`.
//!
//! The values are the reply itself, copied whole once it is complete. The numbers of the
//! attributes are user ABI, in the kernel's `include/uapi/rdma/rdma_netlink.h`.

use core::mem::MaybeUninit;

use aya_ebpf::{
    macros::{fexit, kprobe},
    programs::{FExitContext, ProbeContext},
};
use kcompat_ebpf::{Call, state, tag};

use crate::{
    calls,
    memory::{self, offsets},
    netlink::{self, CALLBACK_REQUEST, HEADER_LEN, SKB_DATA, SKB_LEN, capture},
};

offsets!(IB_DEVICE_INDEX);

/// `rdma` sends at most five.
const MAX_ATTRS: u32 = 16;
const ATTR_TYPE_MASK: u64 = 0x3fff;
const ATTR_DEV_INDEX: u64 = 1;
const ATTR_PORT_INDEX: u64 = 3;
const ATTR_STAT_RES: u64 = 75;
const RES_QP: u64 = 19;
const ABSENT: u64 = u64::MAX;

/// `nldev_stat_get_doit(skb, request, extack)`.
#[kprobe]
pub fn netlink_enter(ctx: ProbeContext) -> u32 {
    leave();
    // A request with a resource asks for the binding mode or a memory region's statistics.
    if let Some(request) = ctx.arg(1)
        && netlink_attribute(request, ATTR_STAT_RES) == ABSENT
    {
        let mut slot = MaybeUninit::uninit();
        let call = calls::begin(&mut slot, tag::HWSTATS_NETLINK, request);
        parse(request, call);
        calls::open(call);
    }
    0
}

/// `nldev_stat_get_dumpit(reply, callback)`.
#[kprobe]
pub fn netlink_dump_enter(ctx: ProbeContext) -> u32 {
    leave();
    if let Some((reply, callback)) = ctx.arg(0).zip(ctx.arg(1))
        && let Some(request) = memory::member(callback, &CALLBACK_REQUEST)
        && netlink_attribute(request, ATTR_STAT_RES) == RES_QP
    {
        let mut slot = MaybeUninit::uninit();
        let call = calls::begin(&mut slot, tag::HWSTATS_DUMP, callback);
        call.buffer = reply;
        parse(request, call);
        calls::open(call);
    }
    0
}

/// `ib_device_put(device)`, which ends both kinds of request, whether or not they fail.
#[kprobe]
pub fn netlink_device(ctx: ProbeContext) -> u32 {
    let _ = device_put(&ctx);
    0
}

/// `rdma_nl_unicast(net, reply, portid)`.
#[kprobe]
pub fn netlink_reply(ctx: ProbeContext) -> u32 {
    if let Some(call) = calls::current_of(tag::HWSTATS_NETLINK) {
        let _ = ctx.arg(1).and_then(|reply| capture(call, reply));
    }
    0
}

/// `netlink_ack(skb, request, error, extack)`, which reports every failure of a non-dump request.
#[kprobe]
pub fn netlink_result(ctx: ProbeContext) -> u32 {
    if let Some(call) = calls::current_of(tag::HWSTATS_NETLINK)
        && ctx.arg(1) == Some(call.object)
    {
        calls::finish(call, (ctx.arg::<u64>(2).unwrap_or(0) as i32).into());
    }
    0
}

/// The return of `netlink_sendmsg`.
#[fexit]
pub fn netlink_sent(_ctx: FExitContext) -> u32 {
    leave();
    0
}

/// The return of `netlink_recvmsg`, which continues a dump.
#[fexit]
pub fn netlink_received(_ctx: FExitContext) -> u32 {
    leave();
    0
}

/// Completes the current thread's request. One `sendmsg` can hold several requests, so the entry
/// hooks call this too.
#[inline(always)]
pub fn leave() {
    let Some(call) = calls::current() else {
        return;
    };
    let error = match call.tag {
        tag::HWSTATS_NETLINK => 0,
        tag::HWSTATS_DUMP => netlink::dump_error(call.object),
        _ => return,
    };
    if error < 0 {
        call.state &= !state::UNIDENTIFIED;
    }
    calls::finish(call, error.into());
}

/// Notes the device and the port of the request at `request`.
#[inline(always)]
fn parse(request: u64, call: &mut Call) {
    let index = netlink_attribute(request, ATTR_DEV_INDEX);
    if index != ABSENT {
        call.detail = index;
        call.state |= state::HAS_DETAIL;
    }
    let port = netlink_attribute(request, ATTR_PORT_INDEX);
    if port != ABSENT {
        call.port = port;
    }
}

/// Returns the value of the request's last 32-bit attribute of this `kind`, or [`ABSENT`].
///
/// It is a global function, so that the verifier checks its caller once and not for each way
/// through the loop.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn netlink_attribute(request: u64, kind: u64) -> u64 {
    let len = u64::from(memory::kernel_or_zero::<u32>(request));
    let (mut at, mut found) = (HEADER_LEN, ABSENT);
    for _ in 0..MAX_ATTRS {
        if at + 8 > len {
            break;
        }
        let [head, value] = memory::kernel_or_zero::<[u32; 2]>(request + at);
        // Both objects are little-endian, so the length is the low half.
        if u64::from(head >> 16) & ATTR_TYPE_MASK == kind {
            found = value.into();
        }
        at += (u64::from(head & 0xffff) + 3) & !3;
    }
    found
}

#[inline(always)]
fn device_put(ctx: &ProbeContext) -> Option<()> {
    let call = calls::current()?;
    if !matches!(call.tag, tag::HWSTATS_NETLINK | tag::HWSTATS_DUMP) {
        return None;
    }
    // An interrupt can put another device while this thread's call is open. Without the layout of
    // `ib_device`, only the state of the reply tells.
    let device = ctx.arg(0)?;
    let index = memory::member::<u32>(device, &IB_DEVICE_INDEX);
    if index.is_some_and(|index| u64::from(index) != call.detail) {
        return None;
    }
    calls::set_device(call, device);
    if call.tag != tag::HWSTATS_DUMP || call.state & state::CAPTURED != 0 {
        return None;
    }
    let len: u32 = memory::member(call.buffer, &SKB_LEN)?;
    if len == 0 {
        // The dump is at its end, or has failed.
        call.state |= state::UNIDENTIFIED | index.map_or(0, |_| state::CAPTURED);
        return None;
    }
    // Until the message is complete, its header has the length of a header alone.
    let stated: u32 = memory::kernel(memory::member(call.buffer, &SKB_DATA)?)?;
    if stated != len || u64::from(len) == HEADER_LEN {
        return None;
    }
    call.state &= !state::UNIDENTIFIED;
    capture(call, call.buffer)
}
