//! The memory limit of a summary's table.

/// The bytes that a table may still use, including its share of the output.
#[derive(Debug)]
pub struct Budget(pub usize);

impl Budget {
    /// Spends `bytes` if that many are left. Returns whether they were.
    pub fn try_spend(&mut self, bytes: usize) -> bool {
        let fits = bytes <= self.0;
        if fits {
            self.0 -= bytes;
        }
        fits
    }
}
