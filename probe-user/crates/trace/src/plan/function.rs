//! Whether a function can be hooked, by the kernel's own lists.
//!
//! Neither BTF nor kallsyms can say yes alone: both list functions that the kernel refuses.

use kcompat_btf::{
    Kind,
    layout::{Body, ShapeBuilder},
};
use kcompat_kernel::{Extent, FunctionStatus, Kernel, Symbol, Symbols, Unit};
use kcompat_releases::config::{self, ConfigOption};

use super::{Obstacle, field::is_of_kind};

/// The arguments of a file's `read` and `write`.
pub const FILE_CALL: &[&str] = &["pointer to struct file", "pointer", "integer", "pointer"];
pub const VFS_READ: Function = Function::in_vmlinux("vfs_read", FILE_CALL);

/// A function that a hook goes on.
pub struct Function {
    pub name: &'static str,
    /// The modules that may have it. The first is the one to load, and brings in the others.
    pub modules: &'static [&'static str],
    /// The option that builds it.
    pub feature: Option<ConfigOption>,
    /// The kinds of its leading arguments, as far as the program reads them.
    pub arguments: &'static [&'static str],
}

impl Function {
    pub const fn in_vmlinux(name: &'static str, arguments: &'static [&'static str]) -> Self {
        Self {
            name,
            modules: &[],
            feature: None,
            arguments,
        }
    }

    pub const fn in_core(name: &'static str, arguments: &'static [&'static str]) -> Self {
        Self {
            name,
            modules: &["ib_core"],
            feature: Some(config::INFINIBAND),
            arguments,
        }
    }

    /// Whether ftrace can hook it in vmlinux. With no list of traceable functions, BTF decides,
    /// and the caller must not call the answer certain.
    pub fn is_traceable(&self, kernel: &Kernel) -> bool {
        match kernel.traceable() {
            Some(list) => list.named(self.name).any(|found| found.module.is_none()),
            None => self.described_in(kernel).is_some(),
        }
    }

    /// Whether fentry and fexit can go on it in vmlinux, as for [`Self::is_traceable`].
    pub fn takes_fexit(&self, kernel: &Kernel) -> bool {
        let vmlinux = kernel.vmlinux();
        // The kernel finds the address by name.
        let namesakes = |list: &Symbols| {
            let named = list.named(self.name);
            named.filter(|found| found.module.is_none()).count()
        };
        vmlinux.btf.find(Kind::Function, self.name).count() == 1
            && kernel.traceable().is_none_or(|list| namesakes(list) == 1)
            && self.changed_prototype(vmlinux).is_none()
    }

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
                described.map_or(self.modules.first().copied(), |unit| unit.module),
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

    fn why_unlisted(
        &self,
        kernel: &Kernel,
        lists: &[&Symbols],
        described: Option<Unit<'_>>,
    ) -> Obstacle {
        let function = self.name;
        let is_built_in = described.is_some_and(|unit| unit.module.is_none())
            || (kernel.config().zip(self.feature))
                .is_some_and(|(config, feature)| config.value(feature.name) == Some("y"));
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
            (None, Some(_)) if described.is_some() && kernel.files().extent != Extent::Running => {
                Obstacle::TraceableUnknown
            }
            (None, Some(module)) if described.is_some() => Obstacle::ModuleWasNotLoaded { module },
            (None, Some(module)) => Obstacle::ModuleUnseen { module, function },
        }
    }

    fn changed_prototype(&self, unit: Unit<'_>) -> Option<Obstacle> {
        let id = unit.btf.find(Kind::Function, self.name).next()?;
        let found = match ShapeBuilder::new(unit.btf).definition(self.name, id) {
            Ok(found) => {
                if let Body::Function { parameters, .. } = &found.shape.body
                    && parameters.len() >= self.arguments.len()
                    && parameters
                        .iter()
                        .zip(self.arguments)
                        .all(|(parameter, kind)| is_of_kind(&parameter.shape, kind))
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

/// Why the code of `module` cannot be trusted to have the layouts that the BTF at hand describes.
///
/// A vendor's module is compiled against headers of its own. One that the kernel's own build made
/// agrees with vmlinux, which is all that kernels before 5.11 have.
pub fn undescribed(kernel: &Kernel, module: &str) -> Option<Obstacle> {
    let files = kernel.files();
    if kernel.module(module).is_some() {
        return None;
    }
    let gives_modules_btf = !files.modules.is_empty()
        || kernel.has_option(config::DEBUG_INFO_BTF_MODULES) == Some(true);
    let mut lists = kernel.traceable().into_iter().chain(kernel.kallsyms());
    let is_there =
        files.modules_without_btf.contains(module) || lists.any(|list| list.has_module(module));
    (is_there && (gives_modules_btf || files.out_of_tree.contains(module)))
        .then(|| without_types(kernel, module))
}

/// What it comes to if the types of `module` are needed, and not at hand.
pub fn without_types(kernel: &Kernel, module: &str) -> Obstacle {
    let (files, module) = (kernel.files(), module.to_owned());
    if files.is_host || files.modules_without_btf.contains(&module) {
        Obstacle::ModuleUndescribed { module }
    } else {
        Obstacle::ModuleTypesUnknown { module }
    }
}
