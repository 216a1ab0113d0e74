//! What `read` gives for a perf event, as `perf_event_open(2)` describes it.

use super::words;
use crate::runtime::{Counter, Read};

const TIME_ENABLED: u64 = 1 << 0;
const TIME_RUNNING: u64 = 1 << 1;
const ID: u64 = 1 << 2;
const GROUP: u64 = 1 << 3;
const LOST: u64 = 1 << 4;

/// `None` if `bytes` are not what `format` promises, as with a bit that is newer than this code.
pub fn decode(mut read: Read, format: u64, bytes: &[u8], names: Vec<String>) -> Option<Read> {
    read.read_format = Some(format);
    // An event in the error state reads as empty.
    if bytes.is_empty() {
        return Some(read);
    }
    let mut words = words(bytes);
    let mut next_if = |is_there: bool| {
        if is_there {
            words.next().map(Some)
        } else {
            Some(None)
        }
    };
    let has = |bit: u64| format & bit != 0;

    let first = next_if(true)??;
    read.time_enabled = next_if(has(TIME_ENABLED))?;
    read.time_running = next_if(has(TIME_RUNNING))?;
    let count = if has(GROUP) { first } else { 1 };
    // The group was walked after the read. If it has changed since, no name is certain.
    let mut names = (names.len() as u64 == count)
        .then_some(names)
        .into_iter()
        .flatten();
    read.counters
        .reserve_exact(count.min(bytes.len() as u64 / 8) as usize);
    for index in 0..count {
        let value = next_if(has(GROUP))?.unwrap_or(first);
        let times = read.time_enabled.zip(read.time_running);
        read.counters.push(Counter {
            id: next_if(has(ID))?,
            lost: next_if(has(LOST))?,
            scaled: times.map(|(enabled, running)| scale(value, enabled, running)),
            ..Counter::new(names.next().unwrap_or_else(|| index.to_string()), value)
        });
    }
    next_if(true).is_none().then_some(read)
}

fn scale(value: u64, enabled: u64, running: u64) -> Option<u64> {
    let scaled = (u128::from(value) * u128::from(enabled)).checked_div(running.into())?;
    scaled.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::ReadPath;

    fn counters(format: u64, words: &[u64], names: &[&str]) -> Option<Vec<Counter>> {
        let names = names.iter().map(|&name| name.to_owned()).collect();
        let bytes = bytemuck::cast_slice(words);
        Some(decode(Read::new(ReadPath::Perf, 0), format, bytes, names)?.counters)
    }

    #[test]
    fn a_multiplexed_value_is_scaled_and_one_that_never_ran_is_not() {
        let scaled = |words: [u64; 3]| {
            let counter = counters(3, &words, &["cycles"]).unwrap().remove(0);
            assert_eq!(counter.value, words[0]);
            counter.scaled.unwrap()
        };
        assert_eq!(scaled([1000, 200, 100]), Some(2000));
        assert_eq!(scaled([1000, 200, 0]), None);
        assert_eq!(scaled([u64::MAX, 1 << 40, 1 << 40]), Some(u64::MAX));
    }

    #[test]
    fn a_group_that_changed_gets_numbers_and_not_wrong_names() {
        let found = counters(GROUP, &[2, 10, 20], &["cycles"]).unwrap();
        assert_eq!(found, [Counter::new("0", 10), Counter::new("1", 20)]);
    }

    #[test]
    fn bytes_that_do_not_fit_the_format_give_nothing() {
        assert_eq!(counters(GROUP, &[u64::MAX, 10], &[]), None);
        assert_eq!(counters(1 << 5, &[10, 20], &["cycles"]), None);
    }
}
