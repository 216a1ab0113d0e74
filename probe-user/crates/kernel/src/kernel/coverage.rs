//! Says how complete a kernel's BTF is, and which of its types can be trusted.

use kcompat_btf::Kind;

use super::{
    Kernel,
    files::{BtfOrigin, Extent},
    foreign_types,
};

/// How complete a kernel's BTF is. Only [`Coverage::Whole`] BTF proves that a missing name is
/// absent from the kernel.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Coverage {
    Whole,
    /// A fixture that was imported with `--names`.
    Excerpt,
    /// Cut down to one object's relocations, by `bpftool gen min_core_btf`.
    Trimmed,
    /// The kernel came with symbols and a config, and no BTF.
    Missing,
}

impl Coverage {
    /// Returns why any type or member may be missing from the BTF. An excerpt has no such reason,
    /// as it records which names it left out.
    pub fn why_incomplete(self) -> Option<&'static str> {
        match self {
            Self::Whole | Self::Excerpt => None,
            Self::Trimmed => Some("its BTF is trimmed, as by `bpftool gen min_core_btf`"),
            Self::Missing => Some("the kernel has no BTF"),
        }
    }
}

impl Kernel {
    pub fn coverage(&self) -> Coverage {
        if self.files.btf_origin == BtfOrigin::Missing {
            Coverage::Missing
        } else if self.files.left_out.is_excerpt {
            Coverage::Excerpt
        } else if self.vmlinux.is_trimmed() {
            Coverage::Trimmed
        } else {
            Coverage::Whole
        }
    }

    /// Returns the module without BTF that owns the type or enumerator `name`. Any definition in
    /// vmlinux or another module is then only the stock one, and may be wrong.
    pub fn replacing_module(&self, name: &str) -> Option<&str> {
        let owners = self.foreign_types.get().unwrap_or_else(|| {
            // This runs outside the cell's lock: it opens modules in parallel, and rayon may hand
            // the waiting thread another call of this function.
            let owners = foreign_types::owners(self, &self.foreign_modules());
            self.foreign_types.get_or_init(|| owners)
        });
        owners.get(name).map(String::as_str)
    }

    /// Returns the modules that have no readable BTF, and may have been compiled against other
    /// headers than vmlinux: those built out of tree, and any in a kernel whose modules have BTF.
    pub fn foreign_modules(&self) -> Vec<&str> {
        let files = self.files();
        let unreadable = files
            .out_of_tree
            .iter()
            .filter(|name| files.modules.contains_key(*name) && self.module(name).is_none());
        let suspects = if self.lacks_expected_module_btf() {
            &*files.modules_without_btf
        } else {
            &files.out_of_tree
        };
        let without_btf = suspects.intersection(&files.modules_without_btf);
        without_btf.chain(unreadable).map(String::as_str).collect()
    }

    fn lacks_expected_module_btf(&self) -> bool {
        let files = self.files();
        let mut with_btf = files.modules.keys().chain(files.left_out.modules.iter());
        // Only in-tree modules count: before Linux 5.11 they have no BTF, even if an overlay does.
        !files.modules_without_btf.is_empty()
            && with_btf.any(|name| !files.out_of_tree.contains(name))
            && self
                .config()
                .is_none_or(|config| config.is_enabled("DEBUG_INFO_BTF_MODULES"))
    }

    /// Whether the kernel can have modules whose names are not known.
    pub fn may_have_unlisted_modules(&self) -> bool {
        let supports_modules = || match self.config() {
            Some(config) => config.is_enabled("MODULES"),
            // The kernel defines this struct only under `CONFIG_MODULES`.
            None => self.vmlinux.find(Kind::Struct, "module").next().is_some(),
        };
        self.files.extent != Extent::Package && supports_modules()
    }
}
