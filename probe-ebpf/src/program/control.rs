//! The `CONTROL` map: the on/off switch and the counters that are shared with user space.

use core::{
    intrinsics::{AtomicOrdering, atomic_xadd},
    mem::offset_of,
};

use aya_ebpf::{bindings::BPF_F_MMAPABLE, macros::map, maps::Array};
use kcompat_ebpf::{Control, Loss};

#[map]
static CONTROL: Array<Control> = Array::with_max_entries(1, BPF_F_MMAPABLE);

/// One `u64` of [`Control`], by its offset.
#[derive(Clone, Copy)]
pub struct Word(usize);

pub const ARMED: Word = Word(offset_of!(Control, armed));
pub const REQUESTS: Word = Word(offset_of!(Control, requests));
pub const MISSED_UMAD_RETURNS: Word = Word(offset_of!(Control, missed_umad_returns));
pub const MLX5_DESCRIPTIONS: Word = Word(offset_of!(Control, late_offsets));
pub const MLX5_DESCRIPTION_COUNT: Word = Word(MLX5_DESCRIPTIONS.0 + size_of::<u64>());

impl Word {
    #[inline(always)]
    fn pointer(self) -> Option<*mut u64> {
        Some(CONTROL.get_ptr_mut(0)?.wrapping_byte_add(self.0).cast())
    }

    #[inline(always)]
    pub fn get(self) -> u64 {
        // SAFETY: the pointer is into a map value, which outlives the program's run.
        self.pointer()
            .map_or(0, |word| unsafe { word.read_volatile() })
    }

    #[inline(always)]
    pub fn add(self, amount: i64) {
        if let Some(word) = self.pointer() {
            // SAFETY: the pointer is to an aligned counter in a map value.
            unsafe { add(word, amount) };
        }
    }
}

/// Adds atomically. The old value is dropped, which gives the one form that kernels before 5.12
/// accept.
///
/// # Safety
///
/// `counter` must be aligned, and in a map value.
#[inline(always)]
pub unsafe fn add(counter: *mut u64, amount: i64) {
    // SAFETY: the caller's promise.
    unsafe { atomic_xadd::<u64, u64, { AtomicOrdering::Relaxed }>(counter, amount as u64) };
}

/// Whether new calls are recorded.
#[inline(always)]
pub fn is_armed() -> bool {
    ARMED.get() != 0
}

/// Counts one call as lost.
#[inline(always)]
pub fn count(loss: Loss) {
    Word(offset_of!(Control, lost) + loss as usize * size_of::<u64>()).add(1);
}
