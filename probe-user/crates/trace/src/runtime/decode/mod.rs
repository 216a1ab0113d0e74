//! From the ring's bytes to reads. Each format that the program copies has a file here.

mod devices;
mod mad;
mod netlink;
mod parts;
mod perf;
mod perf_names;
mod sysfs;
mod uverbs;

use anyhow::{Context as _, Result, bail};
use bytemuck::Pod;
use kcompat_ebpf::{Call, Payload, state, tag};
use nix::errno::Errno;

use self::{devices::Devices, parts::Parts, perf_names::EventNames};
use super::{Read, clock::Clock};
use crate::plan::ReadPath;

/// What one record of the ring came to.
#[derive(Debug)]
pub enum Decoded {
    /// A call's reads: one, but for a dump of bound counters and for what the filter drops.
    Reads(Vec<Read>),
    /// A call that succeeded, and whose values are not here or make no sense.
    ValuesMissed,
    /// A umad client closed its file.
    Closed { file: u64, time_ns: u64 },
}

/// Joins each call of one probe with its parts.
#[derive(Debug)]
pub struct Decoder {
    probe: ReadPath,
    clock: Clock,
    /// The program filters only the devices that it can name.
    wanted_devices: Vec<String>,
    parts: Parts,
    devices: Devices,
    event_names: EventNames,
}

impl Decoder {
    pub fn new(probe: ReadPath, clock: Clock, wanted_devices: Vec<String>) -> Self {
        Self {
            probe,
            clock,
            wanted_devices,
            parts: Parts::default(),
            devices: Devices::default(),
            event_names: EventNames::default(),
        }
    }

    pub fn decode(&mut self, record: &[u8]) -> Result<Decoded> {
        match take::<u32>(record)?.0 {
            tag::VALUES | tag::NAMES => {
                let (part, rest) = take::<Payload>(record)?;
                let bytes = rest.get(..part.len as usize).context(SHORT)?;
                self.parts.hold(&part, bytes);
                Ok(Decoded::Reads(Vec::new()))
            }
            _ => self.complete(&take(record)?.0),
        }
    }

    /// The reads of a call that has returned.
    pub fn complete(&mut self, call: &Call) -> Result<Decoded> {
        let held = self.parts.claim(call);
        let read = self.common_fields(call);
        // The driver can succeed and the copy to the reader still fail.
        let values = held.values.as_deref();
        let got = if call.result < 0 {
            Some(&[][..])
        } else {
            values
        };
        let one = |read| vec![read];
        let reads = match call.tag {
            tag::UMAD_CLOSED => {
                let (file, time_ns) = (call.object, call.start_ns);
                return Ok(Decoded::Closed { file, time_ns });
            }
            tag::MAD_WIRE if self.is_echo(call) => Some(Vec::new()),
            tag::UVERBS => got.map(|got| one(uverbs::decode(read, call, got, &held.names))),
            tag::HWSTATS_SYSFS | tag::MAD_SYSFS => sysfs::decode(read, call, values).map(one),
            tag::HWSTATS_NETLINK | tag::HWSTATS_DUMP => {
                got.and_then(|got| netlink::decode(read, got))
            }
            tag::MAD_UMAD | tag::MAD_WIRE => {
                got.and_then(|got| mad::decode(read, call, got).map(one))
            }
            tag::PERF => {
                let names = self.event_names.of(&held.names);
                got.and_then(|got| perf::decode(read, call.detail, got, names).map(one))
            }
            other => bail!("the eBPF program sent a record of unknown type {other}"),
        };
        Ok(reads.map_or(Decoded::ValuesMissed, |mut reads| {
            reads.retain(|read| self.wants(read.device.as_ref()));
            Decoded::Reads(reads)
        }))
    }

    /// Decodes a call that is followed by the bytes of both its parts, and says if it gave a read.
    pub fn replay(&mut self, bytes: &[u8]) -> bool {
        let Ok((call, rest)) = take::<Call>(bytes) else {
            return false;
        };
        for tag in [tag::VALUES, tag::NAMES] {
            let (thread, start_ns) = (call.thread, call.start_ns);
            self.parts.hold(
                &Payload {
                    tag,
                    len: 0,
                    thread,
                    start_ns,
                },
                rest,
            );
        }
        matches!(self.complete(&call), Ok(Decoded::Reads(reads)) if !reads.is_empty())
    }

    fn common_fields(&mut self, call: &Call) -> Read {
        let mut read = Read::new(self.probe, self.clock.unix_ns(call.start_ns));
        read.error = (call.result < 0).then(|| errno_name(call.result.saturating_neg()));
        read.device = (call.device[0] != 0).then(|| text(&call.device));
        read.port = u32::try_from(call.port).ok().filter(|&port| port != 0);
        if call.tag == tag::MAD_WIRE {
            return read;
        }
        if read.device.is_none()
            && let Some(file) = self.devices.file(call.device_number)
        {
            (read.device, read.port) = (Some(file.device.clone()), file.port);
        }
        read.duration_ns = Some(call.end_ns.saturating_sub(call.start_ns));
        (read.pid, read.tid) = (Some((call.thread >> 32) as u32), Some(call.thread as u32));
        (read.cgroup_id, read.comm) = (Some(call.cgroup_id), Some(text(&call.comm)));
        read
    }

    /// Whether this request from the wire is one that a client here sent, and gets a record for.
    /// Ids are only unique to a sender, so the LID has to agree as well.
    fn is_echo(&mut self, call: &Call) -> bool {
        let sender = self.devices.file(call.device_number).cloned();
        call.state & state::LOCAL_SENDER != 0
            && sender
                .is_some_and(|file| file.has_lid(call.mad.lid) && self.wants(Some(&file.device)))
    }

    /// A device with no name may be the one.
    fn wants(&self, device: Option<&String>) -> bool {
        self.wanted_devices.is_empty()
            || device.is_none_or(|device| self.wanted_devices.contains(device))
    }
}

const SHORT: &str = "the eBPF program sent a record that is too short";

fn take<T: Pod>(bytes: &[u8]) -> Result<(T, &[u8])> {
    let (value, rest) = bytes.split_at_checked(size_of::<T>()).context(SHORT)?;
    Ok((bytemuck::pod_read_unaligned(value), rest))
}

/// The whole `u64` in `bytes`.
fn words(bytes: &[u8]) -> impl ExactSizeIterator<Item = u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes)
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

    fn decoder() -> Decoder {
        Decoder::new(ReadPath::Uverbs, Clock::default(), Vec::new())
    }

    fn values(thread: u64, start_ns: u64, values: &[u64]) -> Vec<u8> {
        let header = Payload {
            tag: tag::VALUES,
            len: size_of_val(values) as u32,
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
            tag: tag::UVERBS,
            thread,
            start_ns,
            result,
            ..Call::zeroed()
        };
        let Decoded::Reads(mut reads) = decoder.decode(bytes_of(&call)).unwrap() else {
            return None;
        };
        let read = reads.pop().unwrap();
        Some((read.error, read.counters.iter().map(|c| c.value).collect()))
    }

    #[test]
    fn values_go_to_their_own_call_and_no_other() {
        let mut decoder = decoder();
        for record in [
            values(1, 10, &[7, u64::MAX]),
            values(2, 11, &[8]),
            values(3, 12, &[9]),
        ] {
            decoder.decode(&record).unwrap();
        }
        let failed = (Some("EFAULT".into()), vec![]);
        assert_eq!(call(&mut decoder, 2, 11, -14), Some(failed));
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
    fn a_short_record_is_an_error() {
        assert!(decoder().decode(&values(1, 1, &[1, 2, 3])[..32]).is_err());
    }
}
