//! The reasons why a kernel's definition of a name cannot be seen.

use std::fmt;

use kcompat_kernel::Kernel;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Missing<'a> {
    /// The name may be in this module, whose BTF is not available.
    ModuleBtf(&'a str),
    /// The kernel lists the function or tracepoint, but has no type for it.
    NotInBtf,
    /// The kernel is a fixture that was imported without the name.
    LeftOutOfFixture,
    PartialBtf,
    /// The kernel crate's explanation.
    Other(&'a str),
}

impl fmt::Display for Missing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ModuleBtf(module) => write!(f, "no BTF for the module {module}"),
            Self::NotInBtf => f.write_str("no BTF describes it"),
            Self::LeftOutOfFixture => f.write_str("the fixture left it out"),
            Self::PartialBtf => f.write_str("only part of its BTF is available"),
            Self::Other(why) => f.write_str(why),
        }
    }
}

/// Whether `kernel` may have `module` without its BTF being available.
pub fn lacks_module_btf(kernel: &Kernel, module: &str) -> bool {
    kernel.may_hide_module(module) || kernel.files().left_out.modules.contains(module)
}
