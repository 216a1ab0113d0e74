//! The ring buffer that carries records to the loader.

use aya_ebpf::{helpers::generated::bpf_probe_read_kernel, macros::map, maps::RingBuf};
use kcompat_ebpf::{Call, Loss, MAX_VALUES, ValuesHeader, tag};

/// The loader sets the size.
#[map]
static EVENTS: RingBuf = RingBuf::with_byte_size(1 << 16, 0);

#[repr(C)]
struct Values<const N: usize> {
    header: ValuesHeader,
    values: [u64; N],
}

/// Sends a call that has returned.
#[inline(always)]
pub fn send_call(call: &Call) -> Result<(), Loss> {
    EVENTS.output::<Call>(call, 0).map_err(|_| Loss::RingFull)
}

/// Sends the `count` values at the kernel address `from`, as those of `call`.
#[inline(always)]
pub fn send_values(call: &Call, from: u64, count: u64) -> Result<(), Loss> {
    // The verifier wants a reservation of constant size, so there are a few to choose from.
    match count {
        ..=16 => send_up_to::<16>(call, from, count),
        17..=128 => send_up_to::<128>(call, from, count),
        129..=1024 => send_up_to::<1024>(call, from, count),
        _ => send_up_to::<MAX_VALUES>(call, from, count),
    }
}

#[inline(always)]
fn send_up_to<const N: usize>(call: &Call, from: u64, count: u64) -> Result<(), Loss> {
    let mut entry = EVENTS.reserve::<Values<N>>(0).ok_or(Loss::RingFull)?;
    let record = entry.as_mut_ptr();
    // SAFETY: a read of a local. It hides what the optimiser knows of the length, which would
    // otherwise drop the bound below that the verifier has to see.
    let bytes = unsafe { (&raw const count).read_volatile() } * size_of::<u64>() as u64;
    // SAFETY: `record` is the reservation, the copy is bounded by its room for values, and the
    // helper checks the source address.
    let copied = unsafe {
        (&raw mut (*record).header).write(ValuesHeader {
            tag: tag::VALUES,
            count: count as u32,
            thread: call.thread,
            start_ns: call.start_ns,
        });
        let values = (&raw mut (*record).values).cast();
        bytes == 0
            || (bytes <= size_of::<[u64; N]>() as u64
                && bpf_probe_read_kernel(values, bytes as u32, from as *const _) == 0)
    };
    if copied {
        entry.submit(0);
        Ok(())
    } else {
        entry.discard(0);
        Err(Loss::ValuesMissed)
    }
}
