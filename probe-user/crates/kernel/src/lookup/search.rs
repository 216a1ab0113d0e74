//! Searches the BTF of one kernel for the definitions that queries match.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use foldhash::HashMap;
use kcompat_btf::{
    Kind, TypeId,
    layout::{Body, Member, Shape, ShapeBuilder, ShapePool, path},
};
use rayon::prelude::*;

use super::{
    hits::{Definition, Hits, ItemKind},
    query::Query,
    roots::{self, Root, is_system_call},
    tracepoint::tracepoint_arguments,
};
use crate::{
    kernel::{Kernel, Unit, coverage::Coverage},
    tracepoint::{CALLBACK, record_name},
};

/// The number of names that one thread looks up at a time.
const ROOTS_PER_TASK: usize = 128;

/// Searches vmlinux and every module of `kernel`.
pub fn search(kernel: &Kernel, queries: &[Query]) -> Result<Hits> {
    let roots = roots::all(std::slice::from_ref(kernel), queries);
    search_roots(kernel, queries, &roots, &ShapePool::default())
}

/// Like [`search`], for only some of the queries' [roots](roots::all). Kernels that are searched
/// with one `pool` share the shapes that they declare alike.
pub fn search_roots(
    kernel: &Kernel,
    queries: &[Query],
    roots: &[Root],
    pool: &ShapePool,
) -> Result<Hits> {
    let search_some = |roots: &[Root]| {
        let mut search = Search {
            kernel,
            pool,
            builders: HashMap::default(),
            hits: Hits::default(),
        };
        for root in roots {
            search.add_all(root, &queries[root.query])?;
        }
        Ok(search.hits)
    };
    let parts = roots.par_chunks(ROOTS_PER_TASK).map(search_some);
    let mut hits = Hits::default();
    for part in parts.collect::<Vec<Result<_>>>() {
        hits.append(part?);
    }
    if kernel.coverage() == Coverage::Trimmed {
        for definition in hits.items.values_mut().flatten() {
            definition.is_partial = can_be_trimmed(&definition.member.shape);
        }
    }
    Ok(hits)
}

struct Search<'a> {
    kernel: &'a Kernel,
    pool: &'a ShapePool,
    /// By the module's name.
    builders: HashMap<Option<&'a str>, ShapeBuilder<'a>>,
    hits: Hits,
}

impl<'a> Search<'a> {
    fn add_all(&mut self, root: &Root, query: &Query) -> Result<()> {
        let name = String::from_utf8_lossy(&root.name);
        if !query.matches_name(&name) {
            return Ok(());
        }
        self.add_definitions(root, &name, query)?;
        if query.matches_tracepoint(&name) && !is_of_another_system(query, self.kernel, &name) {
            self.add_tracepoint(root.query, &name)?;
        }
        if query.lists_constants() {
            self.add_constants(root.query, &name)?;
        }
        Ok(())
    }

    fn units(&self, name: &[u8]) -> impl Iterator<Item = Unit<'a>> + use<'a> {
        std::iter::once(self.kernel.vmlinux()).chain(self.kernel.modules_defining(name))
    }

    fn build(&mut self, unit: Unit<'a>, name: &str, id: TypeId) -> Result<Member> {
        let new = || ShapeBuilder::sharing(unit.btf, self.pool);
        let builder = self.builders.entry(unit.module).or_insert_with(new);
        (builder.definition(name, id)).with_context(|| location(self.kernel, unit, name))
    }

    fn add_definitions(&mut self, root: &Root, name: &str, query: &Query) -> Result<()> {
        for unit in self.units(&root.name) {
            let definitions = unit.btf.definitions_named(&root.name);
            for found in definitions.filter(|found| query.allows(found.kind)) {
                let kind = if query.steps.is_empty() {
                    ItemKind::Named(found.kind)
                } else {
                    ItemKind::Member
                };
                for member in path::follow(self.build(unit, name, found.id)?, &query.steps) {
                    let item = (root.query, member.name.clone(), kind);
                    self.hits.add(item, Definition::of(unit, member));
                }
                self.hits.roots.insert(name.to_owned());
            }
        }
        Ok(())
    }

    /// Adds a tracepoint's arguments and its record. A system call's has no callback to be found by.
    fn add_tracepoint(&mut self, query: usize, name: &str) -> Result<()> {
        let (kernel, callback) = (self.kernel, format!("{CALLBACK}{name}"));
        let mut owner = None;
        for unit in self.units(callback.as_bytes()) {
            for id in unit.btf.find(Kind::Typedef, &callback) {
                let member = tracepoint_arguments(unit, name, id);
                let member = member.with_context(|| location(kernel, unit, name))?;
                let item = (query, name.to_owned(), ItemKind::Tracepoint);
                self.hits.add(item, Definition::of(unit, member));
                owner.get_or_insert(unit);
            }
        }
        if owner.is_none() && !is_system_call(kernel, name) {
            return Ok(());
        }
        let record = record_name(kernel, name);
        let mut units = owner.into_iter().chain([kernel.vmlinux()]);
        if let Some((unit, id)) =
            units.find_map(|unit| Some((unit, unit.btf.find(Kind::Struct, &record).next()?)))
        {
            let member = self.build(unit, name, id)?;
            let item = (query, name.to_owned(), ItemKind::Record);
            self.hits.add(item, Definition::of(unit, member));
        }
        Ok(())
    }

    /// Adds the enumerators called `name`, including those of anonymous enums.
    fn add_constants(&mut self, query: usize, name: &str) -> Result<()> {
        for unit in self.units(name.as_bytes()) {
            for id in unit.btf.enums_with(name) {
                let member = only_own_value(self.build(unit, name, id)?);
                let item = (query, name.to_owned(), ItemKind::Constant);
                self.hits.add(item, Definition::of(unit, member));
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

fn location(kernel: &Kernel, unit: Unit<'_>, name: &str) -> String {
    let owner = unit.module.unwrap_or("vmlinux");
    format!("{}: {owner}: {name}", kernel.files().source)
}
