//! Whether a function can be hooked, by the kernel's own lists.
//!
//! Neither BTF nor kallsyms can say yes alone: both list functions that the kernel refuses.

use super::{Feature, Obstacle};
use crate::{
    btf::Kind,
    kernel::{Kernel, Symbol, Symbols, Unit},
    layout::{Body, Builder},
};

/// A function that a kprobe goes on.
pub struct Function {
    pub name: &'static str,
    /// The modules that may have it. The first is the one to load, and brings in the others.
    pub modules: &'static [&'static str],
    /// The option that builds it.
    pub feature: Feature,
    /// The kinds of its leading arguments, as far as the program reads them.
    pub arguments: &'static [&'static str],
}

impl Function {
    /// The module that has it on `kernel`, and what stands in the way of a kprobe there.
    pub fn locate<'a>(&self, kernel: &'a Kernel) -> (Option<&'a str>, Vec<Obstacle>) {
        let described = self.described_in(kernel);
        let lists: Vec<_> = kernel
            .traceable()
            .into_iter()
            .chain(kernel.kallsyms())
            .collect();
        let is_ours = |symbol: &Symbol<'_>| {
            symbol.is_function()
                && symbol
                    .module
                    .is_none_or(|module| self.modules.contains(&module))
        };
        let (module, obstacle) = match lists
            .iter()
            .find_map(|list| list.named(self.name).find(is_ours))
        {
            Some(symbol) => (symbol.module, self.why_refused(kernel, &lists, symbol)),
            None => (
                described.map_or(Some(self.modules[0]), |unit| unit.module),
                Some(self.why_unlisted(kernel, &lists, described)),
            ),
        };
        let changed = described.and_then(|unit| self.changed_prototype(unit));
        (module, obstacle.into_iter().chain(changed).collect())
    }

    fn described_in<'a>(&self, kernel: &'a Kernel) -> Option<Unit<'a>> {
        let modules = self
            .modules
            .iter()
            .filter_map(|module| kernel.module(module));
        (modules.chain([kernel.vmlinux()]))
            .find(|unit| unit.btf.find(Kind::Function, self.name).next().is_some())
    }

    fn why_refused(
        &self,
        kernel: &Kernel,
        lists: &[&Symbols],
        symbol: Symbol<'_>,
    ) -> Option<Obstacle> {
        let function = self.name;
        // A bare name is looked up everywhere, and `module:name` in that module alone.
        let is_rival =
            |other: &Symbol<'_>| symbol.module.is_none() || other.module == symbol.module;
        let count = lists
            .iter()
            .map(|list| list.named(function).filter(is_rival).count())
            .max()?;
        if count > 1 {
            return Some(Obstacle::FunctionAmbiguous { function, count });
        }
        // See `within_notrace_func` in the kernel's `kernel/trace/trace_kprobe.c`.
        let allows_notrace = kernel.config().is_some_and(|config| {
            !config.is_enabled("DYNAMIC_FTRACE") || config.is_enabled("KPROBE_EVENTS_ON_NOTRACE")
        });
        let covering = kernel
            .traceable()
            .filter(|list| symbol.module.is_none_or(|module| list.has_module(module)));
        match covering {
            _ if allows_notrace => None,
            Some(list)
                if list
                    .named(function)
                    .any(|listed| listed.module == symbol.module) =>
            {
                None
            }
            Some(_) => Some(Obstacle::FunctionNotrace { function }),
            None => Some(Obstacle::TraceableUnknown),
        }
    }

    fn why_unlisted(
        &self,
        kernel: &Kernel,
        lists: &[&Symbols],
        described: Option<Unit<'_>>,
    ) -> Obstacle {
        let (function, module) = (self.name, self.modules[0]);
        let is_built_in = described.is_some_and(|unit| unit.module.is_none())
            || kernel
                .config()
                .is_some_and(|config| config.value(self.feature.option) == Some("y"));
        if lists.is_empty() {
            Obstacle::TraceableUnknown
        } else if let Some(clone) = lists
            .iter()
            .find_map(|list| list.clones_of(function).next())
        {
            Obstacle::FunctionCloned {
                function,
                clone: clone.name.to_owned(),
            }
        } else if is_built_in || lists.iter().any(|list| list.has_module(module)) {
            Obstacle::FunctionMissing { function }
        } else if kernel.files().is_host {
            Obstacle::ModuleNotLoaded { module }
        } else if described.is_some() {
            Obstacle::ModuleWasNotLoaded { module }
        } else {
            Obstacle::ModuleUnseen { module, function }
        }
    }

    fn changed_prototype(&self, unit: Unit<'_>) -> Option<Obstacle> {
        let id = unit.btf.find(Kind::Function, self.name).next()?;
        let found = match Builder::new(unit.btf).definition(self.name, id) {
            Ok(found) => {
                if let Body::Function { parameters, .. } = &found.shape.body
                    && parameters.len() >= self.arguments.len()
                    && parameters
                        .iter()
                        .zip(self.arguments)
                        .all(|(parameter, kind)| parameter.shape.kind() == *kind)
                {
                    return None;
                }
                found.spelling.declare(self.name)
            }
            Err(error) => format!("unreadable ({error:#})"),
        };
        Some(Obstacle::PrototypeChanged {
            function: self.name,
            found,
        })
    }
}

/// Whether vmlinux has a function `name` at all, as far as anything at hand tells.
pub fn exists(kernel: &Kernel, name: &str) -> bool {
    let mut lists = kernel.traceable().into_iter().chain(kernel.kallsyms());
    kernel
        .vmlinux()
        .btf
        .find(Kind::Function, name)
        .next()
        .is_some()
        || lists.any(|list| list.named(name).next().is_some())
}

/// Whether fexit can go on the vmlinux function `name`. With no list of traceable functions, BTF
/// decides, and the caller must not call the answer certain.
pub fn takes_fexit(kernel: &Kernel, name: &str) -> bool {
    kernel.vmlinux().btf.find(Kind::Function, name).count() == 1
        && kernel
            .traceable()
            .is_none_or(|list| list.named(name).any(|symbol| symbol.module.is_none()))
}
