//! Which helpers each type of program may call, by the table in `helpers.txt`.

use std::sync::LazyLock;

use crate::releases::{Level, Release};

type Lines = Vec<(&'static str, &'static str)>;

/// The lines before the first series, and those of each series.
static TABLE: LazyLock<(Lines, Vec<(Release, Lines)>)> = LazyLock::new(|| {
    let lines = |text: &'static str| {
        text.lines()
            .filter_map(|line| line.split_once(" = "))
            .collect()
    };
    let mut parts = include_str!("helpers.txt").split("\n[");
    let head = lines(parts.next().unwrap_or_default());
    let series = parts.filter_map(|part| {
        let (major, minor) = part.split_once(']')?.0.split_once('.')?;
        Some((
            Release(major.parse().ok()?, minor.parse().ok()?),
            lines(part),
        ))
    });
    (head, series.collect())
});

const TRACING: &str =
    "KPROBE TRACEPOINT PERF_EVENT RAW_TRACEPOINT RAW_TRACEPOINT_WRITABLE TRACING LSM";
const PACKETS: &str = "SOCKET_FILTER SCHED_CLS SCHED_ACT XDP";

/// Helpers that some types got later than the helper came, between two series of the table. From
/// the history of kernel/trace/bpf_trace.c, kernel/bpf/helpers.c and net/core/filter.c.
#[rustfmt::skip]
const LATER: &[(&str, &str, Release)] = &[
    ("get_smp_processor_id", PACKETS, Release(4, 9)),
    ("csum_diff", "XDP", Release(4, 16)),
    ("sk_lookup_tcp sk_lookup_udp sk_release", "XDP", Release(5, 0)),
    ("perf_event_output", "SOCKET_FILTER", Release(5, 4)),
    ("skb_change_head", "SCHED_CLS SCHED_ACT", Release(5, 8)),
    ("get_current_task probe_read_user probe_read_kernel probe_read_user_str probe_read_kernel_str", PACKETS, Release(5, 8)),
    ("perf_event_read_value", "TRACEPOINT PERF_EVENT RAW_TRACEPOINT TRACING", Release(5, 8)),
    ("jiffies64", TRACING, Release(5, 9)),
    ("sk_storage_get sk_storage_delete", "TRACING", Release(5, 11)),
    ("get_socket_cookie", "TRACING", Release(5, 12)),
    ("task_storage_get task_storage_delete", "KPROBE TRACEPOINT PERF_EVENT RAW_TRACEPOINT TRACING", Release(5, 13)),
    ("get_current_task_btf", PACKETS, Release(5, 15)),
    ("get_attach_cookie", "TRACING LSM", Release(5, 19)),
];

/// Whether a program may call a helper that the kernel has.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Permission {
    /// If the kernel is built with these options.
    Allowed(Vec<&'static str>),
    Barred,
    /// It changed at some time between two series of the table.
    Unknown,
}

fn list(lines: &Lines, key: &str) -> impl Iterator<Item = &'static str> + use<> {
    let line = lines.iter().find(|(name, _)| *name == key);
    line.map_or("", |(_, words)| words).split_ascii_whitespace()
}

fn has_word(words: &str, word: &str) -> bool {
    words.split([' ', ',']).any(|other| other == word)
}

/// The name of a helper, without `bpf_`.
pub fn name(number: i32) -> Option<&'static str> {
    static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| list(&TABLE.0, "helpers").collect());
    NAMES.get(usize::try_from(number).ok()?).copied()
}

/// The name of a type of map, without `BPF_MAP_TYPE_`.
pub fn map_name(number: u32) -> Option<&'static str> {
    list(&TABLE.0, "maps").nth(number as usize)
}

pub fn needs_gpl(helper: &str) -> bool {
    list(&TABLE.0, "gpl").any(|name| name == helper)
}

/// A type of program, and the attach type that it is loaded with.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Caller {
    pub program_type: &'static str,
    pub attach_type: Option<&'static str>,
}

pub fn permission(level: Level, caller: Caller, helper: &str) -> Permission {
    let series = &TABLE.1;
    let first = series
        .partition_point(|(release, _)| *release <= level.lowest)
        .saturating_sub(1);
    let last = series
        .partition_point(|(release, _)| *release < level.highest)
        .min(series.len() - 1);
    // A series says nothing of a helper or a type that it does not have yet.
    let knows = |lines: &Lines| {
        let words = lines.iter().flat_map(|(_, words)| words.split(' '));
        list(lines, caller.program_type).next().is_some()
            && words.into_iter().any(|word| bare(word) == helper)
    };
    let mut answers = Vec::new();
    for (_, lines) in &series[first.min(last)..=last] {
        let answer = ask(lines, caller.program_type, caller, helper, 0);
        if answer.is_some() || knows(lines) {
            answers.push(answer);
        }
    }
    let Some(options) = answers.iter().flatten().next().cloned() else {
        return Permission::Barred;
    };
    let later = LATER.iter().find(|(helpers, types, _)| {
        has_word(helpers, helper) && has_word(types, caller.program_type)
    });
    let is_settled = match later {
        Some(&(.., since)) if level.highest < since => return Permission::Barred,
        Some(&(.., since)) if level.lowest < since => false,
        Some(_) if answers.last().is_some_and(Option::is_some) => true,
        _ => {
            let is_covered = level.lowest >= series[0].0
                || [TRACING, PACKETS]
                    .iter()
                    .any(|types| has_word(types, caller.program_type));
            answers.iter().all(Option::is_some)
                && (is_covered
                    || has_word(
                        "map_lookup_elem map_update_elem map_delete_elem tail_call ktime_get_ns",
                        helper,
                    ))
        }
    };
    if is_settled {
        Permission::Allowed(options)
    } else {
        Permission::Unknown
    }
}

fn bare(word: &str) -> &str {
    word.split(['?', '@']).next().unwrap_or(word)
}

/// The options that it takes, if the function `key` allows the helper.
fn ask(
    lines: &Lines,
    key: &str,
    caller: Caller,
    helper: &str,
    depth: usize,
) -> Option<Vec<&'static str>> {
    let mut fallbacks = Vec::new();
    for word in list(lines, key) {
        if word.ends_with("_func_proto") {
            fallbacks.push(word);
        } else if word.strip_prefix('!') == Some(helper) {
            return None;
        } else if bare(word) == helper {
            let (start, types) = word
                .split_once('@')
                .map_or((word, None), |(start, types)| (start, Some(types)));
            let is_for_it = types
                .zip(caller.attach_type)
                .is_none_or(|(types, own)| has_word(types, own));
            return is_for_it.then(|| start.split('?').skip(1).collect());
        }
    }
    let mut fallbacks = fallbacks.into_iter().filter(|_| depth < 8);
    fallbacks.find_map(|next| ask(lines, next, caller, helper, depth + 1))
}
