//! Recovers `available_events` and `event_classes` from the kernel's list of `trace_event_call`.

use std::collections::HashSet;

use super::memory::Memory;
use crate::evidence::Evidence;

/// The text of each list that was recovered.
pub type Lists = Vec<(Evidence, String)>;

/// Offsets in `trace_event_call`, which begins with a `list_head`. Each use checks what it finds.
pub const CALL_CLASS: u64 = 16;
const CALL_NAME: u64 = 24;
pub const CLASS_PREFIX: &str = "event_class_";

pub struct Event<'a> {
    pub system: &'a str,
    pub name: &'a str,
    /// EventList of one class share the layout of their records.
    pub class: &'a str,
}

pub fn all<'a>(memory: &Memory<'a>) -> Option<Vec<Event<'a>>> {
    let [start, stop] =
        ["__start_ftrace_events", "__stop_ftrace_events"].map(|name| memory.address_of(name));
    let event = |call: Option<u64>| {
        let member = |offset| memory.pointer(call?.wrapping_add(offset));
        let (class, name) = (member(CALL_CLASS)?, member(CALL_NAME)?);
        Some(Event {
            // A class begins with the name of its system.
            system: memory.string(memory.pointer(class)?)?,
            name: memory
                .name_at(name, "__tracepoint_")
                .or_else(|| memory.string(name))?,
            class: memory.name_at(class, CLASS_PREFIX)?,
        })
    };
    let mut events = memory
        .pointers(start?, stop?)?
        .map(event)
        .collect::<Option<Vec<_>>>()?;
    // ftrace's own records cannot be enabled.
    events.retain(|event| event.system != "ftrace");
    if events.iter().any(|event| event.system == "syscalls") {
        let implemented = system_calls(memory)?;
        events.retain(|event| {
            let call = event.name.splitn(3, '_').nth(2).unwrap_or_default();
            event.system != "syscalls" || implemented.contains(call)
        });
    }
    Some(events)
}

/// Returns the calls in `sys_call_table`, by the names of their definitions. Only those get events.
fn system_calls<'a>(memory: &Memory<'a>) -> Option<HashSet<&'a str>> {
    let table = memory.address_of("sys_call_table")?;
    let entries = memory
        .pointers(table, memory.next_symbol(table)?)?
        .flatten();
    let name = |entry| {
        let symbol: &str = memory.symbols_around(entry).first()?.1;
        Some(symbol.split_once("sys_")?.1).filter(|&name| name != "ni_syscall")
    };
    Some(entries.filter_map(name).collect())
}

pub fn to_lists(events: &[Event<'_>]) -> Lists {
    let text = |line: fn(&Event<'_>) -> String| events.iter().map(line).collect();
    vec![
        (
            Evidence::AvailableEvents,
            text(|event| format!("{}:{}\n", event.system, event.name)),
        ),
        (
            Evidence::EventClasses,
            text(|event| format!("{}:{}\n", event.class, event.name)),
        ),
    ]
}
