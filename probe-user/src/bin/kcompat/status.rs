//! Exit statuses.

/// How a command ended. Where several apply, the greatest wins.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Status {
    Done,
    /// Nothing failed, but evidence was missing.
    Unknown,
    /// The answer is no: something is incompatible, or a name is in no kernel.
    No,
    /// The job could not be done, or not all of it.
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

/// What `trace -- COMMAND` exits with when it is not the command that failed, as `env` does.
pub mod wrapper {
    pub const FAILED: u8 = 125;
    #[cfg(target_os = "linux")]
    pub const CANNOT_RUN: u8 = 126;
    #[cfg(target_os = "linux")]
    pub const NOT_FOUND: u8 = 127;
}
