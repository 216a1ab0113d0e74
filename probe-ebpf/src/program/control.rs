//! The switch and the loss counters that the loader shares with the program.

use core::intrinsics::{AtomicOrdering, atomic_xadd};

use aya_ebpf::{bindings::BPF_F_MMAPABLE, macros::map, maps::Array};
use kcompat_ebpf::{Control, Loss};

#[map]
static CONTROL: Array<Control> = Array::with_max_entries(1, BPF_F_MMAPABLE);

/// Whether the loader wants calls recorded now.
#[inline(always)]
pub fn is_armed() -> bool {
    CONTROL.get_ptr(0).is_some_and(|control| {
        // SAFETY: the pointer is to a map value, which outlives the program's run.
        unsafe { (&raw const (*control).armed).read_volatile() != 0 }
    })
}

/// Counts one call as lost.
#[inline(always)]
pub fn count(loss: Loss) {
    if let Some(control) = CONTROL.get_ptr_mut(0) {
        // SAFETY: the pointer is to an aligned counter in a map value. The old value is dropped,
        // which gives the plain atomic add that kernels before 5.12 accept.
        unsafe {
            let counter = &raw mut (*control).lost[loss as usize];
            atomic_xadd::<u64, u64, { AtomicOrdering::Relaxed }>(counter, 1);
        }
    }
}
