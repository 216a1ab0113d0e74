//! The libraries that load eBPF objects, and how their rules differ.
//!
//! Each library is one [`Rules`] value, and the rest of the crate reads those. `docs/loaders.md` has
//! them as a table.

mod aya;
mod cilium;
mod construct;
mod libbpf;
mod rules;

use std::{fmt, path::Path};

use strum::{EnumString, IntoStaticStr, VariantArray};

pub(crate) use self::{
    construct::Construct,
    rules::{MissingType, ModuleTypes, ResizedLoad, Rules, Scope},
};

/// The library whose rules an object is checked by.
#[derive(Clone, Copy, Debug, EnumString, Eq, Hash, IntoStaticStr, PartialEq, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Loader {
    Libbpf,
    Cilium,
    Aya,
}

/// Writes the library's own name, such as `cilium/ebpf`.
impl fmt::Display for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.rules().library)
    }
}

impl Loader {
    pub const ALL: &[Self] = Self::VARIANTS;

    /// Returns the name that `--loader` takes.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Returns the loader of the object at `path`, where the user names none.
    pub(crate) fn default_for(path: &str, is_built_by_rustc: bool) -> Self {
        if is_built_by_rustc {
            Self::Aya
        } else if is_named_by_bpf2go(path) {
            Self::Cilium
        } else {
            Self::Libbpf
        }
    }

    pub(crate) fn rules(self) -> &'static Rules {
        match self {
            Self::Libbpf => &libbpf::RULES,
            Self::Cilium => &cilium::RULES,
            Self::Aya => &aya::RULES,
        }
    }

    /// Returns the loaders whose rules pass `test`.
    pub(crate) fn such_that(test: impl Fn(&Rules) -> bool) -> Vec<Self> {
        let all = Self::ALL.iter().copied();
        all.filter(|loader| test(loader.rules())).collect()
    }

    pub(crate) fn refuses(self, construct: &Construct) -> bool {
        (self.rules().refuses)(construct)
    }

    /// Whether the loader attaches a program to the target in its section's name, and so depends on
    /// that name being well-formed. With the others, the application supplies the target.
    pub(crate) fn relies_on_section_names(self) -> bool {
        self.rules().attaches_by_section
    }
}

/// Whether `path` is like `bpf_bpfel.o`, `bpf_x86_bpfel.o` or `bpf_bpfel_x86.o`.
fn is_named_by_bpf2go(path: &str) -> bool {
    let stem = Path::new(path).file_stem().unwrap_or_default();
    let stem = stem.to_string_lossy();
    let Some((_, suffixes)) = stem.split_once('_') else {
        return false;
    };
    (suffixes.rsplit('_').take(2)).any(|part| matches!(part, "bpfel" | "bpfeb"))
}

#[cfg(test)]
mod tests {
    use kcompat_releases::uapi::ProgramType;

    use super::*;

    #[test]
    fn bpf2go_names_end_in_the_byte_order() {
        for name in ["pkg/bpf_bpfel.o", "bpf_x86_bpfel.o", "a_b_bpfeb_s390.o"] {
            assert_eq!(Loader::default_for(name, false), Loader::Cilium, "{name}");
            assert_eq!(Loader::default_for(name, true), Loader::Aya, "{name}");
        }
        for name in [
            "bpfel/probe.o",
            "x_bpfel/probe.o",
            "bpfel.o",
            "a_bpfel_b_c.o",
        ] {
            assert_eq!(Loader::default_for(name, false), Loader::Libbpf, "{name}");
        }
    }

    #[test]
    fn each_loader_knows_its_own_section_names() {
        let knowing = |name: &str| {
            let loaders = Loader::such_that(|rules| {
                let section = (rules.section)(name);
                section.definition.is_some()
                    && !section.is_legacy
                    && !(rules.refuses)(&Construct::Section(name.into()))
            });
            Vec::from_iter(loaders.into_iter().map(Loader::name)).join(" ")
        };
        for (name, loaders) in [
            ("kprobe/vfs_read", "libbpf cilium aya"),
            ("?kprobe/vfs_read", "libbpf cilium"),
            ("tc", "libbpf cilium"),
            ("fmod_ret/x", "libbpf cilium"),
            ("cgroup/connect_unix", "libbpf cilium"),
            ("classifier/ingress", "cilium aya"),
            ("xdp_filter", "cilium"),
            ("xdp/filter", "cilium"),
            ("xdp/devmap", "libbpf cilium aya"),
            ("tp.s/syscalls/sys_enter_read", "libbpf"),
            ("fentry.multi/vfs_*", "libbpf"),
            ("kprobe_vfs_read", ""),
        ] {
            assert_eq!(knowing(name), loaders, "{name}");
        }
        let section = (Loader::Cilium.rules().section)("socket1");
        assert_eq!(section.program_type(), Some(ProgramType::SocketFilter));
    }
}
