//! A table's file: for each key, a line for every series in which its value changed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write as _};
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Error, Result};

use crate::files;

const PREAMBLE: &str = "\
# `cargo xtask rules` derives this file from Linux's source. Each line is KEY SERIES VALUE, and holds
# until the key's next line. The value - removes the key.
#
";
const SERIES_LINE: &str = "# Series: ";
const REMOVED: &str = "-";

/// One series' values, by key. A key has no spaces.
pub(super) type Rows = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) struct Series(u32, u32);

impl FromStr for Series {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.split_once('.')
            .and_then(|(major, minor)| Some(Self(major.parse().ok()?, minor.parse().ok()?)))
            .with_context(|| format!("`{text}` is not a kernel series, such as 6.12"))
    }
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Table(BTreeMap<Series, Rows>);

impl Table {
    /// Reads a table, which is empty if its file does not exist yet.
    pub(super) fn read(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Ok(Self::default());
        }
        Self::parse(&files::read_text(path)?)
            .with_context(|| format!("{} is damaged", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let mut table = Self::default();
        for line in text.lines() {
            if let Some(list) = line.strip_prefix(SERIES_LINE) {
                for series in list.split(' ') {
                    table.insert(series.parse()?, Rows::new());
                }
            } else if !line.starts_with('#') {
                let (key, rest) = line.split_once(' ').context("a line has no series")?;
                let (since, value) = rest.split_once(' ').unwrap_or((rest, ""));
                for (_, rows) in table.0.range_mut(since.parse::<Series>()?..) {
                    match value {
                        REMOVED => rows.remove(key),
                        _ => rows.insert(key.into(), value.into()),
                    };
                }
            }
        }
        Ok(table)
    }

    pub(super) fn series(&self) -> impl Iterator<Item = Series> {
        self.0.keys().copied()
    }

    pub(super) fn insert(&mut self, series: Series, rows: Rows) {
        self.0.insert(series, rows);
    }

    pub(super) fn write(&self, path: &Path, header: &str) -> Result<()> {
        files::write(path, self.format(header)?)
    }

    fn format(&self, header: &str) -> Result<String> {
        let series: Vec<_> = self.series().map(|series| series.to_string()).collect();
        let mut text = format!("{PREAMBLE}{header}#\n{SERIES_LINE}{}\n", series.join(" "));
        let keys: BTreeSet<_> = self.0.values().flat_map(Rows::keys).collect();
        for key in keys {
            let mut previous = REMOVED;
            for (series, rows) in &self.0 {
                let value = rows.get(key).map_or(REMOVED, String::as_str);
                if value != previous {
                    writeln!(text, "{}", format!("{key} {series} {value}").trim_end())?;
                }
                previous = value;
            }
        }
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_changes_are_stored_and_they_restore_every_series() {
        let mut table = Table::default();
        for (series, rows) in [
            (Series(5, 10), &[("a", "1"), ("b", "")][..]),
            (Series(6, 1), &[("a", "1")]),
            (Series(6, 12), &[("a", "2 3")]),
        ] {
            let rows = rows.iter().map(|&(key, value)| (key.into(), value.into()));
            table.insert(series, rows.collect());
        }
        let text = table.format("").unwrap();
        assert!(text.ends_with("6.12\na 5.10 1\na 6.12 2 3\nb 5.10\nb 6.1 -\n"));
        assert_eq!(Table::parse(&text).unwrap(), table);
    }
}
