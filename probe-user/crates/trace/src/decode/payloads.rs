//! Holds payloads until their call's record arrives.

use std::collections::BTreeMap;

use kcompat_ebpf::{Payload, tag};

/// A payload is never claimed if its call's record did not fit in the ring buffer. Above this
/// total, the oldest are dropped.
const MAX_BYTES: usize = 32 << 20;
/// The approximate overhead of one entry.
const ENTRY_BYTES: usize = 256;

/// The payloads of one call. Those of a caller are its command line and its cgroup's path.
#[derive(Debug, Default)]
pub struct CallPayloads {
    pub values: Option<Vec<u8>>,
    pub names: Vec<u8>,
}

impl CallPayloads {
    fn size(&self) -> usize {
        ENTRY_BYTES + self.values.as_ref().map_or(0, Vec::len) + self.names.len()
    }
}

#[derive(Debug, Default)]
pub struct PendingPayloads {
    /// By the call's start time, then its thread.
    calls: BTreeMap<(u64, u64), CallPayloads>,
    size: usize,
}

impl PendingPayloads {
    pub fn add(&mut self, header: &Payload, bytes: &[u8]) {
        while self.size > MAX_BYTES
            && let Some((_, oldest)) = self.calls.pop_first()
        {
            self.size -= oldest.size();
        }
        let entry = self.calls.entry((header.start_ns, header.thread));
        let payloads = (entry.and_modify(|payloads| self.size -= payloads.size())).or_default();
        match header.tag {
            tag::VALUES | tag::CMDLINE => payloads.values = Some(bytes.to_vec()),
            tag::MORE_VALUES => payloads
                .values
                .get_or_insert_default()
                .extend_from_slice(bytes),
            tag::CGROUP_NAME => {
                let name = bytes.iter().take_while(|&&byte| byte != 0);
                payloads.names.splice(..0, b"/".iter().chain(name).copied());
            }
            _ => payloads.names.extend_from_slice(bytes),
        }
        self.size += payloads.size();
    }

    /// Removes and returns the payloads of one call.
    pub fn take(&mut self, start_ns: u64, thread: u64) -> CallPayloads {
        let payloads = self.calls.remove(&(start_ns, thread));
        self.size -= payloads.as_ref().map_or(0, CallPayloads::size);
        payloads.unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_unclaimed_payloads_are_dropped() {
        let mut pending = PendingPayloads::default();
        for start_ns in 0..2000 {
            let header = Payload {
                tag: tag::VALUES,
                len: 0,
                thread: 1,
                start_ns,
            };
            pending.add(&header, &[0; 60_000]);
        }
        assert!(pending.calls.len() * 60_000 <= MAX_BYTES + 60_000);
        assert!(pending.take(1999, 1).values.is_some());
        assert!(pending.take(0, 1).values.is_none());
    }
}
