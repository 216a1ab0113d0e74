//! The tables of a summary. Each function returns a titled section, or `None` if it has no rows.

use kcompat_report::{
    document::{Block, Cell, Table, TextLayout},
    words::{count, join_limited},
};

use super::units::{duration, scaled, time};
use crate::{
    recording::Process,
    summary::{CallStats, CallerKey, CounterGroup, ResetEvent, Series, Summary},
};

/// A longer table is cut off. JSON has every row.
const MAX_ROWS: usize = 5_000;
/// The first columns of the tables of callers.
const CALLER_HEADER: [&str; 7] = ["Host", "Caller", "Pids", "Path", "Of", "Calls", "Failed"];
/// The columns that describe a process.
const PROCESS_HEADER: [&str; 4] = ["Uid", "In", "Parent", "Command"];
/// The columns that a table has only if some row fills them.
const OPTIONAL_COLUMNS: [&str; 5] = ["Uid", "In", "Parent", "Command", "Filter"];
/// The characters of a reader's command line that are shown, and those of a reset's. JSON has all.
const MAX_COMMAND_LEN: usize = 60;
const MAX_RESET_COMMAND_LEN: usize = 160;

pub fn recordings(summary: &Summary) -> Option<Block<'static>> {
    let rows = summary.recordings.iter().map(|recording| {
        let times = recording.start_ns.zip(recording.end_ns);
        let length = times.map(|(start, end)| duration(end.saturating_sub(start)));
        let remark = if recording.complete {
            ""
        } else {
            " (cut short)"
        };
        vec![
            recording.host.clone(),
            recording.release.clone().unwrap_or_default(),
            time(recording.start_ns),
            length.unwrap_or_default(),
            recording.filter.to_string(),
            format!("{}{remark}", recording.file),
        ]
    });
    let header = ["Host", "Kernel", "Start (UTC)", "Length", "Filter", "File"];
    section("Recordings", &header, rows, true)
}

pub fn gaps(summary: &Summary) -> Option<Block<'static>> {
    let rows = summary
        .gaps
        .iter()
        .map(|([host, read_path, reason], &since_ns)| {
            vec![
                host.clone(),
                read_path.clone(),
                time(Some(since_ns)),
                reason.clone(),
            ]
        });
    section(
        "Not traced",
        &["Host", "Path", "Since (UTC)", "Why"],
        rows,
        has_several_hosts(summary),
    )
}

pub fn reset_events(summary: &Summary) -> Option<Block<'static>> {
    let rows = summary.resets.iter().map(|reset| {
        let pid = reset.pid.map(|pid| pid.to_string()).unwrap_or_default();
        let mut row = vec![
            reset.host.clone(),
            time(reset.time_ns),
            reset.owner.clone(),
            reset.caller.clone(),
            pid,
        ];
        row.extend(process_cells(reset.process.as_ref(), MAX_RESET_COMMAND_LEN));
        row.push(reset_result(reset, usize::MAX));
        row
    });
    let header = [
        &["Host", "Time (UTC)", "Of", "Caller", "Pid"][..],
        &PROCESS_HEADER,
        &["Cleared"],
    ]
    .concat();
    section("Resets", &header, rows, has_several_hosts(summary))
}

/// Sums the resets up by caller, where there are too many to take in or to list.
pub fn resetters(summary: &Summary) -> Option<Block<'static>> {
    let callers = summary.resetters.sorted();
    if callers.iter().all(|(_, stats)| stats.calls == 1)
        && summary.resets.iter().len() == callers.len()
    {
        return None;
    }
    let rows = callers.into_iter().map(|(caller, stats)| {
        let mut row = caller_cells(caller, stats);
        row.push(time(stats.last_ns));
        row.extend(process_cells(caller.process.as_deref(), MAX_COMMAND_LEN));
        row.push(counter_names(stats, usize::MAX));
        row
    });
    let header = [
        &CALLER_HEADER[..],
        &["Last (UTC)"],
        &PROCESS_HEADER,
        &["Cleared"],
    ]
    .concat();
    section(
        "Resets by caller",
        &header,
        rows,
        has_several_hosts(summary),
    )
}

pub fn falls(summary: &Summary) -> Option<Block<'static>> {
    let rows = summary.falls().iter().map(|fall| {
        let [after, before] = [fall.after_ns, fall.before_ns].map(|time_ns| time(Some(time_ns)));
        let [from, to] = [fall.from, fall.to].map(|value| value.to_string());
        vec![
            fall.host.clone(),
            after,
            before,
            fall.owner.clone(),
            fall.counter.clone(),
            from,
            to,
            fall.reset_elsewhere.clone().unwrap_or_default(),
        ]
    });
    let header = [
        "Host",
        "After (UTC)",
        "Before (UTC)",
        "Of",
        "Counter",
        "From",
        "To",
        "Reset meanwhile",
    ];
    section(
        "Falls with no reset seen",
        &header,
        rows,
        has_several_hosts(summary),
    )
}

pub fn failures(summary: &Summary) -> Option<Block<'static>> {
    let rows = summary
        .failures
        .sorted()
        .into_iter()
        .map(|(caller, stats)| {
            let mut row = caller_cells(caller, stats);
            row.push(time(stats.last_ns));
            row.extend(process_cells(caller.process.as_deref(), MAX_COMMAND_LEN));
            with_counters(row, stats, 8)
        });
    let header = [
        &CALLER_HEADER[..],
        &["Last (UTC)"],
        &PROCESS_HEADER,
        &["Asked for"],
    ]
    .concat();
    section("Errors", &header, rows, has_several_hosts(summary))
}

pub fn readers(summary: &Summary) -> Option<Block<'static>> {
    let rows = summary.readers.sorted().into_iter().map(|(caller, stats)| {
        let latency = stats.durations.latency();
        let percentiles = latency.map(|latency| [latency.p50, latency.p99].map(duration));
        let mut row = caller_cells(caller, stats);
        row.push(stats.per_second().map(scaled).unwrap_or_default());
        row.extend(percentiles.unwrap_or_default());
        row.extend(process_cells(caller.process.as_deref(), MAX_COMMAND_LEN));
        with_counters(row, stats, 2)
    });
    let header = [
        &CALLER_HEADER[..],
        &["Per second", "Median", "99%"],
        &PROCESS_HEADER,
        &["Counters"],
    ]
    .concat();
    section("Readers", &header, rows, has_several_hosts(summary))
}

pub fn losses(summary: &Summary) -> Option<Block<'static>> {
    let rows = summary
        .losses
        .iter()
        .map(|([host, read_path, cause], lost)| {
            vec![
                host.clone(),
                read_path.clone(),
                lost.to_string(),
                cause.clone(),
            ]
        });
    let header = ["Host", "Path", "Calls", "Cause"];
    section("Lost", &header, rows, has_several_hosts(summary))
}

pub fn counters(summary: &Summary) -> Option<Block<'static>> {
    let rows = summary.counters().into_iter().map(|(group, series)| {
        let notes = [
            series.is_saturated.then(|| "saturated".to_owned()),
            (series.resets > 0).then(|| count(series.resets, "reset")),
            (series.drops > 0)
                .then(|| format!("fell {} with no reset seen", count(series.drops, "time"))),
        ];
        vec![
            group.host.clone(),
            owner(group),
            counter_name(group, series),
            series.samples.to_string(),
            series.first.1.to_string(),
            series.last.1.to_string(),
            rate(group, series),
            notes.into_iter().flatten().collect::<Vec<_>>().join(", "),
        ]
    });
    let header = [
        "Host", "Of", "Counter", "Reads", "First", "Last", "Rate", "Notes",
    ];
    section("Counters", &header, rows, has_several_hosts(summary))
}

fn has_several_hosts(summary: &Summary) -> bool {
    let mut pairs = summary.recordings.windows(2);
    pairs.any(|pair| pair[0].host != pair[1].host)
}

/// The first column is the host, and is dropped unless `shows_host`.
fn section(
    title: &str,
    header: &[&'static str],
    rows: impl ExactSizeIterator<Item = Vec<impl Into<Cell>>>,
    shows_host: bool,
) -> Option<Block<'static>> {
    if rows.len() == 0 {
        return None;
    }
    let mut rows = rows.map(|row| Vec::from_iter(row.into_iter().map(Into::<Cell>::into)));
    let mut shown: Vec<_> = rows.by_ref().take(MAX_ROWS).collect();
    if rows.len() > 0 {
        let mut last = vec![String::new(); header.len() - 1];
        last.push(format!("and {} more, which JSON has", rows.len()));
        shown.push(last.into_iter().map(Cell::from).collect());
    }
    let is_shown = |&column: &usize| match column {
        0 => shows_host,
        _ => {
            !OPTIONAL_COLUMNS.contains(&header[column])
                || shown.iter().any(|row| !row[column].text().is_empty())
        }
    };
    let columns: Vec<_> = (0..header.len()).filter(is_shown).collect();
    let header: Vec<_> = columns.iter().map(|&column| header[column]).collect();
    let cells = |row: Vec<Cell>| {
        let kept = (0..)
            .zip(row)
            .filter(|(column, _)| columns.contains(column));
        kept.map(|(_, cell)| cell)
    };
    let table = Table::new(TextLayout::Header, &header, shown.into_iter().map(cells)).filterable();
    Some(Block::section(title, vec![Block::Table(table)]))
}

/// Ends `row` with the first `limit` of the counters' names.
fn with_counters(row: Vec<String>, stats: &CallStats, limit: usize) -> Vec<Cell> {
    let names = stats.counters.iter().cloned().collect();
    let cells = row.into_iter().map(Cell::from);
    cells.chain([Cell::Abridged { names, limit }]).collect()
}

/// Returns the cells under [`CALLER_HEADER`].
fn caller_cells(caller: &CallerKey, stats: &CallStats) -> Vec<String> {
    let pids: Vec<_> = stats.pids.iter().take(2).map(u32::to_string).collect();
    vec![
        caller.host.clone(),
        caller.caller.clone(),
        pids.join(",") + if stats.pids.len() > 2 { ",..." } else { "" },
        caller.path(),
        caller.owner.clone(),
        stats.calls.to_string(),
        errors(stats),
    ]
}

/// Returns the cells under [`PROCESS_HEADER`], with at most `limit` characters of the command.
pub fn process_cells(process: Option<&Process>, limit: usize) -> [String; 4] {
    process.map_or_else(Default::default, |process| {
        let mut command = process.command();
        if let Some((end, _)) = command.char_indices().nth(limit) {
            command.replace_range(end.., "...");
        }
        let uid = process.uid.map(|uid| uid.to_string()).unwrap_or_default();
        [uid, process.workload(), process.parent(), command]
    })
}

/// Returns the first `limit` counters that a reset cleared, or its error.
pub fn reset_result(reset: &ResetEvent, limit: usize) -> String {
    match &reset.error {
        Some(error) => format!("failed: {error}"),
        None => join_limited(&reset.cleared, limit),
    }
}

/// Returns how often the calls failed with each errno.
pub fn errors(stats: &CallStats) -> String {
    let errors = stats
        .errors
        .iter()
        .map(|(name, times)| format!("{times} {name}"));
    join_limited(&Vec::from_iter(errors), 2)
}

pub fn counter_names(stats: &CallStats, limit: usize) -> String {
    let names: Vec<_> = stats.counters.iter().cloned().collect();
    join_limited(&names, limit)
}

/// Returns the device, port or process that the counters of `group` belong to.
pub fn owner(group: &CounterGroup) -> String {
    let process = group
        .pid
        .map(|pid| format!(" pid {pid}"))
        .unwrap_or_default();
    format!("{}{process}", group.owner).trim().to_owned()
}

/// Returns the counter's name, and what tells it from others of that name.
pub fn counter_name(group: &CounterGroup, series: &Series) -> String {
    let mut name = series.name.clone();
    if let Some(id) = series.id {
        name += &format!(" #{id}");
    }
    if let Some(cpu) = series.cpu {
        name += &format!(" on CPU {cpu}");
    }
    if group.is_extended() {
        name += " (extended)";
    }
    name
}

/// Returns the counter's rate with its unit, or nothing if it has none.
pub fn rate(group: &CounterGroup, series: &Series) -> String {
    with_unit(series.per_second(group), group, series)
}

/// Returns a `rate` of the counter with its unit.
pub fn with_unit(rate: Option<f64>, group: &CounterGroup, series: &Series) -> String {
    let unit = match series.bytes_per_count(group) {
        Some(_) => " bytes/s",
        None => "/s",
    };
    rate.map(|rate| scaled(rate) + unit).unwrap_or_default()
}
