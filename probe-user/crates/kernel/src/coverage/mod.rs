//! How much of a kernel's BTF is at hand, and which of it can be trusted.

mod replaced;

use kcompat_btf::Kind;

use crate::{
    Kernel,
    source::{BtfOrigin, Extent},
};

/// Only in [`Coverage::Whole`] BTF does a missing name mean that the kernel lacks it.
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
    /// Why any type or member may be missing from the BTF. An excerpt has no such reason, as it
    /// records which names it left out.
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

    /// The modules that have no readable BTF, and may have been compiled against other headers
    /// than vmlinux: those built out of tree, and any in a kernel whose build gives modules BTF.
    pub fn foreign_modules(&self) -> Vec<&str> {
        let files = self.files();
        let out_of_tree = files.out_of_tree.iter();
        let unreadable = out_of_tree
            .filter(|name| files.modules.contains_key(*name) && self.module(name).is_none());
        let suspects = if self.lacks_expected_module_btf() {
            &files.modules_without_btf
        } else {
            &files.out_of_tree
        };
        let without_btf = suspects.intersection(&files.modules_without_btf);
        without_btf.chain(unreadable).map(String::as_str).collect()
    }

    fn lacks_expected_module_btf(&self) -> bool {
        let files = self.files();
        let mut described = files.modules.keys().chain(&files.left_out.modules);
        // Kernels before 5.11 have none, whatever is laid over them.
        !files.modules_without_btf.is_empty()
            && described.any(|name| !files.out_of_tree.contains(name))
            && (self.config()).is_none_or(|config| config.is_enabled("DEBUG_INFO_BTF_MODULES"))
    }

    /// The [foreign module](Self::foreign_modules) that owns the type or enumerator `name`. Any
    /// definition in vmlinux or another module is then only the stock one, and may be wrong.
    pub fn replacing_module(&self, name: &str) -> Option<&str> {
        let owners = self.replaced_types.get().or_else(|| {
            // Not under the cell's lock: this opens modules in parallel, and rayon may hand the
            // waiting thread another call of it.
            let owners = replaced::owners(self);
            Some(self.replaced_types.get_or_init(|| owners))
        });
        owners?.get(name).map(String::as_str)
    }

    /// Whether it can have modules of which not even the name is known.
    pub fn may_have_unlisted_modules(&self) -> bool {
        let has_loader = || match self.config() {
            Some(config) => config.is_enabled("MODULES"),
            // The kernel defines this struct only under `CONFIG_MODULES`.
            None => self.vmlinux.find(Kind::Struct, "module").next().is_some(),
        };
        self.files.extent != Extent::Package && has_loader()
    }
}
