//! The answer to `show`: each name across kernels, grouped by layout, with what changed.

mod groups;

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use kcompat_btf::Kind;
use kcompat_kernel::{
    Attachability, Kernel,
    lookup::{Definition, ItemKind, Lookup, Presence, Query, Suggestions, search, suggest},
};
use rayon::prelude::*;

use self::groups::Position;
pub use self::groups::{Axis, GroupMember, KernelGroup};
use crate::type_diff::{
    Change, ChangeKind, Limits, Match, compare, compare_within, match_definitions,
};

/// Names across kernels. Kernels are referred to by their index in the run.
#[derive(Debug)]
pub struct ShowResult {
    pub groups: Vec<KernelGroup>,
    pub items: Vec<NameResult>,
    /// Why some kernel could not be searched. Every name is unknown there.
    pub problems: Vec<anyhow::Error>,
}

/// One name, as one kind of thing.
#[derive(Debug)]
pub struct NameResult {
    pub name: String,
    /// `None` if no kernel has the name.
    pub kind: Option<ItemKind>,
    /// What each kernel has.
    pub presence: Vec<Presence>,
    /// Whether it can be probed on each kernel, if it is a function; otherwise empty.
    pub reach: Vec<Attachability>,
    /// The distinct outer layouts, in the order in which the lines meet them.
    pub layouts: Vec<Layout>,
    pub differences: Vec<Difference>,
    pub suggestions: Suggestions,
}

#[derive(Debug)]
pub struct Layout {
    /// Each way in which a kernel declares it. There is at least one.
    pub variants: Vec<Variant>,
    /// The outer keys that stand for it. Old BTF's enums can give one layout several.
    keys: Vec<(u64, u64, u64)>,
}

/// A declaration, and the kernels that have it word for word.
#[derive(Debug)]
pub struct Variant {
    pub definition: Definition,
    pub kernels: Vec<usize>,
}

/// A comparison of one definition between two kernels. It has no changes if they are the same.
#[derive(Debug)]
pub struct Difference {
    /// The index of the [`KernelGroup`] that it is on.
    pub group: usize,
    pub axis: Axis,
    pub from: usize,
    pub to: usize,
    /// Which of the definitions in `to` it is about; `None` for one that was removed.
    pub definition: Option<usize>,
    /// The indices of the layouts on either side; `None` where the definition is absent.
    pub layouts: (Option<usize>, Option<usize>),
    pub changes: Vec<Change>,
}

impl ShowResult {
    pub fn new(kernels: &[Kernel], queries: &[Query]) -> Self {
        let searched: Vec<_> = kernels
            .par_iter()
            .map(|kernel| kernel.visit(|kernel| search(kernel, queries)))
            .collect();
        let positions: Vec<_> = kernels.iter().map(Position::of).collect();
        let lines = groups::lines(kernels, &positions);

        let found = searched.iter().flatten().flat_map(|hits| hits.items.keys());
        let mut wanted: BTreeSet<_> = found
            .map(|(index, name, kind)| (*index, name.clone(), Some(*kind)))
            .collect();
        let answered: HashSet<_> = wanted.iter().map(|&(index, ..)| index).collect();
        for (index, query) in queries
            .iter()
            .enumerate()
            .filter(|(index, _)| !answered.contains(index))
        {
            let listed = listed(kernels, query);
            if listed.is_empty() {
                wanted.insert((index, query.text.clone(), None));
            }
            wanted.extend(
                listed
                    .into_iter()
                    .map(|(name, kind)| (index, name, Some(kind))),
            );
        }
        let mut seen = HashSet::new();
        let wanted: Vec<_> = (wanted.iter())
            .filter(|(_, name, kind)| seen.insert((name, kind.map(ItemKind::word))))
            .collect();

        let build = |(index, name, kind): &(usize, String, Option<ItemKind>)| {
            let (index, kind) = (*index, *kind);
            let lookup = Lookup {
                index,
                query: &queries[index],
                name,
                kind,
            };
            let (presence, reach) = lookup.resolve(kernels, &searched);
            let mut item = NameResult {
                name: name.clone(),
                kind,
                presence,
                reach,
                layouts: Vec::new(),
                differences: Vec::new(),
                suggestions: if kind.is_none() {
                    suggest(kernels, &queries[index])
                } else {
                    Suggestions::default()
                },
            };
            item.group(&lines);
            item.compare_along(kernels, &lines, &positions);
            item
        };
        let items = wanted.into_par_iter().map(build).collect();
        Self {
            groups: lines,
            items,
            problems: searched.into_iter().filter_map(Result::err).collect(),
        }
    }
}

/// What the kernels' lists have for a query that no BTF answers.
fn listed(kernels: &[Kernel], query: &Query) -> BTreeSet<(String, ItemKind)> {
    let in_kernel = |kernel: &Kernel| {
        let list = query.allows(Kind::Function).then(|| kernel.symbols());
        let symbols: Vec<_> = match (list.flatten(), query.plain_root()) {
            (Some(list), Some(name)) => list.named(name).chain(list.clones_of(name)).collect(),
            (Some(list), None) => list
                .all()
                .filter(|one| query.matches_name(one.stem()))
                .collect(),
            (None, _) => Vec::new(),
        };
        let functions = symbols.iter().filter(|symbol| symbol.is_function());
        let functions = functions.map(|symbol| (symbol.stem(), ItemKind::Named(Kind::Function)));
        let events = kernel.events().into_iter().flat_map(|list| list.all());
        let events = events.filter(|(system, name)| query.matches_event(system, name));
        let all = functions.chain(events.map(|(_, name)| (name, ItemKind::Tracepoint)));
        all.map(|(name, kind)| (name.to_owned(), kind))
            .collect::<Vec<_>>()
    };
    kernels.par_iter().flat_map_iter(in_kernel).collect()
}

impl NameResult {
    /// The index of the layout that `definition` has.
    pub fn layout_of(&self, definition: &Definition) -> Option<usize> {
        let key = definition.outer_key();
        self.layouts
            .iter()
            .position(|layout| layout.keys.contains(&key))
    }

    fn group(&mut self, lines: &[KernelGroup]) {
        for kernel in lines
            .iter()
            .flat_map(|line| &line.members)
            .map(|stop| stop.kernel)
        {
            for definition in self.presence[kernel].definitions() {
                let is_same = |layout: &Layout| layout.admits(definition);
                let index = (self.layout_of(definition))
                    .or_else(|| self.layouts.iter().position(is_same))
                    .unwrap_or(self.layouts.len());
                if index == self.layouts.len() {
                    self.layouts.push(Layout {
                        variants: Vec::new(),
                        keys: Vec::new(),
                    });
                }
                self.layouts[index].add(definition, kernel);
            }
        }
    }

    fn compare_along(&mut self, kernels: &[Kernel], lines: &[KernelGroup], positions: &[Position]) {
        let is_known = |kernel: usize| match &self.presence[kernel] {
            Presence::Present(all) => !all.is_empty() && !all.iter().any(|one| one.is_partial),
            Presence::Absent => true,
            Presence::Unknown { .. } => false,
        };
        let mut differences = Vec::new();
        for (line, KernelGroup { axis, members, .. }) in lines.iter().enumerate() {
            for stop in members.iter().filter(|stop| is_known(stop.kernel)) {
                let Some(&from) = stop.baselines.iter().find(|&&kernel| is_known(kernel)) else {
                    continue;
                };
                let to = stop.kernel;
                let axis = if *axis == Axis::Other {
                    positions[from].axis_to(&positions[to])
                } else {
                    *axis
                };
                let sides = [from, to].map(|kernel| self.presence[kernel].definitions());
                for pair in match_definitions([&kernels[from], &kernels[to]], sides) {
                    let whole = |kind| {
                        vec![Change {
                            path: String::new(),
                            depth: 0,
                            kind,
                        }]
                    };
                    let (old, new, changes) = match pair {
                        Match::Both(old, new) => {
                            (Some(old), Some(new), compare(&old.member, &new.member))
                        }
                        Match::Added(new) => (
                            None,
                            Some(new),
                            whole(ChangeKind::Added { instead_of: None }),
                        ),
                        Match::Removed(old) => (Some(old), None, whole(ChangeKind::Removed)),
                        Match::Unknown { .. } => continue,
                    };
                    let definition =
                        new.and_then(|new| self.presence[to].definitions().element_offset(new));
                    let [old, new] = [old, new].map(|side| self.layout_of(side?));
                    differences.push(Difference {
                        group: line,
                        axis,
                        from,
                        to,
                        definition,
                        layouts: (old, new),
                        changes,
                    });
                }
            }
        }
        self.differences = differences;
    }
}

impl Layout {
    /// The first definition that has it.
    pub fn definition(&self) -> &Definition {
        &self.variants[0].definition
    }

    /// Whether `definition` has this outer layout as far as BTF tells, though its key differs.
    fn admits(&self, definition: &Definition) -> bool {
        let outer = Limits {
            depth: 0,
            is_brief: true,
        };
        self.variants.iter().all(|variant| {
            let (known, other) = (&variant.definition.member, &definition.member);
            variant.definition.is_partial == definition.is_partial
                && known.size() == other.size()
                && known.shape.members().len() == other.shape.members().len()
                && compare_within(known, other, outer).is_empty()
        })
    }

    fn add(&mut self, definition: &Definition, kernel: usize) {
        let key = definition.outer_key();
        if !self.keys.contains(&key) {
            self.keys.push(key);
        }
        let mut variants = self.variants.iter_mut();
        match variants.find(|one| one.definition.member.is_declared_as(&definition.member)) {
            Some(variant) if variant.kernels.contains(&kernel) => {}
            Some(variant) => variant.kernels.push(kernel),
            None => self.variants.push(Variant {
                definition: definition.clone(),
                kernels: vec![kernel],
            }),
        }
    }
}
