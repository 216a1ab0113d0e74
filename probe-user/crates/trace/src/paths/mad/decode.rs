//! Decodes PMA requests with their responses, and the files in `counters/`.

use kcompat_ebpf::{Call, MAD_LEN, MadRequest, state, tag};

use super::counters;
use crate::{
    decode::call::{Decode, Input},
    paths::sysfs,
    recording::{Attribute, Read, Text, Via},
};

// Byte offsets in a MAD.
const STATUS: usize = 4;
const DATA: usize = 64;
/// CounterSelect2 of PortCountersExtended.
const EXTENDED_SELECT2: usize = DATA + 4;

pub struct Decoder;

impl Decode for Decoder {
    fn tags(&self) -> &'static [u32] {
        &[tag::MAD_SYSFS, tag::MAD_UMAD, tag::MAD_WIRE]
    }

    /// A kernel worker answers the requests from the wire.
    fn has_caller(&self, call: &Call) -> bool {
        call.tag != tag::MAD_WIRE
    }

    fn decode(
        &mut self,
        mut read: Read<'static>,
        mut input: Input<'_>,
    ) -> Option<Vec<Read<'static>>> {
        let request = input.call.mad;
        let attribute = match request.attribute {
            MadRequest::PORT_COUNTERS => Some(Attribute::PortCounters),
            MadRequest::EXTENDED => Some(Attribute::PortCountersExtended),
            _ => None,
        };
        read.attribute = attribute.map(Text::name_of);
        match input.call.tag {
            tag::MAD_SYSFS => {
                let counter = |file: &str, value| counters::from_file(attribute, file, value);
                return Some(vec![sysfs::decode(read, &input, counter)?]);
            }
            tag::MAD_WIRE => {
                if is_recorded_through_umad(&mut input) {
                    return Some(Vec::new());
                }
                read.via = Some(Text::name_of(Via::Wire));
                read.source_lid = Some(request.lid).filter(|&lid| lid != 0);
            }
            _ => {
                read.via = Some(Text::name_of(Via::Umad));
                read.target_lid = Some(request.lid);
                let (file, arrived) = (
                    input.call.device_number,
                    input.call.state & state::ANSWERED_LOCALLY != 0,
                );
                if let Some(target) = input.devices.port_with_lid(file, request.lid, arrived) {
                    read.target_device = Some(target.device.into());
                    read.target_port = target.port;
                }
            }
        }
        Some(vec![with_response(
            read,
            request,
            attribute?,
            input.values()?,
        )?])
    }
}

/// Whether a request from the wire was sent by a local umad client, which has its own record.
/// Transaction ids are unique only for one sender, so a LID has to match too.
fn is_recorded_through_umad(input: &mut Input<'_>) -> bool {
    let (call, devices) = (input.call, &mut *input.devices);
    if call.state & state::LOCAL_SENDER == 0 {
        return false;
    }
    let Some(sender) = devices.file(call.device_number).cloned() else {
        return false;
    };
    let asked_this_host =
        (devices.port_with_lid(call.device_number, call.detail as u16, true)).is_some();
    match call.mad.lid {
        0 => asked_this_host,
        source => sender.has_lid(source) && (asked_this_host || devices.is_wanted(&sender.device)),
    }
}

/// Adds the content of `response`, which is empty if the call failed.
///
/// The selectors come from the request, because some drivers leave them out of the response.
fn with_response(
    mut read: Read<'static>,
    request: MadRequest,
    attribute: Attribute,
    response: &[u8],
) -> Option<Read<'static>> {
    read.port_select = Some(request.port_select);
    if read.error.is_none() {
        let response: &[u8; MAD_LEN] = response.first_chunk()?;
        match u16::from_be_bytes([response[STATUS], response[STATUS + 1]]) {
            0 => read.counters = counters::read_all(attribute, &response[DATA..]),
            status => {
                read.error = Some("EIO".into());
                read.mad_status = Some(status);
            }
        }
    }
    if request.method == MadRequest::SET {
        let names = |select2| {
            let names = counters::selected(attribute, request.select, select2);
            names.into_iter().map(Text::from).collect()
        };
        read.selected = Some(names(request.select2));
        read.cleared = Some(match attribute {
            _ if read.error.is_some() => Vec::new(),
            Attribute::PortCounters => names(request.select2),
            // perfquery selects the additional counters of any agent. An agent that has them
            // echoes their bits.
            Attribute::PortCountersExtended => {
                let echo = response.get(EXTENDED_SELECT2..)?.first_chunk()?;
                names(request.select2 & u32::from_be_bytes(*echo))
            }
        });
    }
    Some(read)
}
