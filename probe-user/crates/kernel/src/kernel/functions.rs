//! Decides from a kernel's symbol lists whether a function can be an attach target.

use std::collections::BTreeSet;

use kcompat_btf::Kind;
use schemars::JsonSchema;
use serde::Serialize;

use super::Kernel;
use crate::evidence::{Symbol, Symbols};

/// Whether a kprobe or fentry program can attach to a function by its name.
#[derive(Clone, Debug, Eq, JsonSchema, PartialEq, Serialize)]
pub struct Attachability {
    pub status: FunctionStatus,
    /// Each symbol with the function's name, or else the compiler's clones of the function.
    pub symbols: Vec<String>,
    /// The modules that have those symbols; empty if only vmlinux does.
    pub modules: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FunctionStatus {
    Traceable,
    /// The function has a symbol, but no ftrace call site.
    Notrace,
    /// The function exists only under a compiler's suffix, such as `.isra.0`.
    Suffixed,
    /// Several symbols have the function's name.
    Ambiguous,
    /// The function has no symbol.
    InlinedOrRemoved,
    /// The symbol lists that would tell are missing.
    Unknown,
}

impl Attachability {
    fn new(status: FunctionStatus, symbols: &[Symbol<'_>]) -> Self {
        Self {
            status,
            symbols: symbols
                .iter()
                .map(|symbol| symbol.name.to_owned())
                .collect(),
            modules: symbols
                .iter()
                .filter_map(|symbol| symbol.module)
                .map(str::to_owned)
                .collect(),
        }
    }
}

impl Kernel {
    /// `likely_modules` are those that may have the function `name`, should the lists lack it.
    pub(crate) fn attachability(
        &self,
        name: &str,
        likely_modules: &BTreeSet<String>,
    ) -> Attachability {
        let Some(list) = self.symbols() else {
            return Attachability::new(FunctionStatus::Unknown, &[]);
        };
        let exact: Vec<_> = list.named(name).filter(Symbol::is_function).collect();
        let clones: Vec<_> = list.clones_of(name).filter(Symbol::is_function).collect();
        let may_be_unlisted = || {
            let may_have = |module: &str| {
                self.files.modules.contains_key(module) || self.may_hide_module(module)
            };
            self.kallsyms().is_none()
                || self.files.left_out.names.may_contain(name)
                || likely_modules
                    .iter()
                    .any(|module| !list.has_module(module) && may_have(module))
        };
        let status = match (&exact[..], &clones[..]) {
            ([], []) if may_be_unlisted() => FunctionStatus::Unknown,
            ([], []) => FunctionStatus::InlinedOrRemoved,
            ([], _) => return Attachability::new(FunctionStatus::Suffixed, &clones),
            ([only], _) => self.traceability(only),
            _ => FunctionStatus::Ambiguous,
        };
        Attachability::new(status, &exact)
    }

    /// Whether vmlinux's BTF or either symbol list has a function `name`.
    pub fn has_function(&self, name: &str) -> bool {
        self.vmlinux.find(Kind::Function, name).next().is_some()
            || self
                .traceable()
                .is_some_and(|list| list.named(name).next().is_some())
            || self.has_symbol(name)
    }

    /// Whether kallsyms is available and has `name`.
    pub fn has_symbol(&self, name: &str) -> bool {
        self.kallsyms()
            .is_some_and(|list| list.named(name).next().is_some())
    }

    /// Returns whether ftrace can hook `symbol`, or `Unknown` if no list covers its module.
    pub fn traceability(&self, symbol: &Symbol<'_>) -> FunctionStatus {
        let covers_module =
            |list: &&Symbols| symbol.module.is_none_or(|module| list.has_module(module));
        match self.traceable().filter(covers_module) {
            None => FunctionStatus::Unknown,
            Some(list)
                if list
                    .named(symbol.name)
                    .any(|listed| listed.module == symbol.module) =>
            {
                FunctionStatus::Traceable
            }
            Some(_) if symbol.module.is_none() && self.is_listed_by_alias(symbol.name) => {
                FunctionStatus::Traceable
            }
            Some(_) => FunctionStatus::Notrace,
        }
    }
}
