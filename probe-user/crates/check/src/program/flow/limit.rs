//! The limits that bound the time and the memory of following one program.

use std::fmt;

use crate::program::complexity::VERIFIER_INSNS;

pub(super) const MAX_STEPS: usize = 2 * VERIFIER_INSNS;
/// The bytes of all saved states: pending branches, junctions and function summaries.
pub(super) const MAX_MEMORY: usize = 96 << 20;
/// The distinct reads, casts, results and faults that are recorded.
pub(super) const MAX_ACCESSES: usize = 50_000;
/// Twice what the kernel allows.
pub(super) const MAX_CALLS: usize = 16;

/// Why the result for a program is incomplete.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Limit {
    Steps,
    Memory,
    Accesses,
    CallDepth,
    /// Function summaries covered every path, but the verifier has none and may run out.
    Complexity,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (what, limit, unit) = match self {
            Self::Steps => ("following the program's paths takes", MAX_STEPS, "steps"),
            Self::Memory => (
                "following the program's paths takes",
                MAX_MEMORY >> 20,
                "MiB",
            ),
            Self::Accesses => (
                "the program makes",
                MAX_ACCESSES,
                "distinct memory accesses",
            ),
            Self::CallDepth => ("the program's calls nest", MAX_CALLS, "frames"),
            Self::Complexity => (
                "with each call of a static function expanded, the program has",
                VERIFIER_INSNS,
                "instructions that the verifier processes",
            ),
        };
        write!(f, "{what} more than the limit of {limit} {unit}")
    }
}
