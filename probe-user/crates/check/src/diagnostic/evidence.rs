//! Why a problem can be neither confirmed nor ruled out.

/// A kernel file, or another fact, that a rule needed and did not have.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum MissingEvidence {
    Config,
    Kallsyms,
    /// kallsyms lists no variables, as without `CONFIG_KALLSYMS_ALL`.
    DataSymbols,
    Arch,
    /// The upstream release that the kernel's eBPF subsystem is equivalent to.
    EbpfRelease,
    /// The value of `LINUX_KERNEL_VERSION`.
    KernelVersion,
    /// The tables of `kcompat_releases` have no answer for this kernel.
    TableEntry,
    /// The kernel is newer than those tables, so the rule may have moved.
    NewerKernel,
    /// Where a function's instructions begin.
    MachineCode,

    VmlinuxBtf,
    /// The fixture was imported with `--names`.
    ExcerptBtf,
    /// The BTF is minimised, as by `bpftool gen min_core_btf`.
    TrimmedBtf,
    /// No BTF has the prototype of this function or tracepoint.
    Prototype(String),

    /// The BTF of this module.
    ModuleBtf(String),
    /// The BTF of the module that has a tracepoint.
    TracepointBtf,
    /// Both the symbols and the BTF of this module.
    ModuleFiles(String),
    /// The symbols of this module, which has no BTF and was not loaded.
    UnloadedModule(String),
    /// This name may be in one of the modules whose files are missing.
    UnseenModules(String),
    /// This name is in a module that the fixture left out.
    LeftOutName(String),
    /// A glob may match in a module that the fixture left out.
    LeftOutMatch,
    /// The type belongs to a module without BTF, which may define it differently.
    ReplacedType {
        name: String,
        module: String,
    },
    /// The type may belong to a module without BTF, such as this one.
    ForeignType(String),

    /// Which of these structs a read at a fixed offset is of.
    StructOfRead(Vec<String>),
}
