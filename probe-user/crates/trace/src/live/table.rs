//! Records as the rows of a live table, and the status messages of a trace.

use std::time::{Duration, SystemTime};

use kcompat_report::{Finding, escape_controls, words::count};

use crate::{
    paths::ReadPath,
    recording::{Counter, End, Read, Record, Skip, Start},
    view::summary::tables::process_cells,
};

const HEADER: [&str; 7] = [
    "TIME (UTC)",
    "PROBE",
    "PID",
    "COMM",
    "DEVICE",
    "DURATION",
    "VALUES",
];

/// The number of values that a row shows. A recording has all of them.
const MAX_VALUES: usize = 4;

/// Returns the table's line for `record`, if it has one. The `start` record gives the header.
pub fn table_line(record: &Record<'_>) -> Option<String> {
    match record {
        Record::Start(_) => Some(row(HEADER)),
        Record::Read(call) | Record::Reset(call) => Some(call_row(call)),
        Record::Lost(lost) => Some(format!(
            "{} {:15} lost {}: {}\n",
            time_of_day(lost.time_ns),
            lost.probe,
            count(lost.count, "read"),
            lost.cause.as_deref().unwrap_or_default(),
        )),
        _ => None,
    }
}

/// Returns the messages for standard error about calls that will go unseen.
pub fn warnings(record: &Record<'_>) -> Vec<String> {
    let gap = |skip: &Skip| format!("calls of {} are NOT TRACED: {}", skip.probe, reasons(skip));
    match record {
        Record::Start(start) => start
            .gaps()
            .map(gap)
            .chain(start.unmatched.clone())
            .collect(),
        Record::Skip(skip) if skip.is_gap() => vec![gap(skip)],
        _ => Vec::new(),
    }
}

fn reasons(skip: &Skip) -> String {
    Vec::from_iter(skip.findings.iter().map(Finding::to_string)).join("\n")
}

/// Returns the other messages for standard error about attached, detached and skipped hooks.
pub fn notes(record: &Record<'_>) -> Vec<String> {
    let skip_note = |skip: &Skip| {
        (!skip.is_gap() && !skip.findings.is_empty())
            .then(|| format!("skipping {}: {}", skip.probe, reasons(skip)))
    };
    match record {
        Record::Start(start) => (start.skipped.iter().filter_map(skip_note))
            .chain(start.warnings.iter().map(Finding::to_string))
            .collect(),
        Record::Attach(attach) => {
            let hooks = count(attach.hooks.len(), "hook");
            let mut notes = vec![format!("{}: attached {hooks}", attach.probe)];
            notes.extend(attach.warnings.iter().map(Finding::to_string));
            notes
        }
        Record::Detach(detach) => {
            let hooks = count(detach.hooks.len(), "hook");
            vec![format!(
                "{}: a module has gone; detached {hooks}",
                detach.probe
            )]
        }
        Record::Skip(skip) => Vec::from_iter(skip_note(skip)),
        _ => Vec::new(),
    }
}

/// Returns the message that says that every hook is attached.
pub fn announcement(start: &Start<'_>) -> String {
    let read_paths = start.traced();
    if read_paths.is_empty() {
        return "tracing nothing until a module loads".to_owned();
    }
    let hooks = count(start.hooks.len(), "hook");
    format!("tracing {} with {hooks}", read_paths.join(", "))
}

/// Returns the message with the totals of a finished trace.
pub fn summary(end: &End) -> String {
    format!("{} recorded, {} lost", count(end.events, "read"), end.lost)
}

/// Returns the line for a log that says who reset what.
pub fn reset_line(reset: &Read<'_>) -> String {
    let what = match &reset.error {
        Some(error) => format!("failed reset ({error}) of {}", reset.owner()),
        None => format!("reset of {}", reset.owner()),
    };
    let names = reset.cleared.iter().flatten().map(|name| &**name);
    let names = Vec::from_iter(names).join(",");
    let who = format!(
        "{}{}",
        reset.caller().unwrap_or_default(),
        pid_suffix(reset)
    );
    match reset.process.as_deref() {
        Some(process) => {
            let [uid, workload, parent, command] = process_cells(Some(process), usize::MAX);
            let cgroup = process.cgroup.as_deref().unwrap_or_default();
            format!(
                "{what} by {who} in {workload}: cleared={names} uid={uid} parent={parent} \
                 cgroup={cgroup} command={command}"
            )
        }
        None => format!("{what} by {who}: cleared={names}"),
    }
}

fn pid_suffix(call: &Read<'_>) -> String {
    call.pid.map(|pid| format!("[{pid}]")).unwrap_or_default()
}

/// The column widths are fixed, because rows are printed before the widest is known.
fn row([time, path, pid, comm, device, duration, values]: [&str; 7]) -> String {
    let [comm, device, values] = [comm, device, values].map(escape_controls);
    format!("{time:15} {path:15} {pid:>7} {comm:15} {device:10} {duration:>9}  {values}\n")
}

fn call_row(call: &Read<'_>) -> String {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
    let via = call.via.as_ref().map(|via| format!("/{via}"));
    let port = call.port.map(|port| format!("/{port}")).unwrap_or_default();
    let duration = call.duration_ns.map(Duration::from_nanos);
    row([
        &time_of_day(call.time_ns),
        &format!("{}{}", call.probe, via.unwrap_or_default()),
        &or_dash(call.pid.map(|pid| pid.to_string())),
        call.caller().as_deref().unwrap_or("-"),
        &or_dash(call.device.as_ref().map(|name| format!("{name}{port}"))),
        &or_dash(duration.map(|time| format!("{time:.1?}").replace('µ', "u"))),
        &format!("{}{}", values(call), remarks(call)),
    ])
}

fn values(call: &Read<'_>) -> String {
    let is_positional = ReadPath::named(&call.probe).is_some_and(|path| path.has_positional_names);
    let value = |counter: &Counter<'_>| {
        if is_positional && counter.slot.is_none() {
            return counter.value.to_string();
        }
        let mark = if counter.saturated { "(saturated)" } else { "" };
        format!("{}={}{mark}", counter.name, counter.value)
    };
    match (&call.error, &call.selected) {
        (Some(error), Some(_)) => format!("RESET failed: {error}"),
        (Some(error), None) => format!("failed: {error}"),
        (None, Some(names)) => format!("RESET {}", abridge(names, ToString::to_string)),
        (None, None) => abridge(&call.counters, value),
    }
}

/// Formats the first [`MAX_VALUES`] of `items`.
fn abridge<T>(items: &[T], format: impl Fn(&T) -> String) -> String {
    let shown = Vec::from_iter(items.iter().take(MAX_VALUES).map(format)).join(" ");
    match items.len() {
        0 => "none".to_owned(),
        1..=MAX_VALUES => shown,
        total => format!("{shown} ... ({total} in all)"),
    }
}

fn remarks(call: &Read<'_>) -> String {
    let flags = call.flags.filter(|&flags| flags != 0);
    let remarks = [
        flags.map(|flags| format!("flags {flags:#x}")),
        (call.cached == Some(Some(true))).then(|| "cached".to_owned()),
        call.counter_id.map(|id| format!("counter {id}")),
        call.target_lid.map(|lid| match call.remote_lid() {
            Some(_) => format!("of LID {lid}"),
            None => format!("of LID {lid}, {}", call.owner()),
        }),
        call.netns.map(|inode| format!("in net:[{inode}]")),
        call.process
            .as_deref()
            .filter(|_| call.is_reset())
            .map(|process| {
                let [uid, workload, parent, command] = process_cells(Some(process), usize::MAX);
                format!("uid {uid} in {workload}, from {parent}: {command}")
            }),
        (call.unavailable.first()).map(|name| format!("{name} is unavailable")),
    ];
    let remarks = remarks.into_iter().flatten();
    remarks.map(|remark| format!(" [{remark}]")).collect()
}

fn time_of_day(unix_ns: Option<u64>) -> String {
    let time = SystemTime::UNIX_EPOCH + Duration::from_nanos(unix_ns.unwrap_or(0));
    let stamp = humantime::format_rfc3339_micros(time).to_string();
    (stamp.split(['T', 'Z']).nth(1).unwrap_or_default()).to_owned()
}
