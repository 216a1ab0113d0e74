//! Formats rates, durations and times.

use std::time::{Duration, SystemTime};

/// Returns `number` with three significant digits and an SI prefix, such as `1.25k`.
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

/// Returns `1.5ms` or, from two minutes on, `2m 5s`.
pub fn duration(nanoseconds: u64) -> String {
    match Duration::from_nanos(nanoseconds) {
        long if long.as_secs() >= 120 => {
            humantime::format_duration(Duration::from_secs(long.as_secs())).to_string()
        }
        short => format!("{short:.1?}").replace('µ', "u"),
    }
}

/// Returns the date and time in UTC, or nothing for `None`.
pub fn time(unix_ns: Option<u64>) -> String {
    let stamp = unix_ns.map(|time| {
        humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_nanos(time))
    });
    stamp
        .map(|stamp| stamp.to_string().replace('T', " ").replace('Z', ""))
        .unwrap_or_default()
}
