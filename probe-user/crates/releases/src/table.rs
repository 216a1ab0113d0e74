//! Reads the files in `tables/`, which `cargo xtask rules` derives from Linux's source.
//!
//! A file has a line for each series in which a key's value changed, sorted by key. Its header
//! describes the values, which are parsed only when they are asked for.

use std::sync::OnceLock;

use crate::release::{Release, ReleaseRange};

/// The series that the tables were derived from, in ascending order.
pub(crate) const SERIES: &[Release] = &[
    Release(5, 10),
    Release(6, 1),
    Release(6, 12),
    Release(6, 18),
    Release(7, 2),
    Release(7, 3),
];

pub(crate) const OLDEST: Release = SERIES[0];
/// The newest series of the tables. Any rule may have moved in a later kernel.
pub const NEWEST: Release = SERIES[SERIES.len() - 1];

pub(crate) static EVENTS: Table = Table::new(include_str!("../tables/events.txt"));
pub(crate) static IDS: Table = Table::new(include_str!("../tables/ids.txt"));
pub(crate) static JIT: Table = Table::new(include_str!("../tables/jit.txt"));
pub(crate) static KFUNCS: Table = Table::new(include_str!("../tables/kfuncs.txt"));
pub(crate) static LISTS: Table = Table::new(include_str!("../tables/lists.txt"));
pub(crate) static PROTOTYPES: Table = Table::new(include_str!("../tables/prototypes.txt"));
pub(crate) static SWITCHES: Table = Table::new(include_str!("../tables/switches.txt"));

/// Returns the series in `range`, and the nearest on each side of an end that is not one of them.
pub(crate) fn enclosing(range: ReleaseRange) -> &'static [Release] {
    let first = SERIES.partition_point(|&series| series <= range.lowest);
    let last = SERIES.partition_point(|&series| series < range.highest);
    let last = last.min(SERIES.len() - 1);
    &SERIES[first.saturating_sub(1).min(last)..=last]
}

/// Returns the series of the tables that comes before `release`.
pub(crate) fn before(release: Release) -> Option<Release> {
    SERIES.iter().copied().rfind(|&series| series < release)
}

impl ReleaseRange {
    /// Whether the kernel is known to be newer than [`NEWEST`].
    pub fn is_beyond_tables(self) -> bool {
        self.lowest > NEWEST
    }
}

/// Returns the answer, if there is one and all agree.
pub(crate) fn unanimous<T: PartialEq>(answers: impl IntoIterator<Item = T>) -> Option<T> {
    let mut answers = answers.into_iter();
    let first = answers.next()?;
    answers.all(|other| other == first).then_some(first)
}

/// Returns `items` without repeats, in their order.
pub(crate) fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut distinct = Vec::new();
    for item in items {
        if !distinct.contains(&item) {
            distinct.push(item);
        }
    }
    distinct
}

pub(crate) struct Table {
    text: &'static str,
    /// Each line's key, and the rest of it.
    lines: OnceLock<Vec<(&'static str, &'static str)>>,
}

impl Table {
    const fn new(text: &'static str) -> Self {
        Self {
            text,
            lines: OnceLock::new(),
        }
    }

    fn lines(&self) -> &[(&'static str, &'static str)] {
        self.lines.get_or_init(|| {
            let lines = self.text.lines().filter(|line| !line.starts_with('#'));
            lines.filter_map(|line| line.split_once(' ')).collect()
        })
    }

    /// Returns the value of `key` in `series`.
    pub fn get(&self, series: Release, key: &str) -> Option<&'static str> {
        let lines = self.lines();
        let lines = &lines[lines.partition_point(|&(other, _)| other < key)..];
        let changes = lines.iter().take_while(|&&(other, _)| other == key);
        let changes = changes.map(|(_, rest)| rest.split_once(' ').unwrap_or((rest, "")));
        let has_begun = |since: &str| parse_release(since).is_some_and(|since| since <= series);
        let (_, value) = changes.take_while(|(since, _)| has_begun(since)).last()?;
        (value != "-").then_some(value)
    }

    /// Returns the table's own copy of the word `word`, if a value has it after `mark`.
    pub fn intern(&self, mark: char, word: &str) -> Option<&'static str> {
        let at = self.text.find(&format!("{mark}{word}"))? + mark.len_utf8();
        self.text.get(at..at + word.len())
    }

    /// Returns every key that begins with `prefix`, less the prefix, and each value that it ever has.
    #[cfg(test)]
    pub fn values(&self, prefix: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.lines().iter().filter_map(move |&(key, rest)| {
            let value = rest.split_once(' ').map_or("", |(_, value)| value);
            (value != "-").then_some((key.strip_prefix(prefix)?, value))
        })
    }
}

fn parse_release(text: &str) -> Option<Release> {
    let (major, minor) = text.split_once('.')?;
    Some(Release(major.parse().ok()?, minor.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use strum::VariantArray as _;

    use super::*;
    use crate::uapi::{Helper, MapType};

    #[test]
    fn every_table_is_sorted_and_has_every_series() {
        let series: Vec<_> = SERIES.iter().map(Release::to_string).collect();
        let line = format!("\n# Series: {}\n", series.join(" "));
        for table in [&EVENTS, &IDS, &JIT, &KFUNCS, &LISTS, &PROTOTYPES, &SWITCHES] {
            assert!(table.text.contains(&line), "a table lacks the line{line}");
            assert!(table.lines().is_sorted_by_key(|&(key, _)| key));
        }
    }

    #[test]
    fn a_value_holds_until_the_next_line_of_its_key() {
        let table = Table::new("# a\na 6.1 one\na 6.12\na 7.2 -\nab 5.10 two\n");
        let values: Vec<_> = SERIES[..5].iter().map(|&it| table.get(it, "a")).collect();
        assert_eq!(values, [None, Some("one"), Some(""), Some(""), None]);
    }

    #[test]
    fn a_release_between_two_series_is_enclosed_by_both() {
        let around = |release| enclosing(ReleaseRange::exactly(Some(release)));
        assert_eq!(around(Release(6, 8)), [Release(6, 1), Release(6, 12)]);
        assert_eq!(around(Release(6, 1)), [Release(6, 1)]);
        assert_eq!(around(Release(4, 4)), [OLDEST]);
        assert_eq!(around(Release(99, 0)), [NEWEST]);
    }

    #[test]
    fn the_enums_have_the_names_and_numbers_of_the_kernel() {
        let names = |prefix| {
            let mut ids: Vec<_> = IDS.values(prefix).collect();
            ids.sort_by_key(|(_, id)| id.parse::<u32>().unwrap());
            Vec::from_iter(ids.into_iter().map(|(name, _)| name))
        };
        let helpers: Vec<_> = Helper::VARIANTS.iter().map(|id| id.name()).collect();
        assert_eq!(helpers, names("helper."));
        let map_types: Vec<_> = MapType::VARIANTS.iter().map(|id| id.name()).collect();
        assert_eq!(map_types, names("map."));
    }
}
