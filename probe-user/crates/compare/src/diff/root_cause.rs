//! Traces each changed layout to the embedded types whose own definitions changed.

use std::{cmp::Reverse, sync::Arc};

use foldhash::HashMap;
use kcompat_btf::{
    Bits, Kind,
    layout::{Body, Member, Shape, TypeName},
};
use kcompat_kernel::lookup::ItemKind;

use super::result::{Cause, Entry, EntryKind};
use crate::type_diff::{Change, ChangeKind, Limits, compare_within};

/// The old and the new shape of a type.
type Shapes<'a> = [&'a Arc<Shape>; 2];

/// The explanation of the difference between two shapes.
#[derive(Clone, Default)]
struct Explanation {
    /// Whether some change is not due to an embedded named type.
    has_own_changes: bool,
    causes: Vec<EmbeddedCause>,
}

#[derive(Clone, Copy)]
struct EmbeddedCause {
    /// The index into [`Tracer::causes`].
    index: usize,
    /// Whether the cause changed the size of every type on the way out to the explained one.
    resizes: bool,
}

#[derive(Default)]
struct Tracer {
    causes: Vec<Cause>,
    /// The causes in a named type, by its name and both digests. The type itself may be the first.
    known: HashMap<(TypeName, u64, u64), Vec<EmbeddedCause>>,
}

/// Returns the root causes of `entries`, and links each entry to its causes.
pub fn trace(entries: &mut [Entry]) -> Vec<Cause> {
    let mut tracer = Tracer::default();
    for (index, entry) in entries.iter_mut().enumerate() {
        tracer.explain_entry(index, entry);
    }
    let mut causes: Vec<_> = (tracer.causes.into_iter().enumerate())
        .filter(|(_, cause)| !cause.effects.is_empty())
        .collect();
    causes.sort_by_key(|(_, cause)| {
        let [old, new] = &cause.sides;
        (old.size() == new.size(), Reverse(cause.effects.len()))
    });
    let new_indices: HashMap<_, _> = causes.iter().map(|&(index, _)| index).zip(0..).collect();
    for index in entries.iter_mut().flat_map(|entry| &mut entry.causes) {
        *index = new_indices[index];
    }
    causes.into_iter().map(|(_, cause)| cause).collect()
}

impl Tracer {
    fn explain_entry(&mut self, index: usize, entry: &mut Entry) {
        let Some(sides @ [old, new]) = &entry.sides else {
            return;
        };
        let shapes = [&old.shape, &new.shape];
        let is_definition = defines(entry, &new.shape);
        let mut explanation = if is_definition {
            self.explain_body(shapes)
        } else {
            self.explain_embedded(shapes)
        };
        explanation.has_own_changes |=
            entry.kind == EntryKind::Item(ItemKind::Member) && old.offset != new.offset;
        if is_definition
            && explanation.has_own_changes
            && let Some(own) = self.explain_embedded(shapes).causes.first()
        {
            self.causes[own.index].entry = Some(index);
        }
        let direction = growth(sides).signum();
        explanation.causes.sort_by_key(|cause| {
            let contribution = direction * growth(&self.causes[cause.index].sides);
            Reverse((cause.resizes, contribution))
        });
        for cause in explanation.causes {
            if !entry.causes.contains(&cause.index) {
                entry.causes.push(cause.index);
                self.causes[cause.index].effects.push(index);
            }
        }
        entry.has_own_changes = explanation.has_own_changes || entry.causes.is_empty();
    }

    /// Explains the type of a member. A named type with changes of its own becomes a cause.
    fn explain_embedded(&mut self, shapes @ [old, new]: Shapes<'_>) -> Explanation {
        if old.digest == new.digest {
            return Explanation::default();
        }
        if old.name != new.name {
            return Explanation {
                has_own_changes: true,
                causes: Vec::new(),
            };
        }
        let Some(name) = &new.name else {
            return self.explain_body(shapes);
        };
        let key = (name.clone(), old.digest, new.digest);
        let causes = self.known.get(&key).cloned().unwrap_or_else(|| {
            let causes = self.causes_in(name, shapes);
            self.known.insert(key, causes.clone());
            causes
        });
        Explanation {
            has_own_changes: false,
            causes,
        }
    }

    fn causes_in(
        &mut self,
        name: &TypeName,
        shapes @ [old, new]: Shapes<'_>,
    ) -> Vec<EmbeddedCause> {
        let (body, resizes) = (self.explain_body(shapes), old.size != new.size);
        let mut causes = Vec::new();
        if body.has_own_changes {
            let sides = shapes.map(as_member);
            let changes = compare_within(&sides[0], &sides[1], Limits::BRIEF);
            if !changes.is_empty() {
                let index = self.causes.len();
                causes.push(EmbeddedCause { index, resizes });
                self.causes.push(Cause {
                    title: name.to_string(),
                    sides,
                    changes,
                    entry: None,
                    effects: Vec::new(),
                });
            }
        }
        for mut cause in body.causes {
            if !causes.iter().any(|known| known.index == cause.index) {
                cause.resizes &= resizes;
                causes.push(cause);
            }
        }
        causes
    }

    /// Explains a type by its members, elements or parameters.
    fn explain_body(&mut self, shapes: Shapes<'_>) -> Explanation {
        let (parts, mut has_own_changes) = common_parts(shapes);
        let mut causes = Vec::new();
        for part in parts {
            let explanation = self.explain_embedded(part);
            has_own_changes |= explanation.has_own_changes;
            causes.extend(explanation.causes);
        }
        causes.sort_by_key(|cause| !cause.resizes);
        Explanation {
            has_own_changes: has_own_changes || causes.is_empty(),
            causes,
        }
    }
}

/// Whether `entry` is the definition of `shape`, and not a member or a typedef of that type.
fn defines(entry: &Entry, shape: &Shape) -> bool {
    let is_typedef = entry.kind == EntryKind::Item(ItemKind::Named(Kind::Typedef));
    (shape.name.as_ref())
        .is_some_and(|own| own.name == entry.name && (!is_typedef || own.kind == Kind::Typedef))
}

/// Returns the embedded types that both shapes have, and whether anything else differs.
fn common_parts(shapes @ [old, new]: Shapes<'_>) -> (Vec<Shapes<'_>>, bool) {
    match (&old.body, &new.body) {
        (
            Body::Array { len, element },
            Body::Array {
                len: new_len,
                element: new_element,
            },
        ) => (vec![[element, new_element]], len != new_len),
        (Body::Record { .. }, Body::Record { .. }) => {
            let old_members: HashMap<_, _> = (old.flat_members().into_iter())
                .map(|flat| (&flat.member.name, &flat.member.shape))
                .collect();
            let parts: Vec<_> = (new.flat_members().into_iter())
                .filter_map(|flat| Some([*old_members.get(&flat.member.name)?, &flat.member.shape]))
                .collect();
            let is_part_resized = parts.iter().any(|[old, new]| old.size != new.size);
            // A resized member explains moves and sizes, unless the members' order changed too.
            let is_explained = |change: &Change| {
                is_part_resized
                    && matches!(
                        change.kind,
                        ChangeKind::Moved { .. } | ChangeKind::Resized { .. }
                    )
            };
            let [old_type, new_type] = shapes.map(as_member);
            let outer = compare_within(&old_type, &new_type, Limits::OUTER);
            let has_own_changes =
                !outer.iter().all(is_explained) || (is_part_resized && old.names().ne(new.names()));
            (parts, has_own_changes)
        }
        (
            Body::Function {
                returns,
                parameters,
                ..
            },
            Body::Function {
                returns: new_returns,
                parameters: new_parameters,
                ..
            },
        ) if parameters.len() == new_parameters.len() => {
            let pairs =
                (parameters.iter().zip(new_parameters)).chain([(&**returns, &**new_returns)]);
            (
                pairs.map(|(old, new)| [&old.shape, &new.shape]).collect(),
                false,
            )
        }
        _ => (Vec::new(), true),
    }
}

fn growth([old, new]: &[Member; 2]) -> i128 {
    i128::from(new.shape.size.0) - i128::from(old.shape.size.0)
}

fn as_member(shape: &Arc<Shape>) -> Member {
    Member {
        name: String::new(),
        spelling: Arc::default(),
        offset: Bits(0),
        width: None,
        shape: Arc::clone(shape),
    }
}
