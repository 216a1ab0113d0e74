//! The parts that wait for their calls.

use std::collections::BTreeMap;

use kcompat_ebpf::{Call, Payload, tag};

/// Parts whose call found the ring full are never claimed. Dropping the oldest bounds them.
const MAX_BYTES: usize = 32 << 20;
/// About what an entry takes beside its bytes.
const ENTRY_BYTES: usize = 256;

/// The parts of one call.
#[derive(Debug, Default)]
pub struct Held {
    pub values: Option<Vec<u8>>,
    pub names: Vec<u8>,
}

impl Held {
    fn weight(&self) -> usize {
        ENTRY_BYTES + self.values.as_ref().map_or(0, Vec::len) + self.names.len()
    }
}

#[derive(Debug, Default)]
pub struct Parts {
    /// By the call's start, then its thread.
    held: BTreeMap<(u64, u64), Held>,
    weight: usize,
}

impl Parts {
    pub fn hold(&mut self, part: &Payload, bytes: &[u8]) {
        while self.weight > MAX_BYTES
            && let Some((_, oldest)) = self.held.pop_first()
        {
            self.weight -= oldest.weight();
        }
        let held = self
            .held
            .entry((part.start_ns, part.thread))
            .or_insert_with(|| {
                self.weight += ENTRY_BYTES;
                Held::default()
            });
        self.weight -= held.weight();
        match part.tag {
            tag::VALUES => held.values = Some(bytes.to_vec()),
            _ => held.names.extend_from_slice(bytes),
        }
        self.weight += held.weight();
    }

    pub fn claim(&mut self, call: &Call) -> Held {
        self.take((call.start_ns, call.thread))
    }

    fn take(&mut self, key: (u64, u64)) -> Held {
        let held = self.held.remove(&key);
        self.weight -= held.as_ref().map_or(0, Held::weight);
        held.unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unclaimed_parts_are_bounded_and_the_newest_stay() {
        let mut parts = Parts::default();
        for start_ns in 0..2000 {
            let part = Payload {
                tag: tag::VALUES,
                len: 0,
                thread: 1,
                start_ns,
            };
            parts.hold(&part, &[0; 60_000]);
        }
        assert!(parts.held.len() * 60_000 <= MAX_BYTES + 60_000);
        assert!(parts.take((1999, 1)).values.is_some());
        assert!(parts.take((0, 1)).values.is_none());
    }
}
