//! The result of `diff` as JSON.

use kcompat_btf::{Bytes, layout::Member};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{diff::Diff, type_diff, view::change::Change};

#[derive(JsonSchema, Serialize)]
pub struct Body<'a> {
    /// Only the names that changed.
    items: Vec<Item<'a>>,
    /// The types whose own changes changed others, those with the most effects first.
    causes: Vec<Cause<'a>>,
    /// The names that could not be compared.
    unknown: Vec<Unknown<'a>>,
}

#[derive(JsonSchema, Serialize)]
struct Item<'a> {
    name: &'a str,
    /// As for `show`, or `constant` for a value of an enum.
    kind: &'static str,
    /// Null if vmlinux has it.
    module: Option<&'a str>,
    #[serde(flatten)]
    difference: Difference<'a>,
    /// Identifies the definition that was added or removed, if the name has others that remain.
    #[serde(skip_serializing_if = "Option::is_none")]
    definition: Option<String>,
    /// The names of its causes. A diff of whole kernels lists only the first change inside each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    because: Vec<&'a str>,
}

#[derive(JsonSchema, Serialize)]
struct Cause<'a> {
    /// Such as `struct mutex`.
    name: &'a str,
    #[serde(flatten)]
    difference: Difference<'a>,
}

#[derive(JsonSchema, Serialize)]
struct Difference<'a> {
    /// The old and the new size, if both kernels have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    sizes: Option<[Bytes; 2]>,
    changes: Vec<Change<'a>>,
}

#[derive(JsonSchema, Serialize)]
struct Unknown<'a> {
    name: &'a str,
    /// As for an item; `module` for a whole module, and `name` if no available BTF gives the kind.
    kind: &'static str,
    why: &'a str,
}

impl<'a> Difference<'a> {
    fn new(sides: Option<&[Member; 2]>, changes: &'a [type_diff::Change]) -> Self {
        Self {
            sizes: sides.map(|sides| sides.each_ref().map(|side| side.shape.size)),
            changes: changes.iter().map(Change::from).collect(),
        }
    }
}

impl<'a> Body<'a> {
    pub(super) fn new(diff: &'a Diff) -> Self {
        let items = diff.entries.iter().map(|entry| Item {
            name: &entry.name,
            kind: entry.kind.word(),
            module: entry.module.as_deref(),
            difference: Difference::new(entry.sides.as_ref(), &entry.changes),
            definition: entry
                .definition
                .as_ref()
                .map(type_diff::describe::definition),
            because: entry
                .causes
                .iter()
                .map(|&cause| diff.causes[cause].title.as_str())
                .collect(),
        });
        let causes = diff.causes.iter().map(|cause| Cause {
            name: &cause.title,
            difference: Difference::new(Some(&cause.sides), &cause.changes),
        });
        let unknown = diff.unknown.iter().map(|unknown| Unknown {
            name: &unknown.name,
            kind: unknown.kind.word(),
            why: &unknown.why,
        });
        Self {
            items: items.collect(),
            causes: causes.collect(),
            unknown: unknown.collect(),
        }
    }
}
