//! The rules for eBPF programs that a kernel's own symbols and image show.

use kcompat_releases::OwnRules;

use super::Kernel;
use crate::evidence::{Symbol, aliases};

/// `BTF_SET_START` leaves a symbol with this prefix and the set's name, and `BTF_ID` one with the
/// next prefix, the function's name and a number.
const SET_PREFIX: &str = "__BTF_ID__set__";
const MEMBER_PREFIX: &str = "__BTF_ID__func__";
/// A set that every kernel with sets and with eBPF tracing has.
const UNIVERSAL_SET: &str = "btf_allowlist_d_path";

impl Kernel {
    /// Whether kallsyms shows the kernel's sets of BTF ids, which takes `CONFIG_KALLSYMS_ALL`.
    pub fn shows_id_sets(&self) -> bool {
        self.id_set(UNIVERSAL_SET)
            .is_some_and(|names| !names.is_empty())
    }

    /// Returns the functions in the set of BTF ids `name`, if kallsyms shows such a set.
    ///
    /// Each entry has a symbol, and the next set or list begins with one that has its plain name.
    pub fn id_set(&self, name: &str) -> Option<Vec<&str>> {
        let mut symbols = self.kallsyms()?.starting_at(name).skip(1);
        // In another order than the kernel's, such as a System.map's, the set's end is unclear.
        (symbols.next()?.name.strip_prefix(SET_PREFIX) == Some(name)).then(|| {
            let entries = symbols.map_while(|symbol| symbol.name.strip_prefix(MEMBER_PREFIX));
            (entries.filter_map(|entry| Some(entry.rsplit_once("__")?.0))).collect()
        })
    }

    /// Whether ftrace lists vmlinux's function `name` under another name.
    pub(super) fn is_listed_by_alias(&self, name: &str) -> bool {
        let by_address = || OwnRules::parse(&self.aliases_by_address());
        // On x86, the wrappers of a system call without arguments are aliases of its body.
        let has_listed_body = || {
            let call = ["__x64_sys_", "__ia32_sys_"].map(|prefix| name.strip_prefix(prefix));
            call.into_iter()
                .flatten()
                .any(|call| self.is_traceable_name(&format!("__do_sys_{call}")))
        };
        let rules = self.bpf_rules();
        let rules = || rules.unwrap_or_else(|| self.evidence.aliases.get_or_init(by_address));
        has_listed_body() || rules().get(OwnRules::ALIAS, name).is_some()
    }

    fn is_traceable_name(&self, name: &str) -> bool {
        (self.traceable()).is_some_and(|list| list.named(name).any(|it| it.module.is_none()))
    }

    /// Returns the `alias` lines that the addresses in kallsyms give.
    pub(crate) fn aliases_by_address(&self) -> String {
        let symbols = self.kallsyms().into_iter().flat_map(|list| list.all());
        let is_own_function = |symbol: &Symbol<'_>| symbol.module.is_none() && symbol.is_function();
        let functions = symbols.filter(is_own_function);
        let functions = functions.map_while(|it| Some((it.address()?, it.name)));
        aliases::lines(&Vec::from_iter(functions), |name| {
            self.is_traceable_name(name)
        })
    }
}
