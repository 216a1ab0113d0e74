//! The result of `show`: each name across kernels, grouped by layout, with the changes between them.

mod groups;
mod name;

use std::collections::{BTreeSet, HashSet};

use kcompat_btf::Kind;
use kcompat_kernel::{
    Kernel,
    lookup::{ItemKind, Lookup, Query, Suggestions, search, suggest},
};
use rayon::prelude::*;

use self::groups::Position;
pub use self::{
    groups::{Axis, GroupMember, KernelGroup},
    name::{Difference, Layout, NameResult, Variant},
};

/// Names across kernels. A kernel is referred to by its index in the list given to [`Self::new`].
#[derive(Debug)]
pub struct ShowResult {
    pub groups: Vec<KernelGroup>,
    pub items: Vec<NameResult>,
    /// The errors of the kernels that could not be searched. Every name is unknown in those.
    pub problems: Vec<anyhow::Error>,
}

/// The index of a query, and a name that it matches. A query with no match has its text and no kind.
type QueryMatch = (usize, String, Option<ItemKind>);

impl ShowResult {
    /// Looks up `queries` in every kernel, and compares the definitions.
    pub fn new(kernels: &[Kernel], queries: &[Query]) -> Self {
        let searched: Vec<_> = kernels
            .par_iter()
            .map(|kernel| kernel.visit(|kernel| search(kernel, queries)))
            .collect();
        let positions: Vec<_> = kernels.iter().map(Position::of).collect();
        let groups = groups::group(kernels, &positions);

        let in_btf = (searched.iter().flatten())
            .flat_map(|hits| hits.items.keys())
            .map(|(index, name, kind)| (*index, name.clone(), Some(*kind)));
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
            item.collect_layouts(&groups);
            item.collect_differences(kernels, &groups, &positions);
            item
        };
        let matches = all_matches(kernels, queries, in_btf.collect());
        Self {
            items: matches.into_par_iter().map(build).collect(),
            groups,
            problems: searched.into_iter().filter_map(Result::err).collect(),
        }
    }
}

/// Completes the `matches` in BTF so that every query has one, and keeps each name and kind once.
fn all_matches(
    kernels: &[Kernel],
    queries: &[Query],
    mut matches: BTreeSet<QueryMatch>,
) -> Vec<QueryMatch> {
    let matched: HashSet<_> = matches.iter().map(|&(index, ..)| index).collect();
    for index in (0..queries.len()).filter(|index| !matched.contains(index)) {
        let query = &queries[index];
        let listed: Vec<_> = (kernels.par_iter())
            .flat_map_iter(|kernel| matches_in_lists(kernel, query))
            .map(|(name, kind)| (index, name.to_owned(), Some(kind)))
            .collect();
        if listed.is_empty() {
            matches.insert((index, query.text.clone(), None));
        }
        matches.extend(listed);
    }
    let mut seen = HashSet::new();
    (matches.into_iter())
        .filter(|(_, name, kind)| seen.insert((name.clone(), *kind)))
        .collect()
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
