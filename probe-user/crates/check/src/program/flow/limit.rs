//! The limits on the time and the memory that analysing one program takes.

use crate::program::insn::MAX_VERIFIED_INSNS;

pub(super) const MAX_STEPS: usize = 2 * MAX_VERIFIED_INSNS;
/// The bytes of all saved states: pending branches, prune points and summaries.
pub(super) const MAX_MEMORY: usize = 96 << 20;
/// The most distinct reads, casts, return values and invalid accesses that are recorded.
pub(super) const MAX_ACCESSES: usize = 50_000;
/// Twice as many frames as the kernel allows.
pub(super) const MAX_FRAMES: usize = 16;

/// Why the result for a program is incomplete.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, thiserror::Error)]
pub enum Limit {
    #[error("following the program's paths takes more than the limit of {MAX_STEPS} steps")]
    Steps,
    #[error("following the program's paths takes more than the limit of {} MiB", MAX_MEMORY >> 20)]
    Memory,
    #[error("the program makes more than the limit of {MAX_ACCESSES} distinct memory accesses")]
    Accesses,
    #[error("the program's calls nest more than the limit of {MAX_FRAMES} frames")]
    CallDepth,
    /// Summaries covered every path, but the verifier uses none and may reach its own limit.
    #[error(
        "with each call of a static function expanded, the program has more than the limit of \
         {MAX_VERIFIED_INSNS} instructions that the verifier processes"
    )]
    Complexity,
}
