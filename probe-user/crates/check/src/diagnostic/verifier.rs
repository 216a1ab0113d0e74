//! Why the verifier refuses a program, or why the prediction cannot tell.

use kcompat_releases::Release;
use kcompat_report::Code;

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum VerifierFault {
    UnsetRegister(u8),
    FramePointerWritten,
    /// A reserved field is set, or a constant is a zero divisor or too large a shift.
    InvalidOperand,
    EndlessLoop,

    MaybeNull(Pointee),
    /// Nothing can be loaded or stored through this.
    NotAccessible(Pointee),
    Arithmetic(Pointee),
    /// This pointer can be used only with no offset, or with a constant one.
    Moved(Pointee),
    Misaligned(Pointee),
    ReadOnly(Pointee),
    WriteOnly(Pointee),
    /// One instruction goes through these two types of pointer on different paths.
    MixedPointers,
    /// Only a part of a pointer is stored on the stack, or loaded from it.
    PartialSpill,
    /// A pointer to a function's stack is returned, or stored in its caller's.
    StackEscapes,
    UnwrittenStack,
    /// `size` is that of the memory, and `reach` the bytes that may be accessed, if bounded.
    OutOfBounds {
        pointee: Pointee,
        size: i64,
        reach: Option<(i64, i64)>,
    },
    ContextAccess {
        offset: i64,
        size: u8,
        is_write: bool,
    },
    ContextMemberMissing {
        context: &'static str,
        member: &'static str,
        since: Release,
    },
    /// The access is not within one member of this struct.
    NoMemberAt {
        name: String,
        offset: i64,
        size: i64,
    },
    /// It reads this kernel struct directly, and its licence is not compatible with the GPL.
    StructNeedsGpl(String),
    /// It touches a lock, a timer or a kptr other than through the helpers for that.
    SpecialField(Pointee),

    /// A call of the helper, kfunc or global function with this name.
    Call(String, CallFault),
    /// The reference that this call gave is not released.
    Leak(String),
    SectionNotEnded(CriticalSection),
    /// `range` is `None` if the result is not a scalar.
    Result {
        allowed: (i64, i64),
        range: Option<(i64, i64)>,
        is_callback: bool,
    },
    TooManyFrames(usize),
    Recursion(String),
    /// This function has a tail call or a classic load, and returns no integer.
    NeedsIntegerResult(String),
    /// This exception handler is also called like any function.
    HandlerCalled(String),
    StackTooLarge {
        bytes: i64,
        limit: i64,
    },

    Unmodelled(ModelGap),
}

/// What a register holds, as far as a message names it.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Pointee {
    /// It is a scalar, and so points to nothing.
    Number,
    Context,
    Stack,
    Map(String),
    MapKey(String),
    MapValue(String),
    GlobalData,
    Packet,
    PacketEnd,
    Socket,
    Memory,
    Struct(String),
    Function,
    Dynptr,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum CallFault {
    /// The argument with this number, counted from 1.
    Argument(u8, ArgumentRefusal),
    WrongMap(String),
    NeedsSleepable,
    NeedsGpl,
    NotForProgramType,
    InCallback,
    InSection(CriticalSection),
    /// It ends this section, or needs to be in it.
    OutsideSection(CriticalSection),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum ArgumentRefusal {
    WrongType(Expected, Pointee),
    MaybeNull(Pointee),
    Untrusted(Pointee),
    /// A size that may be negative or huge.
    Unbounded,
    MaybeZero,
    NotConstant,
    /// It may lie outside these ends.
    OutOfRange((i64, i64)),
    /// It holds no reference that could be released.
    NotAcquired,
    /// A dynptr or an iterator that is still in use is made anew.
    InUse,
    BadFormat,
}

/// What a parameter takes.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Expected {
    Number,
    Memory,
    Map,
    Context,
    Stack,
    Socket,
    Struct(String),
    Reservation,
    Callback,
    ConstantString,
    /// A member of a map's value or of an allocated object, with this type.
    Field(&'static str),
    Dynptr,
    Iterator,
    OwnObject,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum CriticalSection {
    SpinLock,
    Rcu,
    Preemption,
}

/// Something whose rules the prediction does not have.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum ModelGap {
    /// A call of this helper or kfunc.
    Call(String),
    /// The parameters or the result of this global function.
    GlobalFunction(String),
    /// This map, whose type or sizes the loader sets.
    UnsizedMap(String),
    /// An access through this pointer.
    Access(Pointee),
    /// The arguments of an attach target that is not known.
    UntypedContext,
    Extension,
    Arena,
    Exceptions,
    Instruction,
    /// Whether a large stack is allowed depends on the JIT's private stacks.
    PrivateStack,
    /// It passes only on a machine with few enough CPUs.
    CpuCount,
    /// Bounds of a variable offset or size, on a kernel from before they were tracked as today.
    OldBounds,
    /// Kfuncs and trusted pointers, on a kernel that is newer than this series.
    NewerKernel(Release),
    /// So many paths that the verifier's limit may be reached.
    Complexity,
}

impl VerifierFault {
    pub(super) fn code(&self) -> Code {
        use VerifierFault::*;
        match self {
            UnsetRegister(_) | FramePointerWritten | InvalidOperand | EndlessLoop
            | UnwrittenStack | StructNeedsGpl(_) => Code::VerifierRefused,
            MaybeNull(_) | Call(_, CallFault::Argument(_, ArgumentRefusal::MaybeNull(_))) => {
                Code::NullUnchecked
            }
            NotAccessible(_)
            | Arithmetic(_)
            | Moved(_)
            | Misaligned(_)
            | ReadOnly(_)
            | WriteOnly(_)
            | MixedPointers
            | PartialSpill
            | StackEscapes
            | SpecialField(_)
            | ContextAccess { .. }
            | NoMemberAt { .. } => Code::PointerInvalid,
            ContextMemberMissing { .. } => Code::FieldMissing,
            OutOfBounds { .. } | Call(_, CallFault::Argument(_, ArgumentRefusal::Unbounded)) => {
                Code::OutOfBounds
            }
            Leak(_)
            | SectionNotEnded(_)
            | Call(_, CallFault::Argument(_, ArgumentRefusal::NotAcquired)) => {
                Code::ReferenceInvalid
            }
            Call(..) | HandlerCalled(_) => Code::CallInvalid,
            Result { .. } | NeedsIntegerResult(_) => Code::ResultInvalid,
            TooManyFrames(_) | Recursion(_) | StackTooLarge { .. } => Code::StackTooDeep,
            Unmodelled(_) => Code::NotModelled,
        }
    }

    pub(super) fn subject(&self) -> Option<String> {
        use VerifierFault::*;
        match self {
            MaybeNull(pointee)
            | NotAccessible(pointee)
            | Arithmetic(pointee)
            | Moved(pointee)
            | Misaligned(pointee)
            | ReadOnly(pointee)
            | WriteOnly(pointee)
            | SpecialField(pointee)
            | OutOfBounds { pointee, .. }
            | Unmodelled(ModelGap::Access(pointee)) => match pointee {
                Pointee::Map(name)
                | Pointee::MapKey(name)
                | Pointee::MapValue(name)
                | Pointee::Struct(name) => Some(name.clone()),
                _ => None,
            },
            NoMemberAt { name, .. }
            | StructNeedsGpl(name)
            | Call(name, _)
            | Leak(name)
            | Recursion(name)
            | NeedsIntegerResult(name)
            | HandlerCalled(name)
            | Unmodelled(
                ModelGap::Call(name) | ModelGap::GlobalFunction(name) | ModelGap::UnsizedMap(name),
            ) => Some(name.clone()),
            ContextMemberMissing {
                context, member, ..
            } => Some(format!("{context}.{member}")),
            _ => None,
        }
    }
}
