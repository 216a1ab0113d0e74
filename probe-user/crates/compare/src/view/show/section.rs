//! The part of a page that says what changed along each axis.

use kcompat_btf::layout::Body;
use kcompat_kernel::{
    Attachability, FunctionStatus,
    lookup::{Definition, ItemKind, Presence},
};
use kcompat_report::words::count;

use super::{View, describe, letter, searched};
use crate::show::{Axis, Difference, GroupMember, KernelGroup, NameResult};

/// The most letters of kernels' names in one row.
const NAMES_WIDTH: usize = 32;

/// One line through the kernels.
pub struct Section {
    pub title: String,
    pub rows: Vec<Row>,
}

/// Kernels of which there is the same to say.
pub struct Row {
    pub kernels: String,
    pub layout: String,
    pub size: String,
    /// Whether a function can be probed.
    pub reach: String,
    pub notes: Vec<String>,
}

impl Row {
    /// The kernels, the layout, the size and the notes.
    pub fn into_cells(mut self) -> Vec<String> {
        self.notes
            .splice(..0, Some(self.reach).filter(|words| !words.is_empty()));
        vec![self.kernels, self.layout, self.size, self.notes.join("; ")]
    }
}

pub fn sections(view: View<'_>, item: &NameResult) -> Vec<Section> {
    let section = |(index, line): (usize, &KernelGroup)| {
        let axis = match line.axis {
            Axis::Version => "Version",
            Axis::Arch => "Arch",
            Axis::Flavour => "Flavour",
            Axis::Other if view.page.groups.len() == 1 => "Kernels",
            Axis::Other => "Other kernels",
        };
        let common = if line.common.is_empty() {
            String::new()
        } else {
            format!(" ({})", line.common.join(", "))
        };
        let mut rows: Vec<Row> = Vec::new();
        for stop in &line.members {
            for row in rows_for(view, item, index, stop) {
                match rows.last_mut() {
                    Some(last) if joins(last, &row, line.axis) => {
                        last.kernels += &format!("  {}", row.kernels)
                    }
                    _ => rows.push(row),
                }
            }
        }
        Section {
            title: format!("{axis}{common}"),
            rows,
        }
    };
    view.page.groups.iter().enumerate().map(section).collect()
}

/// A version with nothing new goes on the row of the one before. Elsewhere the notes must agree.
fn joins(last: &Row, row: &Row, axis: Axis) -> bool {
    let is_present = !row.layout.is_empty();
    let says_the_same = if axis == Axis::Version && is_present {
        row.notes.is_empty()
    } else {
        row.notes == last.notes
    };
    says_the_same
        && (&last.layout, &last.size, &last.reach) == (&row.layout, &row.size, &row.reach)
        && last.kernels != row.kernels
        && last.kernels.len() + row.kernels.len() < NAMES_WIDTH
}

fn rows_for(view: View<'_>, item: &NameResult, line: usize, stop: &GroupMember) -> Vec<Row> {
    let reach = item.reach.get(stop.kernel).map(reach).unwrap_or_default();
    let row = |layout, size: &str, notes| Row {
        kernels: stop.name.clone(),
        reach: reach.clone(),
        layout,
        size: size.to_owned(),
        notes,
    };
    let definitions = match &item.presence[stop.kernel] {
        Presence::Present(definitions) if definitions.is_empty() => {
            return vec![row(String::new(), "no BTF", Vec::new())];
        }
        Presence::Present(definitions) => definitions,
        Presence::Unknown { why } => return vec![row(String::new(), "unknown", vec![why.clone()])],
        Presence::Absent => {
            let note = format!("searched {}", searched(&view.kernels[stop.kernel]));
            return vec![row(String::new(), "absent", vec![note])];
        }
    };
    let describe = |(index, definition): (usize, &Definition)| {
        let is_this = |found: &&Difference| {
            (found.group, found.to, found.definition) == (line, stop.kernel, Some(index))
        };
        let differences = item.differences.iter().filter(is_this);
        let mut notes: Vec<_> = differences.flat_map(|one| notes(view, item, one)).collect();
        if definition.is_partial {
            notes.push("trimmed BTF: members and pointers' targets may be missing".to_owned());
        }
        if !definition.modules.is_empty() {
            notes.insert(
                0,
                format!(
                    "in {}",
                    kcompat_report::words::join_limited(&definition.modules, 3, ", ")
                ),
            );
        }
        row(
            item.layout_of(definition).map(letter).unwrap_or_default(),
            &size(item, definition),
            notes,
        )
    };
    let removed = item
        .differences
        .iter()
        .filter(|found| (found.group, found.to, found.definition) == (line, stop.kernel, None));
    let removed = removed.map(|found| row(String::new(), "", notes(view, item, found)));
    let present = definitions.iter().enumerate().map(describe);
    present.chain(removed).collect()
}

fn reach(reach: &Attachability) -> String {
    let modules: Vec<_> = reach.modules.iter().cloned().collect();
    let words = match reach.status {
        FunctionStatus::Traceable => "can be probed".to_owned(),
        FunctionStatus::Notrace => "notrace".to_owned(),
        FunctionStatus::Suffixed => format!(
            "only as {}",
            kcompat_report::words::join_limited(&reach.symbols, 2, ", ")
        ),
        FunctionStatus::Ambiguous => format!("ambiguous: {} symbols", reach.symbols.len()),
        FunctionStatus::InlinedOrRemoved => "inlined or removed".to_owned(),
        FunctionStatus::Unknown => "probing unknown".to_owned(),
    };
    match &modules[..] {
        [] => words,
        _ => format!(
            "{words} [{}]",
            kcompat_report::words::join_limited(&modules, 2, ", ")
        ),
    }
}

fn notes(view: View<'_>, item: &NameResult, difference: &Difference) -> Vec<String> {
    let is_new_name = item.presence[difference.from].definitions().is_empty();
    if is_new_name || difference.changes.is_empty() {
        return Vec::new();
    }
    let mut notes = match difference.layouts {
        (None, _) => vec!["this definition was added".to_owned()],
        (Some(old), None) => vec![format!("definition {} was removed", letter(old))],
        _ if view.all_changes => describe::each_change(&difference.changes),
        _ => describe::summary(&difference.changes),
    };
    if view.page.groups[difference.group].axis == Axis::Other {
        notes.insert(
            0,
            format!("against {}:", view.kernels[difference.from].label()),
        );
    }
    notes
}

fn size(item: &NameResult, definition: &Definition) -> String {
    let member = &definition.member;
    match &member.shape.body {
        _ if item.kind == Some(ItemKind::Member) => {
            format!(
                "{} at {}",
                describe::size(member.size()),
                describe::offset(member.offset)
            )
        }
        Body::Enum { values, .. } if item.kind == Some(ItemKind::Constant) => values
            .iter()
            .map(|(_, value)| format!("= {value}"))
            .collect(),
        Body::Function { parameters, .. } => count(parameters.len(), "argument"),
        _ => describe::size(member.size()),
    }
}
