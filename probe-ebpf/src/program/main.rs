//! kcompat's eBPF program.
//!
//! It holds no kernel layout, only user ABIs. Each offset into a kernel struct is a read-only
//! global that the loader sets from the running kernel's BTF.
//!
//! Each probe loads a copy of its own, so the maps hold the calls of one probe. A call is noted for
//! its thread on entry, and completed by a hook on the return of some caller in vmlinux. A return
//! probe on the function itself would be simpler, but the kernel keeps only a few of those pending
//! and drops the rest in silence.
#![no_std]
#![no_main]
#![feature(core_intrinsics)]
#![expect(
    internal_features,
    reason = "the BPF target offers an atomic add only as an intrinsic"
)]
#![expect(unsafe_code, reason = "eBPF helpers take raw pointers")]

mod calls;
mod control;
mod filter;
mod memory;
mod output;

mod hwstats;
mod mad_abi;
mod netlink;
mod perf;
mod perf_events;
mod sys_exit;
mod sysfs;
mod umad;
mod uverbs;
mod uverbs_abi;
mod wire;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // The verifier refuses a program that can reach this loop.
    loop {}
}

/// The kernel lends its tracing helpers only to programs under a GPL-compatible licence.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";
