//! Describes sizes, definitions and changes in words.

use kcompat_btf::{
    Bits,
    layout::{Body, Member},
};
use kcompat_report::words::{count, join_limited};

use super::change::{Change, ChangeKind};

/// The most changes that a summary names, in the outer layout and inside it. The rest are counted.
const MAX_OUTER: usize = 6;
const MAX_INNER: usize = 2;

/// Formats a size as `8 bytes` or `3 bits`.
pub fn size(size: Bits) -> String {
    size.whole_bytes()
        .map_or_else(|| count(size.0, "bit"), |bytes| count(bytes.0, "byte"))
}

/// Formats an offset as `40`, or as `40:3` for bit 3 of that byte.
pub fn offset(at: Bits) -> String {
    at.whole_bytes().map_or_else(
        || format!("{}:{}", at.0 / 8, at.0 % 8),
        |bytes| bytes.to_string(),
    )
}

/// Describes a definition well enough to tell it from others of its name: `16 bytes: header, pid, tid`.
pub fn definition(definition: &Member) -> String {
    let names: Vec<_> = definition.shape.names().map(str::to_owned).collect();
    let contents = match definition.shape.body {
        Body::Function { .. } => return definition.spelling.declare(""),
        _ if names.is_empty() => definition.spelling.declare(""),
        _ => join_limited(&names, MAX_OUTER),
    };
    format!("{}: {contents}", size(definition.size()))
}

/// Returns a line for each change.
pub fn each_change(changes: &[Change]) -> Vec<String> {
    without_replaced(changes)
        .into_iter()
        .map(change_text)
        .collect()
}

/// Returns a line for each change to the outer layout, one for all moves, and one for all inner changes.
pub fn outline(changes: &[Change]) -> Vec<String> {
    let [causes, moves, inner] = classify(changes);
    let mut lines: Vec<_> = causes.into_iter().map(change_text).collect();
    lines.extend((!moves.is_empty()).then(|| abridge(moves, MAX_OUTER)));
    lines.extend((!inner.is_empty()).then(|| format!("inside: {}", abridge(inner, MAX_INNER + 1))));
    lines
}

/// Returns at most two lines. The first has the changes to the outer layout, each with the changes
/// inside that member, and then the moves. The second has the remaining inner changes.
pub fn summary(changes: &[Change]) -> Vec<String> {
    let [causes, moves, mut inner] = classify(changes);

    let mut explain = |cause: &&Change| {
        let is_within = |change: &mut &Change| {
            change
                .path
                .strip_prefix(&cause.path)
                .is_some_and(|rest| rest.starts_with(['.', '[']))
        };
        let within: Vec<_> = inner.extract_if(.., is_within).collect();
        if within.is_empty() {
            change_text(cause)
        } else {
            format!("{} ({})", change_text(cause), abridge(within, MAX_INNER))
        }
    };
    let causes: Vec<_> = causes.iter().map(&mut explain).collect();
    let mut parts: Vec<_> = (!causes.is_empty())
        .then(|| join_limited(&causes, MAX_OUTER))
        .into_iter()
        .collect();
    let grew_or_shrank = changes.iter().any(|change| {
        change.depth == 0
            && !change.path.is_empty()
            && matches!(change.kind, ChangeKind::Resized { .. })
    });
    if !moves.is_empty() {
        parts.push(abridge(moves, MAX_INNER));
    } else if grew_or_shrank {
        parts.push("no offset moved".to_owned());
    }

    let outside = (!parts.is_empty()).then(|| parts.join("; "));
    let inside = (!inner.is_empty()).then(|| format!("inside: {}", abridge(inner, MAX_INNER + 1)));
    outside.into_iter().chain(inside).collect()
}

/// Splits `changes` into those to the outer layout, the moves in the outer layout, and the inner ones.
fn classify(changes: &[Change]) -> [Vec<&Change>; 3] {
    let (outer, inner): (Vec<_>, _) =
        (without_replaced(changes).into_iter()).partition(|change| change.depth == 0);
    let (moves, causes) = outer.into_iter().partition(|change| is_move(change));
    [causes, moves, inner]
}

/// Whether `change` is a new offset, position or value, which is usually the effect of another change.
fn is_move(change: &Change) -> bool {
    matches!(
        change.kind,
        ChangeKind::Moved { .. } | ChangeKind::Reordered { .. } | ChangeKind::Renumbered { .. }
    )
}

fn abridge(mut changes: Vec<&Change>, max: usize) -> String {
    changes.sort_by_key(|change| {
        (
            is_move(change),
            change.depth,
            change.kind == ChangeKind::Removed,
        )
    });
    let runs = changes.chunk_by(|left, next| {
        sibling_key(left).is_some() && sibling_key(left) == sibling_key(next)
    });
    join_limited(&runs.map(siblings_text).collect::<Vec<_>>(), max)
}

/// Returns the verb and the parent of an addition or a removal, by which such changes are merged.
fn sibling_key(change: &Change) -> Option<(&'static str, &str)> {
    let verb = match change.kind {
        ChangeKind::Added { instead_of: None } => "added",
        ChangeKind::Removed => "removed",
        _ => return None,
    };
    Some((verb, change.path.rsplit_once('.')?.0))
}

/// Describes changes with one [`sibling_key`] together: `removed lock.{owner, osq}`.
fn siblings_text(run: &[&Change]) -> String {
    match sibling_key(run[0]) {
        Some((verb, parent)) if run.len() > 1 => {
            let names: Vec<_> = run
                .iter()
                .map(|change| change.path[parent.len() + 1..].to_owned())
                .collect();
            format!(
                "{verb} {parent}.{{{}}}",
                join_limited(&names, MAX_INNER + 1)
            )
        }
        _ => change_text(run[0]),
    }
}

/// Drops the removal of each replaced member, which is described with its replacement.
fn without_replaced(changes: &[Change]) -> Vec<&Change> {
    let is_replaced = |at: usize| match changes.get(at + 1).map(|next| &next.kind) {
        Some(ChangeKind::Added { instead_of }) => instead_of.as_ref() == Some(&changes[at].path),
        _ => false,
    };
    changes
        .iter()
        .enumerate()
        .filter(|&(at, _)| !is_replaced(at))
        .map(|(_, change)| change)
        .collect()
}

fn change_text(Change { path, kind, .. }: &Change) -> String {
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
