//! Searches the BTF of one kernel for the definitions that queries match.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Context as _, Result};
use foldhash::HashMap;
use kcompat_btf::{
    Kind, NamedType,
    layout::{Body, Member, Shape, ShapeBuilder, path},
};
use rayon::prelude::*;

use super::{
    hits::{Definition, Hits, ItemKind},
    query::Query,
    tracepoint::tracepoint_arguments,
};
use crate::{
    kernel::{Kernel, Unit, coverage::Coverage},
    tracepoint::{CALLBACK, record_name},
};

/// Up to this many names are looked up one by one. More are found in one pass over all definitions.
const MAX_SINGLE_LOOKUPS: usize = 2;

/// Searches vmlinux and every module of `kernel`.
pub fn search(kernel: &Kernel, queries: &[Query]) -> Result<Hits> {
    let search = Search::new(kernel, queries);
    let units = kernel.units().into_par_iter();
    let by_unit: Vec<_> = units
        .map(|unit| search.in_unit(unit))
        .collect::<Result<_>>()?;
    let mut hits = Hits::default();
    for unit_hits in by_unit {
        hits.merge(unit_hits);
    }
    add_records(kernel, queries, &mut hits)?;
    if kernel.coverage() == Coverage::Trimmed {
        for definition in hits.items.values_mut().flatten() {
            definition.is_partial = can_be_trimmed(&definition.member.shape);
        }
    }
    Ok(hits)
}

/// The indices of some of the queries, by the names that they can match.
#[derive(Default)]
struct QueryIndex<'a> {
    plain: HashMap<&'a [u8], Vec<usize>>,
    globs: Vec<usize>,
}

impl<'a> QueryIndex<'a> {
    fn new(queries: &'a [Query], is_included: impl Fn(&Query) -> bool) -> Self {
        let mut result = Self::default();
        for (index, query) in queries
            .iter()
            .enumerate()
            .filter(|(_, query)| is_included(query))
        {
            match query.plain_root() {
                Some(root) => result.plain.entry(root.as_bytes()).or_default().push(index),
                None => result.globs.push(index),
            }
        }
        result
    }

    fn is_empty(&self) -> bool {
        self.plain.is_empty() && self.globs.is_empty()
    }

    /// Returns the queries for exactly `name`, and every glob.
    fn candidates(&self, name: &[u8]) -> impl Iterator<Item = usize> + use<'_> {
        self.plain
            .get(name)
            .into_iter()
            .flatten()
            .chain(&self.globs)
            .copied()
    }
}

struct Search<'a> {
    kernel: &'a Kernel,
    queries: &'a [Query],
    all: QueryIndex<'a>,
    constants: QueryIndex<'a>,
    /// The names to look up one by one, if they are few.
    few_names: Option<BTreeSet<String>>,
}

impl<'a> Search<'a> {
    fn new(kernel: &'a Kernel, queries: &'a [Query]) -> Self {
        let all = QueryIndex::new(queries, |_| true);
        let few_names =
            (all.globs.is_empty() && all.plain.len() <= MAX_SINGLE_LOOKUPS).then(|| {
                let roots = queries.iter().map(|query| &query.root);
                roots
                    .flat_map(|root| [root.clone(), format!("{CALLBACK}{root}")])
                    .collect()
            });
        let constants = QueryIndex::new(queries, Query::lists_constants);
        Self {
            kernel,
            queries,
            all,
            constants,
            few_names,
        }
    }

    fn in_unit(&self, unit: Unit<'_>) -> Result<Hits> {
        let (mut hits, mut builder) = (Hits::default(), ShapeBuilder::new(unit.btf));
        let every = self.few_names.is_none().then(|| unit.btf.definitions());
        let few = self
            .few_names
            .iter()
            .flatten()
            .flat_map(|name| unit.btf.definitions_named(name));
        for found in every.into_iter().flatten().chain(few) {
            self.add_tracepoint(unit, found, &mut hits)?;
            for index in self.all.candidates(found.name) {
                let (query, name) = (&self.queries[index], String::from_utf8_lossy(found.name));
                if !query.matches(&name, found.kind) {
                    continue;
                }
                let root = builder.definition(&name, found.id);
                let root = root.with_context(|| location(self.kernel, unit, &name))?;
                let kind = if query.steps.is_empty() {
                    ItemKind::Named(found.kind)
                } else {
                    ItemKind::Member
                };
                for member in path::follow(root, &query.steps) {
                    hits.add(
                        (index, member.name.clone(), kind),
                        Definition::of(unit, member),
                    );
                }
                hits.roots.insert(name.into_owned());
            }
        }
        self.add_constants(unit, &mut hits)?;
        Ok(hits)
    }

    /// Adds a tracepoint's arguments, if `found` is the callback of one that a query matches.
    fn add_tracepoint(&self, unit: Unit<'_>, found: NamedType<'_>, hits: &mut Hits) -> Result<()> {
        if found.kind == Kind::Typedef
            && let Some(name) = found.name.strip_prefix(CALLBACK.as_bytes())
        {
            let name = String::from_utf8_lossy(name);
            for index in queries_for_tracepoint(self.kernel, self.queries, &name) {
                let member = tracepoint_arguments(unit, &name, found.id);
                let member = member.with_context(|| location(self.kernel, unit, &name))?;
                hits.add(
                    (index, name.to_string(), ItemKind::Tracepoint),
                    Definition::of(unit, member),
                );
            }
        }
        Ok(())
    }

    /// Adds the matching enumerators of `unit`, including those of anonymous enums.
    fn add_constants(&self, unit: Unit<'_>, hits: &mut Hits) -> Result<()> {
        if self.constants.is_empty() {
            return Ok(());
        }
        let mut builder = ShapeBuilder::new(unit.btf);
        for id in unit.btf.enums() {
            for name in unit.btf.enumerator_names(id) {
                let candidates = self.constants.candidates(name.as_bytes());
                for index in candidates.filter(|&index| self.queries[index].matches_name(name)) {
                    let whole = builder.definition(name, id);
                    let whole = whole.with_context(|| location(self.kernel, unit, name))?;
                    let item = (index, name.to_owned(), ItemKind::Constant);
                    hits.add(item, Definition::of(unit, only_own_value(whole)));
                }
            }
        }
        Ok(())
    }
}

fn can_be_trimmed(shape: &Shape) -> bool {
    match &shape.body {
        Body::Array { element, .. } => can_be_trimmed(element),
        body => matches!(
            body,
            Body::Record { .. } | Body::Pointer { .. } | Body::Function { .. }
        ),
    }
}

/// Returns the indices of the queries that match the tracepoint `name`.
fn queries_for_tracepoint(
    kernel: &Kernel,
    queries: &[Query],
    name: &str,
) -> impl Iterator<Item = usize> {
    (0..queries.len()).filter(move |&index| {
        queries[index].matches_tracepoint(name)
            && !is_of_another_system(&queries[index], kernel, name)
    })
}

/// Whether `available_events` has the event `name` only in systems that `query` does not match.
pub fn is_of_another_system(query: &Query, kernel: &Kernel, name: &str) -> bool {
    query.has_system()
        && kernel.events().is_some_and(|events| {
            let mut systems = events.groups_of(name).peekable();
            systems.peek().is_some() && !systems.any(|system| query.matches_system(system))
        })
}

/// Reduces an enum to the one value that `whole` is named after.
fn only_own_value(whole: Member) -> Member {
    let Body::Enum { values, is_signed } = &whole.shape.body else {
        return whole;
    };
    let own = values.iter().find(|(name, _)| *name == whole.name);
    // The other values' signs say nothing of this one.
    let is_signed = is_signed.map(|_| own.is_some_and(|&(_, value)| value < 0));
    let values = own.cloned().into_iter().collect();
    Member {
        shape: Arc::new(Shape::new(
            whole.shape.size,
            Body::Enum { values, is_signed },
        )),
        ..whole
    }
}

/// Adds the record of each tracepoint that was found. A system call's has no callback to be found by.
fn add_records(kernel: &Kernel, queries: &[Query], hits: &mut Hits) -> Result<()> {
    let mut events = BTreeMap::new();
    for ((index, name, kind), definitions) in &hits.items {
        if *kind == ItemKind::Tracepoint {
            events.insert(
                (*index, name.clone()),
                definitions[0].modules.first().cloned(),
            );
        }
    }
    let may_match_syscall = |query: &Query| {
        query
            .plain_root()
            .is_none_or(|name| name.starts_with("sys_e"))
    };
    let classes = queries
        .iter()
        .any(may_match_syscall)
        .then(|| kernel.event_classes())
        .flatten()
        .into_iter()
        .flat_map(|list| list.all());
    for (_, name) in classes.filter(|(class, _)| class.starts_with("syscall_e")) {
        let indices = queries_for_tracepoint(kernel, queries, name);
        events.extend(indices.map(|index| ((index, name.to_owned()), None)));
    }
    for ((index, name), module) in events {
        let record = record_name(kernel, &name);
        let own = module.as_deref().and_then(|module| kernel.module(module));
        let mut units = own.into_iter().chain([kernel.vmlinux()]);
        if let Some((unit, id)) =
            units.find_map(|unit| Some((unit, unit.btf.find(Kind::Struct, &record).next()?)))
        {
            let member = ShapeBuilder::new(unit.btf).definition(&name, id);
            let member = member.with_context(|| location(kernel, unit, &record))?;
            hits.add(
                (index, name, ItemKind::Record),
                Definition::of(unit, member),
            );
        }
    }
    Ok(())
}

fn location(kernel: &Kernel, unit: Unit<'_>, name: &str) -> String {
    let owner = unit.module.unwrap_or("vmlinux");
    format!("{}: {owner}: {name}", kernel.files().source)
}
