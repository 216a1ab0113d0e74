//! How much of a kernel's vmlinux BTF is at hand.

use super::Kernel;
use crate::source::BtfOrigin;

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

impl Kernel {
    pub fn coverage(&self) -> Coverage {
        if self.files.btf_origin == BtfOrigin::Missing {
            Coverage::Missing
        } else if self.files.left_out.is_excerpt {
            Coverage::Excerpt
        } else {
            Coverage::Whole
        }
    }
}
