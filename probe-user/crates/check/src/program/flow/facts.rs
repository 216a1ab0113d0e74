//! The inputs of the analysis: what the loader and the verifier know at load time.

use super::scalar::Scalar;

/// The load-time facts about one program on one kernel.
pub trait LoadFacts {
    /// Returns the value that `relocation` patches into the instruction `at`, or `None` if the
    /// loader poisons the instruction.
    fn relocated(&self, at: usize, relocation: usize) -> Option<u64>;
    /// Whether the kernel has the kfunc or ksym with this index.
    fn has_extern(&self, index: usize) -> bool;
    /// Returns the result of a load from read-only data, if the verifier knows it.
    fn constant(&self, source: DataSource, offset: usize, size: usize) -> Option<Scalar>;
    /// Returns the type of the context's word at `offset`.
    fn context(&self, offset: i32) -> ContextWord;
    fn verifier(&self) -> VerifierFeatures;
}

/// Global data, by the index of its section or of its `__kconfig` extern.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum DataSource {
    Section(u32),
    Kconfig(u32),
}

/// The verifier's type for a word of the context.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum ContextWord {
    /// A scalar, even if its value is an address.
    Scalar,
    /// A `PTR_TO_BTF_ID`, which the program can dereference directly.
    Pointer,
    Unknown,
}

/// The differences between releases in what the verifier tracks.
#[derive(Clone, Copy, Debug)]
pub struct VerifierFeatures {
    /// Whether bounds survive an OR, XOR or MUL by an operand that is not constant.
    pub follows_unknown_operands: bool,
    /// Whether a spilled scalar of under 8 bytes keeps its bounds. A zero always does.
    pub keeps_narrow_spills: bool,
    /// Whether an immediate that is stored straight to the stack keeps its value.
    pub keeps_immediates: bool,
    /// Whether a spilled scalar loses its bounds when a helper only reads its slot.
    pub forgets_read_numbers: bool,
    /// Whether a spilled pointer becomes a scalar when a helper only reads its slot.
    pub forgets_read_pointers: bool,
    /// Whether a global subprogram is verified even if no reachable code calls it.
    pub verifies_every_global: bool,
}

/// Where a program's context has a `struct pt_regs`.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum PtRegsSource {
    /// The context starts with one.
    Context,
    /// The context has pointers to one at these offsets.
    Arguments(Vec<i32>),
}
