//! The interface between the writer of a recording and its files.

use std::{io, time::Duration};

/// Holds recordings, each of which runs from a `start` line to the next.
pub trait Store {
    /// Returns how long reads may wait to be written.
    fn delay(&self) -> Duration;

    /// Returns about how many bytes of lines to append at a time.
    fn chunk_bytes(&self) -> usize;

    /// Whether the current recording is to be ended, and another begun.
    fn is_full(&self) -> bool;

    /// Whether the current recording's file has been truncated, removed or never been opened.
    fn is_gone(&self) -> bool;

    /// Makes way for a new recording.
    fn begin(&mut self) -> io::Result<()>;

    /// Adds all of `lines`, or none. With `is_precious`, they may be worth syncing to the disk.
    fn append(&mut self, lines: &[u8], is_precious: bool) -> io::Result<()>;
}
