//! The request that `ibv_read_counters` passes to `ioctl`.
//!
//! This is user ABI, the same on every kernel: `rdma_user_ioctl_cmds.h` and
//! `ib_user_ioctl_cmds.h` in the kernel's `include/uapi/rdma`.

use bytemuck::{Pod, Zeroable};

use crate::memory;

/// `RDMA_VERBS_IOCTL`.
pub const VERBS_IOCTL: u32 = 0xc018_1b01;
/// `UVERBS_ATTR_READ_COUNTERS_BUFF`.
pub const ATTR_BUFFER: u16 = 1;
/// The size of `struct mlx5_ib_flow_counters_desc`, in `mlx5-abi.h`.
pub const MLX5_DESCRIPTION_LEN: u64 = 8;
const ATTR_FLAGS: u16 = 2;
const OBJECT_COUNTERS: u16 = 15;
const METHOD_READ: u16 = 2;

const HEADER_LEN: u64 = 24;
/// libibverbs sends three attributes, and a provider may add a few of its own.
const MAX_ATTRS: u64 = 32;
/// Results of [`uverbs_find_flags`]. Neither is an address that can be read.
const ABSENT: u64 = 0;
const UNREADABLE: u64 = u64::MAX;

/// The start of `struct ib_uverbs_ioctl_hdr`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    length: u16,
    object: u16,
    method: u16,
    attrs: u16,
}

/// `struct ib_uverbs_attr`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Attr {
    id: u16,
    len: u16,
    flags: u16,
    reserved: u16,
    data: u64,
}

/// Whether the request at `request` reads counters; `None` while it cannot be read.
#[inline(always)]
pub fn is_counters_read(request: u64) -> Option<bool> {
    let header: Header = memory::user(request)?;
    Some(header.object == OBJECT_COUNTERS && header.method == METHOD_READ)
}

/// Returns the flags in the request at `request`; `None` if they are unreadable or malformed.
#[inline(always)]
pub fn flags(request: u64) -> Option<u64> {
    let attr: Attr = match uverbs_find_flags(request) {
        // The kernel treats a missing attribute as no flags.
        ABSENT => return Some(0),
        address => memory::user(address)?,
    };
    match attr.len {
        8 => Some(attr.data),
        4 => Some(attr.data & u64::from(u32::MAX)),
        _ => None,
    }
}

/// Returns the address of the flags' attribute, [`ABSENT`] or [`UNREADABLE`].
///
/// It is a global function, so that the verifier checks its caller once and not for each way out of
/// the loop.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn uverbs_find_flags(request: u64) -> u64 {
    let Some(header) = memory::user::<Header>(request) else {
        return UNREADABLE;
    };
    for index in 0..MAX_ATTRS {
        if index >= header.attrs.into() {
            return ABSENT;
        }
        let address = request + HEADER_LEN + index * size_of::<Attr>() as u64;
        match memory::user(address) {
            Some(ATTR_FLAGS) => return address,
            Some(_) => {}
            None => break,
        }
    }
    UNREADABLE
}
