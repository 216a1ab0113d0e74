//! Exit statuses.

/// A command's exit status. Where several apply, the greatest is used.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Status {
    Done,
    /// Nothing failed, but evidence was missing.
    Unknown,
    /// Something is incompatible or has changed, or a name is in no kernel.
    No,
    /// Bad usage, or an input or output error.
    Trouble,
}

impl Status {
    pub fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::No => 1,
            Self::Trouble => 2,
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
