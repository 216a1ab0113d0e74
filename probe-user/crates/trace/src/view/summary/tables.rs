//! The tables of a summary. Each function returns a titled section, or `None` if it has no rows.

use kcompat_report::{
    document::{Block, Table, TextLayout},
    words::{count, join_limited},
};

use super::units::{duration, scaled, time};
use crate::summary::{CallStats, CallerKey, CounterGroup, Series, Summary};

/// A longer table is cut off. JSON has every row.
const MAX_ROWS: usize = 5_000;
/// The first columns of the tables of readers and resets.
const CALLER_HEADER: [&str; 7] = ["Host", "Caller", "Pids", "Path", "Of", "Calls", "Failed"];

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
            format!("{}{remark}", recording.file),
        ]
    });
    let header = ["Host", "Kernel", "Start (UTC)", "Length", "File"];
    section("Recordings", &header, rows, true)
}

pub fn resets(summary: &Summary) -> Option<Block<'static>> {
    let rows = summary
        .resetters
        .sorted()
        .into_iter()
        .map(|(caller, stats)| {
            let mut row = caller_cells(caller, stats);
            row.extend([time(stats.last_ns), counter_names(stats, usize::MAX)]);
            row
        });
    let header = [&CALLER_HEADER[..], &["Last (UTC)", "Cleared"]].concat();
    section("Resets", &header, rows, has_several_hosts(summary))
}

pub fn readers(summary: &Summary) -> Option<Block<'static>> {
    let rows = summary.readers.sorted().into_iter().map(|(caller, stats)| {
        let latency = stats.durations.latency();
        let percentiles = latency.map(|latency| [latency.p50, latency.p99].map(duration));
        let mut row = caller_cells(caller, stats);
        row.push(stats.per_second().map(scaled).unwrap_or_default());
        row.extend(percentiles.unwrap_or_default());
        row.push(counter_names(stats, 2));
        row
    });
    let header = [
        &CALLER_HEADER[..],
        &["Per second", "Median", "99%", "Counters"],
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
    mut rows: impl ExactSizeIterator<Item = Vec<String>>,
    shows_host: bool,
) -> Option<Block<'static>> {
    if rows.len() == 0 {
        return None;
    }
    let mut shown: Vec<_> = rows.by_ref().take(MAX_ROWS).collect();
    if rows.len() > 0 {
        let mut last = vec![String::new(); header.len() - 1];
        last.push(format!("and {} more, which JSON has", rows.len()));
        shown.push(last);
    }
    let first = usize::from(!shows_host);
    let shown = shown.into_iter().map(|row| row.into_iter().skip(first));
    let table = Table::new(TextLayout::Header, &header[first..], shown).filterable();
    Some(Block::section(title, vec![Block::Table(table)]))
}

/// Returns the cells under [`CALLER_HEADER`].
fn caller_cells(caller: &CallerKey, stats: &CallStats) -> Vec<String> {
    let pids: Vec<_> = stats.pids.iter().take(2).map(u32::to_string).collect();
    let errors = stats.errors.iter();
    let errors: Vec<_> = errors
        .map(|(name, times)| format!("{times} {name}"))
        .collect();
    vec![
        caller.host.clone(),
        caller.caller.clone(),
        pids.join(",") + if stats.pids.len() > 2 { ",..." } else { "" },
        match &caller.via {
            Some(via) => format!("{}/{via}", caller.probe),
            None => caller.probe.clone(),
        },
        caller.owner.clone(),
        stats.calls.to_string(),
        join_limited(&errors, 2, ", "),
    ]
}

fn counter_names(stats: &CallStats, limit: usize) -> String {
    let names: Vec<_> = stats.counters.iter().cloned().collect();
    join_limited(&names, limit, ", ")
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
    if group.is_extended() {
        name += " (extended)";
    }
    name
}

/// Returns the counter's rate with its unit, or nothing if it has none.
pub fn rate(group: &CounterGroup, series: &Series) -> String {
    let unit = match series.bytes_per_count(group) {
        Some(_) => " bytes/s",
        None => "/s",
    };
    let rate = series.per_second(group);
    rate.map(|rate| scaled(rate) + unit).unwrap_or_default()
}
