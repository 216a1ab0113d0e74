//! The limit on the memory that reading an object takes.
//!
//! A file's size is no bound on it: many records can share one long name, or one run of code.

use std::fmt;

const MAX_BYTES: usize = 80 << 20;

/// What has been allocated so far, by estimate.
#[derive(Default)]
pub(super) struct Budget(usize);

/// The error once the budget is spent.
#[derive(Clone, Copy, Debug)]
pub struct TooLarge;

impl Budget {
    pub fn spend(&mut self, bytes: usize) -> Result<(), TooLarge> {
        self.0 = self.0.saturating_add(bytes);
        (self.0 <= MAX_BYTES).then_some(()).ok_or(TooLarge)
    }

    /// For one entry of a table with its name, and all that is later derived from it.
    pub fn spend_on(&mut self, name: &str) -> Result<(), TooLarge> {
        self.spend(512 + 4 * name.len())
    }
}

impl fmt::Display for TooLarge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limit = MAX_BYTES >> 20;
        write!(
            f,
            "reading the object takes more than the limit of {limit} MiB"
        )
    }
}

impl std::error::Error for TooLarge {}
