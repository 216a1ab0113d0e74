//! Looks names up a batch at a time, so that a glob over many kernels takes bounded memory.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use kcompat_btf::{Kind, layout::ShapePool};
use kcompat_kernel::{
    Kernel,
    lookup::{self, ItemKind, Lookup, Query, Root, Suggestions, search_roots, suggest},
};
use rayon::prelude::*;

use super::{
    ShowResult,
    groups::{self, KernelGroup, Position},
    name::NameResult,
};

/// A batch has this many pairs of a name and a kernel, but at least [`MIN_NAMES`] names.
const PAIRS: usize = 16_384;
const MIN_NAMES: usize = 32;

/// The index of a query, and a name that it matches. A query with no match has its text and no kind.
type QueryMatch = (usize, String, Option<ItemKind>);

/// The results for all the names that some queries match, in order.
pub struct Batches<'a> {
    kernels: &'a [Kernel],
    queries: &'a [Query],
    positions: Vec<Position>,
    groups: Vec<KernelGroup>,
    roots: std::vec::IntoIter<Root>,
    /// The queries that have matched something in BTF.
    matched: HashSet<usize>,
    /// Each name and kind is given once, though several queries match it.
    seen: HashSet<(String, Option<ItemKind>)>,
    /// The first error of each kernel, by its index.
    problems: BTreeMap<usize, anyhow::Error>,
}

impl<'a> Batches<'a> {
    pub fn new(kernels: &'a [Kernel], queries: &'a [Query]) -> Self {
        let positions: Vec<_> = kernels.iter().map(Position::of).collect();
        Self {
            kernels,
            queries,
            groups: groups::group(kernels, &positions),
            positions,
            roots: lookup::roots(kernels, queries).into_iter(),
            matched: HashSet::default(),
            seen: HashSet::default(),
            problems: BTreeMap::new(),
        }
    }

    pub fn groups(&self) -> &[KernelGroup] {
        &self.groups
    }

    /// Whether there is another batch.
    pub fn has_more(&self) -> bool {
        self.roots.len() > 0
    }

    /// Drops the remaining names of each query that has matched, for a caller that wants only
    /// those that match nothing.
    pub fn skip_matched(&mut self) {
        let roots = self.roots.by_ref();
        self.roots =
            Vec::from_iter(roots.filter(|root| !self.matched.contains(&root.query))).into_iter();
    }

    /// Returns the result that has `items`, and then those of the remaining batches.
    pub fn finish(mut self, mut items: Vec<NameResult>) -> ShowResult {
        items.extend(self.by_ref().flatten());
        ShowResult {
            groups: self.groups,
            items,
            problems: self.problems.into_values().collect(),
        }
    }

    /// Takes the errors of the kernels that could not be searched so far.
    pub fn take_problems(&mut self) -> Vec<anyhow::Error> {
        std::mem::take(&mut self.problems).into_values().collect()
    }

    /// Adds a match for each query that ends with `roots` and has none in BTF.
    fn complete(&mut self, roots: &[Root], matches: &mut BTreeSet<QueryMatch>) {
        self.matched
            .extend(matches.iter().map(|&(index, ..)| index));
        let unfinished = self.roots.as_slice().first().map(|root| root.query);
        for index in roots.iter().map(|root| root.query) {
            if Some(index) == unfinished || !self.matched.insert(index) {
                continue;
            }
            let query = &self.queries[index];
            let listed: Vec<_> = (self.kernels.par_iter())
                .flat_map_iter(|kernel| matches_in_lists(kernel, query))
                .map(|(name, kind)| (index, name.to_owned(), Some(kind)))
                .collect();
            if listed.is_empty() {
                matches.insert((index, query.text.clone(), None));
            }
            matches.extend(listed);
        }
    }
}

impl Iterator for Batches<'_> {
    type Item = Vec<NameResult>;

    fn next(&mut self) -> Option<Self::Item> {
        let (kernels, queries) = (self.kernels, self.queries);
        let size = (PAIRS / kernels.len().max(1)).max(MIN_NAMES);
        let roots: Vec<_> = self.roots.by_ref().take(size).collect();
        if roots.is_empty() {
            return None;
        }
        let pool = ShapePool::default();
        let searched: Vec<_> = (kernels.par_iter())
            .map(|kernel| search_roots(kernel, queries, &roots, &pool))
            .collect();
        let in_btf: BTreeSet<_> = (searched.iter().flatten())
            .flat_map(|hits| hits.items.keys())
            .collect();
        let own =
            |(index, name, kind): &(usize, String, ItemKind)| (*index, name.clone(), Some(*kind));
        let mut matches = in_btf.into_iter().map(own).collect();
        self.complete(&roots, &mut matches);
        let matches: Vec<_> = (matches.into_iter())
            .filter(|(_, name, kind)| self.seen.insert((name.clone(), *kind)))
            .collect();

        let build = |(index, name, kind): QueryMatch| {
            let query = &queries[index];
            let lookup = Lookup {
                index,
                query,
                name: &name,
                kind,
            };
            let (presence, reach) = lookup.resolve(kernels, &searched);
            let mut item = NameResult {
                name,
                kind,
                presence,
                reach,
                layouts: Vec::new(),
                differences: Vec::new(),
                suggestions: match kind {
                    Some(_) => Suggestions::default(),
                    None => suggest(kernels, query),
                },
            };
            item.collect_layouts(&self.groups);
            item.collect_differences(kernels, &self.groups, &self.positions);
            item
        };
        let items = matches.into_par_iter().map(build).collect();
        for (index, result) in searched.into_iter().enumerate() {
            if let Err(problem) = result {
                self.problems.entry(index).or_insert(problem);
            }
        }
        Some(items)
    }
}

/// Returns the functions in kallsyms and the events in tracefs that `query` matches.
fn matches_in_lists<'k>(kernel: &'k Kernel, query: &'k Query) -> Vec<(&'k str, ItemKind)> {
    let list = query.allows(Kind::Function).then(|| kernel.symbols());
    let symbols: Vec<_> = match (list.flatten(), query.plain_root()) {
        (Some(list), Some(name)) => list.named(name).chain(list.clones_of(name)).collect(),
        (Some(list), None) => list
            .all()
            .filter(|symbol| query.matches_name(symbol.stem()))
            .collect(),
        (None, _) => Vec::new(),
    };
    let functions = (symbols.into_iter())
        .filter(|symbol| symbol.is_function())
        .map(|symbol| (symbol.stem(), ItemKind::Named(Kind::Function)));
    let events = (kernel.events().into_iter().flat_map(|list| list.all()))
        .filter(|(system, name)| query.matches_event(system, name))
        .map(|(_, name)| (name, ItemKind::Tracepoint));
    functions.chain(events).collect()
}
