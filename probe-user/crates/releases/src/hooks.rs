//! Facts about kprobes and trace events that a kernel's files may not show.

use crate::{
    release::{Release, ReleaseRange},
    table::{self, EVENTS, OLDEST},
};

/// The last release whose `sys_enter_*` records are known to end with the system call's arguments.
/// Later ones add fields for the strings that those point to.
pub const LAST_PLAIN_SYSCALL_RECORDS: Release = Release(6, 18);

/// The function with which a kernel refuses a kprobe on an ambiguous name. That check was backported
/// widely, so the release does not tell. It is in kernel/trace/trace_kprobe.c.
pub const AMBIGUITY_CHECK: &str = "count_symbols";

/// The tracepoints on which a program may sleep: `TRACE_EVENT_SYSCALL` in
/// include/trace/events/syscalls.h.
pub const FAULTABLE_TRACEPOINTS: [&str; 2] = ["sys_enter", "sys_exit"];

/// The arguments of struct_ops that their own `is_valid_access` lets a program read, whatever they
/// point to, by their index. From `bpf_qdisc_is_valid_access` in net/sched/bpf_qdisc.c.
pub const RETYPED_ARGUMENTS: [(&str, usize); 1] = [("Qdisc_ops.enqueue", 2)];

/// Returns the class of `event`, if every series around `range` gives it the same one.
pub fn event_class(range: ReleaseRange, event: &str) -> Option<&'static str> {
    if range.is_beyond_tables() || range.lowest < OLDEST {
        return None;
    }
    let series = table::enclosing(range).iter();
    table::unanimous(series.map(|&series| EVENTS.get(series, event)))?
}

/// Whether some kernel is known to mark `function` with `NOKPROBE_SYMBOL`.
pub fn may_be_nokprobe(function: &str) -> bool {
    nokprobe_functions().any(|name| name == function)
}

fn nokprobe_functions() -> impl Iterator<Item = &'static str> {
    let lines = include_str!("nokprobe.txt").lines();
    lines
        .filter(|line| !line.starts_with('#'))
        .flat_map(str::split_ascii_whitespace)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nokprobe_list_is_sorted_c_identifiers() {
        assert!(may_be_nokprobe("do_int3") && !may_be_nokprobe("vfs_read"));
        assert!(nokprobe_functions().is_sorted_by(|name, next| name < next));
        for name in nokprobe_functions() {
            let is_identifier = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            assert!(is_identifier, "{name}");
        }
    }

    #[test]
    fn an_event_has_a_class_only_on_releases_that_the_table_covers() {
        let class = |major| {
            let range = ReleaseRange::exactly(Some(Release(major, 4)));
            event_class(range, "sched_wakeup_new")
        };
        assert_eq!(
            [4, 6, 99].map(class),
            [None, Some("sched_wakeup_template"), None]
        );
    }
}
