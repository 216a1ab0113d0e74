//! The arguments of tracepoints that may be null or an errno. `cargo xtask rules` derives
//! `tracepoints.txt` from `raw_tp_null_args` in kernel/bpf/btf.c.

use crate::release::{Release, ReleaseRange};

const TEXT: &str = include_str!("tracepoints.txt");

/// What the verifier makes of a pointer that a tracepoint passes.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Argument {
    NeverNull,
    MaybeNull,
    /// It may hold an errno, so it is a scalar.
    MaybeError,
}

/// Returns the kind of the argument with this index, in the series at or below `range` and in the
/// one at or above it.
pub fn argument(range: ReleaseRange, tracepoint: &str, index: usize) -> [Argument; 2] {
    let series: Vec<_> = TEXT.lines().filter_map(parse_line).collect();
    let below = series.iter().rfind(|(release, _)| *release <= range.lowest);
    let above = series.iter().find(|(release, _)| *release >= range.highest);
    [below.or(series.first()), above.or(series.last())].map(|line| {
        let mut entries = line.map_or("", |line| line.1).split(' ');
        let mask = entries.find_map(|entry| entry.strip_prefix(tracepoint)?.strip_prefix(':'));
        match mask.and_then(|digits| digits.chars().nth(index)) {
            Some('1') => Argument::MaybeNull,
            Some('2' | '3') => Argument::MaybeError,
            _ => Argument::NeverNull,
        }
    })
}

/// Whether any series has an entry for the tracepoint. Every pointer of a module's tracepoint that
/// has none may be null.
pub fn is_listed(tracepoint: &str) -> bool {
    TEXT.contains(&format!(" {tracepoint}:"))
}

fn parse_line(line: &str) -> Option<(Release, &str)> {
    let (series, entries) = line.split_once(" = ")?;
    let (major, minor) = series.split_once('.')?;
    Some((Release(major.parse().ok()?, minor.parse().ok()?), entries))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_argument_is_looked_up_by_its_position() {
        let range = ReleaseRange::exactly(Some(Release(6, 12)));
        let kind = |index| argument(range, "sched_pi_setprio", index);
        assert_eq!(kind(0), [Argument::NeverNull; 2]);
        assert_eq!(kind(1), [Argument::MaybeNull; 2]);
        assert_eq!(argument(range, "sched_pi", 1), [Argument::NeverNull; 2]);
    }
}
