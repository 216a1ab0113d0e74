//! Finding what queries ask for in one kernel.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use anyhow::{Context as _, Result};
use kcompat_btf::{
    Kind,
    layout::{Body, Member, Shape, ShapeBuilder, path},
};
use rayon::prelude::*;

use super::{Query, tracepoint};
use crate::{
    Coverage, Kernel, Unit,
    tracepoint::{CALLBACK, record_name},
};

/// What an item on a page is.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum ItemKind {
    Named(Kind),
    /// What a member path leads to.
    Member,
    /// A tracepoint's arguments.
    Tracepoint,
    /// What a tracepoint writes to the trace buffer.
    Record,
    /// An enumerator. Its definition is its enum, with that value alone.
    Constant,
}

impl ItemKind {
    /// The inverse of [`Self::word`].
    pub fn parse(word: &str) -> Option<Self> {
        let named = Kind::ALL.map(Self::Named).into_iter();
        named
            .chain([Self::Member, Self::Tracepoint, Self::Record, Self::Constant])
            .find(|kind| kind.word() == word)
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Named(kind) => kind.keyword(),
            Self::Member => "member",
            Self::Tracepoint => "tracepoint",
            Self::Record => "record",
            Self::Constant => "constant",
        }
    }
}

/// One distinct definition of a name in a kernel.
#[derive(Clone, Debug)]
pub struct Definition {
    /// The modules that have it; empty if vmlinux does.
    pub modules: Vec<String>,
    /// The thing itself. For a member path, its offset is from the start of the type.
    pub member: Member,
    /// Whether it is from trimmed BTF, and may have lost members or what its pointers point to.
    pub is_partial: bool,
}

impl Definition {
    pub fn of(unit: Unit<'_>, member: Member) -> Self {
        let modules = unit.module.into_iter().map(str::to_owned).collect();
        Self {
            modules,
            member,
            is_partial: false,
        }
    }

    /// Equal for definitions that have the same outer layout.
    pub fn outer_key(&self) -> (u64, u64, u64) {
        (
            self.member.offset.0,
            self.member.size().0,
            self.member.shape.outer_digest() ^ u64::from(self.is_partial),
        )
    }

    /// Equal for definitions that are the same inside too.
    pub fn key(&self) -> (u64, u64, u64) {
        (
            self.member.offset.0,
            self.member.size().0,
            self.member.shape.digest ^ u64::from(self.is_partial),
        )
    }
}

/// All that one kernel has for the queries.
#[derive(Debug, Default)]
pub struct Hits {
    /// By the query's index, then the item's name and kind.
    pub items: BTreeMap<(usize, String, ItemKind), Vec<Definition>>,
    /// The types that were found, whether or not they have the member that was asked for.
    pub roots: BTreeSet<String>,
}

impl Hits {
    fn add(&mut self, item: (usize, String, ItemKind), definition: Definition) {
        let known = self.items.entry(item).or_default();
        match known
            .iter_mut()
            .find(|other| other.key() == definition.key())
        {
            // A module may repeat a type of vmlinux's, which is searched first.
            Some(same) if same.modules.is_empty() => {}
            Some(same) => {
                same.modules.extend(definition.modules);
                same.modules.dedup();
            }
            None => known.push(definition),
        }
    }
}

/// Searches the vmlinux and every module: for a few names one by one, and for more in one pass.
pub fn search(kernel: &Kernel, queries: &[Query]) -> Result<Hits> {
    let mut plain = HashMap::<_, Vec<_>>::new();
    let mut globs = Vec::new();
    for (index, query) in queries.iter().enumerate() {
        match query.plain_root() {
            Some(root) => plain.entry(root.as_bytes()).or_default().push(index),
            None => globs.push(index),
        }
    }
    let roots = queries.iter().filter_map(Query::plain_root);
    let names: BTreeSet<_> = roots
        .flat_map(|root| [root.to_owned(), format!("{CALLBACK}{root}")])
        .collect();
    let is_few = globs.is_empty() && plain.len() <= 2;
    let search_unit = |unit: Unit<'_>| {
        let (mut hits, mut builder) = (Hits::default(), ShapeBuilder::new(unit.btf));
        let everything = (!is_few).then(|| unit.btf.definitions());
        let few = names
            .iter()
            .filter(|_| is_few)
            .flat_map(|name| unit.btf.definitions_named(name));
        for found in everything.into_iter().flatten().chain(few) {
            if found.kind == Kind::Typedef
                && let Some(name) = found.name.strip_prefix(CALLBACK.as_bytes())
            {
                let name = String::from_utf8_lossy(name);
                for index in (0..queries.len()).filter(|&at| asks_for(&queries[at], kernel, &name))
                {
                    let member = tracepoint::arguments(unit, &name, found.id);
                    let member = member.with_context(|| place(kernel, unit, &name))?;
                    let item = (index, name.to_string(), ItemKind::Tracepoint);
                    hits.add(item, Definition::of(unit, member));
                }
            }
            for &index in plain.get(found.name).into_iter().flatten().chain(&globs) {
                let (query, name) = (&queries[index], String::from_utf8_lossy(found.name));
                if !query.matches(&name, found.kind) {
                    continue;
                }
                let root = builder
                    .definition(&name, found.id)
                    .with_context(|| place(kernel, unit, &name))?;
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
        add_constants(kernel, unit, queries, &mut hits)?;
        Ok(hits)
    };
    let mut all = Hits::default();
    for hits in kernel
        .units()
        .into_par_iter()
        .map(search_unit)
        .collect::<Result<Vec<_>>>()?
    {
        all.roots.extend(hits.roots);
        for (item, definitions) in hits.items {
            for definition in definitions {
                all.add(item.clone(), definition);
            }
        }
    }
    add_records(kernel, queries, &mut all)?;
    if kernel.coverage() == Coverage::Trimmed {
        for definition in all.items.values_mut().flatten() {
            definition.is_partial = can_be_trimmed(&definition.member.shape);
        }
    }
    Ok(all)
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

/// Whether `query` asks for the tracepoint `name`. Without a list of events, any system will do.
fn asks_for(query: &Query, kernel: &Kernel, name: &str) -> bool {
    query.matches_tracepoint(name) && !is_of_another_system(query, kernel, name)
}

pub fn is_of_another_system(query: &Query, kernel: &Kernel, name: &str) -> bool {
    query.has_system()
        && kernel.events().is_some_and(|events| {
            let mut systems = events.groups_of(name).peekable();
            systems.peek().is_some() && !systems.any(|system| query.matches_system(system))
        })
}

/// Adds the enumerators of `unit` that are asked for, those of anonymous enums too.
fn add_constants(
    kernel: &Kernel,
    unit: Unit<'_>,
    queries: &[Query],
    hits: &mut Hits,
) -> Result<()> {
    let asking = (queries.iter().enumerate()).filter(|(_, query)| query.lists_constants());
    let (mut plain, mut globs) = (foldhash::HashMap::<_, Vec<_>>::default(), Vec::new());
    for (index, query) in asking {
        match query.plain_root() {
            Some(name) => plain.entry(name).or_default().push(index),
            None => globs.push(index),
        }
    }
    if plain.is_empty() && globs.is_empty() {
        return Ok(());
    }
    let mut builder = ShapeBuilder::new(unit.btf);
    for id in unit.btf.enums() {
        for name in unit.btf.enumerator_names(id) {
            let matching = globs.iter().filter(|&&at| queries[at].matches_name(name));
            for &index in plain.get(name).into_iter().flatten().chain(matching) {
                let whole = builder.definition(name, id);
                let whole = whole.with_context(|| place(kernel, unit, name))?;
                let item = (index, name.to_owned(), ItemKind::Constant);
                hits.add(item, Definition::of(unit, only_own_value(whole)));
            }
        }
    }
    Ok(())
}

/// An enum that is named after one of its values, less the others.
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
    let may_be_call = |query: &Query| {
        query
            .plain_root()
            .is_none_or(|name| name.starts_with("sys_e"))
    };
    let classes = queries
        .iter()
        .any(may_be_call)
        .then(|| kernel.event_classes())
        .flatten()
        .into_iter()
        .flat_map(|list| list.all());
    for (_, name) in classes.filter(|(class, _)| class.starts_with("syscall_e")) {
        let asking = (0..queries.len()).filter(|&at| asks_for(&queries[at], kernel, name));
        events.extend(asking.map(|index| ((index, name.to_owned()), None)));
    }
    for ((index, name), module) in events {
        let record = record_name(kernel, &name);
        let own = module.as_deref().and_then(|module| kernel.module(module));
        let mut units = own.into_iter().chain([kernel.vmlinux()]);
        if let Some((unit, id)) =
            units.find_map(|unit| Some((unit, unit.btf.find(Kind::Struct, &record).next()?)))
        {
            let member = ShapeBuilder::new(unit.btf).definition(&name, id);
            let member = member.with_context(|| place(kernel, unit, &record))?;
            hits.add(
                (index, name, ItemKind::Record),
                Definition::of(unit, member),
            );
        }
    }
    Ok(())
}

fn place(kernel: &Kernel, unit: Unit<'_>, name: &str) -> String {
    let owner = unit.module.unwrap_or("vmlinux");
    format!("{}: {owner}: {name}", kernel.files().source)
}
