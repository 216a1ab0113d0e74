//! Lists the changes between two layouts.

use std::mem;

use kcompat_btf::{
    Bits,
    layout::{
        Body, EnumValue, FlatMember, Member, Shape, are_similar_names,
        pair::{self, Pair},
    },
};

use super::change::{Change, ChangeKind};

/// Limits on the changes that are listed.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The number of named members to descend through.
    pub depth: usize,
    /// Whether to list only the first change inside a member of a named type.
    pub is_brief: bool,
}

impl Limits {
    pub const NONE: Self = Self {
        depth: usize::MAX,
        is_brief: false,
    };
    pub const BRIEF: Self = Self {
        depth: usize::MAX,
        is_brief: true,
    };
    /// Only the outer layout.
    pub const OUTER: Self = Self {
        depth: 0,
        is_brief: true,
    };
}

/// Returns the changes from `old` to `new` at every depth.
pub fn compare(old: &Member, new: &Member) -> Vec<Change> {
    compare_within(old, new, Limits::NONE)
}

/// Like [`compare`], within `limits`.
pub fn compare_within(old: &Member, new: &Member, limits: Limits) -> Vec<Change> {
    let mut comparison = Comparison {
        changes: Vec::new(),
        limits,
        max_changes: usize::MAX,
    };
    comparison.bodies(&old.shape, &new.shape, "", 0);
    comparison.swapped_parameters(&old.shape, &new.shape);
    let inner = mem::take(&mut comparison.changes);
    comparison.offsets(old.offset, new.offset, "", 0);
    comparison.sizes_and_kinds(old, new, "", 0);
    let mut changes = comparison.changes;
    // A type's size follows from its members, so it is listed only if no member changed.
    if inner.iter().any(|change| change.depth == 0) {
        changes.retain(|change| !matches!(change.kind, ChangeKind::Resized { .. }));
    }
    changes.extend(inner);
    changes
}

/// Returns the name of each parameter, with `argN` for an unnamed one.
pub fn parameter_names(parameters: &[Member]) -> Vec<String> {
    let name = |(index, parameter): (usize, &Member)| match parameter.name.as_str() {
        "" => format!("arg{index}"),
        name => name.to_owned(),
    };
    parameters.iter().enumerate().map(name).collect()
}

struct Comparison {
    changes: Vec<Change>,
    limits: Limits,
    /// The bound on `changes` while the current member is compared.
    max_changes: usize,
}

impl Comparison {
    fn has_room(&self, depth: usize) -> bool {
        depth <= self.limits.depth && self.changes.len() < self.max_changes
    }

    fn push(&mut self, path: &str, depth: usize, kind: ChangeKind) {
        if self.has_room(depth) {
            let path = path.to_owned();
            self.changes.push(Change { path, depth, kind });
        }
    }

    fn offsets(&mut self, from: Bits, to: Bits, path: &str, depth: usize) {
        if from != to {
            self.push(path, depth, ChangeKind::Moved { from, to });
        }
    }

    /// Parameter names are not part of a layout, unless they show that two parameters were swapped.
    fn swapped_parameters(&mut self, old: &Shape, new: &Shape) {
        if let Body::Function {
            parameters: old, ..
        } = &old.body
            && let Body::Function {
                parameters: new, ..
            } = &new.body
            && have_same_types(old, new)
        {
            for (from, Member { name, .. }) in old.iter().enumerate() {
                if let Some(to) = new.iter().position(|other| other.name == *name)
                    && to != from
                    && !name.is_empty()
                {
                    self.push(name, 0, ChangeKind::Reordered { from, to });
                }
            }
        }
    }

    fn sizes_and_kinds(&mut self, old: &Member, new: &Member, path: &str, depth: usize) {
        let (from, to) = (old.size(), new.size());
        if from != to {
            self.push(path, depth, ChangeKind::Resized { from, to });
        }
        // An array whose outermost length changed is resized, and not retyped as well.
        let lengths = |side: &Member| {
            side.shape
                .dimensions()
                .into_iter()
                .skip((from != to).into())
        };
        let is_reshaped = old.shape.as_array().is_some() && lengths(old).ne(lengths(new));
        if is_reshaped || !old.shape.is_same_kind(&new.shape) {
            let (mut from, mut to) = (old.spelling.declare(""), new.spelling.declare(""));
            // The change is behind a typedef, so the spellings would not show it.
            if from == to {
                (from, to) = (old.shape.full_kind(), new.shape.full_kind());
            }
            self.push(path, depth, ChangeKind::Retyped { from, to });
        }
    }

    fn member(&mut self, old: &Member, new: &Member, path: &str, depth: usize) {
        self.sizes_and_kinds(old, new, path, depth);
        let outer_max = self.max_changes;
        let mut embedded = &*new.shape;
        while let Some((_, element)) = embedded.as_array() {
            embedded = element;
        }
        if self.limits.is_brief && embedded.name.is_some() {
            self.max_changes = outer_max.min(self.changes.len() + 1);
        }
        self.bodies(&old.shape, &new.shape, path, depth + 1);
        self.max_changes = outer_max;
    }

    fn bodies(&mut self, old: &Shape, new: &Shape, path: &str, depth: usize) {
        if old.digest == new.digest || !self.has_room(depth) {
            return;
        }
        match (&old.body, &new.body) {
            (Body::Record { .. }, Body::Record { .. }) => {
                self.members(&old.flat_members(), &new.flat_members(), path, depth);
            }
            (Body::Array { element: from, .. }, Body::Array { element: to, .. }) => {
                let (path, depth) = (format!("{path}[]"), depth.max(1));
                // The array's own size does not show this if its length is 0 or has changed.
                if from.size != to.size
                    && from.dimensions() == to.dimensions()
                    && (old.size == new.size || old.dimensions() != new.dimensions())
                {
                    let (from, to) = (from.size.into(), to.size.into());
                    self.push(&path, depth, ChangeKind::Resized { from, to });
                }
                self.bodies(from, to, &path, depth);
            }
            (Body::Enum { .. }, Body::Enum { .. }) => self.enumerators(old, new, path, depth),
            (
                Body::Function {
                    returns: old_returns,
                    parameters: from,
                    variadic: was_variadic,
                },
                Body::Function {
                    returns: new_returns,
                    parameters: to,
                    variadic: is_variadic,
                },
            ) => {
                self.member(old_returns, new_returns, &join(path, "return"), depth);
                self.parameters(from, to, path, depth);
                match (was_variadic, is_variadic) {
                    (false, true) => self.push(&join(path, "..."), depth, ChangeKind::ADDED),
                    (true, false) => self.push(&join(path, "..."), depth, ChangeKind::Removed),
                    _ => {}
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
        let [old_names, new_names] = [old, new]
            .map(|side| Vec::from_iter(side.iter().map(|flat| flat.member.name.as_str())));
        for pair in pair::by_name(&old_names, &new_names) {
            let pair = match pair {
                _ if !self.has_room(depth) => return,
                Pair::Same(from, to) if is_unchanged(old[from], new[to]) => continue,
                Pair::Replaced(from, to) if is_rename(old[from].member, new[to].member) => {
                    Pair::Same(from, to)
                }
                other => other,
            };
            if let Some((from, to, path)) = self.names(pair, &old_names, &new_names, parent, depth)
            {
                self.offsets(old[from].offset, new[to].offset, &path, depth);
                self.member(old[from].member, new[to].member, &path, depth);
            }
        }
    }

    fn parameters(&mut self, old: &[Member], new: &[Member], parent: &str, depth: usize) {
        let names = [old, new].map(parameter_names);
        let [old_names, new_names] =
            (names.each_ref()).map(|side| Vec::from_iter(side.iter().map(String::as_str)));
        if have_same_types(old, new) {
            for ((old, new), name) in old.iter().zip(new).zip(old_names) {
                self.member(old, new, &join(parent, name), depth);
            }
            return;
        }
        for pair in pair::by_name(&old_names, &new_names) {
            let pair = match pair {
                Pair::Replaced(from, to) => Pair::Same(from, to),
                other => other,
            };
            if let Some((from, to, path)) = self.names(pair, &old_names, &new_names, parent, depth)
            {
                if from != to {
                    self.push(&path, depth, ChangeKind::Reordered { from, to });
                }
                self.member(&old[from], &new[to], &path, depth);
            }
        }
    }

    fn enumerators(&mut self, old: &Shape, new: &Shape, parent: &str, depth: usize) {
        let [old_names, new_names] = [old, new].map(|side| Vec::from_iter(side.names()));
        let [old, new] = [old, new].map(|side| match &side.body {
            Body::Enum { values, is_signed } => {
                EnumValue::all(values, side.size, *is_signed).collect()
            }
            _ => Vec::new(),
        });
        let is_same = |from: usize, to: usize| old[from].is_same(new[to]);
        for pair in pair::by_name(&old_names, &new_names) {
            let pair = match pair {
                Pair::Replaced(from, to)
                    if is_same(from, to) && are_similar_names(old_names[from], new_names[to]) =>
                {
                    Pair::Same(from, to)
                }
                other => other,
            };
            if let Some((from, to, path)) = self.names(pair, &old_names, &new_names, parent, depth)
                && !is_same(from, to)
            {
                let (from, to) = (old[from].number, new[to].number);
                self.push(&path, depth, ChangeKind::Renumbered { from, to });
            }
        }
    }

    /// Records an addition, a removal or a rename. If `pair` is on both sides, returns its indices
    /// and its old path.
    fn names(
        &mut self,
        pair: Pair,
        old: &[&str],
        new: &[&str],
        parent: &str,
        depth: usize,
    ) -> Option<(usize, usize, String)> {
        let old_path = |index: usize| join(parent, old[index]);
        let new_path = |index: usize| join(parent, new[index]);
        match pair {
            Pair::Same(from, to) => {
                let path = old_path(from);
                if old[from] != new[to] {
                    self.push(&path, depth, ChangeKind::Renamed { to: new_path(to) });
                }
                return Some((from, to, path));
            }
            Pair::Replaced(from, to) => {
                let instead_of = Some(old_path(from));
                self.push(&old_path(from), depth, ChangeKind::Removed);
                self.push(&new_path(to), depth, ChangeKind::Added { instead_of });
            }
            Pair::Removed(from) => self.push(&old_path(from), depth, ChangeKind::Removed),
            Pair::Added(to) => self.push(&new_path(to), depth, ChangeKind::ADDED),
        }
        None
    }
}

/// Whether two parameter lists agree in size and kind at each position, whatever their names.
fn have_same_types(old: &[Member], new: &[Member]) -> bool {
    let agree = |(old, new): (&Member, &Member)| {
        old.size() == new.size() && old.shape.is_same_kind(&new.shape)
    };
    old.len() == new.len() && old.iter().zip(new).all(agree)
}

fn is_unchanged(old: FlatMember<'_>, new: FlatMember<'_>) -> bool {
    let key = |flat: FlatMember<'_>| (flat.offset, flat.member.width, flat.member.shape.digest);
    key(old) == key(new)
}

/// Whether `new`, which took the place of `old`, is `old` renamed: it has the same type and that is
/// not a plain integer, or it has a similar type and a similar name.
fn is_rename(old: &Member, new: &Member) -> bool {
    let is_same_type =
        old.shape.digest == new.shape.digest && !matches!(old.shape.body, Body::Integer(_));
    is_same_type
        || (old.shape.is_similar_kind(&new.shape) && are_similar_names(&old.name, &new.name))
}

fn join(parent: &str, name: &str) -> String {
    match parent {
        "" => name.to_owned(),
        _ => format!("{parent}.{name}"),
    }
}
