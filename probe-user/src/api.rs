//! The stable part of the library.

use std::ffi::OsStr;

use anyhow::{Context as _, Result};
use kcompat_kernel::{Cache, Kernel, KernelSet, Spec, lookup};

/// The offset in bytes of a member on the running kernel. See [`Layouts::offset_of`].
///
/// # Errors
///
/// Those of [`Layouts::host`] and [`Layouts::offset_of`].
pub fn offset_of(path: &str) -> Result<u64> {
    Layouts::host()?.offset_of(path)
}

/// The types of one kernel.
///
/// ```
/// let kernel = kcompat::Layouts::open("6.12-amd64-generic")?;
/// assert_eq!(kernel.offset_of("rdma_port_counter.lock")?, 32);
/// assert!(kernel.offset_of("rdma_port_counter.no_such_member").is_err());
/// # Ok::<(), anyhow::Error>(())
/// ```
pub struct Layouts(Kernel);

impl Layouts {
    /// The running kernel, with the modules that are loaded. It takes no privileges.
    ///
    /// # Errors
    ///
    /// If the kernel has no BTF.
    pub fn host() -> Result<Self> {
        KernelSet::only(Spec::host(), &Cache::default()).map(Self)
    }

    /// The kernel in `source`, which is anything that `kcompat -k` takes.
    ///
    /// # Errors
    ///
    /// If it cannot be read, or does not hold exactly one kernel.
    pub fn open(source: impl AsRef<OsStr>) -> Result<Self> {
        KernelSet::only(Spec::parse(source.as_ref())?, &Cache::default()).map(Self)
    }

    /// The offset in bytes of the member at `path` from the start of its type.
    ///
    /// A path is a type's name, then members and indices: `perf_event.attr.read_format`,
    /// `task_struct.comm[1]`, or as in C, `task_struct->pid`. Anonymous members need no
    /// mention, and pointers are not followed. Modules are searched if vmlinux has no such member.
    ///
    /// # Errors
    ///
    /// If there is no such member, if it is a bitfield, or if types of that name disagree on it.
    /// Also if the type belongs to a module that has no BTF, such as a vendor's: the offset in the
    /// stock kernel's copy of the type may then be wrong.
    pub fn offset_of(&self, path: &str) -> Result<u64> {
        let member = lookup::find_member(&self.0, path)?;
        let offset = member
            .offset
            .whole_bytes()
            .filter(|_| member.width.is_none());
        Ok(offset
            .with_context(|| format!("{path} is a bitfield, and has no offset in bytes"))?
            .0)
    }
}
