//! The standard statistics over netlink: `ethtool -S --groups`.
//!
//! The values are the reply itself. The commands' numbers are user ABI, in the kernel's
//! `include/uapi/linux/ethtool_netlink.h`.

use core::mem::MaybeUninit;

use aya_ebpf::{
    macros::{fexit, kprobe},
    programs::{FExitContext, ProbeContext},
};
use kcompat_ebpf::{Call, tag};

use crate::{
    calls,
    memory::{self, offsets},
    netlink::{self, CALLBACK_REQUEST, HEADER_LEN, SKB_DATA},
    output::{self, Source},
};

offsets!(GENL_INFO_REQUEST, SKB_SOCKET, SOCKET_NET);

const STATS_GET: u8 = 32;
const STATS_GET_REPLY: u8 = 33;
/// The header that names the interface comes first in a request.
const MAX_REQUEST_BYTES: usize = 256;

/// `ethnl_default_doit(skb, info)`.
#[kprobe]
pub fn ethtool_request(ctx: ProbeContext) -> u32 {
    let _ = request(&ctx);
    0
}

/// `ethnl_default_dumpit(reply, callback)`.
#[kprobe]
pub fn ethtool_dump(ctx: ProbeContext) -> u32 {
    let _ = dump(&ctx);
    0
}

/// `netlink_unicast(socket, reply, ...)`.
#[kprobe]
pub fn ethtool_reply(ctx: ProbeContext) -> u32 {
    if let Some(call) = calls::current_of(tag::ETHTOOL_NETLINK)
        && let Some(reply) = ctx.arg(1)
        && memory::member(reply, &SKB_DATA).and_then(command) == Some(STATS_GET_REPLY)
    {
        let _ = netlink::capture(call, reply);
    }
    0
}

/// `netlink_ack(skb, request, error, extack)`, which gives the result where fexit cannot.
#[kprobe]
pub fn ethtool_ack(ctx: ProbeContext) -> u32 {
    if let Some(call) = calls::current_of(tag::ETHTOOL_NETLINK)
        && ctx.arg(1) == Some(call.object)
    {
        calls::finish(call, (ctx.arg::<u64>(2).unwrap_or(0) as i32).into());
    }
    0
}

/// The return of `ethnl_default_doit(skb, info)`.
#[fexit]
pub fn ethtool_answered(ctx: FExitContext) -> u32 {
    if let Some(call) = calls::current_of(tag::ETHTOOL_NETLINK) {
        calls::finish(call, (ctx.arg::<u64>(2) as i32).into());
    }
    0
}

/// The return of `ethnl_default_dumpit(reply, callback)`.
#[fexit]
pub fn ethtool_dumped(ctx: FExitContext) -> u32 {
    if let Some(call) = calls::current_of(tag::ETHTOOL_DUMP) {
        finish_dump(call, (ctx.arg::<u64>(2) as i32).min(0));
    }
    0
}

/// Completes a call that neither fexit nor `netlink_ack` has. A dump's buffer is by now queued on
/// the reader's socket.
#[inline(always)]
pub fn finish_unacknowledged(call: &mut Call) {
    if call.tag == tag::ETHTOOL_DUMP {
        finish_dump(call, netlink::dump_error(call.object));
    } else {
        calls::finish(call, 0);
    }
}

#[inline(always)]
fn finish_dump(call: &mut Call, error: i32) {
    if error == 0 {
        let _ = netlink::capture(call, call.buffer);
    }
    calls::finish(call, error.into());
}

/// Returns the command of the generic netlink message at `message`.
#[inline(always)]
fn command(message: u64) -> Option<u8> {
    memory::kernel(message + HEADER_LEN)
}

#[inline(always)]
fn request(ctx: &ProbeContext) -> Option<()> {
    // One `sendmsg` can hold several requests, and one that succeeds needs no acknowledgement.
    if let Some(earlier) = calls::current_of(tag::ETHTOOL_NETLINK) {
        calls::finish(earlier, 0);
    }
    let request = memory::member(ctx.arg(1)?, &GENL_INFO_REQUEST)?;
    if command(request)? != STATS_GET {
        return None;
    }
    let mut slot = MaybeUninit::uninit();
    let call = calls::begin(&mut slot, tag::ETHTOOL_NETLINK, request);
    set_namespace(call, ctx.arg(0)?);
    if calls::is_wanted(call) {
        // If it fails, only the request names the interface.
        let len = u64::from(memory::kernel::<u32>(request)?).min(MAX_REQUEST_BYTES as u64);
        output::send_up_to::<MAX_REQUEST_BYTES>(call, tag::NAMES, Source::Kernel(request), len);
    }
    calls::open(call);
    Some(())
}

#[inline(always)]
fn dump(ctx: &ProbeContext) -> Option<()> {
    let (reply, callback) = (ctx.arg(0)?, ctx.arg(1)?);
    if command(memory::member(callback, &CALLBACK_REQUEST)?)? != STATS_GET {
        return None;
    }
    let mut slot = MaybeUninit::uninit();
    let call = calls::begin(&mut slot, tag::ETHTOOL_DUMP, callback);
    call.buffer = reply;
    set_namespace(call, reply);
    calls::open(call);
    Some(())
}

#[inline(always)]
fn set_namespace(call: &mut Call, skb: u64) {
    let net =
        memory::member(skb, &SKB_SOCKET).and_then(|socket| memory::member(socket, &SOCKET_NET));
    super::set_namespace(call, net.unwrap_or(0));
}
