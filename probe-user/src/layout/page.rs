//! The answer to `show`: each name across kernels, grouped by layout, with what changed.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use rayon::prelude::*;

use super::{
    Axis, Change, Definition, ItemKind, Line, Presence, Query, Suggestions, What,
    axes::{self, Position},
    compare,
    presence::Sought,
    search::search,
    suggest::suggest,
};
use crate::{
    btf::Kind,
    kernel::{Kernel, Reach},
};

/// Names across kernels. Kernels are referred to by their index in the run.
#[derive(Debug)]
pub struct Page {
    pub lines: Vec<Line>,
    pub items: Vec<Item>,
    /// Why some kernel could not be searched. Every name is unknown there.
    pub problems: Vec<anyhow::Error>,
}

/// One name, as one kind of thing.
#[derive(Debug)]
pub struct Item {
    pub name: String,
    /// `None` if no kernel has the name.
    pub kind: Option<ItemKind>,
    /// What each kernel has.
    pub presence: Vec<Presence>,
    /// Whether it can be probed on each kernel, if it is a function; otherwise empty.
    pub reach: Vec<Reach>,
    /// The distinct outer layouts, in the order in which the lines meet them.
    pub layouts: Vec<Layout>,
    pub differences: Vec<Difference>,
    pub suggestions: Suggestions,
}

#[derive(Debug)]
pub struct Layout {
    /// The first definition that has it.
    pub definition: Definition,
    pub kernels: Vec<usize>,
    key: (u64, u64, u64),
}

/// A comparison of one definition between two kernels. It has no changes if they are the same.
#[derive(Debug)]
pub struct Difference {
    /// The index of the [`Line`] that it is on.
    pub line: usize,
    pub axis: Axis,
    pub from: usize,
    pub to: usize,
    /// Which of the definitions in `to` it is about; `None` if the name is absent there.
    pub definition: Option<usize>,
    /// The indices of the layouts on either side; `None` where the name is absent.
    pub layouts: (Option<usize>, Option<usize>),
    pub changes: Vec<Change>,
}

impl Page {
    pub fn new(kernels: &[Kernel], queries: &[Query]) -> Self {
        let searched: Vec<_> = kernels
            .par_iter()
            .map(|kernel| kernel.visit(|kernel| search(kernel, queries)))
            .collect();
        let positions: Vec<_> = kernels.iter().map(Position::of).collect();
        let lines = axes::lines(kernels, &positions);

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
            let sought = Sought {
                index,
                query: &queries[index],
                name,
                kind,
            };
            let (presence, reach) = sought.judge(kernels, &searched);
            let mut item = Item {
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
            item.compare_along(&lines, &positions);
            item
        };
        let items = wanted.into_par_iter().map(build).collect();
        Self {
            lines,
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
        let events = events.filter(|(_, name)| query.matches_tracepoint(name));
        let all = functions.chain(events.map(|(_, name)| (name, ItemKind::Tracepoint)));
        all.map(|(name, kind)| (name.to_owned(), kind))
            .collect::<Vec<_>>()
    };
    kernels.par_iter().flat_map_iter(in_kernel).collect()
}

impl Item {
    /// The index of the layout that `definition` has.
    pub fn layout_of(&self, definition: &Definition) -> Option<usize> {
        let key = definition.outer_key();
        self.layouts.iter().position(|layout| layout.key == key)
    }

    fn group(&mut self, lines: &[Line]) {
        for kernel in lines
            .iter()
            .flat_map(|line| &line.stops)
            .map(|stop| stop.kernel)
        {
            for definition in self.presence[kernel].definitions() {
                let index = self.layout_of(definition).unwrap_or(self.layouts.len());
                if index == self.layouts.len() {
                    self.layouts.push(Layout {
                        definition: definition.clone(),
                        kernels: Vec::new(),
                        key: definition.outer_key(),
                    });
                }
                if !self.layouts[index].kernels.contains(&kernel) {
                    self.layouts[index].kernels.push(kernel);
                }
            }
        }
    }

    fn compare_along(&mut self, lines: &[Line], positions: &[Position]) {
        let is_known = |kernel: usize| match &self.presence[kernel] {
            Presence::Present(definitions) => !definitions.is_empty(),
            Presence::Absent => true,
            Presence::Unknown { .. } => false,
        };
        let mut differences = Vec::new();
        for (line, Line { axis, stops, .. }) in lines.iter().enumerate() {
            for stop in stops.iter().filter(|stop| is_known(stop.kernel)) {
                let Some(&from) = stop.against.iter().find(|&&kernel| is_known(kernel)) else {
                    continue;
                };
                let to = stop.kernel;
                let axis = if *axis == Axis::Other {
                    positions[from].axis_to(&positions[to])
                } else {
                    *axis
                };
                for (old, new) in partners(
                    self.presence[from].definitions(),
                    self.presence[to].definitions(),
                ) {
                    let whole = |what| {
                        vec![Change {
                            path: String::new(),
                            depth: 0,
                            what,
                        }]
                    };
                    let changes = match (old, new) {
                        (Some(old), Some(new)) => compare(&old.member, &new.member),
                        (None, _) => whole(What::Added { instead_of: None }),
                        (_, None) => whole(What::Removed),
                    };
                    let definition =
                        new.and_then(|new| self.presence[to].definitions().element_offset(new));
                    let [old, new] = [old, new].map(|side| self.layout_of(side?));
                    differences.push(Difference {
                        line,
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

/// Which definitions to compare. Unrelated types can share a name, so where there are several,
/// each is compared only with one that shares most of its members.
pub fn partners<'a>(
    old: &'a [Definition],
    new: &'a [Definition],
) -> Vec<(Option<&'a Definition>, Option<&'a Definition>)> {
    match (old, new) {
        ([], _) => new.iter().map(|new| (None, Some(new))).collect(),
        (_, []) => old.iter().map(|old| (Some(old), None)).collect(),
        ([old], [new]) => vec![(Some(old), Some(new))],
        _ => {
            let best = |new: &'a Definition| {
                let scored = old
                    .iter()
                    .rev()
                    .map(|old| (likeness(old, new), old.modules == new.modules, old));
                let (score, _, old) =
                    scored.max_by_key(|&(score, same_home, _)| (score, same_home))?;
                (score >= 50).then_some((Some(old), Some(new)))
            };
            new.iter().filter_map(best).collect()
        }
    }
}

/// The percentage of names that two definitions share; above 100 if they are the same.
fn likeness(old: &Definition, new: &Definition) -> usize {
    if old.key() == new.key() {
        return 101;
    }
    let [old, new] = [old, new].map(|side| side.member.shape.names().collect::<HashSet<_>>());
    (100 * old.intersection(&new).count())
        .checked_div(old.len().max(new.len()))
        .unwrap_or(100)
}
