//! Changes in words.

use kcompat_btf::{
    Bits,
    layout::{Body, Member},
};
use kcompat_report::words::{count, join_limited};

use super::{Change, ChangeKind};

/// How many changes a summary names at each level before it counts the rest.
const OUTER: usize = 6;
const INNER: usize = 2;

/// `8 bytes` or `3 bits`.
pub fn size(size: Bits) -> String {
    size.whole_bytes()
        .map_or_else(|| count(size.0, "bit"), |bytes| count(bytes.0, "byte"))
}

/// `40`, or `40:3` for bit 3 of that byte.
pub fn offset(at: Bits) -> String {
    at.whole_bytes().map_or_else(
        || format!("{}:{}", at.0 / 8, at.0 % 8),
        |bytes| bytes.to_string(),
    )
}

/// Tells one definition of a name from the others: `16 bytes: header, pid, tid`.
pub fn definition(definition: &Member) -> String {
    let names: Vec<_> = definition.shape.names().map(str::to_owned).collect();
    let kind = match definition.shape.body {
        Body::Function { .. } => return definition.spelling.declare(""),
        _ if names.is_empty() => definition.spelling.declare(""),
        _ => join_limited(&names, OUTER, ", "),
    };
    format!("{}: {kind}", size(definition.size()))
}

/// Each change by itself.
pub fn each_change(changes: &[Change]) -> Vec<String> {
    without_replaced(changes)
        .into_iter()
        .map(describe)
        .collect()
}

/// A line for each change to the outer layout, and one each for what merely moved and for the inside.
pub fn outline(changes: &[Change]) -> Vec<String> {
    let (outer, inner): (Vec<_>, Vec<_>) = without_replaced(changes)
        .into_iter()
        .partition(|change| change.depth == 0);
    let (moves, causes): (Vec<_>, Vec<_>) = outer.into_iter().partition(|change| is_move(change));
    let mut lines: Vec<_> = causes.into_iter().map(describe).collect();
    lines.extend((!moves.is_empty()).then(|| briefly(moves, OUTER)));
    lines.extend((!inner.is_empty()).then(|| format!("inside: {}", briefly(inner, INNER + 1))));
    lines
}

/// The causes first, each with what changed inside it; then what they moved; then the rest inside.
pub fn summary(changes: &[Change]) -> Vec<String> {
    let (outer, mut inner): (Vec<_>, Vec<_>) = without_replaced(changes)
        .into_iter()
        .partition(|change| change.depth == 0);
    let (moves, causes): (Vec<_>, Vec<_>) = outer.into_iter().partition(|change| is_move(change));

    let mut explain = |cause: &&Change| {
        let is_within = |change: &mut &Change| {
            change
                .path
                .strip_prefix(&cause.path)
                .is_some_and(|rest| rest.starts_with(['.', '[']))
        };
        let within: Vec<_> = inner.extract_if(.., is_within).collect();
        if within.is_empty() {
            describe(cause)
        } else {
            format!("{} ({})", describe(cause), briefly(within, INNER))
        }
    };
    let causes: Vec<_> = causes.iter().map(&mut explain).collect();
    let mut parts: Vec<_> = (!causes.is_empty())
        .then(|| join_limited(&causes, OUTER, ", "))
        .into_iter()
        .collect();
    let grew_or_shrank = changes.iter().any(|change| {
        change.depth == 0
            && !change.path.is_empty()
            && matches!(change.kind, ChangeKind::Resized { .. })
    });
    if !moves.is_empty() {
        parts.push(briefly(moves, INNER));
    } else if grew_or_shrank {
        parts.push("no offset moved".to_owned());
    }

    let outside = (!parts.is_empty()).then(|| parts.join("; "));
    let inside = (!inner.is_empty()).then(|| format!("inside: {}", briefly(inner, INNER + 1)));
    outside.into_iter().chain(inside).collect()
}

/// A move or a new number is mostly the effect of another change.
fn is_move(change: &Change) -> bool {
    matches!(
        change.kind,
        ChangeKind::Moved { .. } | ChangeKind::Reordered { .. } | ChangeKind::Renumbered { .. }
    )
}

fn briefly(mut changes: Vec<&Change>, most: usize) -> String {
    changes.sort_by_key(|change| {
        (
            is_move(change),
            change.depth,
            change.kind == ChangeKind::Removed,
        )
    });
    let runs = changes
        .chunk_by(|one, next| sibling_key(one).is_some() && sibling_key(one) == sibling_key(next));
    join_limited(&runs.map(describe_siblings).collect::<Vec<_>>(), most, ", ")
}

/// What members have in common that came to one parent, or left it.
fn sibling_key(change: &Change) -> Option<(&'static str, &str)> {
    let verb = match change.kind {
        ChangeKind::Added { instead_of: None } => "added",
        ChangeKind::Removed => "removed",
        _ => return None,
    };
    Some((verb, change.path.rsplit_once('.')?.0))
}

/// `removed lock.{owner, osq}`.
fn describe_siblings(run: &[&Change]) -> String {
    match sibling_key(run[0]) {
        Some((verb, parent)) if run.len() > 1 => {
            let names: Vec<_> = run
                .iter()
                .map(|change| change.path[parent.len() + 1..].to_owned())
                .collect();
            format!(
                "{verb} {parent}.{{{}}}",
                join_limited(&names, INNER + 1, ", ")
            )
        }
        _ => describe(run[0]),
    }
}

/// A member that another took the place of is mentioned together with that one.
fn without_replaced(changes: &[Change]) -> Vec<&Change> {
    let is_replaced = |at: usize| matches!(changes.get(at + 1), Some(Change { kind: ChangeKind::Added { instead_of: Some(old) }, .. }) if *old == changes[at].path);
    changes
        .iter()
        .enumerate()
        .filter(|&(at, _)| !is_replaced(at))
        .map(|(_, change)| change)
        .collect()
}

fn describe(Change { path, kind, .. }: &Change) -> String {
    let words = match kind {
        ChangeKind::Added {
            instead_of: Some(old),
        } => format!("{old} -> {path}"),
        ChangeKind::Added { instead_of: None } => format!("added {path}"),
        ChangeKind::Removed => format!("removed {path}"),
        ChangeKind::Moved { from, to } => {
            format!("{path} moved {} -> {}", offset(*from), offset(*to))
        }
        ChangeKind::Reordered { from, to } => format!("{path} moved from argument {from} to {to}"),
        ChangeKind::Resized { from, to } => {
            let verb = if to > from { "grew" } else { "shrank" };
            match from.whole_bytes().zip(to.whole_bytes()) {
                Some((from, to)) => format!("{path} {verb} {from} -> {to}"),
                None => format!("{path} {verb} {} -> {} bits", from.0, to.0),
            }
        }
        ChangeKind::Retyped { from, to } => format!("{path} was {from} and is {to}"),
        ChangeKind::Renamed { to } => format!("{path} renamed to {to}"),
        ChangeKind::Renumbered { from, to } => format!("{path} renumbered {from} -> {to}"),
    };
    words.trim().to_owned()
}
