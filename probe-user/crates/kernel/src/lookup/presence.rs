//! What each kernel has of one name, and whether not finding it means that it is absent.

use std::collections::BTreeSet;

use anyhow::Result;
use kcompat_btf::Kind;

use super::{
    Definition, ItemKind, Query,
    search::{Hits, is_of_another_system, search},
    syntax::Wanted,
};
use crate::{Attachability, Kernel, source::Extent, tracepoint::CALLBACK};

const IN_MISSING_MODULE: &str = "it may be in a module whose BTF is not at hand";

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
        let lookup = Lookup {
            index,
            query: &queries[index],
            name,
            kind: Some(kind),
        };
        match lookup
            .resolve(std::slice::from_ref(kernel), &searched)
            .0
            .pop()
        {
            // With no other kernel to say where it lives, it may be in any module.
            Some(Presence::Absent)
                if kernel.files().extent == Extent::Part
                    && !(kind == ItemKind::Constant && has_kin(kernel, name))
                    && !searched
                        .iter()
                        .flatten()
                        .any(|hits| hits.roots.contains(&queries[index].root)) =>
            {
                unknown(IN_MISSING_MODULE)
            }
            found => found.unwrap_or(Presence::Absent),
        }
    };
    Ok(names.iter().enumerate().map(judge).collect())
}

/// One name as one kind of thing, and the query that asked for it.
#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    pub index: usize,
    pub query: &'a Query,
    pub name: &'a str,
    pub kind: Option<ItemKind>,
}

impl Lookup<'_> {
    /// What each kernel has and, of a function, whether it can be probed there.
    pub fn resolve(
        self,
        kernels: &[Kernel],
        searched: &[Result<Hits>],
    ) -> (Vec<Presence>, Vec<Attachability>) {
        let everywhere = searched
            .iter()
            .flatten()
            .filter_map(|hits| self.find(hits, self.kind));
        let is_placed = everywhere.clone().next().is_some();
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
                let is_placed = is_placed || reach.iter().any(|found| !found.symbols.is_empty());
                self.presence(kernel, hits, is_placed.then_some(&homes), has_symbol)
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

    /// `homes` are the modules that have the name in other kernels; `None` if no kernel has it.
    fn presence(
        self,
        kernel: &Kernel,
        hits: &Hits,
        homes: Option<&BTreeSet<String>>,
        has_symbol: bool,
    ) -> Presence {
        if is_of_another_system(self.query, kernel, self.name) {
            Presence::Absent
        } else if let Some(why) = self.why_replaced(kernel) {
            unknown(&why)
        } else if let Some(definitions) = self.find(hits, self.kind) {
            let is_partial = definitions.iter().any(|one| one.is_partial);
            match kernel.coverage().why_incomplete() {
                Some(why) if is_partial && !self.query.takes_partial => unknown(why),
                _ => Presence::Present(definitions.clone()),
            }
        } else if has_symbol {
            Presence::Present(Vec::new())
        } else if let Some(presence) = self.as_event(kernel, hits) {
            presence
        } else {
            (self.why_unseen(kernel, hits, homes)).map_or(Presence::Absent, |why| unknown(&why))
        }
    }

    /// The name of the type, for a member path.
    fn root(&self) -> &str {
        self.name.split(['.', '[']).next().unwrap_or(self.name)
    }

    fn is_function(self) -> bool {
        self.kind == Some(ItemKind::Named(Kind::Function))
            || self.query.wanted == Wanted::Named(Kind::Function)
    }

    fn is_event(self) -> bool {
        matches!(self.kind, Some(ItemKind::Tracepoint | ItemKind::Record))
            || (self.kind.is_none() && self.query.is_for_tracepoint())
    }

    fn is_constant(self) -> bool {
        self.kind == Some(ItemKind::Constant)
            || (self.kind.is_none() && self.query.suggests_constant())
    }

    fn why_replaced(self, kernel: &Kernel) -> Option<String> {
        let is_type = !self.is_function() && !self.is_event();
        is_type.then(|| why_replaced(kernel, self.root()))?
    }

    /// Why `kernel` may have the name, though none of the BTF at hand does.
    fn why_unseen(
        self,
        kernel: &Kernel,
        hits: &Hits,
        homes: Option<&BTreeSet<String>>,
    ) -> Option<String> {
        let (root, left_out) = (self.root(), &kernel.files().left_out);
        let has_list = self.is_event() && kernel.events().is_some();
        if let Some(why) = kernel.coverage().why_incomplete().filter(|_| !has_list) {
            return Some(why.to_owned());
        }
        if root != self.name && hits.roots.contains(root) {
            return None;
        }
        if left_out.names.may_contain(root)
            || left_out.names.may_contain(&format!("{CALLBACK}{root}"))
        {
            return Some("the fixture left it out".to_owned());
        }
        // A fixture records neither enumerators nor what a pattern would have matched.
        let is_pattern = self.kind.is_none() && self.query.plain_root().is_none();
        let extends_vmlinux = self.is_constant() && !is_pattern && has_kin(kernel, root);
        let may_be_left_out = match homes {
            _ if left_out.is_excerpt => true,
            Some(homes) => !homes.is_disjoint(&left_out.modules),
            None => !extends_vmlinux && !left_out.modules.is_empty(),
        };
        if (is_pattern && !left_out.names.as_bytes().is_empty())
            || (self.is_constant() && may_be_left_out)
        {
            return Some("the fixture left names out".to_owned());
        }
        let mut modules = kernel.files().modules.keys();
        let is_anywhere = homes.is_none() && !has_list && !extends_vmlinux;
        (homes.and_then(|homes| hidden_homes(kernel, homes)))
            .or_else(|| {
                let module = modules.find(|module| kernel.module(module).is_none())?;
                Some(format!("the module {module} is unreadable"))
            })
            .or_else(|| {
                self.why_in_likely_module(kernel)
                    .filter(|_| !extends_vmlinux)
            })
            .or_else(|| is_anywhere.then(|| self.why_in_any_module(kernel))?)
    }

    /// A type that one kernel has in vmlinux or a stock module, another may have in a vendor's
    /// module, or in the modules of the subsystem that it is named after.
    fn why_in_likely_module(self, kernel: &Kernel) -> Option<String> {
        if self.is_function() || self.is_event() {
            return None;
        }
        let word = self.root().split('_').next()?.to_ascii_lowercase();
        // Those named `WORD` or `WORD_...` sort before this.
        let end = format!("{word}`");
        let nearby = kernel.files().modules_without_btf.range(word.clone()..end);
        let namesakes = nearby.filter(|module| module.split('_').next() == Some(&word));
        let mut modules = BTreeSet::from_iter(kernel.foreign_modules());
        modules.extend(namesakes.map(String::as_str));
        Some(no_btf_for(modules.first()?, modules.len() - 1))
    }

    /// With no other kernel to say where the name lives, any module that is not described may have it.
    fn why_in_any_module(self, kernel: &Kernel) -> Option<String> {
        let symbols = self.is_function().then(|| kernel.kallsyms()).flatten();
        let mut modules = kernel.files().modules_without_btf.iter();
        // kallsyms has every function of the modules that were loaded, or came with the image.
        if symbols.is_some() && kernel.files().extent == Extent::Package {
            return None;
        }
        let first = modules.next();
        match first.map(|first| (first, modules.count())) {
            Some((first, more)) if symbols.is_none() => Some(no_btf_for(first, more)),
            _ => (kernel.may_have_unlisted_modules()).then(|| IN_MISSING_MODULE.to_owned()),
        }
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
    Some(no_btf_for(hidden.next()?, hidden.count()))
}

fn no_btf_for(module: &str, more: usize) -> String {
    match more {
        0 => format!("no BTF for the module {module}"),
        more => format!("no BTF for the module {module}, nor for {more} more that can define it"),
    }
}

/// Why the kernel's definitions of the type or enumerator `name` cannot be trusted.
pub fn why_replaced(kernel: &Kernel, name: &str) -> Option<String> {
    let module = kernel.replacing_module(name)?;
    Some(format!(
        "the module {module} has no BTF, and may define it differently"
    ))
}

/// Whether an enum of vmlinux is where the enumerator `name` would be: it has several that begin
/// with the same two words, as `bpf_map_type` does for `BPF_MAP_TYPE_ARENA`.
fn has_kin(kernel: &Kernel, name: &str) -> bool {
    let indent = name.len() - name.trim_start_matches('_').len();
    let Some((end, _)) = name.match_indices('_').nth(indent + 1) else {
        return false;
    };
    let btf = kernel.vmlinux().btf;
    btf.enums().any(|id| {
        let mut kin = (btf.enumerator_names(id)).filter(|other| other.starts_with(&name[..=end]));
        kin.nth(1).is_some()
    })
}
