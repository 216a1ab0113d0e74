//! Whether a tracepoint's record has its fields where a program reads them.

mod layout;

use std::sync::OnceLock;

use kcompat_kernel::{
    Unit,
    record::{Field, Record},
    tracepoint::SYSCALLS,
};
use kcompat_report::{Code, Finding};

use self::layout::Layouts;
use super::{Attempt, Target, attach::Context, target::GIVE_MORE};
use crate::program::flow::{ContextRead, Reachability};

/// The size of `struct trace_entry` upstream.
const HEADER: u64 = 8;
const USE_CORE: &str = "read the record through its trace_event_raw struct with CO-RE, or take the offset from the event's format file";

/// The event that a program is attached to.
pub(super) struct Event<'k> {
    system: String,
    name: String,
    /// The vmlinux or the module whose BTF has its callback's type.
    home: Option<Unit<'k>>,
    layouts: OnceLock<Layouts>,
}

impl<'k> Event<'k> {
    pub fn new(system: &str, name: &str, home: Option<Unit<'k>>) -> Self {
        Self {
            system: system.to_owned(),
            name: name.to_owned(),
            home,
            layouts: OnceLock::new(),
        }
    }

    fn judge(&self, target: &Target<'_>, read: &ContextRead) -> Option<Finding> {
        // A helper cannot be refused, and CO-RE has found its field.
        if read.is_relocated && !read.is_direct {
            return None;
        }
        let start = u64::try_from(read.offset).ok();
        let start = start.filter(|&start| start >= HEADER)?;
        let event = format!("{}:{}", self.system, self.name);
        let find = || layout::find(target, &self.system, &self.name, self.home);
        let note = match self.layouts.get_or_init(find) {
            Layouts::AtLeast(record) if start + u64::from(read.size) <= record.end() => {
                return judge(&event, record, start, read);
            }
            Layouts::AtLeast(record) => {
                format!("only its first {} bytes are known", record.end())
            }
            Layouts::OneOf(records) => {
                let each = records.iter().map(|one| judge(&event, one, start, read));
                let mut findings: Vec<_> = each.collect();
                let verdict = |finding: &Option<Finding>| finding.as_ref().map(|one| one.verdict);
                match &findings[..] {
                    [] => "neither its format file nor its class's struct is at hand".to_owned(),
                    [first, rest @ ..] if rest.iter().all(|one| verdict(one) == verdict(first)) => {
                        // The longest record's message holds for the others.
                        let longest = (0..records.len()).max_by_key(|&at| records[at].end())?;
                        let finding = findings.swap_remove(longest)?;
                        return Some(match records.len() {
                            1 => finding,
                            _ => finding.note(
                                "that is the longest record of any class that the event can be of"
                                    .to_owned(),
                            ),
                        });
                    }
                    _ => "its format file is not at hand, and the classes that it can be of differ"
                        .to_owned(),
                }
            }
        };
        let message = format!("the program reads the record of {event}, whose layout is not known");
        let help = if self.system == SYSCALLS {
            "give a fixture made as root with `kcompat import host` where the kernel runs"
        } else {
            GIVE_MORE
        };
        Some(Finding::unknown(Code::RecordUnknown, message, help).note(note))
    }
}

pub(super) fn check(attempt: &Attempt<'_>, reach: &Reachability) -> Vec<Finding> {
    if attempt.section.program_type() != "TRACEPOINT" {
        return Vec::new();
    }
    let judge = |read: &ContextRead| {
        let finding = refused_anywhere(read).or_else(|| match &attempt.context {
            Context::Record(event) => event.judge(attempt.load.target, read),
            _ => None,
        });
        Some(finding?.at(attempt.load.object.location(read.at)))
    };
    let mut findings: Vec<_> = reach.context_reads.iter().filter_map(judge).collect();
    // A missing layout is told once, at the first read.
    let mut unknowns = 0;
    findings.retain(|finding| {
        finding.code != Code::RecordUnknown || {
            unknowns += 1;
            unknowns == 1
        }
    });
    findings
}

/// `tp_prog_is_valid_access` in kernel/trace/bpf_trace.c, which does not depend on the event.
fn refused_anywhere(read: &ContextRead) -> Option<Finding> {
    let (offset, size) = (i64::from(read.offset), i64::from(read.size.max(1)));
    let (message, help) = if !read.is_direct {
        return None;
    } else if offset < HEADER as i64 {
        (
            "the program reads the first 8 bytes of a tracepoint's record, which it is not given"
                .to_owned(),
            "take the pid from bpf_get_current_pid_tgid",
        )
    } else if offset % size != 0 && !read.is_relocated {
        (
            format!(
                "the program loads {size} bytes at {offset} of a tracepoint's record, which is not aligned"
            ),
            "copy them with bpf_probe_read_kernel",
        )
    } else {
        return None;
    };
    Some(Finding::fail(Code::RecordChanged, message, help))
}

fn judge(event: &str, record: &Record, start: u64, read: &ContextRead) -> Option<Finding> {
    let (end, len) = (start + u64::from(read.size), record.end());
    if end > len && read.is_direct {
        // `perf_event_set_bpf_prog` refuses that.
        let message =
            format!("the program reads up to byte {end} of the record of {event}, which has {len}");
        return Some(Finding::fail(Code::RecordChanged, message, USE_CORE));
    }
    if read.is_relocated {
        return None;
    }
    let message = if let Some((field, usual)) = shifted_field(record, start) {
        format!(
            "this kernel's records have a longer header, so {} of {event} is at {} and not {usual}",
            field.name, field.bytes.start
        )
    } else {
        let first = (record.fields.iter()).find(|field| field.bytes.contains(&start));
        let is_at_field = first.is_some_and(|field| {
            field.element.is_some() || field.bytes.start == start || field.is_dynamic()
        });
        // A helper may copy the dynamic data, which begins where the fields end.
        if is_at_field || (start == len && record.fields.iter().any(Field::is_dynamic)) {
            return None;
        }
        format!("the program reads at {start} of the record of {event}, where no field begins")
    };
    Some(Finding::warn(Code::RecordChanged, message, USE_CORE))
}

/// The field that would be at `offset` behind the usual header and where it would begin, if a
/// longer header has moved it.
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
