//! The kernel's netlink buffers and dumps, shared by hwstats and ethtool.

use kcompat_ebpf::{Call, state, tag};

use crate::{
    calls,
    memory::{self, offsets},
    output::{self, Source},
};

offsets!(pub SKB_DATA, pub SKB_LEN, pub CALLBACK_REQUEST, SOCKET_CALLBACK, SOCKET_DUMP_ERRNO);

/// The size of `struct nlmsghdr`.
pub const HEADER_LEN: u64 = 16;

/// Sends the content of the `sk_buff` at `reply` as the values of `call`, unless it has some.
#[inline(always)]
pub fn capture(call: &mut Call, reply: u64) -> Option<()> {
    if call.state & state::CAPTURED != 0 || !calls::is_wanted(call) {
        return None;
    }
    call.state |= state::CAPTURED;
    let source = Source::Kernel(memory::member(reply, &SKB_DATA)?);
    let len: u32 = memory::member(reply, &SKB_LEN)?;
    output::send_bytes(call, tag::VALUES, source, len.into());
    Some(())
}

/// Returns the negative errno that ended the dump with this `netlink_callback`, or zero.
#[inline(always)]
pub fn dump_error(callback: u64) -> i32 {
    let socket = callback - u64::from(SOCKET_CALLBACK.load());
    memory::member::<i32>(socket, &SOCKET_DUMP_ERRNO).map_or(0, |errno| errno.min(0))
}
