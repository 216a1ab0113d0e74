//! Whether not finding something proves that the kernel lacks it.
//!
//! Each `*_gap` method returns `None` if the kernel's files are complete enough to prove it, and
//! otherwise the evidence that is missing.

use kcompat_kernel::{Arch, Coverage, Extent};
use kcompat_releases::{
    config,
    feature::{self, Feature},
};

use super::facts::KernelFacts;
use crate::diagnostic::MissingEvidence;

/// kallsyms lists eBPF programs and the kernel's trampolines as if they were in modules.
fn is_pseudo_module(name: &str) -> bool {
    name == "bpf" || name.starts_with("__builtin__")
}

impl KernelFacts<'_> {
    /// For a type of vmlinux.
    pub fn vmlinux_gap(&self) -> Option<MissingEvidence> {
        match self.kernel.coverage() {
            Coverage::Whole => None,
            Coverage::Excerpt => Some(MissingEvidence::ExcerptBtf),
            Coverage::Trimmed => Some(MissingEvidence::TrimmedBtf),
            Coverage::Missing => Some(MissingEvidence::VmlinuxBtf),
        }
    }

    /// For a type of `module`, or of vmlinux for `None`.
    pub fn btf_gap(&self, module: Option<&str>) -> Option<MissingEvidence> {
        // A module's BTF cannot be read without vmlinux's.
        let Some(module) = module.filter(|_| self.kernel.coverage() != Coverage::Missing) else {
            return self.vmlinux_gap();
        };
        let is_hidden = self.kernel.module(module).is_none()
            && !self.kernel.files().modules_without_btf.contains(module)
            && self.modules_may_have_btf();
        is_hidden.then(|| MissingEvidence::ModuleBtf(module.into()))
    }

    /// For a `name` that may be in a module of which there is neither BTF nor a list of symbols.
    pub fn name_gap(&self, name: &str) -> Option<MissingEvidence> {
        let files = self.kernel.files();
        if files.left_out.names.may_contain(name) {
            Some(MissingEvidence::LeftOutName(name.into()))
        } else {
            (files.extent == Extent::Part).then(|| MissingEvidence::UnseenModules(name.into()))
        }
    }

    /// For the type `name`, in vmlinux or in any module.
    pub fn type_gap(&self, name: &str) -> Option<MissingEvidence> {
        let in_modules = || {
            let hidden = || {
                self.hidden_module_btf
                    .get_or_init(|| self.any_module_btf_gap())
            };
            self.name_gap(name).or_else(|| hidden().clone())
        };
        self.vmlinux_gap()
            .or_else(|| self.modules_may_have_btf().then(in_modules)?)
    }

    /// For the layout of the type `name`, which a module without BTF may have replaced.
    pub fn layout_gap(&self, name: &str) -> Option<MissingEvidence> {
        Some(MissingEvidence::ReplacedType {
            module: self.kernel.replacing_module(name)?.into(),
            name: name.into(),
        })
    }

    /// For a type that no BTF has, which may belong to a module that was built without BTF.
    pub fn foreign_type_gap(&self) -> Option<MissingEvidence> {
        let module = *self.kernel.foreign_modules().first()?;
        Some(MissingEvidence::ForeignType(module.into()))
    }

    /// Returns the gap of the first module that exists and whose BTF is missing or unreadable.
    fn any_module_btf_gap(&self) -> Option<MissingEvidence> {
        let files = self.kernel.files();
        // A package's own list of modules is complete, and its symbols are many.
        let list = (files.extent != Extent::Package).then(|| self.kernel.symbols());
        let listed = (list.flatten().into_iter()).flat_map(|list| list.modules());
        let listed = listed
            .filter(|module| !is_pseudo_module(module) && !files.modules.contains_key(*module));
        let mut modules = self.kernel.unreadable_modules().into_iter().chain(listed);
        modules.find_map(|module| self.btf_gap(Some(module)))
    }

    /// For the symbol of the function `name`.
    pub fn function_gap(&self, name: &str) -> Option<MissingEvidence> {
        let files = self.kernel.files();
        let Some(list) = self.kernel.kallsyms() else {
            return Some(MissingEvidence::Kallsyms);
        };
        // A running system lists only the modules that were loaded, and a fixture records the
        // names that it dropped.
        let may_be_unlisted = files.extent == Extent::Running && files.left_out.names.is_empty();
        self.name_gap(name).or_else(|| {
            let mut modules = files.modules_without_btf.iter().filter(|_| may_be_unlisted);
            let module = modules.find(|module| !list.has_module(module))?;
            Some(MissingEvidence::UnloadedModule(module.clone()))
        })
    }

    /// For anything in `module`, which the kernel may have.
    pub fn module_gap(&self, module: &str) -> Option<MissingEvidence> {
        let is_listed = (self.kernel.symbols()).is_some_and(|list| list.has_module(module));
        (!is_listed && self.kernel.may_hide_module(module))
            .then(|| MissingEvidence::ModuleFiles(module.into()))
    }

    /// For the BTF of the function or variable `name`.
    pub fn prototype_gap(&self, name: &str) -> Option<MissingEvidence> {
        let type_gap = self.type_gap(name)?;
        match &self.symbols_named(name)[..] {
            [] => self.function_gap(name).and(Some(type_gap)),
            symbols => (symbols.iter()).find_map(|symbol| self.btf_gap(symbol.module)),
        }
    }

    /// For the symbol of a variable of vmlinux. kallsyms has those under `CONFIG_KALLSYMS_ALL`.
    pub fn variable_gap(&self) -> Option<MissingEvidence> {
        if self.kernel.kallsyms().is_none() {
            Some(MissingEvidence::Kallsyms)
        } else {
            (!self.lists_variables()).then_some(MissingEvidence::DataSymbols)
        }
    }

    pub fn lists_variables(&self) -> bool {
        self.kernel.has_symbol("linux_banner")
    }

    /// Whether vmlinux has the variable `name`.
    pub fn has_variable(&self, name: &str) -> Result<bool, MissingEvidence> {
        if self.kernel.has_symbol(name) {
            return Ok(true);
        }
        self.variable_gap().map_or(Ok(false), Err)
    }

    pub fn has_feature(&self, feature: Feature) -> Result<bool, MissingEvidence> {
        self.releases.has(feature).ok_or(match feature.absent_in {
            Some(_) => MissingEvidence::TableEntry,
            None => MissingEvidence::EbpfRelease,
        })
    }

    /// Whether the kernel, once it runs, has BTF of its own, whatever BTF kcompat was given.
    pub fn has_own_btf(&self) -> Option<bool> {
        match self.releases.has(feature::SYSFS_BTF) {
            Some(false) => Some(false),
            _ => self.kernel.has_option(config::DEBUG_INFO_BTF),
        }
    }

    /// Whether the kernel's modules may have BTF, whether or not kcompat was given it.
    pub fn modules_may_have_btf(&self) -> bool {
        self.releases.has(feature::MODULE_BTF) != Some(false)
            && self.kernel.has_option(config::DEBUG_INFO_BTF_MODULES) != Some(false)
            && self.has_own_btf() != Some(false)
    }

    /// Whether `function` is marked with `ALLOW_ERROR_INJECTION`, which leaves a symbol.
    pub fn allows_error_injection(&self, function: &str) -> Result<bool, MissingEvidence> {
        let is_off = || {
            let config = self.kernel.config();
            config.is_some_and(|config| !config.is_enabled("FUNCTION_ERROR_INJECTION"))
        };
        match self.has_variable(&format!("_eil_addr_{function}")) {
            Err(_) if is_off() => Ok(false),
            answer => answer,
        }
    }

    /// Returns the prefix of the system call wrappers, such as `__x64_sys_`, as libbpf finds it;
    /// `None` if the kernel has no wrappers.
    pub fn syscall_wrapper_prefix(&self) -> Result<Option<String>, MissingEvidence> {
        let machine = match self.kernel.identity().arch.ok_or(MissingEvidence::Arch)? {
            Arch::Amd64 => "x64",
            Arch::I386 => "ia32",
            Arch::Riscv64 => "riscv",
            Arch::Armhf | Arch::Ppc64el => return Ok(None),
            other => other.name(),
        };
        let prefix = format!("__{machine}_sys_");
        if self.kernel.has_function(&format!("{prefix}bpf")) {
            return Ok(Some(prefix));
        }
        let symbols = self.kernel.symbols();
        symbols.map(|_| None).ok_or(MissingEvidence::Kallsyms)
    }
}
