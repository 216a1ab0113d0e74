//! kcompat's eBPF program.
//!
//! It holds no kernel layout, only user ABIs. Each offset into a kernel struct is a read-only
//! global that the loader sets from the running kernel's BTF.
#![no_std]
#![no_main]
#![feature(core_intrinsics)]
#![expect(
    internal_features,
    reason = "the BPF target offers an atomic add only as an intrinsic"
)]
#![expect(unsafe_code, reason = "eBPF helpers take raw pointers")]

mod control;
mod filter;
mod memory;
mod output;
mod uverbs;
mod uverbs_abi;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // The verifier refuses a program that can reach this loop.
    loop {}
}

/// The kernel lends its tracing helpers only to programs under a GPL-compatible licence.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";
