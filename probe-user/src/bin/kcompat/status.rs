//! Exit statuses.

/// A command's exit status. Where several apply, the greatest is used.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Status {
    Success,
    /// Nothing failed, but evidence was missing.
    Unknown,
    /// Something is incompatible or has changed, or a name is in no kernel.
    Failure,
    /// Bad usage, or an input or output error.
    Error,
}

impl Status {
    pub fn code(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::Failure => 1,
            Self::Error => 2,
            Self::Unknown => 3,
        }
    }
}

/// The statuses of `trace -- COMMAND` for kcompat's own failures. They follow `env`.
pub mod wrapper {
    pub const FAILED: u8 = 125;
    #[cfg(target_os = "linux")]
    pub const CANNOT_RUN: u8 = 126;
    #[cfg(target_os = "linux")]
    pub const NOT_FOUND: u8 = 127;
}
