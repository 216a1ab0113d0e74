//! Whether a tracepoint's record has its fields where a program reads them.

use std::ops::Range;

use super::{Attempt, attach::Context};
use crate::{
    btf::{Btf, Type, TypeId},
    check::{Code, Finding},
    program::flow::{ContextRead, Reach},
};

/// The size of `struct trace_entry` upstream.
const HEADER: u64 = 8;
const USE_CORE: &str = "read the record through its trace_event_raw struct with CO-RE, or take the offset from the event's format file";

struct Field<'a> {
    name: &'a str,
    bytes: Range<u64>,
    /// Where it would be behind the usual header.
    usual: Range<u64>,
    is_array: bool,
}

pub(super) fn check(attempt: &Attempt<'_>, reach: &Reach) -> Vec<Finding> {
    let (event, fields) = match &attempt.context {
        Context::Record { event, btf, id } => (event.as_str(), fields(btf, *id)),
        _ if attempt.section.program_type() == "TRACEPOINT" => ("", Vec::new()),
        _ => return Vec::new(),
    };
    let judge = |read: &ContextRead| {
        Some(judge(event, &fields, read)?.at(attempt.load.object.location(read.at)))
    };
    reach.context_reads.iter().filter_map(judge).collect()
}

/// The fields after the header, without the marker where the strings begin.
fn fields(btf: &Btf, record: TypeId) -> Vec<Field<'_>> {
    let Ok(Type::Record { fields, .. }) = btf.get(record) else {
        return Vec::new();
    };
    let mut usual_end = HEADER;
    let place = |field: &crate::btf::Field<'_>| {
        let size = btf.size_of(field.ty).ok().filter(|size| size.0 > 0)?.0;
        let (unit, is_array) = match btf.get(btf.resolve(field.ty).ok()?).ok()? {
            Type::Array { element, .. } => (btf.size_of(element).ok()?.0, true),
            _ => (size, false),
        };
        let alignment = (1 << unit.trailing_zeros().min(3)).min(btf.pointer_size().0.max(1));
        Some((size, alignment, is_array))
    };
    let each = fields.iter().skip(1).filter_map(|field| {
        let (size, alignment, is_array) = place(field)?;
        let (start, usual) = (field.offset.0 / 8, usual_end.next_multiple_of(alignment));
        usual_end = usual + size;
        Some(Field {
            name: field.name,
            bytes: start..start + size,
            usual: usual..usual_end,
            is_array,
        })
    });
    each.collect()
}

fn judge(event: &str, fields: &[Field<'_>], read: &ContextRead) -> Option<Finding> {
    // `tp_prog_is_valid_access` in kernel/trace/bpf_trace.c.
    if read.is_direct && i64::from(read.offset) < HEADER as i64 {
        let message =
            "the program reads the first 8 bytes of a tracepoint's record, which it is not given";
        return Some(Finding::fail(
            Code::RecordChanged,
            message,
            "take the pid from bpf_get_current_pid_tgid",
        ));
    }
    let start = u64::try_from(read.offset)
        .ok()
        .filter(|&start| start >= HEADER)?;
    let (end, len) = (start + u64::from(read.size), fields.last()?.bytes.end);
    if end > len {
        // `perf_event_set_bpf_prog` refuses that. A helper may copy the strings that follow.
        let message =
            format!("the program reads up to byte {end} of the record of {event}, which has {len}");
        return read
            .is_direct
            .then(|| Finding::fail(Code::RecordChanged, message, USE_CORE));
    }
    if read.is_relocated {
        return None;
    }
    let is_shifted = fields
        .iter()
        .find(|field| field.usual.contains(&start) && field.usual != field.bytes);
    let message = if let Some(field) = is_shifted {
        format!(
            "this kernel's records have a longer header, so {} of {event} is at {} and not {}",
            field.name, field.bytes.start, field.usual.start
        )
    } else {
        let first = fields.iter().find(|field| field.bytes.contains(&start));
        if first.is_some_and(|field| {
            field.is_array || field.bytes.start == start || field.name.starts_with("__data_loc")
        }) {
            return None;
        }
        format!("the program reads at {start} of the record of {event}, where no field begins")
    };
    Some(Finding::warn(Code::RecordChanged, message, USE_CORE))
}
