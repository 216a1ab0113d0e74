//! A summary as the tables that a person reads.

use std::time::{Duration, SystemTime};

use kcompat_report::words::{count, join_limited};

use crate::summary::{CallStats, CallerKey, CounterGroup, Series, Summary};

pub const COUNTERS: &str = "Counters";

/// How many rows a table has at the most. JSON has all.
const MOST_ROWS: usize = 5_000;

pub struct Table {
    pub title: &'static str,
    pub header: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

/// Those that have rows. With one host, only the first names it.
pub fn all(summary: &Summary) -> Vec<Table> {
    let recordings = summary.recordings.iter().map(|one| {
        let span = one
            .end_ns
            .zip(one.start_ns)
            .map(|(end, start)| duration(end.saturating_sub(start)));
        let file = format!(
            "{}{}",
            one.file,
            if one.complete { "" } else { " (cut short)" }
        );
        [
            one.host.clone(),
            one.release.clone().unwrap_or_default(),
            time(one.start_ns),
            span.unwrap_or_default(),
            file,
        ]
    });
    let losses = summary.losses.iter().map(|([host, probe, cause], lost)| {
        [host.clone(), probe.clone(), lost.to_string(), cause.clone()]
    });
    let mut tables = vec![
        table(
            "Recordings",
            ["Host", "Kernel", "Start (UTC)", "Length", "File"],
            recordings,
        ),
        table(
            "Resets",
            [
                "Host",
                "Caller",
                "Pids",
                "Path",
                "Of",
                "Calls",
                "Failed",
                "Last (UTC)",
                "Cleared",
            ],
            summary.resetters.sorted().into_iter().map(resetter),
        ),
        table(
            "Readers",
            [
                "Host",
                "Caller",
                "Pids",
                "Path",
                "Of",
                "Calls",
                "Failed",
                "Per second",
                "Median",
                "99%",
                "Counters",
            ],
            summary.readers.sorted().into_iter().map(reader),
        ),
        table("Lost", ["Host", "Path", "Calls", "Cause"], losses),
        table(
            COUNTERS,
            [
                "Host", "Of", "Counter", "Reads", "First", "Last", "Rate", "Notes",
            ],
            summary.counters().into_iter().map(counter),
        ),
    ];
    if summary
        .recordings
        .windows(2)
        .all(|pair| pair[0].host == pair[1].host)
    {
        for table in &mut tables[1..] {
            table.header.remove(0);
            table.rows.iter_mut().for_each(|row| _ = row.remove(0));
        }
    }
    tables.retain(|table| !table.rows.is_empty());
    tables
}

fn table<const N: usize>(
    title: &'static str,
    header: [&'static str; N],
    mut all: impl ExactSizeIterator<Item = [String; N]>,
) -> Table {
    let mut rows: Vec<_> = all.by_ref().take(MOST_ROWS).map(Vec::from).collect();
    if all.len() > 0 {
        let mut row = vec![String::new(); N];
        row[N - 1] = format!("and {} more, which JSON has", all.len());
        rows.push(row);
    }
    Table {
        title,
        header: header.to_vec(),
        rows,
    }
}

fn caller(who: &CallerKey, calls: &CallStats) -> [String; 7] {
    let pids: Vec<_> = calls.pids.iter().take(2).map(u32::to_string).collect();
    let errors: Vec<_> = calls
        .errors
        .iter()
        .map(|(name, times)| format!("{times} {name}"))
        .collect();
    [
        who.host.clone(),
        who.caller.clone(),
        pids.join(",") + if calls.pids.len() > 2 { ",..." } else { "" },
        who.via
            .as_ref()
            .map_or_else(|| who.probe.clone(), |via| format!("{}/{via}", who.probe)),
        who.owner.clone(),
        calls.calls.to_string(),
        join_limited(&errors, 2, ", "),
    ]
}

fn names(calls: &CallStats, most: usize) -> String {
    join_limited(
        &calls.counters.iter().cloned().collect::<Vec<_>>(),
        most,
        ", ",
    )
}

fn resetter((who, calls): (&CallerKey, &CallStats)) -> [String; 9] {
    let [host, name, pids, path, owner, times, errors] = caller(who, calls);
    [
        host,
        name,
        pids,
        path,
        owner,
        times,
        errors,
        time(calls.last_ns),
        names(calls, usize::MAX),
    ]
}

fn reader((who, calls): (&CallerKey, &CallStats)) -> [String; 11] {
    let [host, name, pids, path, owner, times, errors] = caller(who, calls);
    let [median, slow] = calls
        .durations
        .latency()
        .map(|all| [all.p50, all.p99].map(duration))
        .unwrap_or_default();
    [
        host,
        name,
        pids,
        path,
        owner,
        times,
        errors,
        calls.per_second().map(scaled).unwrap_or_default(),
        median,
        slow,
        names(calls, 2),
    ]
}

/// Whose counter it is, and its name.
pub fn title(bank: &CounterGroup, series: &Series) -> [String; 2] {
    let process = bank
        .pid
        .map(|pid| format!(" pid {pid}"))
        .unwrap_or_default();
    let id = series.id.map(|id| format!(" #{id}")).unwrap_or_default();
    let is_extended = bank.attribute.as_deref() == Some("PortCountersExtended");
    [
        format!("{}{process}", bank.owner).trim().to_owned(),
        format!(
            "{}{id}{}",
            series.name,
            if is_extended { " (extended)" } else { "" }
        ),
    ]
}

pub fn rate(bank: &CounterGroup, series: &Series) -> String {
    let unit = if series.bytes_per_count(bank).is_some() {
        " bytes/s"
    } else {
        "/s"
    };
    series
        .per_second(bank)
        .map(|rate| scaled(rate) + unit)
        .unwrap_or_default()
}

fn counter((bank, series): (&CounterGroup, &Series)) -> [String; 8] {
    let [owner, name] = title(bank, series);
    let notes = [
        series.is_saturated.then(|| "saturated".to_owned()),
        (series.resets > 0).then(|| count(series.resets, "reset")),
        (series.drops > 0)
            .then(|| format!("fell {} with no reset seen", count(series.drops, "time"))),
    ];
    let notes: Vec<_> = notes.into_iter().flatten().collect();
    [
        bank.host.clone(),
        owner,
        name,
        series.samples.to_string(),
        series.first.1.to_string(),
        series.last.1.to_string(),
        rate(bank, series),
        notes.join(", "),
    ]
}

/// Three digits and an SI prefix.
pub fn scaled(mut number: f64) -> String {
    let mut prefixes = ["k", "M", "G", "T", "P", "E", "Z", "Y"].into_iter();
    let mut prefix = "";
    while number >= 999.5
        && let Some(next) = prefixes.next()
    {
        (number, prefix) = (number / 1000.0, next);
    }
    let decimals = if number > 0.0 {
        (2.0 - number.log10().floor()).max(0.0) as usize
    } else {
        0
    };
    let digits = format!("{number:.decimals$}");
    format!(
        "{}{prefix}",
        if decimals > 0 {
            digits.trim_end_matches('0').trim_end_matches('.')
        } else {
            &digits
        }
    )
}

pub fn duration(nanoseconds: u64) -> String {
    match Duration::from_nanos(nanoseconds) {
        long if long.as_secs() >= 120 => {
            humantime::format_duration(Duration::from_secs(long.as_secs())).to_string()
        }
        short => format!("{short:.1?}").replace('µ', "u"),
    }
}

pub fn time(unix_ns: Option<u64>) -> String {
    let stamp = unix_ns.map(|time| {
        humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_nanos(time))
    });
    stamp
        .map(|stamp| stamp.to_string().replace('T', " ").replace('Z', ""))
        .unwrap_or_default()
}
