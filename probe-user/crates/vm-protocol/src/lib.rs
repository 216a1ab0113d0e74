//! The protocol between the host and a guest's init. Both sides link this crate.
//!
//! Messages travel through two ring buffers in memory that QEMU shares with the guest as an
//! ivshmem device, which needs no driver. That device has no interrupt, so one side wakes the other
//! by writing [`DOORBELL`] to the serial console. A doorbell carries no data: a spurious one is
//! harmless, and a lost one costs at most [`POLL_INTERVAL`].
//!
//! The init is embedded in the host's binary, so the protocol has no versions.

#![warn(missing_docs)]

mod channel;
mod message;

use std::time::Duration;

pub use self::channel::{Channel, ChannelError, SHARED_MEMORY_SIZE};
pub use self::message::{CHUNK_SIZE, Command, Reply, Request, Stream};

/// The byte on the serial console that wakes the other side: ASCII ACK, which is not in text.
pub const DOORBELL: u8 = 0x06;

/// The longest that either side sleeps before it looks at the channel again.
pub const POLL_INTERVAL: Duration = Duration::from_millis(100);
