//! Whether a tracepoint's record has its fields where a program reads them.

use kcompat_kernel::record::{Field, Record};
use kcompat_releases::uapi::ProgramType;

use crate::{
    attach::{Context, Event, RecordLayouts},
    diagnostic::{Diagnostic, Note, Problem, ProgramFault, TracepointFault},
    kernel::KernelFacts,
    load::ProgramLoad,
    program::flow::{ContextRead, Reachability},
};

/// The size of `struct trace_entry` upstream.
const HEADER: u64 = 8;

pub fn check(load: &ProgramLoad<'_>, reachability: &Reachability) -> Vec<Diagnostic> {
    if load.section.program_type() != Some(ProgramType::Tracepoint) {
        return Vec::new();
    }
    let check = |read: &ContextRead| {
        let diagnostic = check_access(read).or_else(|| match &load.context {
            Context::Record(event) => check_event(load.facts, event, read),
            _ => None,
        });
        Some(diagnostic?.at(load.object.location(read.at)))
    };
    reachability
        .context_reads
        .iter()
        .filter_map(check)
        .collect()
}

/// `tp_prog_is_valid_access` in kernel/trace/bpf_trace.c, which does not depend on the event.
fn check_access(read: &ContextRead) -> Option<Diagnostic> {
    let (offset, size) = (i64::from(read.offset), i64::from(read.size.max(1)));
    let fault = if !read.is_direct {
        return None;
    } else if offset < HEADER as i64 {
        ProgramFault::RecordHeaderRead
    } else if offset % size != 0 && !read.is_relocated {
        ProgramFault::RecordMisaligned { offset, size }
    } else {
        return None;
    };
    Some(Problem::Program(fault).fail())
}

fn check_event(
    facts: &KernelFacts<'_>,
    event: &Event<'_>,
    read: &ContextRead,
) -> Option<Diagnostic> {
    // The kernel cannot refuse a helper's copy, and CO-RE has found its field.
    if read.is_relocated && !read.is_direct {
        return None;
    }
    let start = u64::try_from(read.offset)
        .ok()
        .filter(|&start| start >= HEADER)?;
    let check = |record| check_layout(event, record, start, read);
    let reason = match event.layouts(facts) {
        RecordLayouts::Prefix(record) if start + u64::from(read.size) <= record.end() => {
            return check(record);
        }
        RecordLayouts::Prefix(record) => Note::RecordPrefix(record.end()),
        RecordLayouts::OneOf(records) => match records.iter().max_by_key(|record| record.end()) {
            None => Note::NoRecordLayout,
            Some(longest) => {
                // If all layouts give one verdict, what is said of the longest holds for the others.
                let verdict = |record| check(record).map(|diagnostic| diagnostic.verdict);
                let expected = verdict(longest);
                if records.iter().all(|record| verdict(record) == expected) {
                    let note = (records.len() > 1).then_some(Note::LongestRecord);
                    return Some(check(longest)?.with_notes(note));
                }
                Note::RecordClassesDiffer
            }
        },
    };
    let is_syscall = event.is_syscall();
    let problem = Problem::Tracepoint(
        event.to_string(),
        TracepointFault::RecordUnknown { is_syscall },
    );
    Some(problem.unknown().with_note(reason))
}

fn check_layout(
    event: &Event<'_>,
    record: &Record,
    start: u64,
    read: &ContextRead,
) -> Option<Diagnostic> {
    let problem = |fault| Problem::Tracepoint(event.to_string(), fault);
    let (end, len) = (start + u64::from(read.size), record.end());
    if end > len && read.is_direct {
        // `perf_event_set_bpf_prog` refuses that.
        return Some(problem(TracepointFault::ReadPastEnd { end, len }).fail());
    }
    if read.is_relocated {
        return None;
    }
    if let Some((field, usual)) = shifted_field(record, start) {
        let (field, offset) = (field.name.clone(), field.bytes.start);
        return Some(
            problem(TracepointFault::FieldShifted {
                field,
                offset,
                usual,
            })
            .warn(),
        );
    }
    let field = (record.fields.iter()).find(|field| field.bytes.contains(&start));
    let is_at_field = field.is_some_and(|field| {
        field.element.is_some() || field.bytes.start == start || field.is_dynamic()
    });
    // A helper may copy the dynamic data, which begins where the fields end.
    let is_at_dynamic_data = start == len && record.fields.iter().any(Field::is_dynamic);
    (!is_at_field && !is_at_dynamic_data).then(|| problem(TracepointFault::NoFieldAt(start)).warn())
}

/// Returns the field that would be at `offset` after the upstream header, and where it would begin,
/// if a longer header has moved it.
fn shifted_field(record: &Record, offset: u64) -> Option<(&Field, u64)> {
    if record.header <= HEADER {
        return None;
    }
    let mut usual_end = HEADER;
    record.fields.iter().find_map(|field| {
        let size = field.bytes.end - field.bytes.start;
        // A field is no more aligned than its elements' size and its real offset allow.
        let alignment =
            1 << (field.element.unwrap_or(size) | field.bytes.start | 8).trailing_zeros();
        let usual = usual_end.checked_next_multiple_of(alignment)?;
        usual_end = usual.saturating_add(size);
        ((usual..usual_end).contains(&offset) && usual != field.bytes.start)
            .then_some((field, usual))
    })
}
