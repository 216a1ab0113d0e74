//! Whether a function can be probed, by the kernel's own lists.

use std::collections::BTreeSet;

use kcompat_btf::Kind;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Kernel, Symbol, Symbols};

/// What a kprobe or fentry on a function's name would come to.
#[derive(Clone, Debug, Eq, JsonSchema, PartialEq, Serialize)]
pub struct Attachability {
    pub status: FunctionStatus,
    /// The symbols that it has: its own name once for each, or else the compiler's copies.
    pub symbols: Vec<String>,
    /// The modules that have those; empty if vmlinux alone does.
    pub modules: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FunctionStatus {
    Traceable,
    /// It has a symbol, and ftrace has no call site in it.
    Notrace,
    /// It exists only under a compiler's suffix.
    Suffixed,
    /// Several symbols have its name.
    Ambiguous,
    /// It has no symbol.
    InlinedOrRemoved,
    /// The lists that would tell are not at hand.
    Unknown,
}

impl Kernel {
    /// `homes` are the modules that the function may be in, should the lists not have it.
    pub fn reach<'a>(&self, name: &str, mut homes: impl Iterator<Item = &'a str>) -> Attachability {
        let Some(list) = self.symbols() else {
            return Attachability::of(FunctionStatus::Unknown, &[]);
        };
        let own: Vec<_> = list.named(name).filter(Symbol::is_function).collect();
        let clones: Vec<_> = list.clones_of(name).filter(Symbol::is_function).collect();
        let status = match (&own[..], &clones[..]) {
            ([], []) => {
                let may_be_unlisted = self.kallsyms().is_none()
                    || self.files.left_out.names.may_contain(name)
                    || homes.any(|module| !list.has_module(module) && self.may_have_module(module));
                if may_be_unlisted {
                    FunctionStatus::Unknown
                } else {
                    FunctionStatus::InlinedOrRemoved
                }
            }
            ([], _) => return Attachability::of(FunctionStatus::Suffixed, &clones),
            ([only], _) => self.traceability(only),
            _ => FunctionStatus::Ambiguous,
        };
        Attachability::of(status, &own)
    }

    /// Whether vmlinux's BTF or either list has a function `name`.
    pub fn has_function(&self, name: &str) -> bool {
        self.vmlinux.find(Kind::Function, name).next().is_some()
            || self
                .traceable()
                .is_some_and(|list| list.named(name).next().is_some())
            || self.has_symbol(name)
    }

    /// Whether `kallsyms` is at hand, and has `name`.
    pub fn has_symbol(&self, name: &str) -> bool {
        self.kallsyms()
            .is_some_and(|list| list.named(name).next().is_some())
    }

    /// See `within_notrace_func` in the kernel's `kernel/trace/trace_kprobe.c`.
    pub fn allows_notrace_kprobes(&self) -> bool {
        self.config().is_some_and(|config| {
            !config.is_enabled("DYNAMIC_FTRACE") || config.is_enabled("KPROBE_EVENTS_ON_NOTRACE")
        })
    }

    pub fn traceability(&self, symbol: &Symbol<'_>) -> FunctionStatus {
        let covers = |list: &&Symbols| symbol.module.is_none_or(|one| list.has_module(one));
        let Some(list) = self.traceable().filter(covers) else {
            return FunctionStatus::Unknown;
        };
        if list
            .named(symbol.name)
            .any(|listed| listed.module == symbol.module)
        {
            FunctionStatus::Traceable
        } else {
            FunctionStatus::Notrace
        }
    }

    fn may_have_module(&self, name: &str) -> bool {
        self.modules.contains_key(name) || self.may_hide_module(name)
    }
}

impl Attachability {
    fn of(status: FunctionStatus, symbols: &[Symbol<'_>]) -> Self {
        Self {
            status,
            symbols: symbols.iter().map(|one| one.name.to_owned()).collect(),
            modules: symbols
                .iter()
                .filter_map(|one| Some(one.module?.to_owned()))
                .collect(),
        }
    }
}
