//! What the sample programs share.
#![no_std]

/// The licence, under which the kernel lends its tracing helpers.
pub const LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[cfg(target_arch = "bpf")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {}
}
