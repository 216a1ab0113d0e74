//! The stable codes of findings.

use serde::Serialize;
use strum::{EnumMessage, IntoStaticStr, VariantArray};

/// A kind of finding. Its name never changes.
///
/// Each variant's doc comment is its meaning in SARIF and `docs/findings.md`, and must be one line.
#[derive(
    Clone,
    Copy,
    Debug,
    Eq,
    Hash,
    Ord,
    PartialEq,
    PartialOrd,
    EnumMessage,
    IntoStaticStr,
    Serialize,
    VariantArray,
)]
#[serde(into = "&'static str")]
#[strum(serialize_all = "kebab-case")]
pub enum Code {
    /// The program is not needed, because another of the config's alternatives works on this kernel.
    AlternativeUnneeded,
    /// The object or the program exceeds a limit, which the message names.
    AnalysisIncomplete,
    /// The object was built for another architecture's registers or byte order.
    ArchOther,
    /// The kernel's architecture, or the one whose registers the program reads, cannot be told from the BTF.
    ArchUnknown,
    /// kcompat's own probes are built for amd64 and arm64 only.
    ArchUnsupported,
    /// An argument's type differs from the one that the program expects.
    ArgumentChanged,
    /// The program reads an argument that the kernel does not pass.
    ArgumentMissing,
    /// The program loads, and the booted or running kernel refused to attach it.
    AttachRefused,
    /// The kernel lacks the attach type.
    AttachTypeMissing,
    /// The kernel has no BTF of its own, so the loader must supply external BTF.
    BtfExternal,
    /// A helper, a kfunc or a global function gets an argument that it does not take, or is called where it may not be.
    CallInvalid,
    /// The program loads, but the verifier processed over 80% of the instructions that it allows.
    ComplexityHigh,
    /// A required kernel config option is off.
    ConfigMissing,
    /// The kernel config is missing, and the option cannot be inferred from symbols.
    ConfigUnknown,
    /// The program was compiled with an enumerator's value, and the kernel's value differs. It loads, but may act on the wrong value.
    EnumValueChanged,
    /// An enum lacks a value that the program uses.
    EnumValueMissing,
    /// The kernel's list of tracepoints (`available_events`) is missing.
    EventsUnknown,
    /// The kernel lacks an eBPF feature that the object uses.
    FeatureMissing,
    /// Without fexit, kcompat's own probe adds overhead to every system call.
    FexitMissing,
    /// A member's kind or size has changed so that the program cannot read it.
    FieldChanged,
    /// A struct lacks a member that the program reads.
    FieldMissing,
    /// A member's size differs from the size that the program copies. The program loads, but may get a wrong value.
    FieldResized,
    /// Definitions of a struct disagree on a member, or are damaged.
    FieldUnreadable,
    /// The fixture was imported with `--names`, so it has only some of the kernel's types.
    FixturePartial,
    /// Several symbols have the function's name.
    FunctionAmbiguous,
    /// The function is inlined, removed, or in a module that is not loaded.
    FunctionMissing,
    /// The function is not traceable.
    FunctionNotrace,
    /// The kernel does not allow this type of program to attach to the function.
    FunctionRefused,
    /// The function exists only under a compiler's suffix, so its arguments may differ.
    FunctionSuffixed,
    /// The program loads with these values of its global variables, but would fail with others.
    GlobalFails,
    /// The kernel has the helper, but does not allow this program to call it.
    HelperBarred,
    /// The kernel lacks the helper.
    HelperMissing,
    /// The kernel lacks the LSM hook, iterator or struct_ops member.
    HookMissing,
    /// The kernel does not accept an instruction.
    InstructionMissing,
    /// A `__kconfig` variable has no value on this kernel, or one that does not fit its type.
    KconfigMissing,
    /// Loading or attaching the program crashed the booted kernel.
    KernelPanic,
    /// The kernel lacks the kfunc, or has it with another prototype.
    KfuncMissing,
    /// `--no-kprobes` was given, and kcompat's probe needs them.
    KprobesRuledOut,
    /// The kernel lacks a `__ksym` variable, or has it with another type.
    KsymMissing,
    /// The program was compiled with a struct's fixed layout, and the kernel's layout differs.
    LayoutChanged,
    /// The program reads kernel memory at a fixed offset, and the object does not say which struct it expects there.
    LayoutUnknown,
    /// libbpf or aya gave up on the booted kernel, before the verifier ran.
    LoadRefused,
    /// Loading or attaching the program hung the booted kernel, or outlasted the time limit.
    LoadTimeout,
    /// The kernel boots, but this verdict is predicted, for a reason that the message gives.
    LoadUntried,
    /// The object's loader does not support something in it, which another loader may.
    LoaderUnsupported,
    /// The layout differs from the one that the lock pins.
    LockChanged,
    /// The kernel lacks a name that the lock pins.
    LockMissing,
    /// The program runs only if the kernel is booted with `bpf` among its security modules.
    LsmInactive,
    /// The kernel refuses the map's definition, or its use by this type of program.
    MapRefused,
    /// The kernel lacks the map type.
    MapTypeMissing,
    /// The BTF lacks the enums of map types, program types and helpers.
    MapTypesUnknown,
    /// The program needs a module that is not, or may not be, loaded.
    ModuleNotLoaded,
    /// A module's BTF is not among the kernel's files.
    ModuleTypesUnknown,
    /// The module has no BTF, and its layouts may differ from those of vmlinux, as in OFED builds.
    ModuleUndescribed,
    /// Neither a module's symbols nor its BTF are among the kernel's files.
    ModuleUnknown,
    /// The program does something that the prediction does not model. Booting the kernel decides.
    NotModelled,
    /// No object was built for this kernel's architecture.
    NothingApplies,
    /// The program uses a pointer that may be null, without testing it first.
    NullUnchecked,
    /// The program loads alone, and not with the object's other programs.
    ObjectRefused,
    /// The verifier cannot prove that an access stays inside the stack, a map's value, a packet or a buffer.
    OutOfBounds,
    /// kcompat's own probe works, except for a part that the message names.
    PartMissing,
    /// The verifier refuses a load or a store through this pointer.
    PointerInvalid,
    /// The program or its object is malformed, and loads on no kernel.
    ProgramInvalid,
    /// The kernel lacks the program type.
    ProgramTypeMissing,
    /// A function's arguments differ from those that kcompat's own probe reads.
    PrototypeChanged,
    /// A tracepoint's record has no matching field at the offset that the program reads.
    RecordChanged,
    /// The kernel's files do not give the layout of a tracepoint's record.
    RecordUnknown,
    /// A reference or a lock is not released on every path, or is released without being held.
    ReferenceInvalid,
    /// The loader rejects a CO-RE relocation, even if its instruction is unreachable.
    RelocationInvalid,
    /// The program returns a value that its program type does not allow.
    ResultInvalid,
    /// The loader does not know the section's name, or refuses the attach target in it.
    SectionUnknown,
    /// The config skips the program on this kernel.
    SkippedByConfig,
    /// The program's calls nest too deeply, or take more stack together than the kernel allows.
    StackTooDeep,
    /// The kernel's symbols (kallsyms) are missing, or include no variables.
    SymbolsUnknown,
    /// No list of traceable functions (`available_filter_functions`) covers the attach target.
    TraceableUnknown,
    /// The kernel lacks the tracepoint.
    TracepointMissing,
    /// The kernel lacks a type that the program reads.
    TypeMissing,
    /// The BTF that would have the type or prototype is missing.
    TypesUnknown,
    /// The verifier refuses the program, for a reason that no other code covers.
    VerifierRefused,
}

impl Code {
    /// Every code, in alphabetical order.
    pub const ALL: &[Self] = Self::VARIANTS;

    /// Returns the name that users see, such as `field-missing`.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Returns a sentence that explains the code.
    pub fn meaning(self) -> &'static str {
        self.get_documentation().unwrap_or_default()
    }
}
