//! What can stand between a probe and a kernel.

use kcompat_kernel::Arch;
use kcompat_releases::config::ConfigOption;

/// Something that stops a probe, makes it worse, or cannot be ruled out.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Obstacle {
    ArchUnsupported(Arch),
    ArchUnknown,
    /// The kernel is a fixture that was cut down to some names.
    Excerpt,
    /// The kernel's BTF is missing or trimmed.
    TypesUnknown,
    RingBufferMissing,
    /// The BTF does not list the map types.
    RingBufferUnknown,
    FeatureMissing(ConfigOption),
    FeatureUnknown(ConfigOption),
    /// The running kernel has not loaded the module.
    ModuleNotLoaded {
        module: &'static str,
    },
    /// The module was not loaded when the kernel was saved, but its BTF has the function.
    ModuleWasNotLoaded {
        module: &'static str,
    },
    /// The module was not loaded when the kernel was saved, and nothing else tells what is in it.
    ModuleUnseen {
        module: &'static str,
        function: &'static str,
    },
    /// There is no list of traceable functions that covers the hooks.
    TraceableUnknown,
    /// Without kallsyms, neither a function's namesakes nor notrace functions are seen.
    SymbolsUnknown,
    /// The function is not traceable, and nothing shows whether the kernel allows a kprobe on it.
    NotraceUnknown {
        function: &'static str,
    },
    FunctionMissing {
        function: &'static str,
    },
    /// The function exists only under a compiler's suffix.
    FunctionCloned {
        function: &'static str,
        clone: String,
    },
    FunctionNotrace {
        function: &'static str,
    },
    FunctionAmbiguous {
        function: &'static str,
        count: usize,
    },
    PrototypeChanged {
        function: &'static str,
        found: String,
    },
    FieldMissing {
        path: &'static str,
    },
    FieldChanged {
        path: &'static str,
        found: String,
    },
    FieldUnreadable {
        path: &'static str,
        why: String,
    },
    /// With no fexit, the probe has to watch the return of every system call.
    NoFexit,
    /// The user wants no kprobes, and the probe needs them.
    KprobesRuledOut,
    /// The module has no BTF, and may have other layouts than vmlinux describes.
    ModuleUndescribed {
        module: String,
    },
    /// The module's BTF is not at hand, so it may be a [`Self::ModuleUndescribed`].
    ModuleTypesUnknown {
        module: String,
    },
    /// The probe works, less a part of it.
    PartMissing {
        /// What follows from that.
        what: &'static str,
        cause: Box<Self>,
    },
}

impl Obstacle {
    /// Whether it says that the kernel runs without a module.
    pub(super) fn rules_out_module(&self) -> bool {
        match self {
            Self::ModuleNotLoaded { .. } => true,
            Self::FeatureMissing(feature) => feature.is_rdma(),
            _ => false,
        }
    }

    /// Whether it says that a module is not there, or was not when the kernel was saved.
    pub(super) fn is_module_absent(&self) -> bool {
        self.rules_out_module()
            || matches!(
                self,
                Self::ModuleWasNotLoaded { .. } | Self::ModuleUnseen { .. }
            )
    }

    /// Whether it says only that evidence is missing.
    pub(super) fn is_only_doubt(&self) -> bool {
        matches!(
            self,
            Self::TraceableUnknown
                | Self::SymbolsUnknown
                | Self::NotraceUnknown { .. }
                | Self::FeatureUnknown(_)
                | Self::ModuleTypesUnknown { .. }
                | Self::ModuleWasNotLoaded { .. }
                | Self::ModuleUnseen { .. }
        )
    }
}
