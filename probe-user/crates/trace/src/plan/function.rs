//! Finds a function in a kernel, and decides whether it can be hooked.
//!
//! Neither BTF nor kallsyms is enough alone: both list functions that the kernel refuses to hook.

use kcompat_btf::{Btf, Kind, Type, TypeId, layout::ShapeBuilder};
use kcompat_kernel::{Extent, FunctionStatus, Kernel, Symbol, Symbols, Unit};
use kcompat_releases::config::{self, ConfigOption};

use super::{
    argument::Argument::{self, Integer, Pointer, PointerTo},
    obstacle::Obstacle,
};

/// The arguments of a file's `read` and `write` operations.
pub const FILE_IO: &[Argument] = &[PointerTo("file"), Pointer, Integer, Pointer];
pub const VFS_READ: Function = Function::in_vmlinux("vfs_read", FILE_IO);

/// A kernel function to hook.
pub struct Function {
    pub name: &'static str,
    /// The modules that may contain the function. Loading the first brings in the others.
    pub modules: &'static [&'static str],
    /// The config option that builds the function.
    pub option: Option<ConfigOption>,
    /// The leading arguments, as far as the eBPF program reads them.
    pub arguments: &'static [Argument],
}

impl Function {
    pub const fn in_vmlinux(name: &'static str, arguments: &'static [Argument]) -> Self {
        Self {
            name,
            modules: &[],
            option: None,
            arguments,
        }
    }

    pub const fn in_ib_core(name: &'static str, arguments: &'static [Argument]) -> Self {
        Self {
            name,
            modules: &["ib_core"],
            option: Some(config::INFINIBAND),
            arguments,
        }
    }

    /// Whether ftrace can hook the function in vmlinux. Without `available_filter_functions` the
    /// answer is a guess from BTF.
    pub fn is_traceable(&self, kernel: &Kernel) -> bool {
        match kernel.traceable() {
            Some(list) => list.named(self.name).any(|symbol| symbol.module.is_none()),
            None => self.unit(kernel).is_some(),
        }
    }

    /// Whether fentry and fexit can attach to the function in vmlinux. Without
    /// `available_filter_functions` the answer is a guess from BTF.
    pub fn supports_fexit(&self, kernel: &Kernel) -> bool {
        let btf = kernel.vmlinux().btf;
        // The kernel finds the address by name, so the name must be unique.
        let is_unique = |list: &Symbols| {
            let symbols = list.named(self.name);
            symbols.filter(|symbol| symbol.module.is_none()).count() == 1
        };
        btf.find(Kind::Function, self.name).count() == 1
            && kernel.traceable().is_none_or(is_unique)
            && self.check_prototype(btf).is_none()
    }

    /// Returns how many arguments the function takes, if BTF has it.
    pub fn argument_count(&self, kernel: &Kernel) -> Option<usize> {
        let btf = self.unit(kernel)?.btf;
        Some(parameters(btf, btf.find(Kind::Function, self.name).next()?)?.len())
    }

    /// Returns the module that contains the function, and the obstacles to a kprobe on it.
    pub fn locate<'a>(&self, kernel: &'a Kernel) -> (Option<&'a str>, Vec<Obstacle>) {
        let unit = self.unit(kernel);
        let lists: Vec<_> = (kernel.traceable().into_iter())
            .chain(kernel.kallsyms())
            .collect();
        let is_candidate = |symbol: &Symbol<'_>| {
            symbol.is_function()
                && (symbol.module).is_none_or(|module| self.modules.contains(&module))
        };
        let symbol = (lists.iter()).find_map(|list| list.named(self.name).find(is_candidate));
        let (module, obstacle) = match symbol {
            Some(symbol) => (symbol.module, self.check_symbol(kernel, &lists, symbol)),
            None => (
                unit.map_or(self.modules.first().copied(), |unit| unit.module),
                Some(self.explain_missing_symbol(kernel, &lists, unit)),
            ),
        };
        let changed = unit.and_then(|unit| self.check_prototype(unit.btf));
        (module, obstacle.into_iter().chain(changed).collect())
    }

    /// Returns the module or the vmlinux whose BTF has the function.
    fn unit<'a>(&self, kernel: &'a Kernel) -> Option<Unit<'a>> {
        let modules = self.modules.iter().filter_map(|name| kernel.module(name));
        (modules.chain([kernel.vmlinux()]))
            .find(|unit| unit.btf.find(Kind::Function, self.name).next().is_some())
    }

    fn check_symbol(
        &self,
        kernel: &Kernel,
        lists: &[&Symbols],
        symbol: Symbol<'_>,
    ) -> Option<Obstacle> {
        let function = self.name;
        // A bare name is looked up everywhere, and `module:name` in that module alone.
        let is_in_scope =
            |other: &Symbol<'_>| symbol.module.is_none() || other.module == symbol.module;
        let count = lists
            .iter()
            .map(|list| list.named(function).filter(is_in_scope).count())
            .max()?;
        if count > 1 {
            return Some(Obstacle::FunctionAmbiguous { function, count });
        }
        match (
            kernel.traceability(&symbol),
            kernel.refuses_notrace_kprobes(),
        ) {
            (FunctionStatus::Traceable, _) | (_, Some(false)) => kernel
                .kallsyms()
                .is_none()
                .then_some(Obstacle::SymbolsUnknown),
            (FunctionStatus::Notrace, Some(true)) => Some(Obstacle::FunctionNotrace { function }),
            (FunctionStatus::Notrace, None) => Some(Obstacle::NotraceUnknown { function }),
            _ => Some(Obstacle::TraceableUnknown),
        }
    }

    fn explain_missing_symbol(
        &self,
        kernel: &Kernel,
        lists: &[&Symbols],
        unit: Option<Unit<'_>>,
    ) -> Obstacle {
        let function = self.name;
        let is_built_in = unit.is_some_and(|unit| unit.module.is_none())
            || (kernel.config().zip(self.option))
                .is_some_and(|(config, option)| config.value(option.name) == Some("y"));
        let is_loaded = |module: &&str| lists.iter().any(|list| list.has_module(module));
        let unloaded =
            (self.modules.first().copied()).filter(|module| !is_built_in && !is_loaded(module));
        let mut clones = lists.iter().flat_map(|list| list.clones_of(function));
        match (clones.next(), unloaded) {
            _ if lists.is_empty() => Obstacle::TraceableUnknown,
            (Some(_), _) | (None, None) if kernel.kallsyms().is_none() => Obstacle::SymbolsUnknown,
            (Some(clone), _) => Obstacle::FunctionCloned {
                function,
                clone: clone.name.to_owned(),
            },
            (None, None) => Obstacle::FunctionMissing { function },
            (None, Some(module)) if kernel.files().is_host => Obstacle::ModuleNotLoaded { module },
            // Only a running system's lists show that a module was not loaded.
            (None, Some(_)) if unit.is_some() && kernel.files().extent != Extent::Running => {
                Obstacle::TraceableUnknown
            }
            (None, Some(module)) if unit.is_some() => Obstacle::ModuleWasNotLoaded { module },
            (None, Some(module)) => Obstacle::ModuleUnknown { module, function },
        }
    }

    /// Returns an obstacle if `btf` has the function with other arguments than expected.
    fn check_prototype(&self, btf: &Btf) -> Option<Obstacle> {
        let id = btf.find(Kind::Function, self.name).next()?;
        if self.has_expected_arguments(btf, id) {
            return None;
        }
        let found = match ShapeBuilder::new(btf).definition(self.name, id) {
            Ok(definition) => definition.spelling.declare(self.name),
            Err(error) => format!("unreadable ({error:#})"),
        };
        Some(Obstacle::PrototypeChanged {
            function: self.name,
            found,
        })
    }

    fn has_expected_arguments(&self, btf: &Btf, id: TypeId) -> bool {
        parameters(btf, id).is_some_and(|parameters| {
            parameters.len() >= self.arguments.len()
                && (self.arguments.iter().zip(parameters))
                    .all(|(expected, id)| expected.matches(btf, id))
        })
    }
}

/// Returns the type of each parameter of the function `id`.
fn parameters(btf: &Btf, id: TypeId) -> Option<Vec<TypeId>> {
    let Ok(Type::Function { prototype, .. }) = btf.get(id) else {
        return None;
    };
    let Ok(Type::Prototype { parameters, .. }) = btf.get(prototype) else {
        return None;
    };
    Some(parameters.into_iter().map(|(_, id)| id).collect())
}
