//! The results of searching one kernel.

use std::collections::{BTreeMap, BTreeSet};

use kcompat_btf::{Kind, layout::Member};

use crate::kernel::Unit;

/// The kind of item that a name was found as.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum ItemKind {
    Named(Kind),
    /// The member at the end of a member path.
    Member,
    /// A tracepoint's arguments.
    Tracepoint,
    /// The record that a tracepoint writes to the trace buffer.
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
    /// The modules that have the definition; empty if vmlinux does.
    pub modules: Vec<String>,
    /// The item's layout. For a member path, the offset is from the start of the root type.
    pub member: Member,
    /// Whether the definition is from trimmed BTF, and may have lost members or pointer targets.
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

    /// Returns a key that is equal for definitions with the same outer layout.
    pub fn outer_key(&self) -> (u64, u64, u64) {
        (
            self.member.offset.0,
            self.member.size().0,
            self.member.shape.outer_digest ^ u64::from(self.is_partial),
        )
    }

    /// Returns a key that is equal for definitions whose nested types are the same too.
    pub fn key(&self) -> (u64, u64, u64) {
        (
            self.member.offset.0,
            self.member.size().0,
            self.member.shape.digest ^ u64::from(self.is_partial),
        )
    }
}

/// The definitions that one kernel has for a list of queries.
#[derive(Debug, Default)]
pub struct Hits {
    /// By the query's index, then the item's name and kind.
    pub items: BTreeMap<(usize, String, ItemKind), Vec<Definition>>,
    /// The root types that were found, whether or not they have the requested member.
    pub roots: BTreeSet<String>,
}

impl Hits {
    /// Adds the hits of other names.
    pub(super) fn append(&mut self, other: Self) {
        self.roots.extend(other.roots);
        self.items.extend(other.items);
    }

    pub(super) fn add(&mut self, item: (usize, String, ItemKind), definition: Definition) {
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
