//! The libraries that load eBPF objects, and how their rules differ.

/// The library whose rules an object is checked by.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Loader {
    Libbpf,
    Aya,
}

impl Loader {
    /// Chooses the loader of an object by its compiler.
    pub(crate) fn guess(is_built_by_rustc: bool) -> Self {
        if is_built_by_rustc {
            Self::Aya
        } else {
            Self::Libbpf
        }
    }

    /// Whether the loader's programs can use CO-RE, which rustc does not emit.
    pub(crate) fn has_core(self) -> bool {
        self == Self::Libbpf
    }

    /// Whether the loader takes a program's type and attach target from its section's name, and so
    /// depends on that name being well-formed. With aya, the user's code supplies them.
    pub(crate) fn relies_on_section_names(self) -> bool {
        self == Self::Libbpf
    }

    /// Whether the loader rewrites `bpf_probe_read_{kernel,user}` to `bpf_probe_read` on a kernel
    /// that lacks them.
    pub(crate) fn falls_back_to_probe_read(self) -> bool {
        self == Self::Libbpf
    }

    /// Whether a program's symbol may be local.
    pub(crate) fn accepts_static_programs(self) -> bool {
        self == Self::Aya
    }

    /// Whether an external function is a kfunc even if no section declares it.
    pub(crate) fn accepts_undeclared_kfuncs(self) -> bool {
        self == Self::Aya
    }
}
