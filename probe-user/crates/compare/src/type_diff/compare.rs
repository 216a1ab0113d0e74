//! Comparing two layouts.

use kcompat_btf::{
    Bits,
    layout::{
        Body, EnumValue, FlatMember, Member, Shape,
        pair::{self, Pair},
    },
};

use super::{Change, ChangeKind};

/// How much of a difference is listed.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How many named members deep to look.
    pub depth: usize,
    /// Whether only the first change inside a member of a named type is listed.
    pub is_brief: bool,
}

/// How `new` differs from `old`, outside and inside. It is empty only if they are the same inside.
pub fn compare(old: &Member, new: &Member) -> Vec<Change> {
    compare_within(
        old,
        new,
        Limits {
            depth: usize::MAX,
            is_brief: false,
        },
    )
}

pub fn compare_within(old: &Member, new: &Member, limits: Limits) -> Vec<Change> {
    let mut changes = Changes {
        found: Vec::new(),
        limits,
        most: usize::MAX,
    };
    changes.inside(&old.shape, &new.shape, "", 0);
    changes.swaps(&old.shape, &new.shape);
    // A type's size follows from its members, so it is a change only if none of them is.
    let is_explained = changes.found.iter().any(|change| change.depth == 0);
    let inner = std::mem::take(&mut changes.found);
    changes.place(old.offset, new.offset, "", 0);
    changes.outline(old, new, "", 0);
    let mut found = changes.found;
    found.retain(|change| !(is_explained && matches!(change.kind, ChangeKind::Resized { .. })));
    found.extend(inner);
    found
}

struct Changes {
    found: Vec<Change>,
    limits: Limits,
    /// How many there may be, until the member at hand is done.
    most: usize,
}

impl Changes {
    fn wants(&self, depth: usize) -> bool {
        depth <= self.limits.depth && self.found.len() < self.most
    }

    fn push(&mut self, path: &str, depth: usize, kind: ChangeKind) {
        if self.wants(depth) {
            self.found.push(Change {
                path: path.to_owned(),
                depth,
                kind,
            });
        }
    }

    fn place(&mut self, from: Bits, to: Bits, path: &str, depth: usize) {
        if from != to {
            self.push(path, depth, ChangeKind::Moved { from, to });
        }
    }

    /// Parameters' names make no difference to a layout, unless they show that two have changed places.
    fn swaps(&mut self, old: &Shape, new: &Shape) {
        let (
            Body::Function {
                parameters: from, ..
            },
            Body::Function { parameters: to, .. },
        ) = (&old.body, &new.body)
        else {
            return;
        };
        if !take_the_same(from, to) {
            return;
        }
        for (from, name) in old.names().enumerate().filter(|(_, name)| !name.is_empty()) {
            if let Some(to) = new
                .names()
                .position(|other| other == name)
                .filter(|&to| to != from)
            {
                self.push(name, 0, ChangeKind::Reordered { from, to });
            }
        }
    }

    /// The size and the kind of one member.
    fn outline(&mut self, old: &Member, new: &Member, path: &str, depth: usize) {
        let (from, to) = (old.size(), new.size());
        if from != to {
            self.push(path, depth, ChangeKind::Resized { from, to });
        }
        // An array that only grew or shrank is resized, and no more.
        let outer_lengths = usize::from(from != to);
        let is_reshaped = old.shape.as_array().is_some()
            && (old.shape.dimensions().iter().skip(outer_lengths)).ne(new
                .shape
                .dimensions()
                .iter()
                .skip(outer_lengths));
        if is_reshaped || !old.shape.is_same_kind(&new.shape) {
            let (mut from, mut to) = (old.spelling.declare(""), new.spelling.declare(""));
            if from == to {
                (from, to) = (old.shape.full_kind(), new.shape.full_kind());
            }
            self.push(path, depth, ChangeKind::Retyped { from, to });
        }
    }

    fn member(&mut self, old: &Member, new: &Member, path: &str, depth: usize) {
        self.outline(old, new, path, depth);
        let most = self.most;
        let mut held = &*new.shape;
        while let Some((_, element)) = held.as_array() {
            held = element;
        }
        if self.limits.is_brief && !held.name.is_empty() {
            self.most = most.min(self.found.len() + 1);
        }
        self.inside(&old.shape, &new.shape, path, depth + 1);
        self.most = most;
    }

    fn inside(&mut self, old: &Shape, new: &Shape, path: &str, depth: usize) {
        if old.digest == new.digest || !self.wants(depth) {
            return;
        }
        match (&old.body, &new.body) {
            (Body::Record { .. }, Body::Record { .. }) => {
                self.members(&old.flat_members(), &new.flat_members(), path, depth)
            }
            (
                Body::Array {
                    element: old_element,
                    ..
                },
                Body::Array {
                    element: new_element,
                    ..
                },
            ) => {
                let path = format!("{path}[]");
                // With an array of length 0 or of another length, nothing else shows this.
                if old_element.size != new_element.size
                    && old_element.dimensions() == new_element.dimensions()
                    && (old.size == new.size || old.dimensions() != new.dimensions())
                {
                    self.push(
                        &path,
                        depth.max(1),
                        ChangeKind::Resized {
                            from: old_element.size.into(),
                            to: new_element.size.into(),
                        },
                    );
                }
                self.inside(old_element, new_element, &path, depth.max(1));
            }
            (Body::Enum { .. }, Body::Enum { .. }) => self.values(old, new, path, depth),
            (
                Body::Function {
                    returns: old_returns,
                    parameters: from,
                    variadic: was_variadic,
                },
                Body::Function {
                    returns: new_returns,
                    parameters: to,
                    variadic,
                },
            ) => {
                self.member(old_returns, new_returns, &join(path, "return"), depth);
                self.parameters(from, to, path, depth);
                if was_variadic != variadic {
                    let kind = if *variadic {
                        ChangeKind::Added { instead_of: None }
                    } else {
                        ChangeKind::Removed
                    };
                    self.push(&join(path, "..."), depth, kind);
                }
            }
            _ => {}
        }
    }

    fn members(
        &mut self,
        old: &[FlatMember<'_>],
        new: &[FlatMember<'_>],
        parent: &str,
        depth: usize,
    ) {
        let [old_names, new_names] = [old, new].map(|list| {
            list.iter()
                .map(|placed| placed.member.name.as_str())
                .collect::<Vec<_>>()
        });
        for pair in pair::by_name(&old_names, &new_names) {
            let pair = match pair {
                _ if !self.wants(depth) => return,
                Pair::Same(from, to) if is_unchanged(old[from], new[to]) => continue,
                Pair::Swapped(from, to) if is_renaming(old[from].member, new[to].member) => {
                    Pair::Same(from, to)
                }
                other => other,
            };
            if let Some((from, to, path)) = self.note(pair, &old_names, &new_names, parent, depth) {
                self.place(old[from].offset, new[to].offset, &path, depth);
                self.member(old[from].member, new[to].member, &path, depth);
            }
        }
    }

    fn parameters(&mut self, old: &[Member], new: &[Member], parent: &str, depth: usize) {
        let names = |list: &[Member]| -> Vec<String> {
            let name = |(index, parameter): (usize, &Member)| match parameter.name.as_str() {
                "" => format!("arg{index}"),
                name => name.to_owned(),
            };
            list.iter().enumerate().map(name).collect()
        };
        let (old_names, new_names) = (names(old), names(new));
        let [old_names, new_names] = [&old_names, &new_names]
            .map(|list| list.iter().map(String::as_str).collect::<Vec<_>>());
        if take_the_same(old, new) {
            for ((old, new), name) in old.iter().zip(new).zip(old_names) {
                self.member(old, new, &join(parent, name), depth);
            }
            return;
        }
        for pair in pair::by_name(&old_names, &new_names) {
            let pair = match pair {
                Pair::Swapped(from, to) => Pair::Same(from, to),
                other => other,
            };
            if let Some((from, to, path)) = self.note(pair, &old_names, &new_names, parent, depth) {
                if from != to {
                    self.push(&path, depth, ChangeKind::Reordered { from, to });
                }
                self.member(&old[from], &new[to], &path, depth);
            }
        }
    }

    fn values(&mut self, old: &Shape, new: &Shape, parent: &str, depth: usize) {
        let [old_names, new_names] = [old, new].map(|side| side.names().collect::<Vec<_>>());
        let [old, new] = [old, new].map(|side| match &side.body {
            Body::Enum { values, is_signed } => {
                EnumValue::all(values, side.size, *is_signed).collect()
            }
            _ => Vec::new(),
        });
        let is_same = |from: usize, to: usize| old[from].is_same(new[to]);
        for pair in pair::by_name(&old_names, &new_names) {
            let pair = match pair {
                Pair::Swapped(from, to)
                    if is_same(from, to)
                        && pair::are_similar_names(old_names[from], new_names[to]) =>
                {
                    Pair::Same(from, to)
                }
                other => other,
            };
            if let Some((from, to, path)) = self.note(pair, &old_names, &new_names, parent, depth)
                && !is_same(from, to)
            {
                self.push(
                    &path,
                    depth,
                    ChangeKind::Renumbered {
                        from: old[from].number,
                        to: new[to].number,
                    },
                );
            }
        }
    }

    /// Records what came, went or changed its name. Gives back what is on both sides, with its path.
    fn note(
        &mut self,
        pair: Pair,
        old: &[&str],
        new: &[&str],
        parent: &str,
        depth: usize,
    ) -> Option<(usize, usize, String)> {
        let (old_path, new_path) = (
            |index: usize| join(parent, old[index]),
            |index: usize| join(parent, new[index]),
        );
        match pair {
            Pair::Same(from, to) => {
                if old[from] != new[to] {
                    self.push(
                        &old_path(from),
                        depth,
                        ChangeKind::Renamed { to: new_path(to) },
                    );
                }
                return Some((from, to, old_path(from)));
            }
            Pair::Swapped(from, to) => {
                self.push(&old_path(from), depth, ChangeKind::Removed);
                self.push(
                    &new_path(to),
                    depth,
                    ChangeKind::Added {
                        instead_of: Some(old_path(from)),
                    },
                );
            }
            Pair::Removed(from) => self.push(&old_path(from), depth, ChangeKind::Removed),
            Pair::Added(to) => {
                self.push(&new_path(to), depth, ChangeKind::Added { instead_of: None })
            }
        }
        None
    }
}

/// Whether two lists of parameters agree in size and kind at each position, whatever their names.
fn take_the_same(old: &[Member], new: &[Member]) -> bool {
    let agree = |(old, new): (&Member, &Member)| {
        old.size() == new.size() && old.shape.is_same_kind(&new.shape)
    };
    old.len() == new.len() && old.iter().zip(new).all(agree)
}

fn is_unchanged(old: FlatMember<'_>, new: FlatMember<'_>) -> bool {
    let key = |one: FlatMember<'_>| (one.offset, one.member.width, one.member.shape.digest);
    key(old) == key(new)
}

/// A member in another's place is that one renamed if it is of the same kind and named much
/// alike, or if it has the same type and that is not just any integer.
fn is_renaming(old: &Member, new: &Member) -> bool {
    let is_same_type =
        old.shape.digest == new.shape.digest && !matches!(old.shape.body, Body::Integer(_));
    is_same_type
        || (old.shape.kind() == new.shape.kind() && pair::are_similar_names(&old.name, &new.name))
}

fn join(parent: &str, name: &str) -> String {
    if parent.is_empty() {
        name.to_owned()
    } else {
        format!("{parent}.{name}")
    }
}
