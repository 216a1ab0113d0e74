//! Looks up the offsets of members in one kernel.

use std::{ffi::OsStr, fmt};

use kcompat_kernel::{
    Cache, Kernel, KernelSet, Spec,
    lookup::{Query, find_member},
};

use crate::error::Error;

/// Returns the offset in bytes of a member in the running kernel. See [`Layouts::offset_of`].
///
/// Each call reads the kernel's BTF again, so use [`Layouts::host`] for more than one member.
///
/// # Errors
///
/// Those of [`Layouts::host`] and [`Layouts::offset_of`].
pub fn offset_of(path: &str) -> Result<u64, Error> {
    Layouts::host()?.offset_of(path)
}

/// The types of one kernel.
///
/// ```
/// use kcompat::{Error, Layouts};
///
/// # #[cfg(feature = "bundled")] {
/// let kernel = Layouts::open("6.12-amd64-generic")?;
/// assert_eq!(kernel.offset_of("rdma_port_counter.lock")?, 32);
/// assert!(matches!(
///     kernel.offset_of("rdma_port_counter.no_such_member"),
///     Err(Error::NoSuchMember { .. })
/// ));
/// # }
/// # Ok::<(), Error>(())
/// ```
pub struct Layouts(Kernel);

impl Layouts {
    /// Opens the running kernel, with the modules that are loaded.
    ///
    /// # Errors
    ///
    /// [`Error::UnreadableKernel`] if the kernel has no BTF.
    pub fn host() -> Result<Self, Error> {
        Self::from_spec(Spec::host())
    }

    /// Opens the kernel in `source`, which is anything that `kcompat -k` takes but a distribution's
    /// name: the library downloads nothing. The name of a bundled kernel needs the feature `bundled`.
    ///
    /// # Errors
    ///
    /// [`Error::UnreadableKernel`] if `source` cannot be read, or does not hold exactly one kernel.
    pub fn open(source: impl AsRef<OsStr>) -> Result<Self, Error> {
        Self::from_spec(Spec::parse(source.as_ref()).map_err(Error::unreadable)?)
    }

    fn from_spec(spec: Spec) -> Result<Self, Error> {
        let no_cache = Cache::default();
        KernelSet::only(spec, &no_cache)
            .map(Self)
            .map_err(Error::unreadable)
    }

    /// Returns the offset in bytes of the member at `path` from the start of its type.
    ///
    /// A path is a type's name, then members and indices: `perf_event.attr.read_format`,
    /// `task_struct.comm[1]`, or as in C, `task_struct->pid`. Anonymous members need no
    /// mention, and pointers are not followed. Modules are searched if vmlinux has no such member.
    ///
    /// # Errors
    ///
    /// Each variant of [`Error`] can occur. An offset is never guessed: where the evidence is
    /// missing, the result is [`Error::Unknown`].
    pub fn offset_of(&self, path: &str) -> Result<u64, Error> {
        let query = Query::parse(path).map_err(|cause| Error::InvalidPath {
            path: path.to_owned(),
            reason: format!("{cause:#}"),
        })?;
        let member = find_member(&self.0, &query)
            .map_err(|cause| Error::of_member(cause, &query.text, self.0.label()))?;
        match (member.offset.whole_bytes(), member.width) {
            (Some(offset), None) => Ok(offset.0),
            _ => Err(Error::Bitfield { path: query.text }),
        }
    }
}

impl fmt::Debug for Layouts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Layouts").field(&self.0.label()).finish()
    }
}
