//! The results of the analysis.

use std::collections::BTreeSet;

use super::limit::Limit;

/// The union of what all of a program's paths do.
#[derive(Debug, Default)]
pub struct Reachability {
    /// The reachable instructions, sorted.
    pub instructions: Vec<usize>,
    pub context_reads: BTreeSet<ContextRead>,
    pub fixed_reads: BTreeSet<FixedRead>,
    pub casts: BTreeSet<ContextCast>,

    pub faults: BTreeSet<(usize, InvalidAccess)>,
    /// The limit that made the analysis incomplete, if any.
    pub limit: Option<Limit>,
}

/// The origin of a kernel address.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum AddressBase {
    /// The word of the context at this offset.
    Context(i32),
    /// The current task.
    Task,
    /// The word of kernel memory that this instruction read.
    Read(u32),
    /// A map, or other memory whose contents are not tracked.
    Untracked,
}

/// A read of the context.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct ContextRead {
    pub at: usize,
    pub offset: i32,
    pub size: u32,
    /// Whether this is a load, which the verifier checks, and not a helper's copy.
    pub is_direct: bool,
    pub is_relocated: bool,
}

/// A read of kernel memory, at an offset that was fixed when the program was compiled.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct FixedRead {
    pub at: usize,
    pub base: AddressBase,
    pub offset: i32,
    /// 0 for a string.
    pub size: u32,
}

/// A word of the context that is used as a pointer to the root type of a CO-RE relocation.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct ContextCast {
    pub at: usize,
    pub context_offset: i32,
    pub relocation: usize,
}

/// A load or a store that the verifier rejects.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum InvalidAccess {
    /// It dereferences a modified context pointer.
    MovedContext,
    /// It dereferences a scalar.
    Scalar(AddressBase),
    /// It dereferences a spilled pointer that became a scalar when a helper read its slot.
    Forgotten,
}

/// A program's accesses to `struct pt_regs`.
#[derive(Debug, Default)]
pub struct PtRegsUse {
    /// The reachable instructions, in no order.
    pub instructions: Vec<usize>,
    /// Each access without CO-RE: its instruction, and its offset if that is constant.
    pub fixed: BTreeSet<(usize, Option<i32>)>,
    /// Whether accesses may be missing, because a `pt_regs` pointer escaped to untracked memory.
    pub is_incomplete: bool,
    pub limit: Option<Limit>,
}
