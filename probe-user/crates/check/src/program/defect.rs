//! Defects in an object that no kernel accepts, and which programs each keeps from loading.

use std::sync::Arc;

use thiserror::Error;

use super::insn::MAX_VERIFIED_INSNS;

#[derive(Debug)]
pub struct Defect {
    pub cause: DefectKind,
    /// The instruction, if the defect is in a function.
    pub at: Option<usize>,
    /// The widest that any loader gives it. `Object::scope_of` has that of the object's loader.
    pub(super) scope: DefectScope,
}

/// What a defect breaks, from the narrowest to the widest.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum DefectScope {
    /// The programs that are linked with the defective function fail to load.
    Function,
    /// Loading the object fails, whichever programs are loaded.
    Load,
    /// Opening the object fails.
    Open,
}

#[derive(Clone, Debug, Eq, Error, Hash, PartialEq)]
pub enum DefectKind {
    // Symbols.
    #[error("the function {0} runs past the end of its section")]
    FunctionOutOfBounds(String),
    #[error("the function {0} starts or ends inside an instruction")]
    FunctionMisaligned(String),
    #[error("{variable}.{member} points to no program")]
    StructOpsMemberNotProgram { variable: String, member: String },

    // Relocations.
    #[error("a relocation of section {0} is at no instruction")]
    RelocationOutOfBounds(String),
    #[error("a relocation is on an instruction that is neither a call nor a 64-bit load")]
    RelocationOnWrongInsn,
    #[error("a relocation has no symbol")]
    RelocationWithoutSymbol,
    #[error("a relocation's symbol does not exist")]
    SymbolMissing,
    #[error("a relocation's symbol is in no section")]
    SymbolWithoutSection,
    #[error("a relocation points outside its data section")]
    DataOutOfBounds,
    #[error("a relocation points to no map")]
    MapMissing,
    #[error("it calls {0}, which the object neither defines nor declares __ksym")]
    CalleeUndeclared(String),
    #[error("a call's symbol is not in a section of code")]
    CalleeNotCode,
    #[error("a call or a callback does not go to the start of a function")]
    CalleeNotFunction,
    #[error("a CO-RE relocation is invalid: {0}")]
    Core(CoreDefect),

    // Instructions and control flow.
    #[error("the opcode {0:#04x} does not exist")]
    UnknownOpcode(u8),
    #[error("the register r{0} does not exist")]
    UnknownRegister(u8),
    #[error("a 64-bit load lacks its second half")]
    IncompleteLdImm64,
    #[error("a jump leaves its function")]
    JumpOutOfFunction,
    #[error("a jump goes into the middle of a 64-bit load")]
    JumpIntoLdImm64,
    #[error("the function ends with neither an exit nor a jump")]
    FallsOffEnd,
    #[error("no jump or instruction leads to it")]
    Unreachable,
    #[error(
        "with each call of a static function expanded, every path is longer than the verifier's \
         limit of {MAX_VERIFIED_INSNS} instructions"
    )]
    TooComplex,
}

/// Why a loader rejects a CO-RE relocation, whatever the kernel.
#[derive(Clone, Debug, Eq, Error, Hash, PartialEq)]
pub enum CoreDefect {
    #[error("it points inside an instruction")]
    Misaligned,
    #[error("its instruction has no constant to patch")]
    NotPatchable,
    #[error("its instruction does not hold the offset or the size that the object's types give")]
    UnexpectedValue,
    /// The record does not fit the object's own BTF. Records with the same spec share the error.
    #[error("{0}")]
    InvalidSpec(Arc<str>),
}
