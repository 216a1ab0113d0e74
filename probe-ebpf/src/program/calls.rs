//! The calls in flight, by thread.

use core::mem::MaybeUninit;

use aya_ebpf::{
    helpers::{bpf_get_current_cgroup_id, bpf_get_current_pid_tgid, bpf_ktime_get_ns, generated},
    macros::map,
    maps::HashMap,
};
use kcompat_ebpf::{COMM_LEN, Call, Loss, MAX_CALLS, state, tag};

use crate::{
    caller, control, filter,
    memory::{self, IB_DEVICE_NAME},
    output,
};

#[map]
static CALLS: HashMap<u64, Call> = HashMap::with_max_entries(MAX_CALLS, 0);

/// The number of entries in [`CALLS`]. While it is zero, hooks on hot functions return at once. It
/// is a global, which takes fewer instructions to read than a map.
static mut OPEN_CALLS: u64 = 0;

/// Fills `slot` with a call that the current thread begins now.
///
/// Returning a [`Call`] would copy it. The eBPF stack has room for only one, beside the frames of
/// the functions that describe its caller.
#[inline(always)]
pub fn begin(slot: &mut MaybeUninit<Call>, tag: u32, object: u64) -> &mut Call {
    // SAFETY: a `Call` is a whole number of aligned words, and may be all zeros. Plain writes would
    // become a `memset`, whose loop over the bytes is slow to run and slower to verify.
    let call = unsafe {
        for index in 0..size_of::<Call>() / size_of::<u64>() {
            slot.as_mut_ptr().cast::<u64>().add(index).write_volatile(0);
        }
        slot.assume_init_mut()
    };
    call.tag = tag;
    call.object = object;
    call.thread = bpf_get_current_pid_tgid();
    // SAFETY: these helpers take no pointer but `comm`, whose length they are given.
    unsafe {
        call.start_ns = bpf_ktime_get_ns();
        call.cgroup_id = bpf_get_current_cgroup_id();
        generated::bpf_get_current_comm(call.comm.as_mut_ptr().cast(), COMM_LEN as u32);
    }
    if control::is_armed() && filter::wants_caller(call) {
        call.state = state::WANTED;
    }
    call
}

/// Sets the call's device name from the kernel string at `name`, and applies `--device`.
#[inline(always)]
pub fn name_device(call: &mut Call, name: u64) {
    memory::kernel_string(name, &mut call.device);
    if !filter::wants_device(call) {
        call.state &= !state::WANTED;
    }
}

/// Like [`name_device`], from the `ib_device` at `device`.
#[inline(always)]
pub fn set_device(call: &mut Call, device: u64) {
    if let Some(name) = memory::address(device, &IB_DEVICE_NAME) {
        name_device(call, name);
    }
}

/// Whether `call` is known to read counters, and is to be recorded.
#[inline(always)]
pub fn is_wanted(call: &Call) -> bool {
    call.state & (state::WANTED | state::UNIDENTIFIED) == state::WANTED
}

#[inline(always)]
fn count_open(change: i64) {
    // SAFETY: a global is in a map value.
    unsafe { control::add(&raw mut OPEN_CALLS, change) };
}

/// Stores `call` under its thread. Returns whether the map had room.
#[inline(always)]
pub fn try_open(call: &Call) -> bool {
    abandon();
    let is_open = CALLS.insert(call.thread, call, 0).is_ok();
    if is_open {
        count_open(1);
    }
    is_open
}

/// Stores `call` under its thread, or counts it as lost.
#[inline(always)]
pub fn open(call: &Call) {
    if !try_open(call) && is_wanted(call) {
        control::count(Loss::StartMissed);
    }
}

/// Returns the current thread's call.
#[inline(always)]
pub fn current() -> Option<&'static mut Call> {
    // SAFETY: an aligned word, which is only ever changed atomically.
    if unsafe { (&raw const OPEN_CALLS).read_volatile() } == 0 {
        return None;
    }
    let call = CALLS.get_ptr_mut(bpf_get_current_pid_tgid())?;
    // SAFETY: only the thread that an entry is keyed by changes or removes it, and each hook
    // holds one such reference at a time.
    Some(unsafe { &mut *call })
}

/// Returns the current thread's call if it has this tag.
#[inline(always)]
pub fn current_of(tag: u32) -> Option<&'static mut Call> {
    current().filter(|call| call.tag == tag)
}

/// Removes the current thread's call.
#[inline(always)]
pub fn close() {
    if CALLS.remove(bpf_get_current_pid_tgid()).is_ok() {
        count_open(-1);
    }
}

/// Removes a call whose return was missed, so that a later return does not complete it.
#[inline(always)]
pub fn abandon() {
    if let Some(stale) = current() {
        // A pending request is recorded when its response arrives.
        if is_wanted(stale) && stale.state & state::PENDING == 0 {
            control::count(Loss::EndMissed);
        } else if stale.tag == tag::MAD_UMAD {
            control::MISSED_UMAD_RETURNS.add(1);
        }
        close();
    }
}

/// Sends `call` with this result and the current time as its end.
#[inline(always)]
pub fn send(call: &mut Call, result: i64) -> Result<(), Loss> {
    if call.state & state::PAYLOAD_DROPPED != 0 {
        return Err(Loss::RingFull);
    }
    if result >= 0 && call.state & state::VALUES_SENT == 0 {
        return Err(Loss::ValuesMissed);
    }
    call.result = result as i32;
    // SAFETY: the helper takes no argument.
    call.end_ns = unsafe { bpf_ktime_get_ns() };
    output::send_call(call)
}

/// Describes the current thread as the caller of `call`, and then does as [`report_as_is`].
#[inline(always)]
pub fn report(call: &mut Call, result: i64) {
    if is_wanted(call) {
        caller::describe(call, caller::MAX_AGE_NS);
        report_as_is(call, result);
    }
}

/// Sends `call` if it is wanted, and counts it as lost if that fails.
#[inline(always)]
pub fn report_as_is(call: &mut Call, result: i64) {
    if is_wanted(call) {
        // Constant indices, because the verifier rejects a computed index into the counters.
        match send(call, result) {
            Ok(()) => {}
            Err(Loss::RingFull) => control::count(Loss::RingFull),
            Err(_) => control::count(Loss::ValuesMissed),
        }
    }
}

/// Reports the current thread's call and removes it.
#[inline(always)]
pub fn finish(call: &mut Call, result: i64) {
    report(call, result);
    close();
}
