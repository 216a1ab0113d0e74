//! The ring buffer that carries records to user space.

use core::mem::offset_of;

use aya_ebpf::{
    bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP, BPF_RB_RING_SIZE},
    helpers::generated::{bpf_probe_read_kernel, bpf_probe_read_user},
    macros::map,
    maps::RingBuf,
};
use kcompat_ebpf::{Call, Loss, MAX_PAYLOAD_BYTES, Payload, state, tag};

/// User space sets the size.
#[map]
static EVENTS: RingBuf = RingBuf::with_byte_size(1 << 16, 0);

#[repr(C)]
struct Record<T> {
    header: Payload,
    body: T,
}

/// Where bytes are copied from.
#[derive(Clone, Copy)]
pub enum Source {
    Kernel(u64),
    User(u64),
}

/// Sends a call that has returned.
#[inline(always)]
pub fn send_call(call: &Call) -> Result<(), Loss> {
    // User space polls ten times a second anyway. A wakeup can get this program preempted, and the
    // kernel then skips it for other readers on this CPU.
    let is_filling =
        EVENTS.query(BPF_RB_AVAIL_DATA.into()) > EVENTS.query(BPF_RB_RING_SIZE.into()) / 8;
    let flags = if is_filling {
        BPF_RB_FORCE_WAKEUP
    } else {
        BPF_RB_NO_WAKEUP
    };
    let sent = if call.device[0] == 0 {
        send_start::<{ offset_of!(Call, device) }>(call, flags)
    } else {
        send_start::<{ offset_of!(Call, scratch) }>(call, flags)
    };
    sent.then_some(()).ok_or(Loss::RingFull)
}

/// Sends the first `N` bytes of `call`. Returns whether there was room.
#[inline(always)]
fn send_start<const N: usize>(call: &Call, flags: u32) -> bool {
    (bytemuck::bytes_of(call).first_chunk::<N>())
        .is_some_and(|start| EVENTS.output::<[u8; N]>(start, flags.into()).is_ok())
}

/// What became of a payload.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Delivery {
    Sent,
    RingFull,
    Unreadable,
}

/// Sends a payload under the key `(thread, start_ns)`.
///
/// `fill` writes to the reserved `T`, and returns the number of valid bytes.
#[inline(always)]
pub fn deliver<T: 'static>(
    (thread, start_ns): (u64, u64),
    kind: u32,
    fill: impl FnOnce(*mut T) -> Option<u32>,
) -> Delivery {
    let Some(mut entry) = EVENTS.reserve::<Record<T>>(0) else {
        return Delivery::RingFull;
    };
    let record = entry.as_mut_ptr();
    // SAFETY: `record` is the reservation.
    let Some(len) = fill(unsafe { &raw mut (*record).body }) else {
        entry.discard(BPF_RB_NO_WAKEUP.into());
        return Delivery::Unreadable;
    };
    // SAFETY: as above.
    unsafe {
        (&raw mut (*record).header).write(Payload {
            tag: kind,
            len,
            thread,
            start_ns,
        });
    }
    entry.submit(BPF_RB_NO_WAKEUP.into());
    Delivery::Sent
}

/// Like [`deliver`] for a payload of `call`, whose state records the outcome.
#[inline(always)]
pub fn send_payload<T: 'static>(
    call: &mut Call,
    kind: u32,
    fill: impl FnOnce(*mut T) -> Option<u32>,
) {
    match deliver((call.thread, call.start_ns), kind, fill) {
        Delivery::RingFull => call.state |= state::PAYLOAD_DROPPED,
        Delivery::Sent if kind == tag::VALUES => call.state |= state::VALUES_SENT,
        Delivery::Unreadable if kind == tag::MORE_VALUES => call.state &= !state::VALUES_SENT,
        _ => {}
    }
}

/// Sends `len` bytes as a payload of `call`.
#[inline(always)]
pub fn send_bytes(call: &mut Call, kind: u32, source: Source, len: u64) {
    // The verifier wants a reservation of constant size, so there are a few to choose from.
    match len {
        ..=128 => send_up_to::<128>(call, kind, source, len),
        129..=1024 => send_up_to::<1024>(call, kind, source, len),
        1025..=8192 => send_up_to::<8192>(call, kind, source, len),
        _ => send_up_to::<MAX_PAYLOAD_BYTES>(call, kind, source, len),
    }
}

/// Like [`send_bytes`], for at most `N` bytes.
#[inline(always)]
pub fn send_up_to<const N: usize>(call: &mut Call, kind: u32, source: Source, len: u64) {
    send_payload(call, kind, copy_of::<N>(source, len));
}

/// Returns a `fill` for [`deliver`] that copies `len` bytes, and fails if they are more than `N`.
#[inline(always)]
pub fn copy_of<const N: usize>(
    source: Source,
    len: u64,
) -> impl FnOnce(*mut [u8; N]) -> Option<u32> {
    move |slot| {
        // SAFETY: a read of a local. It hides what the optimiser knows of the length, which would
        // otherwise drop the bound below that the verifier has to see.
        let len = unsafe { (&raw const len).read_volatile() };
        // SAFETY: the copy is bounded by the reservation, and the helpers check the source address.
        let copy = || unsafe {
            match source {
                Source::Kernel(at) => {
                    bpf_probe_read_kernel(slot.cast(), len as u32, at as *const _)
                }
                Source::User(at) => bpf_probe_read_user(slot.cast(), len as u32, at as *const _),
            }
        };
        (len == 0 || (len <= N as u64 && copy() == 0)).then_some(len as u32)
    }
}
