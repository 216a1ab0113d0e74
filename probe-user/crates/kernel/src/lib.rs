//! Reads anything that names a kernel into a [`Kernel`]: its BTF, its modules, and the *evidence*
//! beyond its types (kallsyms, the config and tracefs's lists).
//!
//! [`KernelSet::add`] takes each [`Spec`] through these modules:
//!
//! | Module | Job |
//! |---|---|
//! | [`provider`] | Finds the input files: paths, root file systems, bundled fixtures, the host, or the packages that a [`remote::Catalog`] has for a name. |
//! | `extract` | Opens each input by its content, with [`archive`] and `image`, behind the `cache`. |
//! | `artifact` | Says what an extracted file is, and what its name and path reveal. |
//! | `assemble` | Groups the artifacts by kernel, and makes [`KernelFiles`] of each group. |
//! | `kernel` | Parses those files on first use, with the parsers in `evidence`, and keeps their indexes in the `cache`. |
//!
//! [`lookup`] then finds types, functions and tracepoints by the names that users write,
//! [`Kernel::boot_files`] reads the image and the modules that boot the kernel, and
//! [`to_fixture`] saves a kernel in the [`fixture`] format.

pub mod arch;
pub mod archive;
mod artifact;
mod assemble;
mod boot;
mod cache;
mod content_id;
mod evidence;
mod extract;
pub mod fixture;
mod identity;
mod image;
mod import;
mod kernel;
pub mod lookup;
pub mod provider;
pub mod remote;
mod set;
pub mod text;
mod threads;
pub mod tracepoint;

pub use self::{
    arch::Arch,
    boot::{BootFileError, BootFiles, Module, Unbootable},
    cache::{Cache, Overflow, PACKAGE_SUFFIX, PARTIAL_SUFFIX},
    content_id::ContentId,
    evidence::{Config, EventList, Evidence, FileData, Symbol, SymbolFormat, Symbols, record},
    identity::{Identity, Version, VersionRange, label_matches},
    import::{ImportFilter, excerpt, to_fixture},
    kernel::{
        Kernel, Unit,
        coverage::Coverage,
        files::{BtfOrigin, Extent, KernelFiles},
        functions::{Attachability, FunctionStatus},
        module_names::ModuleNames,
        name_filter::NameFilter,
    },
    provider::{overlay::Overlay, spec::Spec},
    set::KernelSet,
};
