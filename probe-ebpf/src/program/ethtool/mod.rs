//! The ethtool read path: a network interface's statistics, by ioctl and by netlink.

mod ioctl;
mod netlink;

use kcompat_ebpf::{Call, state, tag};

use crate::{
    calls,
    memory::{self, offsets},
};

offsets!(NET_INODE);

/// Completes the current thread's call at the return of a system call.
#[inline(always)]
pub fn leave(result: i64) {
    match calls::current() {
        Some(call) if call.tag == tag::ETHTOOL_IOCTL => ioctl::finish(call, result),
        Some(call) => netlink::finish_unacknowledged(call),
        None => {}
    }
}

/// Notes the namespace of the `struct net` at `net`. An interface's name is unique only within it.
#[inline(always)]
fn set_namespace(call: &mut Call, net: u64) {
    if let Some(inode) = memory::member::<u32>(net, &NET_INODE) {
        call.detail = inode.into();
        call.state |= state::HAS_DETAIL;
    }
}
