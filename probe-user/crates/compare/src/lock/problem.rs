//! The ways in which a kernel can fail a pin, and their wording as findings.

use std::mem::discriminant;

use kcompat_btf::layout::Member;
use kcompat_kernel::lookup::Definition;
use kcompat_report::{Code, Finding, Verdict, words::join_limited};

use super::model::{Pin, PinnedLayout};
use crate::{
    missing::Missing,
    type_diff::{Change, describe},
};

/// A layout with more changes than this gets a summary of them.
const MAX_NOTES: usize = 12;

#[derive(Clone, Copy)]
pub enum Problem<'a> {
    /// The kernel's definition cannot be seen.
    Unknown(Missing<'a>, Option<&'a PinnedLayout>),
    /// The kernel does not have the name.
    Absent,
    /// The kernel has the name, but not this definition of it.
    DefinitionAbsent(&'a PinnedLayout),
    /// The kernel has another definition beside a pinned one.
    DefinitionAdded {
        found: &'a Member,
        beside: &'a PinnedLayout,
    },
    Changed {
        found: &'a Definition,
        pinned: &'a PinnedLayout,
        changes: &'a [Change],
    },
}

impl Problem<'_> {
    /// Whether both are the same problem of a pin, though perhaps with different definitions.
    pub fn repeats(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Unknown(why, _), Self::Unknown(other, _)) => why == other,
            _ => discriminant(self) == discriminant(other),
        }
    }

    pub fn finding(self, pin: &Pin) -> Finding {
        let (verdict, help) = match self {
            Self::Unknown(..) => (
                Verdict::Unknown,
                "give the kernel's packages, or import it with the BTF of the module that has it",
            ),
            _ => (
                Verdict::Fail,
                "make the code that depends on it right for this kernel, then run `kcompat lock` again with it",
            ),
        };
        Finding::new(verdict, self.code(), self.message(&pin.title()), help)
            .about(&pin.name)
            .notes(self.notes())
            .at(self.layout().map(|layout| layout.location.clone()))
    }

    fn code(self) -> Code {
        match self {
            Self::Unknown(..) | Self::Absent | Self::DefinitionAbsent(_) => Code::LockMissing,
            Self::DefinitionAdded { .. } | Self::Changed { .. } => Code::LockChanged,
        }
    }

    fn layout(&self) -> Option<&PinnedLayout> {
        match *self {
            Self::Unknown(_, layout) => layout,
            Self::Absent => None,
            Self::DefinitionAbsent(layout)
            | Self::DefinitionAdded { beside: layout, .. }
            | Self::Changed { pinned: layout, .. } => Some(layout),
        }
    }

    fn message(self, title: &str) -> String {
        match self {
            Self::Unknown(why, _) => format!("nothing shows {title}: {why}"),
            Self::Absent => format!("the kernel has no {title}"),
            Self::DefinitionAbsent(_) => {
                format!("the kernel lacks one of the definitions of {title}")
            }
            Self::DefinitionAdded { .. } => format!("{title} has a definition that was not pinned"),
            Self::Changed { .. } => format!("{title} is not as it was pinned"),
        }
    }

    fn notes(self) -> Vec<String> {
        match self {
            Self::Unknown(..) | Self::Absent => Vec::new(),
            Self::DefinitionAbsent(pinned) => vec![describe::definition(&pinned.member)],
            Self::DefinitionAdded { found, .. } => vec![describe::definition(found)],
            Self::Changed {
                found,
                pinned,
                changes,
            } => change_notes(found, pinned, changes),
        }
    }
}

fn change_notes(found: &Definition, pinned: &PinnedLayout, changes: &[Change]) -> Vec<String> {
    let mut notes = Vec::new();
    if !found.modules.is_empty() && found.modules != pinned.modules {
        notes.push(format!("it is in {}", join_limited(&found.modules, 3)));
    }
    if found.member.size() != pinned.member.size() {
        let [found, pinned] =
            [&found.member, &pinned.member].map(|side| describe::size(side.size()));
        notes.push(format!("it has {found}, and the lock {pinned}"));
    }
    notes.extend(match describe::each_change(changes) {
        each if each.len() <= MAX_NOTES => each,
        _ => describe::summary(changes),
    });
    notes
}
