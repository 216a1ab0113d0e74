//! Tracepoints: the lists of them, and what their types are called.

use anyhow::Result;
use kcompat_btf::blob::Blob;

use crate::{
    Kernel,
    text::{self, Lines},
};

/// The typedef of a tracepoint's callback. Its first argument is not the tracepoint's.
pub const CALLBACK: &str = "btf_trace_";
/// A function with the same arguments as the callback, which has their names too.
pub const ITERATOR: &str = "__traceiter_";
/// The struct of the records of a class of events.
pub const RECORD: &str = "trace_event_raw_";

/// The system of the events that each system call has.
pub const SYSCALLS: &str = "syscalls";

/// The tracepoint or class that the type or function `name` is for, if any.
pub fn owner_of(name: &str) -> Option<&str> {
    [CALLBACK, ITERATOR, RECORD]
        .into_iter()
        .find_map(|start| name.strip_prefix(start))
}

/// The struct of a class's records. System calls have theirs under another name.
pub fn record_of(class: &str) -> String {
    match class {
        "syscall_enter" => "syscall_trace_enter".to_owned(),
        "syscall_exit" => "syscall_trace_exit".to_owned(),
        _ => format!("{RECORD}{class}"),
    }
}

/// The name of the struct of the records of `event`. EventList share the struct of their class, which
/// only an image tells. Without that, it is found only if the event is named as its class is.
pub fn record_name(kernel: &Kernel, event: &str) -> String {
    let class = kernel
        .event_classes()
        .and_then(|list| list.groups_of(event).next());
    record_of(class.unwrap_or(event))
}

/// Lines of `GROUP:EVENT`, where the group is a system or a class.
#[derive(Debug)]
pub struct EventList(Lines);

impl EventList {
    pub fn parse(bytes: Blob) -> Result<Self> {
        let text = text::as_str(&bytes)?;
        let is_event = |line: &str| line.contains(':') && !line.contains(char::is_whitespace);
        text::for_each_line(text, "SYSTEM:EVENT", is_event)?;
        Ok(Self(Lines::new(bytes, |line| {
            &line[memchr::memchr(b':', line).map_or(0, |colon| colon + 1)..]
        })))
    }

    /// Each group and event.
    pub fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.all().filter_map(|line| line.trim().split_once(':'))
    }

    /// The groups that have `event`.
    pub fn groups_of<'a>(&'a self, event: &str) -> impl Iterator<Item = &'a str> {
        let lines = self
            .0
            .keyed(event)
            .filter_map(|line| line.trim().split_once(':'));
        lines.filter_map(move |(group, name)| (name == event).then_some(group))
    }
}
