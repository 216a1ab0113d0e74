//! A kernel as eBPF sees it. It is looked into once for all objects.

use std::{hash::Hash, sync::Mutex};

use foldhash::{HashMap, HashSet};

use crate::{
    btf::{Btf, Kind, Type, TypeId},
    check::{
        Code, Finding, Verdict, builtin,
        facts::{
            helpers::{self, Caller, Permission},
            releases::{self, Ability, Level, Release},
        },
    },
    kernel::{Kernel, Unit},
    plan::Feature,
    source::{Arch, Extent},
};

const ENUMS: [&str; 4] = [
    "bpf_func_id",
    "bpf_map_type",
    "bpf_prog_type",
    "bpf_attach_type",
];

pub struct Target<'k> {
    pub kernel: &'k Kernel,
    pub(super) level: Level,
    /// The names in its eBPF enums.
    names: HashSet<&'k str>,
    loaded: Memo<String, bool>,
    permissions: Memo<(Caller, &'static str), Permission>,
    /// By the BTF's address, the struct, and the name and size of the member.
    hints: Memo<(usize, TypeId, String, u64), Vec<String>>,
}

type Memo<Key, Value> = Mutex<HashMap<Key, Value>>;

fn recall<Key: Eq + Hash, Value: Clone>(
    memo: &Memo<Key, Value>,
    key: Key,
    ask: impl FnOnce() -> Value,
) -> Value {
    match memo.lock() {
        Ok(mut known) => known.entry(key).or_insert_with(ask).clone(),
        Err(_) => ask(),
    }
}

/// Evidence that is missing, and how to get it.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(super) struct Doubt {
    pub why: String,
    pub help: &'static str,
}

pub(super) const GIVE_MORE: &str =
    "give the kernel's packages, or a fixture made with `kcompat import host` where it runs";

impl Doubt {
    /// What is left of a failure that may not be one.
    pub fn soften(&self, finding: Finding) -> Finding {
        let hedges = [
            ("the kernel has no ", "the kernel may have no "),
            ("the kernel lacks ", "the kernel may lack "),
            (": it is inlined or removed", ""),
            (" is not ", " may not be "),
        ];
        Finding {
            message: hedges
                .iter()
                .fold(finding.message, |message, (sure, unsure)| {
                    message.replacen(sure, unsure, 1)
                }),
            verdict: Verdict::Unknown,
            help: self.help.to_owned(),
            ..finding
        }
        .note(self.why.clone())
    }
}

impl Finding {
    /// This failure, or what is left of it if there is a doubt.
    pub(super) fn unless(self, doubt: Option<Doubt>) -> Self {
        doubt
            .iter()
            .fold(self, |finding, doubt| doubt.soften(finding))
    }
}

impl<'k> Target<'k> {
    pub fn new(kernel: &'k Kernel) -> Self {
        let btf = kernel.vmlinux().btf;
        let mut names = HashSet::default();
        for id in ENUMS.iter().flat_map(|name| btf.find(Kind::Enum, name)) {
            if let Ok(Type::Enum { values, .. }) = btf.get(id) {
                names.extend(values.into_iter().map(|(name, _)| name));
            }
        }
        let release = kernel.version().map(|version| version.series());
        let release = release.map(|(major, minor)| Release(major, minor));
        Self {
            kernel,
            level: Level::of(btf, release, |name| names.contains(name)),
            names,
            loaded: Mutex::default(),
            permissions: Mutex::default(),
            hints: Mutex::default(),
        }
    }

    pub(super) fn vmlinux(&self) -> &'k Btf {
        self.kernel.vmlinux().btf
    }

    /// Whether its BTF has the eBPF enums at all.
    pub(super) fn lists_names(&self) -> bool {
        !self.names.is_empty()
    }

    /// Whether its eBPF enums are known to lack the name made of these parts.
    pub(super) fn lacks(&self, start: &str, name: &str) -> bool {
        self.lists_names() && !self.names.contains(format!("{start}{name}").as_str())
    }

    pub(super) fn permission(&self, caller: Caller, helper: &'static str) -> Permission {
        let ask = || helpers::permission(self.level, caller, helper);
        recall(&self.permissions, (caller, helper), ask)
    }

    /// Notes on what `within` has instead of the member `name`, which has `size` bytes in the program.
    pub(super) fn instead(&self, btf: &Btf, within: TypeId, name: &str, size: u64) -> Vec<String> {
        let key = (
            std::ptr::from_ref(btf).addr(),
            within,
            name.to_owned(),
            size,
        );
        recall(&self.hints, key, || {
            super::near::members(btf, within, name, size)
        })
    }

    /// What follows if the object uses `ability`.
    pub(super) fn require(&self, ability: Ability, code: Code, help: &str) -> Option<Finding> {
        let Ability {
            what,
            since,
            lacking,
        } = ability;
        let when = if lacking.is_some() { "by" } else { "with" };
        let failure = || {
            Finding::fail(
                code,
                format!("the kernel lacks {what}, which came {when} Linux {since}"),
                help,
            )
        };
        match self.level.has(ability) {
            Some(true) => None,
            Some(false) => Some(failure()),
            None if lacking.is_some() => Some(Self::table_doubt().soften(failure())),
            None => Some(Self::level_doubt().soften(failure())),
        }
    }

    pub(super) fn level_doubt() -> Doubt {
        Doubt {
            why: "nothing shows exactly which release this kernel's eBPF is from".to_owned(),
            help: "give the kernel's release in its file's name; for a vendor's backports, load the program there",
        }
    }

    pub(super) fn table_doubt() -> Doubt {
        Doubt {
            why: "kcompat's tables do not decide it for this kernel".to_owned(),
            help: "load the program there, and accept this finding if it works",
        }
    }

    pub(super) fn require_option(&self, feature: Feature) -> Option<Finding> {
        builtin::feature_finding(feature, feature.is_in(self.kernel))
    }

    /// The first of vmlinux, the loaded modules and the others where `search` finds something.
    pub(super) fn find<T>(&self, search: impl Fn(&'k Btf) -> Option<T>) -> Option<(Unit<'k>, T)> {
        let look = |unit: Unit<'k>| Some((unit, search(unit.btf)?));
        look(self.kernel.vmlinux()).or_else(|| {
            let found = self.modules().into_iter().filter_map(look);
            found.min_by_key(|(unit, _)| !self.is_there(unit.module))
        })
    }

    pub(super) fn modules(&self) -> Vec<Unit<'k>> {
        let names = self.kernel.files().modules.keys();
        names.filter_map(|name| self.kernel.module(name)).collect()
    }

    /// Whether vmlinux is meant, or a module that is known to be loaded.
    pub(super) fn is_there(&self, module: Option<&str>) -> bool {
        let Some(module) = module else { return true };
        let ask = || {
            self.kernel
                .kallsyms()
                .is_none_or(|list| list.has_module(module))
        };
        self.kernel.files().extent == Extent::Running
            && recall(&self.loaded, module.to_owned(), ask)
    }

    /// A warning, if `what` is in a module that has yet to be loaded.
    pub(super) fn needs_module(&self, what: &str, module: Option<&str>) -> Option<Finding> {
        let module = module.filter(|_| !self.is_there(module))?;
        Some(Finding::warn(
            Code::ModuleNotLoaded,
            format!("{what} is in the module {module}, which has to be loaded first"),
            format!("run `modprobe {module}` before the program is loaded"),
        ))
    }

    /// Why `name` may be in the BTF of a module that is not at hand.
    pub(super) fn unseen_type(&self, name: &str) -> Option<Doubt> {
        self.unseen(name).filter(|_| self.modules_have_btf())
    }

    /// Whether its modules may have BTF, at hand or not.
    pub(super) fn modules_have_btf(&self) -> bool {
        self.level.has(releases::MODULE_BTF) != Some(false)
            && (self.kernel.config())
                .is_none_or(|config| config.is_enabled("DEBUG_INFO_BTF_MODULES"))
    }

    /// Why `name` may be in a module that is not at hand.
    pub(super) fn unseen(&self, name: &str) -> Option<Doubt> {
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

    /// Whether `function` may be made to return an error; `None` if nothing shows that.
    pub(super) fn allows_injection(&self, function: &str) -> Option<bool> {
        // ALLOW_ERROR_INJECTION leaves this symbol.
        const MARK: &str = "_eil_addr_";
        let kernel = self.kernel;
        if kernel.has_symbol(&format!("{MARK}{function}")) {
            return Some(true);
        }
        let is_off = kernel
            .config()
            .is_some_and(|config| !config.is_enabled("FUNCTION_ERROR_INJECTION"));
        (is_off || kernel.kallsyms()?.mentioning(MARK).next().is_some()).then_some(false)
    }

    /// How the names of system calls' entries begin, as libbpf finds it.
    pub(super) fn syscall_wrapper(&self) -> Option<String> {
        let machine = match self.kernel.identity().arch? {
            Arch::Amd64 => "x64",
            Arch::I386 => "ia32",
            Arch::Riscv64 => "riscv",
            Arch::Armhf | Arch::Ppc64el => return None,
            other => other.name(),
        };
        let start = format!("__{machine}_sys_");
        self.kernel
            .has_function(&format!("{start}bpf"))
            .then_some(start)
    }
}
