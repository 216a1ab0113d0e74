//! The library's error type.

use kcompat_kernel::lookup::MemberError;

/// Why a kernel could not be opened, or an offset could not be found.
///
/// Decide by the variant. The wording of messages and of `reason` fields may change.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The kernel has no such type or member.
    #[error("{kernel} has no {path}{}", note.as_ref().map(|note| format!(": {note}")).unwrap_or_default())]
    #[non_exhaustive]
    NoSuchMember {
        /// The member's path.
        path: String,
        /// The kernel's label.
        kernel: String,
        /// An explanation, such as that the path goes through a pointer.
        note: Option<String>,
    },
    /// The kernel's files do not show whether or where it has the member. For example, the type
    /// belongs to a vendor's module that has no BTF, so the stock kernel's offset may be wrong.
    #[error("{path} is unknown on {kernel}: {reason}")]
    #[non_exhaustive]
    Unknown {
        /// The member's path.
        path: String,
        /// The kernel's label.
        kernel: String,
        /// The evidence that is missing.
        reason: String,
    },
    /// The member is a bitfield, and so has no offset in bytes.
    #[error("{path} is a bitfield, and has no offset in bytes")]
    #[non_exhaustive]
    Bitfield {
        /// The member's path.
        path: String,
    },
    /// The path leads to several members, as when two types of one name have different layouts.
    #[error("{path} is ambiguous: it names members at different places")]
    #[non_exhaustive]
    Ambiguous {
        /// The member's path.
        path: String,
    },
    /// The text is not a member path.
    #[error("{reason}")]
    #[non_exhaustive]
    InvalidPath {
        /// The text that was given.
        path: String,
        /// What is wrong with the text.
        reason: String,
    },
    /// The kernel's files are missing or damaged, or do not hold exactly one kernel.
    #[error("{reason}")]
    #[non_exhaustive]
    UnreadableKernel {
        /// The file, and what is wrong with it.
        reason: String,
    },
}

impl Error {
    pub(crate) fn unreadable(cause: anyhow::Error) -> Self {
        Self::UnreadableKernel {
            reason: format!("{cause:#}"),
        }
    }

    pub(crate) fn of_member(cause: MemberError, path: &str, kernel: &str) -> Self {
        let (path, kernel) = (path.to_owned(), kernel.to_owned());
        match cause {
            MemberError::Absent { note } => Self::NoSuchMember { path, kernel, note },
            MemberError::Unknown { why } => Self::Unknown {
                path,
                kernel,
                reason: why,
            },
            MemberError::Ambiguous => Self::Ambiguous { path },
            MemberError::DamagedBtf(cause) => Self::unreadable(cause.context(kernel)),
        }
    }
}
