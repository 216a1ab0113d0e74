//! The reasons why a read path cannot be traced on a kernel, or only in part.

use kcompat_kernel::Arch;
use kcompat_releases::config::ConfigOption;

use super::hook::HookGroup;

/// A problem that prevents tracing, degrades it, or cannot be ruled out. `findings.rs` words each.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Obstacle {
    ArchUnsupported(Arch),
    ArchUnknown,
    /// The kernel is a fixture that holds only some names.
    Excerpt,
    /// The kernel's BTF is missing or trimmed.
    TypesUnknown,
    RingBufferMissing,
    /// The BTF does not list the map types.
    RingBufferUnknown,
    OptionMissing(ConfigOption),
    OptionUnknown(ConfigOption),
    /// The running kernel has not loaded the module.
    ModuleNotLoaded {
        module: &'static str,
    },
    /// The module was not loaded when the kernel was saved, but its BTF has the function.
    ModuleWasNotLoaded {
        module: &'static str,
    },
    /// The module was not loaded when the kernel was saved, and no BTF has the function.
    ModuleUnknown {
        module: &'static str,
        function: &'static str,
    },
    /// The module has no BTF, and may use other layouts than vmlinux describes.
    ModuleWithoutBtf {
        module: String,
    },
    /// The module's BTF was not supplied, so [`Self::ModuleWithoutBtf`] may apply.
    ModuleTypesUnknown {
        module: String,
    },
    /// No `available_filter_functions` covers the hooks.
    TraceableUnknown,
    /// Without kallsyms, duplicate names and notrace functions cannot be detected.
    SymbolsUnknown,
    /// The function is notrace, and it is unknown whether the kernel allows a kprobe on it.
    NotraceUnknown {
        function: &'static str,
    },
    FunctionMissing {
        function: &'static str,
    },
    /// The function exists only with a compiler's suffix, such as `.isra.0`.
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
        error: String,
    },
    /// Without fexit, the return of every system call has to be hooked.
    FexitMissing,
    /// The read path needs kprobes, and the user has ruled them out.
    KprobesRuledOut,
    /// The read path works without one of its optional groups of hooks.
    GroupUnavailable {
        group: HookGroup,
        cause: Box<Self>,
    },
    /// The running kernel refused to load the eBPF object or to attach a hook.
    AttachRefused {
        /// The attach target; `None` if no hook was reached.
        target: Option<String>,
        /// `None` if the hook is required.
        group: Option<HookGroup>,
        /// Whether the cause is a lack of privileges.
        is_permission_denied: bool,
        error: String,
    },
}

impl Obstacle {
    /// Whether the read path works, but some of its calls go unseen.
    pub fn hides_calls(&self) -> bool {
        matches!(
            self,
            Self::GroupUnavailable { group, .. } | Self::AttachRefused { group: Some(group), .. }
                if group.sees_calls
        )
    }

    /// Whether the kernel is known to run without a module.
    pub(super) fn rules_out_module(&self) -> bool {
        match self {
            Self::ModuleNotLoaded { .. } => true,
            Self::OptionMissing(option) => option.is_rdma(),
            _ => false,
        }
    }

    /// Whether a module is absent, or was when the kernel was saved.
    pub(super) fn is_module_absent(&self) -> bool {
        self.rules_out_module()
            || matches!(
                self,
                Self::ModuleWasNotLoaded { .. } | Self::ModuleUnknown { .. }
            )
    }

    /// Whether the only problem is missing evidence.
    pub(super) fn is_missing_evidence(&self) -> bool {
        matches!(
            self,
            Self::TraceableUnknown
                | Self::SymbolsUnknown
                | Self::NotraceUnknown { .. }
                | Self::OptionUnknown(_)
                | Self::ModuleTypesUnknown { .. }
                | Self::ModuleWasNotLoaded { .. }
                | Self::ModuleUnknown { .. }
        )
    }
}
