//! kcompat's eBPF programs, with a module for each read path.
//!
//! They hard-code no kernel layout, only user ABIs. Each offset into a kernel struct is a read-only
//! global that user space sets from the running kernel's BTF.
//!
//! Each read path loads its own copy of the object, so the maps hold the calls of one read path. An
//! entry hook stores the call under its thread, and a hook on the return of a caller in vmlinux
//! completes it. A kretprobe on the function itself would be simpler, but kretprobes silently drop
//! returns past `maxactive`.
#![no_std]
#![no_main]
#![feature(core_intrinsics)]
#![expect(
    internal_features,
    reason = "the BPF target offers an atomic add only as an intrinsic"
)]
#![expect(unsafe_code, reason = "eBPF helpers take raw pointers")]

mod caller;
mod calls;
mod control;
mod filter;
mod memory;
mod netlink;
mod output;
mod sys_exit;
mod sysfs;

mod ethtool;
mod hwstats;
mod mad;
mod perf;
mod uverbs;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // The verifier refuses a program that can reach this loop.
    loop {}
}

/// The tracing helpers are available only to programs under a GPL-compatible licence.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";
