//! Programs as most aya users write them, with one kernel's layouts compiled in.
#![no_std]
#![no_main]
#![expect(unsafe_code, reason = "a probe reads kernel memory")]

#[allow(
    warnings,
    clippy::all,
    clippy::restriction,
    unused_qualifications,
    reason = "bindgen writes it"
)]
mod vmlinux {
    include!(env!("KCOMPAT_BINDINGS"));
}

use aya_ebpf::{
    helpers::{bpf_probe_read_kernel, generated::bpf_get_current_task},
    macros::{fentry, kprobe, map},
    maps::Array,
    programs::{FEntryContext, ProbeContext},
};

use self::vmlinux::{file, sock, task_struct};

#[map]
static SEEN: Array<u64> = Array::with_max_entries(1, 0);

#[inline(always)]
fn note(value: Option<u64>) -> u32 {
    let _ = SEEN.set(0, value.unwrap_or(0), 0);
    0
}

#[inline(always)]
fn inode_number(file: *const file) -> Option<u64> {
    // SAFETY: the helper checks each address.
    unsafe {
        let inode = bpf_probe_read_kernel(&raw const (*file).f_inode).ok()?;
        bpf_probe_read_kernel(&raw const (*inode).i_ino).ok()
    }
}

#[kprobe(function = "vfs_read")]
fn through_pointers(context: ProbeContext) -> u32 {
    note(context.arg(0).and_then(inode_number))
}

#[kprobe]
fn of_the_task(_: ProbeContext) -> u32 {
    // SAFETY: as above.
    let group = unsafe {
        bpf_probe_read_kernel(&raw const (*(bpf_get_current_task() as *const task_struct)).tgid)
    };
    note(group.ok().map(|group| group as u64))
}

#[kprobe]
fn unmoved(context: ProbeContext) -> u32 {
    // SAFETY: as above.
    let family = |socket: *const sock| unsafe {
        bpf_probe_read_kernel(&raw const (*socket).__sk_common.skc_family).ok()
    };
    note(context.arg(0).and_then(family).map(u64::from))
}

#[fentry(function = "vfs_read")]
fn loads_directly(context: FEntryContext) -> u32 {
    let file: *const file = context.arg(0);
    // SAFETY: the verifier checks the load.
    note(Some(unsafe { (*file).f_flags }.into()))
}

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = kcompat_aya_samples::LICENSE;
