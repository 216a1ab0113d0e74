//! Decodes `ibv_read_counters`, which returns an array of 64-bit slots.

use kcompat_ebpf::tag;

use crate::{
    decode::{
        bytes::array_of,
        call::{Decode, Input},
    },
    recording::{Counter, Read},
};

/// Indexed by `enum ib_counters_description`.
const DESCRIPTIONS: [&str; 2] = ["packets", "bytes"];

pub struct Decoder;

impl Decode for Decoder {
    fn tags(&self) -> &'static [u32] {
        &[tag::UVERBS]
    }

    fn decode(&mut self, mut read: Read<'static>, input: Input<'_>) -> Option<Vec<Read<'static>>> {
        read.flags = input.detail();
        read.counters = (array_of(input.values()?).enumerate())
            .map(|(slot, value)| Counter::new(slot.to_string(), value))
            .collect();
        // Only mlx5 describes its slots, as an array of `struct mlx5_ib_flow_counters_desc`.
        for [description, slot] in array_of::<[u32; 2]>(input.names) {
            if let Some(counter) = read.counters.get_mut(slot as usize)
                && let Some(&name) = DESCRIPTIONS.get(description as usize)
            {
                // The driver adds up all that it is asked to count in one slot.
                counter.name = match counter.slot.replace(slot.into()) {
                    Some(_) => format!("{}+{name}", counter.name).into(),
                    None => name.into(),
                };
            }
        }
        Some(vec![read])
    }
}
