//! The user's choices for one trace.

use crate::{outcome::Selection, recording::Filter};

/// What to trace, and for how long.
#[derive(Clone, Debug)]
pub struct Settings {
    pub selection: Selection,
    pub filter: Filter,
    /// The size of each read path's ring buffer. It is rounded up to a power of two.
    pub ring_bytes: u32,
    /// The maximum number of reads and resets to record.
    pub count: Option<u64>,
}
