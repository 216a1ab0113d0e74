//! The slots of `ibv_read_counters`.

use kcompat_ebpf::{Call, state};

use super::words;
use crate::runtime::{Counter, Read};

/// By `enum ib_counters_description`.
const DESCRIPTIONS: [&str; 2] = ["packets", "bytes"];

/// `descriptions` is mlx5's list of what it adds to which slot, if it is mlx5.
pub fn decode(mut read: Read, call: &Call, values: &[u8], descriptions: &[u8]) -> Read {
    read.flags = (call.state & state::HAS_DETAIL != 0).then_some(call.detail);
    let numbered = |(slot, value): (usize, u64)| Counter::new(slot.to_string(), value);
    read.counters = words(values).enumerate().map(numbered).collect();
    for pair in descriptions.as_chunks::<8>().0 {
        let [description, slot] = bytemuck::cast::<_, [u32; 2]>(*pair).map(|one| one as usize);
        if let Some((counter, name)) = read
            .counters
            .get_mut(slot)
            .zip(DESCRIPTIONS.get(description))
        {
            counter.name = match counter.slot.replace(slot) {
                Some(_) => format!("{}+{name}", counter.name),
                None => (*name).to_owned(),
            };
        }
    }
    read
}
