//! The table of how one name changes across one group of kernels.

use kcompat_btf::layout::Body;
use kcompat_kernel::{
    Attachability, FunctionStatus, Kernel,
    lookup::{Definition, ItemKind, Presence},
};
use kcompat_report::{
    document::{Cell, Table, TextLayout, Tone},
    words::{count, join_limited, letter},
};

use crate::{
    show::{Axis, Difference, GroupMember, KernelGroup, NameResult},
    type_diff::describe,
};

/// The room for the names of the kernels that share a row.
const MAX_NAMES_WIDTH: usize = 32;

/// What one table is built from.
pub struct GroupTable<'a> {
    pub kernels: &'a [Kernel],
    pub item: &'a NameResult,
    pub group: &'a KernelGroup,
    pub group_index: usize,
    /// Whether to list every change in place of a summary.
    pub all_changes: bool,
}

/// One definition, or its absence, on one or more kernels.
struct Row {
    kernels: String,
    layout: Option<usize>,
    size: String,
    /// Whether a function can be probed; empty for anything else.
    probing: String,
    notes: Vec<String>,
}

impl GroupTable<'_> {
    pub fn build(&self) -> Table {
        let mut rows = Vec::<Row>::new();
        // The differences are in the order of the groups, and of the members in each.
        let all = &self.item.differences;
        let mut rest = &all[all.partition_point(|found| found.group < self.group_index)..];
        let rows_of = |member: &GroupMember| {
            let is_own =
                |found: &&Difference| (found.group, found.to) == (self.group_index, member.kernel);
            let own = rest.split_off(..rest.iter().take_while(is_own).count());
            self.rows(member, own.unwrap_or_default())
        };
        for row in self.group.members.iter().flat_map(rows_of) {
            match rows.last_mut() {
                Some(last) if last.can_absorb(&row, self.group.axis) => {
                    last.kernels.extend(["  ", &row.kernels]);
                }
                _ => rows.push(row),
            }
        }
        let is_function = !self.item.reach.is_empty();
        let header: &[_] = if is_function {
            &["Kernels", "Layout", "Size", "Probing", "Notes"]
        } else {
            &["Kernels", "Layout", "Size", "Notes"]
        };
        let cells = |row: Row| {
            let layout = Tone::Caution.span(row.layout.map(letter).unwrap_or_default());
            [row.kernels.into(), layout.into(), row.size.into()]
                .into_iter()
                .chain(is_function.then(|| row.probing.into()))
                .chain([Cell::List(row.notes)])
        };
        Table::new(TextLayout::NoHeader, header, rows.into_iter().map(cells))
    }

    /// Returns a row for each definition that one kernel has or has lost.
    fn rows(&self, member: &GroupMember, differences: &[Difference]) -> Vec<Row> {
        let item = self.item;
        let row = |layout, size: &str, notes| Row {
            kernels: member.name.clone(),
            layout,
            size: size.to_owned(),
            probing: item
                .reach
                .get(member.kernel)
                .map(probing)
                .unwrap_or_default(),
            notes,
        };
        let definitions = match &item.presence[member.kernel] {
            Presence::Present(definitions) if definitions.is_empty() => {
                return vec![row(None, "no BTF", Vec::new())];
            }
            Presence::Present(definitions) => definitions,
            Presence::Unknown { why } => return vec![row(None, "unknown", vec![why.clone()])],
            Presence::Absent => {
                let note = format!("searched {}", searched(&self.kernels[member.kernel]));
                return vec![row(None, "absent", vec![note])];
            }
        };
        let differences = |definition: Option<usize>| {
            (differences.iter()).filter(move |found| found.definition == definition)
        };
        let mut rows = Vec::new();
        for (index, definition) in definitions.iter().enumerate() {
            let mut notes = Vec::new();
            if !definition.modules.is_empty() {
                notes.push(format!("in {}", join_limited(&definition.modules, 3)));
            }
            notes.extend(differences(Some(index)).flat_map(|found| self.notes(found)));
            if definition.is_partial {
                notes.push("trimmed BTF: members and pointers' targets may be missing".to_owned());
            }
            rows.push(row(
                item.layout_of(definition),
                &size(item, definition),
                notes,
            ));
        }
        rows.extend(differences(None).map(|removed| row(None, "", self.notes(removed))));
        rows
    }

    fn notes(&self, difference: &Difference) -> Vec<String> {
        let is_new_name = self.item.presence[difference.from].definitions().is_empty();
        if is_new_name || difference.changes.is_empty() {
            return Vec::new();
        }
        let mut notes = match difference.layouts {
            (None, _) => vec!["this definition was added".to_owned()],
            (Some(old), None) => vec![format!("definition {} was removed", letter(old))],
            _ if self.all_changes => describe::each_change(&difference.changes),
            _ => describe::summary(&difference.changes),
        };
        if self.group.axis == Axis::Other {
            let baseline = self.kernels[difference.from].label();
            notes.insert(0, format!("against {baseline}:"));
        }
        notes
    }
}

impl Row {
    /// Whether `next` can share this row. A version with no changes joins the version before it;
    /// on the other axes the notes must be equal.
    fn can_absorb(&self, next: &Self, axis: Axis) -> bool {
        let adds_no_notes = if axis == Axis::Version && next.layout.is_some() {
            next.notes.is_empty()
        } else {
            next.notes == self.notes
        };
        adds_no_notes
            && (self.layout, &self.size, &self.probing) == (next.layout, &next.size, &next.probing)
            && self.kernels != next.kernels
            && self.kernels.len() + next.kernels.len() < MAX_NAMES_WIDTH
    }
}

/// Returns which of a kernel's BTF was searched for a name, such as `vmlinux and 3 modules`.
pub fn searched(kernel: &Kernel) -> String {
    let files = kernel.files();
    match files.modules.len() + files.left_out.modules.len() {
        0 => "vmlinux".to_owned(),
        modules => format!("vmlinux and {}", count(modules, "module")),
    }
}

fn probing(function: &Attachability) -> String {
    let status = match function.status {
        FunctionStatus::Traceable => "can be probed".to_owned(),
        FunctionStatus::Notrace => "notrace".to_owned(),
        FunctionStatus::Suffixed => format!("only as {}", join_limited(&function.symbols, 2)),
        FunctionStatus::Ambiguous => format!("ambiguous: {} symbols", function.symbols.len()),
        FunctionStatus::InlinedOrRemoved => "inlined or removed".to_owned(),
        FunctionStatus::Unknown => "probing unknown".to_owned(),
    };
    if function.modules.is_empty() {
        return status;
    }
    let modules: Vec<_> = function.modules.iter().cloned().collect();
    format!("{status} [{}]", join_limited(&modules, 2))
}

/// Returns the size, or what stands in for it: a constant's value or a function's arity.
fn size(item: &NameResult, definition: &Definition) -> String {
    let member = &definition.member;
    match (&member.shape.body, item.kind) {
        (_, Some(ItemKind::Member)) => {
            let size = describe::size(member.size());
            format!("{size} at {}", describe::offset(member.offset))
        }
        (Body::Enum { values, .. }, Some(ItemKind::Constant)) => values
            .iter()
            .map(|(_, value)| format!("= {value}"))
            .collect(),
        (Body::Function { parameters, .. }, _) => count(parameters.len(), "argument"),
        _ => describe::size(member.size()),
    }
}
