//! Decodes `struct read_format`, as `perf_event_open(2)` describes it.

use kcompat_ebpf::{PerfEvent, tag};

use super::names::EventNames;
use crate::{
    decode::{
        bytes::array_of,
        call::{Decode, Input},
    },
    recording::{Counter, Read},
};

// The bits of `read_format`.
const TIME_ENABLED: u64 = 1 << 0;
const TIME_RUNNING: u64 = 1 << 1;
const ID: u64 = 1 << 2;
const GROUP: u64 = 1 << 3;
const LOST: u64 = 1 << 4;

#[derive(Default)]
pub struct Decoder {
    names: EventNames,
}

impl Decode for Decoder {
    fn tags(&self) -> &'static [u32] {
        &[tag::PERF]
    }

    fn decode(&mut self, mut read: Read<'static>, input: Input<'_>) -> Option<Vec<Read<'static>>> {
        let (format, bytes) = (input.call.detail, input.values()?);
        read.read_format = Some(format);
        // An event in the error state reads as empty.
        if bytes.is_empty() {
            let events = array_of(input.names);
            read.unavailable = events.map(|event| self.names.name(event).into()).collect();
            return Some(vec![read]);
        }
        let mut words = array_of::<u64>(bytes);
        let first = words.next()?;
        // Takes a word if `format` has `bit`. The outer `None` means that the bytes ran out.
        let mut take_if = |bit: u64| match format & bit {
            0 => Some(None),
            _ => words.next().map(Some),
        };
        read.time_enabled = take_if(TIME_ENABLED)?;
        read.time_running = take_if(TIME_RUNNING)?;
        let times = read.time_enabled.zip(read.time_running);

        let count = if format & GROUP != 0 { first } else { 1 };
        // The group was walked after the read. If its size has changed since, no name is certain.
        let events = array_of::<PerfEvent>(input.names);
        let mut events = (events.len() as u64 == count).then_some(events);
        (read.counters).reserve_exact(count.min(bytes.len() as u64 / 8) as usize);
        for index in 0..count {
            let value = take_if(GROUP)?.unwrap_or(first);
            let event = events.as_mut().and_then(Iterator::next);
            let name = match event {
                Some(event) => self.names.name(event),
                None => index.to_string().into(),
            };
            read.counters.push(Counter {
                event_id: event.map(|event| event.id),
                cpu: event.and_then(|event| event.cpu.try_into().ok()),
                id: take_if(ID)?,
                lost: take_if(LOST)?,
                scaled: times.map(|(enabled, running)| scale(value, enabled, running)),
                ..Counter::new(name, value)
            });
        }
        // Words are left over if `format` has a bit that is newer than this code.
        words.next().is_none().then(|| vec![read])
    }
}

/// Extrapolates a multiplexed event's value to the whole time that the event was enabled.
fn scale(value: u64, enabled: u64, running: u64) -> Option<u64> {
    let scaled = (u128::from(value) * u128::from(enabled)).checked_div(running.into())?;
    scaled.try_into().ok()
}
