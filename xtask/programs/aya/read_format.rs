//! Notes the `read_format` of the perf event that was read last. It holds no kernel layout: its
//! loader, `probe-user/examples/read_format.rs`, passes the offset in.
#![no_std]
#![no_main]
#![expect(unsafe_code, reason = "a probe reads kernel memory")]

use aya_ebpf::{
    helpers::bpf_probe_read_kernel,
    macros::{kprobe, map},
    maps::Array,
    programs::ProbeContext,
    Global,
};

#[unsafe(no_mangle)]
static READ_FORMAT_OFFSET: Global<u64> = Global::new(0);

#[map]
static LAST_FORMAT: Array<u64> = Array::with_max_entries(1, 0);

#[kprobe(function = "security_perf_event_read")]
fn on_read(context: ProbeContext) -> u32 {
    let event: u64 = context.arg(0).unwrap_or(0);
    let address = event + READ_FORMAT_OFFSET.load();
    // SAFETY: the helper checks the address.
    if let Ok(format) = unsafe { bpf_probe_read_kernel(address as *const u64) } {
        let _ = LAST_FORMAT.set(0, format, 0);
    }
    0
}

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = kcompat_aya_samples::LICENSE;
