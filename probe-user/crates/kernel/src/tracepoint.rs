//! The names of the types and functions that the kernel generates for a tracepoint.

use crate::kernel::Kernel;

/// The prefix of the typedef of a tracepoint's callback, whose first argument is not the tracepoint's.
pub const CALLBACK: &str = "btf_trace_";
/// The prefix of a function with the same arguments as the callback, which has their names too.
pub const ITERATOR: &str = "__traceiter_";
/// The prefix of the struct of an event class's records.
pub const RECORD: &str = "trace_event_raw_";

/// The event system of `sys_enter_*` and `sys_exit_*`.
pub const SYSCALLS: &str = "syscalls";

/// Returns the tracepoint or class that the type or function `name` was generated for, if any.
pub(crate) fn owner_of(name: &str) -> Option<&str> {
    [CALLBACK, ITERATOR, RECORD]
        .into_iter()
        .find_map(|prefix| name.strip_prefix(prefix))
}

/// Returns the name of the struct of the records of `class`.
pub fn record_of(class: &str) -> String {
    match class {
        "syscall_enter" => "syscall_trace_enter".to_owned(),
        "syscall_exit" => "syscall_trace_exit".to_owned(),
        _ => format!("{RECORD}{class}"),
    }
}

/// Returns the name of the struct of the records of `event`. That is the struct of its class, which
/// only an image reveals; without one, the class is assumed to be named like the event.
pub fn record_name(kernel: &Kernel, event: &str) -> String {
    let class = kernel
        .event_classes()
        .and_then(|list| list.groups_of(event).next());
    record_of(class.unwrap_or(event))
}
