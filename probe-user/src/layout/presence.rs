//! What each kernel has of one name, and whether not finding it means that it is absent.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{
    Definition, ItemKind, Query,
    search::{Hits, search},
};
use crate::{
    btf::Kind,
    kernel::{Kernel, Reach, tracepoint::CALLBACK},
    source::Extent,
};

#[derive(Debug)]
pub enum Presence {
    /// It has no definitions if only the symbols or the list of events have it.
    Present(Vec<Definition>),
    Absent,
    Unknown {
        why: String,
    },
}

impl Presence {
    pub fn definitions(&self) -> &[Definition] {
        match self {
            Self::Present(definitions) => definitions,
            _ => &[],
        }
    }
}

/// What `kernel` has of each of these names, as that kind of thing.
pub fn look_up<'a>(
    kernel: &Kernel,
    names: impl Iterator<Item = (&'a str, ItemKind)>,
) -> Result<Vec<Presence>> {
    let names: Vec<_> = names.collect();
    let queries = names
        .iter()
        .map(|(name, _)| Query::parse(name))
        .collect::<Result<Vec<_>>>()?;
    let searched = [Ok(search(kernel, &queries)?)];
    let judge = |(index, &(name, kind)): (usize, &(&str, ItemKind))| {
        let sought = Sought {
            index,
            query: &queries[index],
            name,
            kind: Some(kind),
        };
        match sought
            .judge(std::slice::from_ref(kernel), &searched)
            .0
            .pop()
        {
            // With no other kernel to say where it lives, it may be in any module.
            Some(Presence::Absent)
                if kernel.files().extent == Extent::Part
                    && !searched
                        .iter()
                        .flatten()
                        .any(|hits| hits.roots.contains(&queries[index].root)) =>
            {
                unknown("it may be in a module whose BTF is not at hand")
            }
            found => found.unwrap_or(Presence::Absent),
        }
    };
    Ok(names.iter().enumerate().map(judge).collect())
}

/// One name as one kind of thing, and the query that asked for it.
#[derive(Clone, Copy)]
pub(super) struct Sought<'a> {
    pub index: usize,
    pub query: &'a Query,
    pub name: &'a str,
    pub kind: Option<ItemKind>,
}

impl Sought<'_> {
    /// What each kernel has and, of a function, whether it can be probed there.
    pub fn judge(
        self,
        kernels: &[Kernel],
        searched: &[Result<Hits>],
    ) -> (Vec<Presence>, Vec<Reach>) {
        let everywhere = searched
            .iter()
            .flatten()
            .filter_map(|hits| self.find(hits, self.kind));
        let mut homes: BTreeSet<_> = everywhere
            .flatten()
            .flat_map(|one| one.modules.clone())
            .collect();
        let mut reach = Vec::new();
        if self.kind == Some(ItemKind::Named(Kind::Function)) {
            let ask = |homes: &BTreeSet<String>| -> Vec<_> {
                let each =
                    |kernel: &Kernel| kernel.reach(self.name, homes.iter().map(String::as_str));
                kernels.iter().map(each).collect()
            };
            reach = ask(&homes);
            let known = homes.len();
            homes.extend(reach.iter().flat_map(|found| found.modules.clone()));
            if homes.len() > known {
                reach = ask(&homes);
            }
        }
        let judge = |(index, (kernel, hits)): (usize, (&Kernel, &Result<Hits>))| match hits {
            Ok(hits) => {
                let has_symbol = reach
                    .get(index)
                    .is_some_and(|found| !found.symbols.is_empty());
                self.presence(kernel, hits, &homes, has_symbol)
            }
            Err(_) => unknown("its BTF is damaged"),
        };
        (
            kernels
                .iter()
                .zip(searched)
                .enumerate()
                .map(judge)
                .collect(),
            reach,
        )
    }

    fn find(self, hits: &Hits, kind: Option<ItemKind>) -> Option<&Vec<Definition>> {
        hits.items.get(&(self.index, self.name.to_owned(), kind?))
    }

    fn presence(
        self,
        kernel: &Kernel,
        hits: &Hits,
        homes: &BTreeSet<String>,
        has_symbol: bool,
    ) -> Presence {
        let root = self.name.split(['.', '[']).next().unwrap_or(self.name);
        let left_out = &kernel.files().left_out.names;
        let mut modules = kernel.files().modules.keys();
        // A pattern that matched nothing may match what was left out.
        let is_open = self.kind.is_none() && self.query.plain_root().is_none();
        if self.is_of_another_system(kernel) {
            Presence::Absent
        } else if let Some(definitions) = self.find(hits, self.kind) {
            Presence::Present(definitions.clone())
        } else if has_symbol {
            Presence::Present(Vec::new())
        } else if let Some(presence) = self.as_event(kernel, hits) {
            presence
        } else if root != self.name && hits.roots.contains(root) {
            Presence::Absent
        } else if left_out.may_contain(root) || left_out.may_contain(&format!("{CALLBACK}{root}")) {
            unknown("the fixture left it out")
        } else if is_open && !left_out.as_bytes().is_empty() {
            unknown("the fixture left names out")
        } else if let Some(why) = hidden_homes(kernel, homes) {
            unknown(&why)
        } else if let Some(module) = modules.find(|module| kernel.module(module).is_none()) {
            unknown(&format!("the module {module} is unreadable"))
        } else {
            Presence::Absent
        }
    }

    fn is_of_another_system(self, kernel: &Kernel) -> bool {
        self.query
            .system
            .as_ref()
            .zip(kernel.events())
            .is_some_and(|(wanted, events)| {
                let systems: Vec<_> = events.groups_of(self.name).collect();
                !systems.is_empty() && !systems.contains(&wanted.as_str())
            })
    }

    /// What the lists of events add to the BTF, which does not have every tracepoint.
    fn as_event(self, kernel: &Kernel, hits: &Hits) -> Option<Presence> {
        let asked = self
            .query
            .is_for_tracepoint()
            .then_some(ItemKind::Tracepoint);
        let kind = self
            .kind
            .or(asked)
            .filter(|kind| matches!(kind, ItemKind::Tracepoint | ItemKind::Record))?;
        let is_listed = kernel
            .events()
            .map(|list| list.groups_of(self.name).count() > 0);
        let has_callback = self.find(hits, Some(ItemKind::Tracepoint)).is_some();
        // Callbacks' types came with Linux 5.5, and system calls have none.
        let btf_would_tell = || {
            let mut names = kernel.vmlinux().btf.definitions();
            !self.name.starts_with("sys_e")
                && names.any(|one| one.name.starts_with(CALLBACK.as_bytes()))
        };
        match (kind, is_listed) {
            (ItemKind::Tracepoint, Some(true)) => Some(Presence::Present(Vec::new())),
            (_, Some(true)) => Some(unknown("nothing at hand has the struct of its class")),
            (_, None) if has_callback => Some(unknown("only the kernel's image tells its class")),
            (_, None) if !btf_would_tell() => Some(unknown("there is no list of events")),
            _ => None,
        }
    }
}

fn unknown(why: &str) -> Presence {
    Presence::Unknown {
        why: why.to_owned(),
    }
}

/// Says which of `homes` the kernel may have without our seeing their types.
fn hidden_homes(kernel: &Kernel, homes: &BTreeSet<String>) -> Option<String> {
    let mut hidden = homes.iter().filter(|module| kernel.may_hide_module(module));
    let first = hidden.next()?;
    Some(match hidden.count() {
        0 => format!("no BTF for the module {first}"),
        more => format!("no BTF for the module {first}, nor for {more} more that can define it"),
    })
}
