//! The trait that each read path implements to decode its calls.

use kcompat_ebpf::{Call, state};

use super::devices::Devices;
use crate::recording::Read;

/// Decodes the calls of one read path.
pub trait Decode: Send {
    /// Returns the values of [`Call::tag`] that the read path's eBPF programs send.
    fn tags(&self) -> &'static [u32];

    /// Whether the thread in `call` is the reader. If not, the read has no caller and no duration.
    fn has_caller(&self, _call: &Call) -> bool {
        true
    }

    /// Returns the call's reads, built from `read`, which has the fields common to all read paths.
    /// Returns `None` if the values are missing or malformed, which counts as a loss.
    fn decode(&mut self, read: Read<'static>, input: Input<'_>) -> Option<Vec<Read<'static>>>;
}

/// A completed call and its payloads.
pub struct Input<'a> {
    pub call: &'a Call,
    /// The `VALUES` payload, which a failed call may have too.
    pub raw_values: Option<&'a [u8]>,
    /// The `NAMES` payloads, concatenated.
    pub names: &'a [u8],
    pub devices: &'a mut Devices,
}

impl<'a> Input<'a> {
    /// Returns the bytes that the reader got. They are empty if the call failed, even if values
    /// were captured: the driver can succeed and the copy to user space still fail.
    pub fn values(&self) -> Option<&'a [u8]> {
        if self.call.result < 0 {
            Some(&[])
        } else {
            self.raw_values
        }
    }

    /// Returns [`Call::detail`] if the eBPF program has marked it as set.
    pub fn detail(&self) -> Option<u64> {
        (self.call.state & state::HAS_DETAIL != 0).then_some(self.call.detail)
    }
}
