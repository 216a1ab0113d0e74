//! What can be wrong with each kind of subject, and the finding code of each fault.
//!
//! A field `prefix` is the part of a section's name that gives its kind, such as `fentry.s`.

use kcompat_kernel::Arch;
use kcompat_releases::{
    config::ConfigOption,
    map_shapes::Sizes,
    uapi::{AttachType, Helper, MapType, ProgramType},
};
use kcompat_report::Code;

use crate::{loader::Loader, program::flow::Limit};

/// Defines an enum from lines of `Variant => Code,`, and its method `code`.
macro_rules! faults {
    ($(
        $(#[$doc:meta])*
        $name:ident {$(
            $(#[$variant_doc:meta])*
            $variant:ident $(($($tuple:tt)*))? $({$($fields:tt)*})? => $code:ident,
        )*}
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Eq, Hash, PartialEq)]
        pub enum $name {
            $($(#[$variant_doc])* $variant $(($($tuple)*))? $({$($fields)*})?,)*
        }

        impl $name {
            pub(super) fn code(&self) -> Code {
                match self {
                    $(Self::$variant { .. } => Code::$code,)*
                }
            }
        }
    )*};
}

faults! {
    /// Why an object as a whole is not checked, or not fully.
    ObjectFault {
        /// Every object was skipped on the kernel.
        NothingApplies => NothingApplies,
        OtherByteOrder { is_big_endian: bool } => ArchOther,
        /// The object reads the saved registers of one of `built_for`.
        OtherArch { built_for: Vec<Arch>, kernel: Arch } => ArchOther,
        /// The same, on a kernel whose architecture is not known.
        KernelArchUnknown { built_for: Vec<Arch> } => ArchUnknown,
        /// Neither the kernel's architecture nor its byte order is known.
        ByteOrderUnknown => ArchUnknown,
        TooLarge => AnalysisIncomplete,
        TooManyFindings(usize) => AnalysisIncomplete,
        ExcerptKernel => FixturePartial,
        /// The kernel's BTF lacks the enums of the eBPF API.
        UapiUnlisted => MapTypesUnknown,
        /// CO-RE needs BTF that the kernel does not carry itself.
        ExternalBtf => BtfExternal,
        /// The object has code, and none of it in a program's section.
        NoPrograms => SectionUnknown,
        /// The object's debug information gave this error.
        StructsUnreadable(String) => LayoutUnknown,
    }

    /// A fault of a program that concerns nothing with a name.
    ProgramFault {
        /// A `[[skip]]` at `place` applies.
        Skipped { reason: String, place: String } => SkippedByConfig,
        /// These programs were chosen in its place.
        Unneeded(Vec<String>) => AlternativeUnneeded,
        LimitExceeded(Limit) => AnalysisIncomplete,
        /// A struct_ops program that no struct_ops has as a member.
        NotInStructOps => HookMissing,
        ModifiedContext => PointerInvalid,
        /// It dereferences a spilled pointer that became a scalar when a helper read it.
        ClobberedPointer => PointerInvalid,
        ScalarDereference => PointerInvalid,
        /// It loads from the common header of a tracepoint's record.
        RecordHeaderRead => RecordChanged,
        RecordMisaligned { offset: i64, size: i64 } => RecordChanged,
        /// It reads `pt_regs` at fixed offsets of an unknown architecture.
        FixedRegisterOffsets(Loader) => ArchUnknown,
        /// It may read `pt_regs` through a pointer that cannot be tracked.
        UntrackedRegisters => ArchUnknown,
        /// Its fixed offsets cannot be compared with the kernel's layouts.
        LayoutsUnchecked => TypesUnknown,
    }

    /// A fault of a program's section.
    SectionFault {
        Unknown(String) => SectionUnknown,
        /// libbpf before 1.0 took `name` for `prefix`.
        Legacy { name: String, prefix: &'static str } => SectionUnknown,
        MalformedTarget(String) => SectionUnknown,
        ProgramTypeMissing(ProgramType) => ProgramTypeMissing,
        AttachTypeMissing { attach_type: AttachType, prefix: &'static str, still_loads: bool }
            => AttachTypeMissing,
    }

    /// What needs a feature that the kernel lacks.
    FeatureUser {
        Instruction => InstructionMissing,
        /// The program's structure, or its use of externs or struct_ops.
        Program => FeatureMissing,
        Section => FeatureMissing,
        Kconfig => FeatureMissing,
        GlobalFunction(String) => FeatureMissing,
        /// A flag of this map.
        MapFlag(String) => FeatureMissing,
        /// The use of this map by this kind of program.
        MapUse(String) => MapRefused,
        Helper(Helper) => HelperBarred,
        /// A read of an argument of this function.
        Argument(String) => ArgumentChanged,
        /// A trampoline on this function.
        Trampoline(String) => FunctionRefused,
        /// The sizes or the fields of this map.
        MapShape(String) => MapRefused,
        /// The verifier has the feature, and the JIT of this architecture does not.
        Jit(Arch) => FeatureMissing,
    }

    /// Why a kernel function cannot be hooked.
    FunctionFault {
        /// `may_be_unloaded` if the symbols are from a running system.
        Missing { may_be_unloaded: bool } => FunctionMissing,
        /// A trampoline needs it in the BTF, whether or not a module has its symbol.
        NotInBtf => FunctionMissing,
        /// The name is a glob that matches no traceable function.
        NoMatch => FunctionMissing,
        /// It exists only as a compiler's clone, such as `NAME.isra.0`.
        Suffixed { symbol: String, module: Option<String> } => FunctionSuffixed,
        Ambiguous { count: usize, is_refused: bool } => FunctionAmbiguous,
        Notrace => FunctionNotrace,
        TraceabilityUnknown => TraceableUnknown,
        /// Without kallsyms, neither namesakes nor the kprobe blacklist can be seen.
        SymbolUnchecked => SymbolsUnknown,
        OnlyInBtf => SymbolsUnknown,
        /// The name is a system call's, whose entry function is not known.
        SyscallEntryUnknown => SymbolsUnknown,
        Nokprobe => FunctionRefused,
        /// The kprobe's offset is not at the start of an instruction.
        InsideInstruction(u64) => FunctionRefused,
        /// It has a symbol and no BTF.
        NoPrototype => FunctionRefused,
        Variadic => FunctionRefused,
        ReturnsStruct => FunctionRefused,
        LargeStructArgument => FunctionRefused,
        TooManyArguments => FunctionRefused,
        UsedByTrampolines => FunctionRefused,
        Noreturn => FunctionRefused,
        NoErrorInjection { prefix: &'static str } => FunctionRefused,
        /// It allows error injection, and is called where nothing may sleep.
        NotSleepable => FunctionRefused,
    }

    /// A fault of an LSM hook, an iterator, or a struct_ops or one of its members.
    HookFault {
        LsmMissing => HookMissing,
        LsmDisabled => FunctionRefused,
        LsmNotSleepable => FunctionRefused,
        /// The program's licence is not GPL-compatible.
        GplOnly => FunctionRefused,
        IteratorMissing => HookMissing,
        IteratorNotSleepable => FunctionRefused,
        StructOpsMissing { has_programs: bool } => HookMissing,
        MemberMissing => HookMissing,
        MemberChanged => FieldChanged,
        /// The member exists, and takes no program.
        MemberUnsupported => HookMissing,
    }

    /// A fault of a tracepoint, or of a read of its record.
    TracepointFault {
        Missing => TracepointMissing,
        /// It exists, and `tp_btf` needs its BTF.
        NoBtf => TracepointMissing,
        NotFaultable => FunctionRefused,
        /// There is no list of events to look it up in.
        Unlisted => EventsUnknown,
        /// It is in a module whose name is not known.
        InUnloadedModule => ModuleNotLoaded,
        RecordUnknown { is_syscall: bool } => RecordUnknown,
        ReadPastEnd { end: u64, len: u64 } => RecordChanged,
        /// A longer common header moved `field` from `usual` to `offset`.
        FieldShifted { field: String, offset: u64, usual: u64 } => RecordChanged,
        NoFieldAt(u64) => RecordChanged,
    }

    /// A fault in reading an argument of a function or a tracepoint. `number` counts from 1.
    ArgumentFault {
        Unchecked => TypesUnknown,
        Missing { number: usize, count: usize } => ArgumentMissing,
        NotAStructPointer { number: usize } => ArgumentChanged,
        /// The program calls it `name`, as the kernel calls its argument `actual`.
        Moved { name: String, number: usize, actual: usize } => ArgumentChanged,
        /// The program reads it as a pointer to the struct `expected`.
        Miscast { number: usize, declaration: String, expected: String } => ArgumentChanged,
    }

    /// A fault of a kernel type, or of a member or an enumerator of one.
    TypeFault {
        /// `is_relocated` if the program uses it with CO-RE.
        TypeMissing { is_relocated: bool } => TypeMissing,
        FieldMissing => FieldMissing,
        EnumValueMissing => EnumValueMissing,
        /// The program was compiled with an enumerator's value.
        EnumValueChanged { kernel: i128, program: i128 } => EnumValueChanged,
        /// A compiled-in enumerator, which cannot be compared.
        EnumUnchecked => TypesUnknown,
        FieldIncompatible => FieldChanged,
        /// The sizes differ, so libbpf poisons the load.
        LoadResized { kernel: u64, program: u64 } => FieldChanged,
        /// The sizes differ, and the program copies as many bytes as it was compiled for.
        CopyResized { kernel: u64, program: u64 } => FieldResized,
        CandidatesDisagree => RelocationInvalid,
        OffsetTooLarge => RelocationInvalid,
        /// Evaluating the relocation gave this error.
        Unrelocatable(String) => RelocationInvalid,
        RelocationsUnchecked => TypesUnknown,
        /// An argument that points to the struct `actual` is read as this type.
        CastUnchecked { function: String, number: usize, actual: String } => TypesUnknown,
        /// The member is not at the offset that was compiled into the program.
        Moved => LayoutChanged,
    }

    /// Why an external symbol is not resolved.
    ExternFault {
        Undeclared => KsymMissing,
        /// A weak kfunc is reported only where it is called.
        KfuncMissing { is_weak: bool } => KfuncMissing,
        KfuncIncompatible { is_weak: bool } => KfuncMissing,
        KfuncUndescribed => KfuncMissing,
        NotAKfunc => KfuncMissing,
        VariableMissing => KsymMissing,
        VariableIncompatible => KsymMissing,
        VariableUndescribed => KsymMissing,
        SymbolMissing => KsymMissing,
        SymbolAmbiguous => KsymMissing,
        KconfigUnset => KconfigMissing,
        /// The name is neither `CONFIG_*` nor one of libbpf's `LINUX_*`.
        KconfigUnrecognised => KconfigMissing,
        KconfigValueUnknown => KconfigMissing,
        KconfigOverflow { value: String, declaration: String } => KconfigMissing,
    }

    /// Why a program may not call a helper.
    HelperFault {
        Missing => HelperMissing,
        GplOnly => HelperBarred,
        NotForSection { prefix: &'static str } => HelperBarred,
        NotForTracing => HelperBarred,
        NotForIterators => HelperBarred,
        NotOnThisHook => HelperBarred,
        NotForMember(&'static str) => HelperBarred,
        NotOnItself => HelperBarred,
        NeedsSleepable => HelperBarred,
        NeedsFunctionHook => HelperBarred,
        NeedsTrampoline => HelperBarred,
        NeedsErrorInjection => HelperBarred,
        OptionOff(ConfigOption) => HelperBarred,
        OptionUnknown(ConfigOption) => ConfigUnknown,
    }

    /// Why a map cannot be created, or used by a program.
    MapFault {
        TypeMissing(MapType) => MapTypeMissing,
        /// The type's number is newer than kcompat's table.
        TypeTooNew(u32) => MapTypeMissing,
        FlagMissing { map_type: MapType, flag: u32 } => MapRefused,
        FlagRefused { map_type: MapType, flag: u32 } => MapRefused,
        /// `attribute` is the name of a size in the map's definition.
        SizeRefused { map_type: MapType, attribute: &'static str, size: u32, allowed: Sizes }
            => MapRefused,
        /// `field` is the name of a special struct in the map's value.
        HoldsField { prefix: &'static str, field: &'static str } => MapRefused,
        NotSleepable { prefix: &'static str, map_type: MapType } => MapRefused,
    }
}
