//! Every kind of finding. `docs/findings.md` is made from this list.

use serde::{Serialize, Serializer};

macro_rules! codes {
    ($($variant:ident $name:literal $meaning:literal)*) => {
        /// A kind of finding. Its name never changes.
        #[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
        pub enum Code {
            $($variant,)*
        }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                [$($name,)*][self as usize]
            }

            pub fn meaning(self) -> &'static str {
                [$($meaning,)*][self as usize]
            }
        }
    };
}

codes! {
    AlternativeUnneeded "alternative-unneeded" "Another of the config's alternatives works on this kernel."
    AnalysisIncomplete "analysis-incomplete" "The object or the program exceeds a limit, which the message names."
    ArchOther "arch-other" "The object reads another architecture's registers, or has the other byte order."
    ArchUnknown "arch-unknown" "The BTF does not show the kernel's architecture, or whose registers a program reads."
    ArchUnsupported "arch-unsupported" "kcompat's own probes are built for amd64 and arm64 only."
    ArgumentChanged "argument-changed" "An argument is of another type than the program takes it for."
    ArgumentMissing "argument-missing" "The program reads an argument that the kernel does not pass."
    AttachRefused "attach-refused" "From `trace` and `doctor` only: the running kernel refused a hook."
    AttachTypeMissing "attach-type-missing" "The kernel lacks this way of attaching."
    BtfExternal "btf-external" "The kernel has no BTF of its own, so the loader has to bring it."
    ConfigMissing "config-missing" "A build option that is needed is off."
    ConfigUnknown "config-unknown" "The kernel config is missing, and the option cannot be inferred from symbols."
    EnumValueMissing "enum-value-missing" "An enum lacks a value that the program uses."
    EventsUnknown "events-unknown" "No list of events is at hand."
    FeatureMissing "feature-missing" "The kernel's eBPF is too old for something that the object uses."
    FexitMissing "fexit-missing" "Without fexit, every system call pays for kcompat's probe."
    FieldChanged "field-changed" "A member is of a kind or size that the program cannot read."
    FieldMissing "field-missing" "A struct lacks a member that the program reads."
    FieldResized "field-resized" "A member has another size than the program copies. It loads, and may get a wrong value."
    FieldUnreadable "field-unreadable" "Definitions of a struct disagree on a member, or are damaged."
    FixturePartial "fixture-partial" "The fixture was imported with `--names`."
    FunctionAmbiguous "function-ambiguous" "Several symbols have the function's name."
    FunctionMissing "function-missing" "The function is inlined, removed, or in a module that is not loaded."
    FunctionNotrace "function-notrace" "The function is not traceable."
    FunctionRefused "function-refused" "The kernel allows no hook of this kind on the function."
    FunctionSuffixed "function-suffixed" "The function exists only under a compiler's suffix, so its arguments may differ."
    GlobalFails "global-fails" "It loads with these globals, and would not with other values."
    HelperBarred "helper-barred" "The kernel has the helper, and not for this program."
    HelperMissing "helper-missing" "The kernel lacks the helper."
    HookMissing "hook-missing" "The kernel lacks this security hook, iterator or member of a struct_ops."
    InstructionMissing "instruction-missing" "The kernel does not accept an instruction."
    KconfigMissing "kconfig-missing" "A `__kconfig` variable has no value that fits on this kernel."
    KfuncMissing "kfunc-missing" "The kernel lacks the kfunc, or declares it otherwise."
    KprobesRuledOut "kprobes-ruled-out" "`--no-kprobes` was given, and kcompat's probe needs them."
    KsymMissing "ksym-missing" "The kernel lacks a `__ksym` variable, or declares it otherwise."
    LayoutChanged "layout-changed" "A struct that was compiled into the program has another layout."
    LayoutUnknown "layout-unknown" "The program reads kernel memory at a fixed offset, and the object does not say of which struct."
    LockChanged "lock-changed" "The layout is not the one that the lock pins."
    LockMissing "lock-missing" "The kernel lacks a name that the lock pins."
    LsmInactive "lsm-inactive" "The program runs only if the kernel is booted with `bpf` among its security modules."
    MapRefused "map-refused" "The kernel refuses the map's definition, or its use by this kind of program."
    MapTypeMissing "map-type-missing" "The kernel lacks a type of map."
    MapTypesUnknown "map-types-unknown" "The BTF does not list the types of maps, programs and helpers."
    ModuleNotLoaded "module-not-loaded" "What is needed is in a module that is not, or may not be, loaded."
    ModuleTypesUnknown "module-types-unknown" "A module's BTF is not among the kernel's files."
    ModuleUndescribed "module-undescribed" "The module has no BTF, and may have other layouts than vmlinux, as OFED builds do."
    ModuleUnknown "module-unknown" "Neither a module's symbols nor its BTF are among the kernel's files."
    NothingApplies "nothing-applies" "No object was built for this kernel's architecture."
    PartMissing "part-missing" "kcompat's probe works, less a part that the message names."
    PointerInvalid "pointer-invalid" "The verifier refuses a load or a store through this pointer."
    ProgramInvalid "program-invalid" "The program or its object is malformed, and loads on no kernel."
    ProgramTypeMissing "program-type-missing" "The kernel lacks the type of program."
    PrototypeChanged "prototype-changed" "A function takes other arguments than kcompat's probe reads."
    RecordChanged "record-changed" "A tracepoint's record has no such field where the program reads."
    RecordUnknown "record-unknown" "Nothing at hand gives the layout of a tracepoint's record."
    RelocationInvalid "relocation-invalid" "The loader gives up on a relocation, even if it is never reached."
    ResultInvalid "result-invalid" "The program returns a value that its kind may not."
    SectionUnknown "section-unknown" "libbpf does not know the section's name, or refuses the target in it."
    SkippedByConfig "skipped-by-config" "The config skips the program on this kernel."
    SymbolsUnknown "symbols-unknown" "The kernel's symbols (kallsyms) are not at hand, or include no variables."
    TraceableUnknown "traceable-unknown" "No list of traceable functions covers the hook."
    TracepointMissing "tracepoint-missing" "The kernel lacks the tracepoint."
    TypeMissing "type-missing" "The kernel lacks a type that the program reads."
    TypesUnknown "types-unknown" "The BTF that has a type or a prototype is not at hand."
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
