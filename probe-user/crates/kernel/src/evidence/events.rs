//! Parses `available_events` and `event_classes`.

use anyhow::Result;
use kcompat_btf::blob::Blob;

use super::lines::{self, Lines, Syntax};
use crate::cache::Cache;

const SYNTAX: Syntax = Syntax {
    name: "events",
    check: |text| {
        lines::validate(text, "SYSTEM:EVENT", |line| {
            line.contains(':') && !line.contains(char::is_whitespace)
        })
    },
    index: |text| {
        lines::index_by(text, |line| {
            &line[memchr::memchr(b':', line).map_or(0, |colon| colon + 1)..]
        })
    },
};

/// A list of `GROUP:EVENT` lines, where the group is a system or a class.
#[derive(Debug)]
pub struct EventList(Lines);

impl EventList {
    pub fn parse(bytes: Blob, cache: &Cache) -> Result<Self> {
        Lines::open(bytes, SYNTAX, cache).map(Self)
    }

    /// Returns the group and the event of each line.
    pub fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.all().filter_map(|line| line.split_once(':'))
    }

    /// Returns the groups that have `event`.
    pub fn groups_of<'a>(&'a self, event: &str) -> impl Iterator<Item = &'a str> {
        self.0
            .candidates(event)
            .filter_map(|line| line.split_once(':'))
            .filter_map(move |(group, name)| (name == event).then_some(group))
    }
}
