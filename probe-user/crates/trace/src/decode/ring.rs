//! Joins each call in a ring buffer with its payloads, and passes them to the read path's decoder.

use std::mem::offset_of;

use anyhow::{Context as _, Result, ensure};
use bytemuck::{Pod, Zeroable as _};
use kcompat_ebpf::{Call, Payload, tag};

use super::{
    bytes::{c_string, split_pod},
    call::{Decode, Input},
    callers::Callers,
    devices::Devices,
    payloads::PendingPayloads,
};
use crate::recording::{Read, Text};

const TOO_SHORT: &str = "the eBPF program sent a record that is too short";

/// The result of one ring-buffer record.
#[derive(Debug)]
pub enum Decoded {
    /// Usually one read. A payload or a filtered call has none, and a netlink dump has several.
    Reads(Vec<Read<'static>>),
    /// The call succeeded, but its values are missing or malformed.
    ValuesMissed,
    /// A client closed `file`, perhaps with requests pending. The time is the eBPF program's.
    Closed { file: u64, time_ns: u64 },
}

/// Decodes the ring buffer of one read path.
pub struct RingDecoder {
    read_path: &'static str,
    decoder: Box<dyn Decode>,
    /// Converts the eBPF program's timestamps to Unix time.
    unix_offset_ns: i128,
    devices: Devices,
    payloads: PendingPayloads,
    /// Separate, because a call and a description can have the same key.
    caller_parts: PendingPayloads,
    callers: Callers,
}

impl RingDecoder {
    pub fn new(
        read_path: &'static str,
        decoder: Box<dyn Decode>,
        unix_offset_ns: i128,
        devices: Devices,
    ) -> Self {
        Self {
            read_path,
            decoder,
            unix_offset_ns,
            devices,
            payloads: PendingPayloads::default(),
            caller_parts: PendingPayloads::default(),
            callers: Callers::default(),
        }
    }

    pub fn decode(&mut self, record: &[u8]) -> Result<Decoded> {
        match split::<u32>(record)?.0 {
            tag::VALUES | tag::MORE_VALUES | tag::NAMES => {
                let (header, bytes) = split_payload(record)?;
                self.payloads.add(&header, bytes);
                Ok(Decoded::Reads(Vec::new()))
            }
            tag::CMDLINE | tag::CGROUP_NAME => {
                let (header, bytes) = split_payload(record)?;
                self.caller_parts.add(&header, bytes);
                Ok(Decoded::Reads(Vec::new()))
            }
            tag::CALLER => {
                let (header, bytes) = split_payload(record)?;
                let parts = self.caller_parts.take(header.start_ns, header.thread);
                self.callers.add(&header, &split(bytes)?.0, &parts);
                Ok(Decoded::Reads(Vec::new()))
            }
            tag::UMAD_CLOSED => {
                let call = whole_call(record)?;
                let (file, time_ns) = (call.object, call.start_ns);
                Ok(Decoded::Closed { file, time_ns })
            }
            _ => self.decode_call(&whole_call(record)?),
        }
    }

    /// Decodes a call that has returned.
    pub fn decode_call(&mut self, call: &Call) -> Result<Decoded> {
        ensure!(
            self.decoder.tags().contains(&call.tag),
            "the eBPF program sent a record of unknown type {}",
            call.tag
        );
        let payloads = self.payloads.take(call.start_ns, call.thread);
        let read = self.common_fields(call);
        let input = Input {
            call,
            raw_values: payloads.values.as_deref(),
            names: &payloads.names,
            devices: &mut self.devices,
        };
        let Some(mut reads) = self.decoder.decode(read, input) else {
            return Ok(Decoded::ValuesMissed);
        };
        // The eBPF program filters only the devices that it can name. One that has no name even
        // here may be a wanted one.
        let is_wanted = |name: &str| self.devices.is_wanted(name);
        reads.retain(|read| {
            read.device.as_deref().is_none_or(is_wanted)
                || read.target_device.as_deref().is_some_and(is_wanted)
        });
        Ok(Decoded::Reads(reads))
    }

    /// Decodes `call` after a record for each of its `payloads`, given as tag and bytes.
    pub fn replay(&mut self, call: &Call, payloads: &[(u32, &[u8])]) -> Result<Decoded> {
        for &(tag, bytes) in payloads {
            let header = Payload {
                tag,
                len: bytes.len().try_into()?,
                thread: call.thread,
                start_ns: call.start_ns,
            };
            self.decode(&[bytemuck::bytes_of(&header), bytes].concat())?;
        }
        self.decode(bytemuck::bytes_of(call))
    }

    fn common_fields(&mut self, call: &Call) -> Read<'static> {
        let time_ns = u64::try_from(i128::from(call.start_ns) + self.unix_offset_ns).unwrap_or(0);
        let mut read = Read {
            probe: self.read_path.into(),
            time_ns: Some(time_ns),
            error: (call.result < 0).then(|| errno_name(call.result.saturating_neg())),
            device: (call.device[0] != 0).then(|| c_string(&call.device).into()),
            port: u32::try_from(call.port).ok().filter(|&port| port != 0),
            ..Read::default()
        };
        if !self.decoder.has_caller(call) {
            return read;
        }
        if read.device.is_none()
            && let Some(file) = self.devices.file(call.device_number)
        {
            read.device = Some(file.device.clone().into());
            read.port = file.port;
        }
        read.duration_ns = Some(call.end_ns.saturating_sub(call.start_ns));
        read.pid = Some((call.thread >> 32) as u32);
        read.tid = Some(call.thread as u32);
        read.cgroup_id = Some(call.cgroup_id);
        read.comm = Some(c_string(&call.comm).into());
        read.process = self.callers.of(call);
        read
    }
}

fn split<T: Pod>(record: &[u8]) -> Result<(T, &[u8])> {
    split_pod(record).context(TOO_SHORT)
}

/// Returns the call in `record`, with zeros for the fields that the eBPF program left off.
fn whole_call(record: &[u8]) -> Result<Call> {
    ensure!(record.len() >= offset_of!(Call, device), TOO_SHORT);
    let (mut call, len) = (Call::zeroed(), record.len().min(size_of::<Call>()));
    bytemuck::bytes_of_mut(&mut call)[..len].copy_from_slice(&record[..len]);
    Ok(call)
}

fn split_payload(record: &[u8]) -> Result<(Payload, &[u8])> {
    let (header, rest) = split::<Payload>(record)?;
    Ok((header, rest.get(..header.len as usize).context(TOO_SHORT)?))
}

/// Returns the errno's name, or its number if it has none.
fn errno_name(number: i32) -> Text<'static> {
    #[cfg(target_os = "linux")]
    use nix::errno::Errno;

    match number {
        // From the kernel's `include/linux/errno.h`. Drivers let these escape to user space.
        512 => "ERESTARTSYS".into(),
        524 => "ENOTSUPP".into(),
        #[cfg(target_os = "linux")]
        _ if Errno::from_raw(number) != Errno::UnknownErrno => {
            format!("{:?}", Errno::from_raw(number)).into()
        }
        _ => number.to_string().into(),
    }
}
