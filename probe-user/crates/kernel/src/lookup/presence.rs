//! Decides whether a name is present in a kernel, absent from it, or unknown for want of evidence.

use std::{collections::BTreeSet, slice};

use anyhow::Result;
use kcompat_btf::Kind;

use super::{
    hits::{Definition, Hits, ItemKind},
    query::Query,
    search::{is_of_another_system, search},
    syntax::KindFilter,
};
use crate::{
    kernel::{Kernel, files::Extent, functions::Attachability},
    tracepoint::CALLBACK,
};

const IN_MISSING_MODULE: &str = "it may be in a module whose BTF is not available";

/// Whether a kernel has a name.
#[derive(Debug)]
pub enum Presence {
    /// The list is empty if only a symbol list or `available_events` has the name.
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

/// Returns the presence in `kernel` of each name, as the given kind of item.
pub fn look_up<'a>(
    kernel: &Kernel,
    names: impl Iterator<Item = (&'a str, ItemKind)>,
) -> Result<Vec<Presence>> {
    let names: Vec<_> = names.collect();
    let queries: Vec<_> = names
        .iter()
        .map(|(name, _)| Query::parse(name))
        .collect::<Result<_>>()?;
    let searched = [Ok(search(kernel, &queries)?)];
    let resolve = |(index, &(name, kind)): (usize, &(&str, ItemKind))| {
        let query = &queries[index];
        let lookup = Lookup {
            index,
            query,
            name,
            kind: Some(kind),
        };
        // With no other kernel to show where the name is defined, it may be in any module.
        let may_be_in_missing_module = || {
            let has_root = searched
                .iter()
                .flatten()
                .any(|hits| hits.roots.contains(&query.root));
            kernel.files().extent == Extent::Part
                && !has_root
                && !(kind == ItemKind::Constant && extends_vmlinux_enum(kernel, name))
        };
        match lookup.resolve(slice::from_ref(kernel), &searched).0.pop() {
            Some(Presence::Absent) if may_be_in_missing_module() => unknown(IN_MISSING_MODULE),
            presence => presence.unwrap_or(Presence::Absent),
        }
    };
    Ok(names.iter().enumerate().map(resolve).collect())
}

/// One name that a query matched, to be looked up across kernels.
#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    /// The index of `query` among those that were searched for.
    pub index: usize,
    pub query: &'a Query,
    pub name: &'a str,
    /// `None` if no kernel has the name.
    pub kind: Option<ItemKind>,
}

impl Lookup<'_> {
    /// Returns the name's presence in each kernel and, for a function, its attachability there.
    /// `searched` has the result of [`search`] for each kernel.
    pub fn resolve(
        self,
        kernels: &[Kernel],
        searched: &[Result<Hits>],
    ) -> (Vec<Presence>, Vec<Attachability>) {
        let definitions: Vec<_> = searched
            .iter()
            .flatten()
            .filter_map(|hits| self.find(hits, self.kind))
            .flatten()
            .collect();
        let mut modules = definitions
            .iter()
            .flat_map(|found| found.modules.clone())
            .collect();
        let attachability = self.attachability(kernels, &mut modules);
        let has_symbol = |found: &Attachability| !found.symbols.is_empty();
        let is_in_some_kernel = !definitions.is_empty() || attachability.iter().any(has_symbol);
        let known_modules = is_in_some_kernel.then_some(&modules);
        let presence = kernels
            .iter()
            .zip(searched)
            .enumerate()
            .map(|(index, (kernel, hits))| {
                let has_symbol = attachability.get(index).is_some_and(has_symbol);
                match hits {
                    Ok(hits) => self.presence(kernel, hits, known_modules, has_symbol),
                    Err(_) => unknown("its BTF is damaged"),
                }
            });
        (presence.collect(), attachability)
    }

    /// Returns a function's attachability in each kernel, and adds the modules with its symbols to `modules`.
    fn attachability(
        self,
        kernels: &[Kernel],
        modules: &mut BTreeSet<String>,
    ) -> Vec<Attachability> {
        if self.kind != Some(ItemKind::Named(Kind::Function)) {
            return Vec::new();
        }
        let in_each = |modules: &_| -> Vec<_> {
            kernels
                .iter()
                .map(|kernel| kernel.attachability(self.name, modules))
                .collect()
        };
        let (first_pass, count) = (in_each(modules), modules.len());
        modules.extend(first_pass.iter().flat_map(|found| found.modules.clone()));
        // One kernel's symbols can reveal a module that another kernel's lists do not cover.
        if modules.len() > count {
            in_each(modules)
        } else {
            first_pass
        }
    }

    fn find(self, hits: &Hits, kind: Option<ItemKind>) -> Option<&Vec<Definition>> {
        hits.items.get(&(self.index, self.name.to_owned(), kind?))
    }

    /// `known_modules` are the modules that have the name in any kernel; `None` if no kernel has
    /// it.
    fn presence(
        self,
        kernel: &Kernel,
        hits: &Hits,
        known_modules: Option<&BTreeSet<String>>,
        has_symbol: bool,
    ) -> Presence {
        if is_of_another_system(self.query, kernel, self.name) {
            Presence::Absent
        } else if let Some(why) = self.why_replaced(kernel) {
            unknown(&why)
        } else if let Some(definitions) = self.find(hits, self.kind) {
            let is_partial = definitions.iter().any(|found| found.is_partial);
            match kernel.coverage().why_incomplete() {
                Some(why) if is_partial && !self.query.accepts_partial => unknown(why),
                _ => Presence::Present(definitions.clone()),
            }
        } else if has_symbol {
            Presence::Present(Vec::new())
        } else if let Some(presence) = self.event_presence(kernel, hits) {
            presence
        } else {
            self.why_may_be_missing(kernel, hits, known_modules)
                .map_or(Presence::Absent, |why| unknown(&why))
        }
    }

    /// Returns the root type's name, if the name is a member path, and otherwise the name.
    fn root(&self) -> &str {
        self.name.split(['.', '[']).next().unwrap_or(self.name)
    }

    fn is_function(self) -> bool {
        self.kind == Some(ItemKind::Named(Kind::Function))
            || self.query.filter == KindFilter::Named(Kind::Function)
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

    /// Returns why `kernel` may have the name, although none of its available BTF does.
    fn why_may_be_missing(
        self,
        kernel: &Kernel,
        hits: &Hits,
        known_modules: Option<&BTreeSet<String>>,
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
        let extends_vmlinux =
            self.is_constant() && !is_pattern && extends_vmlinux_enum(kernel, root);
        let may_be_left_out = match known_modules {
            _ if left_out.is_excerpt => true,
            Some(modules) => !modules.is_disjoint(&left_out.modules),
            None => !extends_vmlinux && !left_out.modules.is_empty(),
        };
        if (is_pattern && !left_out.names.is_empty()) || (self.is_constant() && may_be_left_out) {
            return Some("the fixture left names out".to_owned());
        }
        let may_be_anywhere = known_modules.is_none() && !has_list && !extends_vmlinux;
        known_modules
            .and_then(|modules| why_modules_hidden(kernel, modules))
            .or_else(|| {
                let module = *kernel.unreadable_modules().first()?;
                Some(format!("the module {module} is unreadable"))
            })
            .or_else(|| {
                self.why_in_likely_module(kernel)
                    .filter(|_| !extends_vmlinux)
            })
            .or_else(|| may_be_anywhere.then(|| self.why_in_any_module(kernel))?)
    }

    /// A type that one kernel has in vmlinux or a stock module, another may have in a vendor's
    /// module, or in the modules of the subsystem that the type is named after.
    fn why_in_likely_module(self, kernel: &Kernel) -> Option<String> {
        if self.is_function() || self.is_event() {
            return None;
        }
        let word = self.root().split('_').next()?.to_ascii_lowercase();
        // The modules named `WORD` or `WORD_...` sort before this.
        let end = format!("{word}`");
        let nearby = kernel.files().modules_without_btf.range(word.clone()..end);
        let same_subsystem = nearby.filter(|module| module.split('_').next() == Some(&word));
        let mut modules = BTreeSet::from_iter(kernel.foreign_modules());
        modules.extend(same_subsystem.map(String::as_str));
        Some(no_btf_for(modules.first()?, modules.len() - 1))
    }

    /// With no other kernel to show where the name is defined, any module without BTF may have it.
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
            _ => kernel
                .may_have_unlisted_modules()
                .then(|| IN_MISSING_MODULE.to_owned()),
        }
    }

    /// Decides by `available_events`, since BTF does not describe every tracepoint.
    fn event_presence(self, kernel: &Kernel, hits: &Hits) -> Option<Presence> {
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
                && names.any(|found| found.name.starts_with(CALLBACK.as_bytes()))
        };
        match (kind, is_listed) {
            (ItemKind::Tracepoint, Some(true)) => Some(Presence::Present(Vec::new())),
            (_, Some(true)) => Some(unknown("no available file has the struct of its class")),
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

/// Names those of `modules` that the kernel may have without their BTF being available.
fn why_modules_hidden(kernel: &Kernel, modules: &BTreeSet<String>) -> Option<String> {
    let mut hidden = modules
        .iter()
        .filter(|module| kernel.may_hide_module(module));
    Some(no_btf_for(hidden.next()?, hidden.count()))
}

fn no_btf_for(module: &str, more: usize) -> String {
    match more {
        0 => format!("no BTF for the module {module}"),
        more => format!("no BTF for the module {module}, nor for {more} more that can define it"),
    }
}

/// Returns why the kernel's definitions of the type or enumerator `name` cannot be trusted, if so.
pub fn why_replaced(kernel: &Kernel, name: &str) -> Option<String> {
    let module = kernel.replacing_module(name)?;
    Some(format!(
        "the module {module} has no BTF, and may define it differently"
    ))
}

/// Whether the enumerator `name` would belong to an enum of vmlinux: one with several values that
/// begin with the same two words, as `bpf_map_type` has for `BPF_MAP_TYPE_ARENA`.
fn extends_vmlinux_enum(kernel: &Kernel, name: &str) -> bool {
    let underscores = name.len() - name.trim_start_matches('_').len();
    let Some((end, _)) = name.match_indices('_').nth(underscores + 1) else {
        return false;
    };
    let btf = kernel.vmlinux().btf;
    btf.enums().any(|id| {
        let mut siblings = btf
            .enumerator_names(id)
            .filter(|other| other.starts_with(&name[..=end]));
        siblings.nth(1).is_some()
    })
}
