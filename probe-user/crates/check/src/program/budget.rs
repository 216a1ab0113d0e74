//! Limits the memory that parsing an object takes.
//!
//! The file's size is no bound on that: many records can share one long name, or one run of code.

const MAX_BYTES: usize = 80 << 20;

/// An estimate of the bytes allocated so far.
#[derive(Default)]
pub(super) struct Budget(usize);

/// The error once the budget is spent.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("reading the object takes more than the limit of {} MiB", MAX_BYTES >> 20)]
pub struct TooLarge;

impl Budget {
    pub fn spend(&mut self, bytes: usize) -> Result<(), TooLarge> {
        self.0 = self.0.saturating_add(bytes);
        (self.0 <= MAX_BYTES).then_some(()).ok_or(TooLarge)
    }

    /// Accounts for one named item, and everything that is later derived from it.
    pub fn spend_on(&mut self, name: &str) -> Result<(), TooLarge> {
        self.spend(512 + 4 * name.len())
    }
}
