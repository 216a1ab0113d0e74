//! The flags of kfuncs, and which types of program may call them.

use bitflags::bitflags;

use crate::{
    own::OwnRules,
    release::{Release, ReleaseRange},
    table::{self, KFUNCS},
    uapi::ProgramType,
};

bitflags! {
    /// The `KF_*` flags of include/linux/btf.h.
    #[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
    pub struct KfuncFlags: u32 {
        const ACQUIRE = 1;
        const RELEASE = 1 << 1;
        const RET_NULL = 1 << 2;
        /// Also set where the release implies it: by default, or for [`Self::RELEASE`].
        const TRUSTED_ARGS = 1 << 3;
        const SLEEPABLE = 1 << 4;
        const DESTRUCTIVE = 1 << 5;
        const RCU = 1 << 6;
        const RCU_PROTECTED = 1 << 7;
        const ITER_NEW = 1 << 8;
        const ITER_NEXT = 1 << 9;
        const ITER_DESTROY = 1 << 10;
        const IMPLICIT_ARGS = 1 << 11;
        const SPINLOCK_SAFE = 1 << 12;
        const ARENA_RET = 1 << 13;
        const ARENA_ARG1 = 1 << 14;
        const ARENA_ARG2 = 1 << 15;
        const OTHER = 1 << 16;
    }
}

impl KfuncFlags {
    /// Returns the flags with these names, and those that they imply in `series`.
    fn named<'a>(series: Release, names: impl Iterator<Item = &'a str>) -> Self {
        // These make no difference to whether a privileged program loads.
        let names = names.filter(|name| !matches!(*name, "FASTCALL" | "PERFMON"));
        let flags: Self =
            (names.map(|name| Self::from_name(name).unwrap_or(Self::OTHER))).collect();
        let is_trusted = KFUNCS.get(series, "trusted").is_some_and(|implied_by| {
            Self::from_name(implied_by).is_none_or(|flag| flags.contains(flag))
        });
        if is_trusted {
            flags | Self::TRUSTED_ARGS
        } else {
            flags
        }
    }

    /// The same for the kernel's own bits. No bit has changed its meaning, so a later series names
    /// those that `series` lacks.
    fn numbered(series: Release, bits: u32) -> Self {
        let name = |bit| {
            let mut later = table::SERIES.iter().filter(|&&other| other >= series);
            later.find_map(|&other| KFUNCS.get(other, &format!("flag.{bit}")))
        };
        let set = (0..u32::BITS).filter(|bit| bits >> bit & 1 != 0);
        Self::named(series, set.map(|bit| name(bit).unwrap_or("OTHER")))
    }
}

/// How a kernel treats a kfunc in one type of program.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct KfuncRule {
    pub flags: KfuncFlags,
    /// Whether it is registered for the program type; `None` if a filter function decides.
    pub is_allowed: Option<bool>,
}

/// The hook of the functions that `fmod_ret` may attach to, which are no kfuncs.
const FMODRET: &str = "FMODRET";

/// Returns the distinct rules of the kfunc `name` in those series that enclose `range` and have it.
pub fn rules(
    range: ReleaseRange,
    own: &OwnRules,
    name: &str,
    program_type: ProgramType,
) -> Vec<KfuncRule> {
    let entries = |&series: &Release| entries(series, own, name);
    let mut entries: Vec<_> = table::enclosing(range).iter().map(entries).collect();
    // A set that a series does not register says nothing, unless that holds for all of them.
    let is_registered = |entry: &Entry| entry.uses.is_some();
    if entries.iter().flatten().any(is_registered) {
        for entries in &mut entries {
            entries.retain(is_registered);
        }
    }
    let rules = entries.into_iter().filter_map(|entries| {
        let entries = entries
            .into_iter()
            .filter(|entry| entry.uses != Some(FMODRET));
        let rules = entries.map(|entry| KfuncRule {
            flags: entry.flags,
            is_allowed: (entry.allows(program_type)).filter(|&it| it || !range.is_beyond_tables()),
        });
        rules.min_by_key(|rule| (rule.is_allowed != Some(true), rule.is_allowed.is_some()))
    });
    table::distinct(rules)
}

/// Whether `function` is in one of the sets that `fmod_ret` may attach to, with all of `flags`;
/// `None` if the series around `range` disagree. The kernel must be one that has such sets.
pub fn is_modifiable(
    range: ReleaseRange,
    own: &OwnRules,
    function: &str,
    flags: KfuncFlags,
) -> Option<bool> {
    let has_sets = |series: &&Release| KFUNCS.get(**series, "hook.UNSPEC").is_some();
    let answers = table::enclosing(range)
        .iter()
        .filter(has_sets)
        .map(|&series| {
            let mut entries = entries(series, own, function).into_iter();
            entries.any(|entry| entry.has_word(FMODRET) && entry.flags.contains(flags))
        });
    table::unanimous(answers).filter(|&answer| answer || !range.is_beyond_tables())
}

/// A function's entry in one set.
struct Entry {
    series: Release,
    flags: KfuncFlags,
    /// The set's value in the table; `None` if the series has no such set.
    uses: Option<&'static str>,
}

fn entries(series: Release, own: &OwnRules, name: &str) -> Vec<Entry> {
    let own = own.get(OwnRules::KFUNC, name);
    let words = own.or_else(|| KFUNCS.get(series, &format!("kfunc.{name}")));
    let entries = words.unwrap_or_default().split(' ').filter_map(|word| {
        let (set, flags) = word.split_once(':')?;
        let flags = match own {
            Some(_) => KfuncFlags::numbered(series, u32::from_str_radix(flags, 16).ok()?),
            None => KfuncFlags::named(series, flags.split_terminator('|')),
        };
        let uses = KFUNCS.get(series, &format!("set.{set}"));
        Some(Entry {
            series,
            flags,
            uses,
        })
    });
    entries.collect()
}

impl Entry {
    fn has_word(&self, word: &str) -> bool {
        (self.uses.unwrap_or_default().split(' ')).any(|other| other == word)
    }

    fn allows(&self, program_type: ProgramType) -> Option<bool> {
        self.uses?;
        let hook = KFUNCS.get(self.series, &format!("hook.{}", program_type.name()));
        if !self.has_word("COMMON") && !hook.is_some_and(|hook| self.has_word(hook)) {
            return Some(false);
        }
        (!self.has_word("?") || self.has_word(&format!("+{}", program_type.name()))).then_some(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on(release: Release, name: &str, program_type: ProgramType) -> KfuncRule {
        let found = rules(
            ReleaseRange::exactly(Some(release)),
            OwnRules::NONE,
            name,
            program_type,
        );
        assert_eq!(found.len(), 1, "{name}");
        found[0]
    }

    #[test]
    fn a_kfunc_is_allowed_by_the_hook_of_the_program_type_or_by_the_common_one() {
        let is_allowed = |name, program_type| on(Release(6, 12), name, program_type).is_allowed;
        assert_eq!(is_allowed("bpf_task_acquire", ProgramType::Lsm), Some(true));
        assert_eq!(
            is_allowed("bpf_task_acquire", ProgramType::Kprobe),
            Some(false)
        );
        assert_eq!(
            is_allowed("bpf_rcu_read_lock", ProgramType::Kprobe),
            Some(true)
        );
        assert_eq!(is_allowed("bpf_sock_destroy", ProgramType::Tracing), None);
    }

    #[test]
    fn a_filter_decides_for_the_type_that_it_admits() {
        let is_allowed =
            |program_type| on(Release(7, 3), "bpf_path_d_path", program_type).is_allowed;
        assert_eq!(is_allowed(ProgramType::Lsm), Some(true));
        assert_eq!(is_allowed(ProgramType::Xdp), Some(false));
    }

    #[test]
    fn the_kernels_own_flags_and_sets_take_precedence() {
        let own = OwnRules::parse("kfunc.bpf_task_acquire common_btf_ids:20\nkfunc.new new_ids:1");
        let range = ReleaseRange::exactly(Some(Release(6, 12)));
        let rule = |flags, is_allowed| [KfuncRule { flags, is_allowed }];
        let found = |name| rules(range, &own, name, ProgramType::Kprobe);
        assert_eq!(
            found("bpf_task_acquire"),
            rule(KfuncFlags::SLEEPABLE, Some(true))
        );
        assert_eq!(found("new"), rule(KfuncFlags::ACQUIRE, None));
    }

    #[test]
    fn trusted_arguments_are_the_default_in_later_releases() {
        let flags = |release| on(release, "bpf_task_from_pid", ProgramType::Tracing).flags;
        let expected = KfuncFlags::ACQUIRE | KfuncFlags::RET_NULL;
        assert_eq!(flags(Release(6, 12)), expected);
        assert_eq!(flags(Release(7, 2)), expected | KfuncFlags::TRUSTED_ARGS);
    }
}
