//! A kernel as eBPF sees it. It is looked into once for all objects.

mod evidence;

use std::{
    hash::Hash,
    sync::{Mutex, OnceLock},
};

use foldhash::{HashMap, HashSet};
use kcompat_btf::{Btf, Kind, Type, TypeId};
use kcompat_kernel::{Coverage, Extent, Identity, Kernel, Unit};
use kcompat_releases::{
    config::{self, ConfigOption},
    helpers::{self, Caller, Permission},
    releases::{self, Ability, Level, Release},
    uapi::Uapi,
};
use kcompat_report::{Code, Finding, Verdict};

/// Whether a kernel has just the eBPF of the upstream release that it is named for. Some of
/// Ubuntu's flavours for clouds, such as its 5.4 for GKE, have newer helpers.
fn follows_upstream(identity: &Identity) -> bool {
    match identity.distro.as_deref() {
        Some("arch" | "debian" | "fedora") => true,
        Some("ubuntu") => identity.flavour.as_deref() == Some("generic"),
        _ => false,
    }
}

pub struct Target<'k> {
    pub kernel: &'k Kernel,
    pub(super) level: Level,
    /// The names in those of its eBPF enums that its BTF has.
    enums: HashMap<Uapi, HashSet<&'k str>>,
    /// Which module's BTF is missing, if any is.
    hidden_btf: OnceLock<Option<Doubt>>,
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
    /// The finding that `message` cannot be decided, for this reason.
    pub fn finding(&self, code: Code, message: impl Into<String>) -> Finding {
        Finding::unknown(code, message, self.help).note(self.why.clone())
    }

    /// Downgrades a failure to `unknown`, because evidence is missing.
    pub fn soften(&self, finding: Finding) -> Finding {
        let hedges = [
            ("the kernel has no ", "the kernel may have no "),
            ("the kernel lacks ", "the kernel may lack "),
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

pub(super) trait Unless {
    /// This failure, downgraded to `unknown` if there is a doubt.
    fn unless(self, doubt: Option<Doubt>) -> Self;
}

impl Unless for Finding {
    fn unless(self, doubt: Option<Doubt>) -> Self {
        doubt
            .iter()
            .fold(self, |finding, doubt| doubt.soften(finding))
    }
}

impl<'k> Target<'k> {
    pub fn new(kernel: &'k Kernel) -> Self {
        let btf = kernel.vmlinux().btf;
        let mut enums = HashMap::<_, HashSet<_>>::default();
        for uapi in Uapi::ALL {
            for id in btf.find(Kind::Enum, uapi.enum_name()) {
                if let Ok(Type::Enum { values, .. }) = btf.get(id) {
                    let names = values.into_iter().map(|(name, _)| name);
                    enums.entry(uapi).or_default().extend(names);
                }
            }
        }
        let release = kernel.version().map(|version| version.series());
        let release = release.map(|(major, minor)| Release(major, minor));
        let level = if kernel.coverage() == Coverage::Whole && !enums.is_empty() {
            Level::of(btf, release, |name| {
                enums.values().any(|names| names.contains(name))
            })
        } else if release.is_some() && follows_upstream(kernel.identity()) {
            Level::only(release)
        } else if kernel.has_symbol("bpf_map_lookup_elem") {
            Level::of_symbols(release, |name| kernel.has_symbol(name))
        } else {
            Level::at_least(release)
        };
        Self {
            kernel,
            level,
            enums,
            hidden_btf: OnceLock::new(),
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
        !self.enums.is_empty()
    }

    /// Whether its `uapi` has `name`: by its BTF, or else by the release that added the name.
    pub(super) fn has(&self, uapi: Uapi, name: &str) -> Option<bool> {
        if let Some(names) = self.enums.get(&uapi) {
            return Some(names.contains(format!("{}{name}", uapi.prefix()).as_str()));
        }
        let Release(major, minor) = uapi.added_in(name)?;
        let has = self.level.has(releases::since(major, minor, ""));
        has.filter(|&has| has || !uapi.is_backported(name))
    }

    /// `finding`, if its `uapi` lacks `name`; as `unknown`, if it may.
    pub(super) fn require_name(
        &self,
        uapi: Uapi,
        name: &str,
        finding: impl FnOnce() -> Finding,
    ) -> Option<Finding> {
        match self.has(uapi, name) {
            Some(true) => None,
            Some(false) => Some(finding()),
            None => {
                Some(finding().unless(self.vmlinux_gap().or_else(|| Some(Self::level_doubt()))))
            }
        }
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

    pub(super) fn require_option(&self, feature: ConfigOption) -> Option<Finding> {
        require_feature(feature, self.kernel.has_option(feature))
    }

    /// What follows if the kernel itself has to have BTF, and no loader can bring it.
    pub(super) fn require_own_btf(&self) -> Option<Finding> {
        require_feature(config::DEBUG_INFO_BTF, self.has_own_btf())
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
                .symbols()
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
}

fn require_feature(feature: ConfigOption, is_there: Option<bool>) -> Option<Finding> {
    let ConfigOption {
        name: option,
        purpose,
        ..
    } = feature;
    match is_there {
        Some(true) => None,
        Some(false) => Some(Finding::fail(
            Code::ConfigMissing,
            format!("the kernel is built without {purpose} (CONFIG_{option})"),
            format!("use a kernel that is built with CONFIG_{option}"),
        )),
        None => Some(Finding::unknown(
            Code::ConfigUnknown,
            format!("nothing shows whether the kernel has {purpose} (CONFIG_{option})"),
            "put the kernel's config beside its vmlinux, as `config`",
        )),
    }
}
