//! Whether not finding something means that the kernel lacks it.
//!
//! Each `Option<Doubt>` here is `None` where the evidence at hand is complete, and otherwise says
//! what is missing.

use kcompat_kernel::{Arch, Coverage, Extent};
use kcompat_releases::{config, releases};

use super::{Doubt, GIVE_MORE, Target};

const BUILD_WITH_BTF: &str = "build the module with BTF, and give it with --overlay";

/// kallsyms lists eBPF programs and the kernel's trampolines as if they were in modules.
fn is_pseudo_module(name: &str) -> bool {
    name == "bpf" || name.starts_with("__builtin__")
}

impl Doubt {
    pub fn no_config() -> Self {
        Self {
            why: "the kernel's config is not at hand".to_owned(),
            help: "put the kernel's config beside its vmlinux, as `config`",
        }
    }

    pub fn no_kallsyms() -> Self {
        Self {
            why: "the kernel's symbols (kallsyms) are not at hand".to_owned(),
            help: "put a copy of /proc/kallsyms beside the kernel's vmlinux, or give the kernel's packages",
        }
    }

    pub fn no_arch() -> Self {
        Self {
            why: "nothing at hand shows an architecture that kcompat knows".to_owned(),
            help: "give the kernel's whole BTF, or its packages",
        }
    }

    fn no_module_btf(module: &str) -> Self {
        Self {
            why: format!("the BTF of the module {module} is not at hand"),
            help: "put the modules' files from /sys/kernel/btf beside the kernel's vmlinux, or give the kernel's packages",
        }
    }
}

impl Target<'_> {
    /// Whether the running kernel has BTF of its own, whatever BTF is at hand.
    pub(in crate::object) fn has_own_btf(&self) -> Option<bool> {
        match self.level.has(releases::OWN_BTF) {
            Some(false) => Some(false),
            _ => self.kernel.has_option(config::DEBUG_INFO_BTF),
        }
    }

    /// Whether its modules may have BTF, at hand or not.
    pub(in crate::object) fn modules_have_btf(&self) -> bool {
        self.level.has(releases::MODULE_BTF) != Some(false)
            && self.kernel.has_option(config::DEBUG_INFO_BTF_MODULES) != Some(false)
            && self.has_own_btf() != Some(false)
    }

    /// Why vmlinux may have types that are not at hand.
    pub(in crate::object) fn vmlinux_gap(&self) -> Option<Doubt> {
        let why = match self.kernel.coverage() {
            Coverage::Whole => return None,
            Coverage::Excerpt => "the fixture has only some of the kernel's types",
            Coverage::Trimmed => "the BTF is trimmed to what some objects use",
            Coverage::Missing => "no BTF of the kernel is at hand",
        };
        Some(Doubt {
            why: why.to_owned(),
            help: "give the kernel's whole BTF",
        })
    }

    /// Why `module`, or else vmlinux, may have BTF that is not at hand.
    pub(in crate::object) fn btf_gap(&self, module: Option<&str>) -> Option<Doubt> {
        // A module's BTF cannot be read without vmlinux's.
        let Some(module) = module.filter(|_| self.kernel.coverage() != Coverage::Missing) else {
            return self.vmlinux_gap();
        };
        let is_hidden = self.kernel.module(module).is_none()
            && !self.kernel.files().modules_without_btf.contains(module)
            && self.modules_have_btf();
        is_hidden.then(|| Doubt::no_module_btf(module))
    }

    /// Why `name` may be in a module of which neither the BTF nor the symbols are at hand.
    pub(in crate::object) fn unseen(&self, name: &str) -> Option<Doubt> {
        let files = self.kernel.files();
        let why = if files.left_out.names.may_contain(name) {
            "is in a module that the fixture left out"
        } else if files.extent == Extent::Part {
            "may be in a module, and not all modules' BTF and symbols are at hand"
        } else {
            return None;
        };
        Some(Doubt {
            why: format!("{name} {why}"),
            help: GIVE_MORE,
        })
    }

    /// Why `name` may be in BTF that is not at hand.
    pub(in crate::object) fn unseen_type(&self, name: &str) -> Option<Doubt> {
        let in_modules = || {
            let hidden = || self.hidden_btf.get_or_init(|| self.find_hidden_btf());
            self.unseen(name).or_else(|| hidden().clone())
        };
        self.vmlinux_gap()
            .or_else(|| self.modules_have_btf().then(in_modules)?)
    }

    /// Why the definition of the type `name` that is at hand may not be the one in use.
    pub(in crate::object) fn replaced_type(&self, name: &str) -> Option<Doubt> {
        let module = self.kernel.replacing_module(name)?;
        Some(Doubt {
            why: format!(
                "{name} belongs to the module {module}, which has no BTF and may not have the stock layout"
            ),
            help: BUILD_WITH_BTF,
        })
    }

    /// Why a type that no BTF has may be one of a module that has no BTF.
    pub(in crate::object) fn foreign_type(&self) -> Option<Doubt> {
        let module = *self.kernel.foreign_modules().first()?;
        Some(Doubt {
            why: format!("it may be a type of a module that has no BTF, such as {module}"),
            help: BUILD_WITH_BTF,
        })
    }

    /// The first module that is known to be there, and whose BTF is missing or unreadable.
    fn find_hidden_btf(&self) -> Option<Doubt> {
        let files = self.kernel.files();
        // A package's own list of modules is complete, and its symbols are many.
        let list = (files.extent != Extent::Package).then(|| self.kernel.symbols());
        let symbols = (list.flatten().into_iter()).flat_map(|list| list.mentioning("["));
        let mut previous = None;
        let listed = (symbols.filter_map(|symbol| symbol.module)).filter(|&module| {
            previous.replace(module) != Some(module) && !is_pseudo_module(module)
        });
        let mut modules = files.modules.keys().map(String::as_str).chain(listed);
        modules.find_map(|module| self.btf_gap(Some(module)))
    }

    /// Why the kernel may have a function `name` that no list at hand has.
    pub(in crate::object) fn unseen_function(&self, name: &str) -> Option<Doubt> {
        let files = self.kernel.files();
        let Some(list) = self.kernel.kallsyms() else {
            return Some(Doubt::no_kallsyms());
        };
        // A running system lists only the modules that were loaded, and a fixture records the
        // names that it dropped.
        let may_be_unlisted =
            files.extent == Extent::Running && files.left_out.names.as_bytes().is_empty();
        self.unseen(name).or_else(|| {
            let mut modules = files.modules_without_btf.iter().filter(|_| may_be_unlisted);
            let module = modules.find(|module| !list.has_module(module))?;
            Some(Doubt {
                why: format!(
                    "it may be in the module {module}, which has no BTF and was not loaded"
                ),
                help: "load the module, and save the kernel again",
            })
        })
    }

    /// Why nothing at hand shows what is in `module`, which the kernel may have.
    pub(in crate::object) fn unseen_module(&self, module: &str) -> Option<Doubt> {
        let kernel = self.kernel;
        let is_listed = kernel.symbols().is_some_and(|list| list.has_module(module));
        (!is_listed && kernel.may_hide_module(module)).then(|| Doubt {
            why: format!("neither the symbols nor the BTF of the module {module} are at hand"),
            help: GIVE_MORE,
        })
    }

    /// Why BTF that is not at hand may describe the function `name`.
    pub(in crate::object) fn unseen_prototype(&self, name: &str) -> Option<Doubt> {
        let doubt = self.unseen_type(name)?;
        let symbols = self.kernel.symbols().into_iter();
        let mut symbols = symbols.flat_map(|list| list.named(name)).peekable();
        if symbols.peek().is_some() {
            symbols.find_map(|symbol| self.btf_gap(symbol.module))
        } else {
            self.unseen_function(name).and(Some(doubt))
        }
    }

    /// Whether kallsyms is at hand with variables in it, as under `CONFIG_KALLSYMS_ALL`.
    pub(in crate::object) fn lists_data(&self) -> bool {
        self.kernel.has_symbol("linux_banner")
    }

    /// Why vmlinux may have variables that no list at hand has.
    pub(in crate::object) fn unseen_data(&self) -> Option<Doubt> {
        if self.kernel.kallsyms().is_none() {
            return Some(Doubt::no_kallsyms());
        }
        (!self.lists_data()).then(|| Doubt {
            why: "the kernel's symbols include no variables, as without CONFIG_KALLSYMS_ALL"
                .to_owned(),
            help: "load the program there, and accept this finding if it works",
        })
    }

    /// Whether vmlinux has the variable `name`.
    pub(in crate::object) fn has_variable(&self, name: &str) -> Result<bool, Doubt> {
        match self.unseen_data() {
            _ if self.kernel.has_symbol(name) => Ok(true),
            Some(doubt) => Err(doubt),
            None => Ok(false),
        }
    }

    /// Whether `function` may be made to return an error.
    pub(in crate::object) fn allows_injection(&self, function: &str) -> Result<bool, Doubt> {
        let config = self.kernel.config();
        // ALLOW_ERROR_INJECTION leaves this symbol.
        match self.has_variable(&format!("_eil_addr_{function}")) {
            Err(_) if config.is_some_and(|one| !one.is_enabled("FUNCTION_ERROR_INJECTION")) => {
                Ok(false)
            }
            answer => answer,
        }
    }

    /// How the names of system calls' entries begin, as libbpf finds it; `None` without wrappers.
    pub(in crate::object) fn syscall_wrapper(&self) -> Result<Option<String>, Doubt> {
        let machine = match self.kernel.identity().arch.ok_or_else(Doubt::no_arch)? {
            Arch::Amd64 => "x64",
            Arch::I386 => "ia32",
            Arch::Riscv64 => "riscv",
            Arch::Armhf | Arch::Ppc64el => return Ok(None),
            other => other.name(),
        };
        let start = format!("__{machine}_sys_");
        if self.kernel.has_function(&format!("{start}bpf")) {
            return Ok(Some(start));
        }
        let symbols = self.kernel.symbols();
        symbols.map(|_| None).ok_or_else(Doubt::no_kallsyms)
    }
}
