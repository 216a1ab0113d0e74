//! Counts context switches by the process that leaves the CPU.
//!
//! Rust eBPF has no CO-RE, so the loader passes the member's offset in:
//!
//! ```ignore
//! let offset: u64 = kcompat::offset_of("task_struct.tgid")?;
//! EbpfLoader::new().override_global("TGID_OFFSET", &offset, true).load_file("switches.o")?;
//! ```
#![no_std]
#![no_main]
#![expect(unsafe_code, reason = "a probe reads kernel memory")]

use aya_ebpf::{
    Global,
    helpers::bpf_probe_read_kernel,
    macros::{map, raw_tracepoint},
    maps::LruHashMap,
    programs::RawTracePointContext,
};

#[unsafe(no_mangle)]
static TGID_OFFSET: Global<u64> = Global::new(0);

#[map]
static SWITCHES: LruHashMap<u32, u64> = LruHashMap::with_max_entries(1024, 0);

#[raw_tracepoint(tracepoint = "sched_switch")]
fn on_switch(context: RawTracePointContext) -> i32 {
    let previous: u64 = context.arg(1);
    let address = previous.wrapping_add(TGID_OFFSET.load()) as *const u32;
    // SAFETY: the helper checks the address.
    if let Ok(process) = unsafe { bpf_probe_read_kernel(address) } {
        // SAFETY: the value is copied at once.
        let total = unsafe { SWITCHES.get(process) }.copied().unwrap_or(0);
        let _ = SWITCHES.insert(process, total + 1, 0);
    }
    0
}

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {}
}
