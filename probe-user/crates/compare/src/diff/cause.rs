//! Following each change inward, to the type that changed of itself.

use std::{cmp::Reverse, sync::Arc};

use foldhash::HashMap;
use kcompat_btf::{
    Bits,
    layout::{Body, Member, Shape, Spelling},
};
use kcompat_kernel::lookup::ItemKind;

use super::{Entry, EntryKind};
use crate::type_diff::{self, Change, ChangeKind, Limits};

/// A type whose own changes changed those that hold it.
#[derive(Debug)]
pub struct Cause {
    /// Such as `struct mutex`, or a typedef's name.
    pub title: String,
    pub sides: [Member; 2],
    pub changes: Vec<Change>,
    /// The index of its own entry, if it has one.
    pub entry: Option<usize>,
    /// The indices of the entries that it changed.
    pub effects: Vec<usize>,
}

type Shapes<'a> = [&'a Arc<Shape>; 2];

/// What is behind the difference between two shapes.
#[derive(Clone, Default)]
struct Origins {
    is_own: bool,
    /// The causes inside, and whether each changed the size of what holds it.
    causes: Vec<(usize, bool)>,
}

#[derive(Default)]
struct Tracer {
    causes: Vec<Cause>,
    /// For each pair of named types: the causes in it, itself among them if it is one.
    known: HashMap<(String, u64, u64), Vec<(usize, bool)>>,
}

/// Fills in what each entry comes from, and gives the causes.
pub fn trace(entries: &mut [Entry]) -> Vec<Cause> {
    let mut tracer = Tracer::default();
    for (index, entry) in entries.iter_mut().enumerate() {
        let Some([old, new]) = &entry.sides else {
            continue;
        };
        let shapes = [&old.shape, &new.shape];
        let is_itself = new.shape.name.rsplit(' ').next() == Some(&entry.name)
            && (entry.kind.word() != "typedef" || !new.shape.name.contains(' '));
        let mut origins = if is_itself {
            tracer.inside(shapes)
        } else {
            tracer.held(shapes)
        };
        origins.is_own |=
            entry.kind == EntryKind::Item(ItemKind::Member) && old.offset != new.offset;
        if is_itself
            && origins.is_own
            && let Some(&(own, _)) = tracer.held(shapes).causes.first()
        {
            tracer.causes[own].entry = Some(index);
        }
        let growth = |[old, new]: [&Shape; 2]| i128::from(new.size.0) - i128::from(old.size.0);
        let direction = growth([&old.shape, &new.shape]).signum();
        origins.causes.sort_by_key(|&(cause, resizes)| {
            (
                !resizes,
                -direction
                    * growth(
                        tracer.causes[cause]
                            .sides
                            .each_ref()
                            .map(|side| &*side.shape),
                    ),
            )
        });
        for (cause, _) in origins.causes {
            if !entry.causes.contains(&cause) {
                entry.causes.push(cause);
                tracer.causes[cause].effects.push(index);
            }
        }
        entry.has_own_changes = origins.is_own || entry.causes.is_empty();
    }
    let mut causes: Vec<_> = tracer
        .causes
        .into_iter()
        .enumerate()
        .filter(|(_, cause)| !cause.effects.is_empty())
        .collect();
    causes.sort_by_key(|(_, cause)| {
        (
            cause.sides[0].size() == cause.sides[1].size(),
            Reverse(cause.effects.len()),
        )
    });
    let places: HashMap<_, _> = causes
        .iter()
        .enumerate()
        .map(|(new, (old, _))| (*old, new))
        .collect();
    for cause in entries.iter_mut().flat_map(|entry| &mut entry.causes) {
        *cause = places[cause];
    }
    causes.into_iter().map(|(_, cause)| cause).collect()
}

fn as_member(shape: &Arc<Shape>) -> Member {
    Member {
        name: String::new(),
        spelling: Spelling::default(),
        offset: Bits(0),
        width: None,
        shape: Arc::clone(shape),
    }
}

impl Tracer {
    /// For what a member is, on either side.
    fn held(&mut self, shapes @ [old, new]: Shapes<'_>) -> Origins {
        if old.digest == new.digest {
            return Origins::default();
        }
        if old.name != new.name {
            return Origins {
                is_own: true,
                causes: Vec::new(),
            };
        }
        if new.name.is_empty() {
            return self.inside(shapes);
        }
        let key = (new.name.clone(), old.digest, new.digest);
        if let Some(causes) = self.known.get(&key) {
            return Origins {
                is_own: false,
                causes: causes.clone(),
            };
        }
        let (inner, resizes) = (self.inside(shapes), old.size != new.size);
        let mut causes = Vec::new();
        if inner.is_own {
            let sides = shapes.map(as_member);
            let changes = type_diff::compare_within(
                &sides[0],
                &sides[1],
                Limits {
                    depth: usize::MAX,
                    is_brief: true,
                },
            );
            causes.extend((!changes.is_empty()).then_some((self.causes.len(), resizes)));
            self.causes.push(Cause {
                title: new.name.clone(),
                sides,
                changes,
                entry: None,
                effects: Vec::new(),
            });
        }
        for (cause, is_resizing) in inner.causes {
            if !causes.iter().any(|&(known, _)| known == cause) {
                causes.push((cause, is_resizing && resizes));
            }
        }
        self.known.insert(key, causes.clone());
        Origins {
            is_own: false,
            causes,
        }
    }

    /// For a type itself.
    fn inside(&mut self, shapes @ [old, new]: Shapes<'_>) -> Origins {
        let mut parts: Vec<Shapes<'_>> = Vec::new();
        let mut is_own = false;
        match (&old.body, &new.body) {
            (
                Body::Array { len, element },
                Body::Array {
                    len: new_len,
                    element: new_element,
                },
            ) => {
                is_own = len != new_len;
                parts.push([element, new_element]);
            }
            (Body::Record { .. }, Body::Record { .. }) => {
                let before: HashMap<_, _> = old
                    .flat_members()
                    .into_iter()
                    .map(|one| (&one.member.name, one.member))
                    .collect();
                for after in new.flat_members() {
                    parts.extend(
                        before
                            .get(&after.member.name)
                            .map(|before| [&before.shape, &after.member.shape]),
                    );
                }
                let [old, new] = shapes.map(as_member);
                let outer = type_diff::compare_within(
                    &old,
                    &new,
                    Limits {
                        depth: 0,
                        is_brief: true,
                    },
                );
                let is_resized = parts.iter().any(|[old, new]| old.size != new.size);
                let follows = |change: &Change| {
                    is_resized
                        && matches!(
                            change.kind,
                            ChangeKind::Moved { .. } | ChangeKind::Resized { .. }
                        )
                };
                let order = |shape: &Shape| {
                    shape
                        .flat_members()
                        .iter()
                        .map(|one| one.member.name.clone())
                        .collect::<Vec<_>>()
                };
                is_own = !outer.iter().all(follows)
                    || (is_resized && order(shapes[0]) != order(shapes[1]));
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
                let pairs = parameters
                    .iter()
                    .zip(new_parameters)
                    .chain([(&**returns, &**new_returns)]);
                parts.extend(pairs.map(|(old, new)| [&old.shape, &new.shape]));
            }
            _ => is_own = true,
        }
        let mut origins = Origins {
            is_own,
            causes: Vec::new(),
        };
        for part in parts {
            let inner = self.held(part);
            origins.is_own |= inner.is_own;
            origins.causes.extend(inner.causes);
        }
        origins.causes.sort_by_key(|&(_, resizes)| !resizes);
        origins.is_own |= origins.causes.is_empty();
        origins
    }
}
