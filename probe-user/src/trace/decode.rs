//! From the ring's bytes to reads.

use std::{
    collections::HashMap,
    fs,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, bail};
use bytemuck::Pod;
use kcompat_ebpf::{Call, MAX_CALLS, ValuesHeader, state, tag};
use nix::errno::Errno;

use super::{Counter, Read, clock::Clock};
use crate::plan::Probe;

/// How long a name from sysfs is trusted. Devices can be renamed.
const NAME_LIFE: Duration = Duration::from_secs(1);

/// What one record of the ring came to.
#[derive(Debug)]
pub enum Decoded {
    Read(Box<Read>),
    /// A call that succeeded, and whose values are not here.
    ValuesMissed,
    /// Values, which wait for their call.
    Pending,
}

/// Joins each call with its values.
#[derive(Debug, Default)]
pub struct Decoder {
    clock: Clock,
    /// By thread: the call's start, and its values.
    pending: HashMap<u64, (u64, Vec<u64>)>,
    names: HashMap<u32, (Instant, Option<String>)>,
}

impl Decoder {
    pub fn new(clock: Clock) -> Self {
        Self {
            clock,
            ..Self::default()
        }
    }

    pub fn decode(&mut self, record: &[u8]) -> Result<Decoded> {
        match take::<u32>(record)?.0 {
            tag::VALUES => self.hold(record).map(|()| Decoded::Pending),
            tag::UVERBS_READ => Ok(self.complete(&take(record)?.0)),
            other => bail!("the eBPF program sent a record of unknown type {other}"),
        }
    }

    fn hold(&mut self, record: &[u8]) -> Result<()> {
        let (header, rest) = take::<ValuesHeader>(record)?;
        let values = rest
            .as_chunks()
            .0
            .get(..header.count as usize)
            .context(SHORT)?;
        // Values whose call found the ring full are never claimed. Dropping the oldest bounds them.
        if self.pending.len() >= MAX_CALLS as usize {
            let mut starts: Vec<_> = self.pending.values().map(|&(start, _)| start).collect();
            let (_, &mut median, _) = starts.select_nth_unstable(self.pending.len() / 2);
            self.pending.retain(|_, &mut (start, _)| start > median);
        }
        let values = values.iter().copied().map(u64::from_ne_bytes).collect();
        self.pending
            .insert(header.thread, (header.start_ns, values));
        Ok(())
    }

    fn complete(&mut self, call: &Call) -> Decoded {
        let held = self
            .pending
            .remove(&call.thread)
            .filter(|&(start, _)| start == call.start_ns);
        let values = match held {
            // The driver can succeed and the copy to the reader still fail.
            _ if call.result < 0 => Vec::new(),
            Some((_, values)) => values,
            None => return Decoded::ValuesMissed,
        };
        let counter = |(slot, value): (usize, u64)| Counter {
            name: slot.to_string(),
            value,
        };
        let device = Some(text(&call.device)).filter(|name| !name.is_empty());
        Decoded::Read(Box::new(Read {
            probe: Probe::Uverbs,
            time_ns: self.clock.unix_ns(call.start_ns),
            duration_ns: call.end_ns.saturating_sub(call.start_ns),
            pid: Some((call.thread >> 32) as u32),
            tid: Some(call.thread as u32),
            cgroup_id: Some(call.cgroup_id),
            comm: Some(text(&call.comm)),
            device: device.or_else(|| self.device_name(call.device_number)),
            port: None,
            error: (call.result < 0).then(|| errno_name(call.result.saturating_neg())),
            flags: (call.state & state::HAS_FLAGS != 0).then_some(call.flags),
            counters: values.into_iter().enumerate().map(counter).collect(),
        }))
    }

    fn device_name(&mut self, number: u32) -> Option<String> {
        if self
            .names
            .get(&number)
            .is_none_or(|(asked, _)| asked.elapsed() > NAME_LIFE)
        {
            // Inside the kernel, the minor number is the low 20 bits.
            let name = fs::read_to_string(format!(
                "/sys/dev/char/{}:{}/ibdev",
                number >> 20,
                number & 0xf_ffff
            ));
            self.names.insert(
                number,
                (
                    Instant::now(),
                    name.ok().map(|name| name.trim_end().to_owned()),
                ),
            );
        }
        self.names.get(&number)?.1.clone()
    }
}

const SHORT: &str = "the eBPF program sent a record that is too short";

fn take<T: Pod>(bytes: &[u8]) -> Result<(T, &[u8])> {
    let (value, rest) = bytes.split_at_checked(size_of::<T>()).context(SHORT)?;
    Ok((bytemuck::pod_read_unaligned(value), rest))
}

fn text(field: &[u8]) -> String {
    String::from_utf8_lossy(field.split(|&byte| byte == 0).next().unwrap_or(field)).into_owned()
}

/// The errno's name, or its number if it has none.
fn errno_name(number: i32) -> String {
    match (Errno::from_raw(number), number) {
        // From the kernel's `include/linux/errno.h`. Drivers let these escape.
        (_, 512) => "ERESTARTSYS".to_owned(),
        (_, 524) => "ENOTSUPP".to_owned(),
        (Errno::UnknownErrno, _) => number.to_string(),
        (known, _) => format!("{known:?}"),
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::{Zeroable as _, bytes_of, cast_slice};

    use super::*;

    fn values(thread: u64, start_ns: u64, values: &[u64]) -> Vec<u8> {
        let header = ValuesHeader {
            tag: tag::VALUES,
            count: values.len() as u32,
            thread,
            start_ns,
        };
        [bytes_of(&header), cast_slice(values), &[0xff; 16]].concat()
    }

    fn call(
        decoder: &mut Decoder,
        thread: u64,
        start_ns: u64,
        result: i32,
    ) -> Option<(Option<String>, Vec<u64>)> {
        let call = Call {
            tag: tag::UVERBS_READ,
            thread,
            start_ns,
            result,
            ..Call::zeroed()
        };
        match decoder.decode(bytes_of(&call)).unwrap() {
            Decoded::Read(read) => Some((
                read.error,
                read.counters.iter().map(|counter| counter.value).collect(),
            )),
            _ => None,
        }
    }

    #[test]
    fn values_go_to_their_own_call_and_no_other() {
        let mut decoder = Decoder::default();
        for record in [
            values(1, 10, &[7, u64::MAX]),
            values(2, 11, &[8]),
            values(3, 12, &[9]),
        ] {
            decoder.decode(&record).unwrap();
        }
        assert_eq!(
            call(&mut decoder, 2, 11, -14),
            Some((Some("EFAULT".into()), vec![]))
        );
        assert_eq!(
            call(&mut decoder, 1, 10, 0),
            Some((None, vec![7, u64::MAX]))
        );
        assert_eq!(
            call(&mut decoder, 3, 99, 0),
            None,
            "a later call of the same thread"
        );
    }

    #[test]
    fn unclaimed_values_are_bounded() {
        let mut decoder = Decoder::default();
        let last = 3 * u64::from(MAX_CALLS);
        for thread in 0..=last {
            decoder.decode(&values(thread, thread, &[thread])).unwrap();
        }
        assert!(decoder.pending.len() <= MAX_CALLS as usize);
        assert_eq!(call(&mut decoder, last, last, 0), Some((None, vec![last])));
    }

    #[test]
    fn a_short_record_is_an_error() {
        assert!(
            Decoder::default()
                .decode(&values(1, 1, &[1, 2, 3])[..32])
                .is_err()
        );
    }
}
