//! The `SIOCETHTOOL` ioctl, as plain `ethtool -S` uses it.
//!
//! The values and their names are copied from the reader's own buffer, which is user ABI:
//! `struct ethtool_stats` and `struct ethtool_gstrings` in `include/uapi/linux/ethtool.h`.

use core::mem::MaybeUninit;

use aya_ebpf::{
    macros::{fexit, kprobe},
    programs::{FExitContext, ProbeContext},
};
use kcompat_ebpf::{Call, MAX_PAYLOAD_BYTES, state, tag};

use crate::{
    calls, memory,
    output::{self, Source},
};

/// The offset of `ifr_data` in `struct ifreq`, which begins with the interface's name.
const IFREQ_DATA: u64 = 16;
const GET_STRINGS: u32 = 0x1b;
const GET_STATS: u32 = 0x1d;
/// `ETH_SS_STATS`.
const STATS_SET: u32 = 1;
const STRING_LEN: u64 = 32;

const CHUNK_BYTES: u64 = MAX_PAYLOAD_BYTES as u64;
/// Enough for the names of 32,000 statistics. mlx5 has dozens for each queue.
const MAX_CHUNKS: u64 = 16;

/// `dev_ethtool(net, ifreq, buffer)`.
#[kprobe]
pub fn ethtool_enter(ctx: ProbeContext) -> u32 {
    let _ = ctx.arg(2).and_then(|buffer| enter(&ctx, buffer));
    0
}

/// `dev_ethtool(net, ifreq)`, up to Linux 5.14.
#[kprobe]
pub fn ethtool_enter_old(ctx: ProbeContext) -> u32 {
    let buffer = ctx
        .arg::<u64>(1)
        .and_then(|ifreq| memory::kernel(ifreq + IFREQ_DATA));
    let _ = buffer.and_then(|buffer| enter(&ctx, buffer));
    0
}

/// The return of `dev_ethtool(net, ifreq, buffer)`.
#[fexit]
pub fn ethtool_exit(ctx: FExitContext) -> u32 {
    leave(ctx.arg::<u64>(3) as i32);
    0
}

/// The return of `dev_ethtool(net, ifreq)`.
#[fexit]
pub fn ethtool_exit_old(ctx: FExitContext) -> u32 {
    leave(ctx.arg::<u64>(2) as i32);
    0
}

#[inline(always)]
fn enter(ctx: &ProbeContext, buffer: u64) -> Option<()> {
    // A command that is paged out now can be read once the kernel has read it.
    let command = memory::user::<u32>(buffer);
    if !matches!(command, None | Some(GET_STATS | GET_STRINGS)) {
        calls::abandon();
        return None;
    }
    let mut slot = MaybeUninit::uninit();
    let call = calls::begin(&mut slot, tag::ETHTOOL_IOCTL, 0);
    call.buffer = buffer;
    if command != Some(GET_STATS) {
        call.state |= state::UNIDENTIFIED;
    }
    super::set_namespace(call, ctx.arg(0)?);
    calls::name_device(call, ctx.arg(1)?);
    calls::open(call);
    Some(())
}

#[inline(always)]
fn leave(result: i32) {
    if let Some(call) = calls::current_of(tag::ETHTOOL_IOCTL) {
        finish(call, result.into());
    }
}

#[inline(always)]
pub fn finish(call: &mut Call, result: i64) {
    let is_wanted = call.state & state::WANTED != 0;
    match memory::user::<[u32; 2]>(call.buffer) {
        Some([GET_STATS, count]) if is_wanted => {
            call.state &= !state::UNIDENTIFIED;
            if result >= 0 {
                send_array(call, call.buffer + 8, u64::from(count) * 8);
            }
        }
        Some([GET_STRINGS, STATS_SET]) if is_wanted && result >= 0 => {
            let count = memory::user::<u32>(call.buffer + 8).unwrap_or(0);
            call.tag = tag::ETHTOOL_STRINGS;
            send_array(call, call.buffer + 12, u64::from(count) * STRING_LEN);
            // This is not a read, so a failure to send is not a loss.
            let _ = calls::send(call, 0);
        }
        _ => {}
    }
    calls::finish(call, result);
}

/// Sends `len` bytes of the reader's memory as the call's values, or none if they are too many.
#[inline(always)]
fn send_array(call: &mut Call, start: u64, len: u64) {
    if len > MAX_CHUNKS * CHUNK_BYTES {
        return;
    }
    output::send_bytes(call, tag::VALUES, Source::User(start), len.min(CHUNK_BYTES));
    ethtool_send_rest(start, len);
}

/// Sends each chunk after the first.
///
/// It is a global function, so that the verifier checks its caller once and not for each way out of
/// the loop.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn ethtool_send_rest(start: u64, len: u64) -> u64 {
    let mut sent = 0;
    for index in 1..MAX_CHUNKS {
        let done = index * CHUNK_BYTES;
        if done >= len {
            break;
        }
        sent += ethtool_send_chunk(start + done, (len - done).min(CHUNK_BYTES));
    }
    sent
}

/// It is a global function, so that the verifier checks it once and not in each iteration.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn ethtool_send_chunk(start: u64, len: u64) -> u64 {
    calls::current().map_or(0, |call| {
        output::send_up_to::<MAX_PAYLOAD_BYTES>(call, tag::MORE_VALUES, Source::User(start), len);
        len
    })
}
