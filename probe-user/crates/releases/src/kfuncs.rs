//! The flags of kfuncs, and which types of program may call them.

use bitflags::bitflags;

use crate::{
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
    fn parse(names: &str) -> Self {
        // These make no difference to whether a privileged program loads.
        let names = names.split_terminator('|');
        let names = names.filter(|name| !matches!(*name, "FASTCALL" | "PERFMON"));
        (names.map(|name| Self::from_name(name).unwrap_or(Self::OTHER))).collect()
    }
}

/// How a kernel treats a kfunc in one type of program.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct KfuncRule {
    pub flags: KfuncFlags,
    /// Whether it is registered for the program type; `None` if a filter function decides.
    pub is_allowed: Option<bool>,
}

/// Returns the distinct rules of the kfunc `name` in those series that enclose `range` and have it.
pub fn rules(range: ReleaseRange, name: &str, program_type: ProgramType) -> Vec<KfuncRule> {
    let series = table::enclosing(range).iter();
    table::distinct(series.filter_map(|&series| rule(series, name, program_type)))
}

/// A kfunc's entry in the set of one hook.
struct Registration {
    hook: &'static str,
    has_filter: bool,
    flags: KfuncFlags,
}

fn registrations(series: Release, name: &str) -> impl Iterator<Item = Registration> {
    let words = KFUNCS.get(series, name).unwrap_or_default().split(' ');
    (words.filter_map(|word| word.split_once(':'))).flat_map(|(hooks, flags)| {
        hooks.split(',').map(|hook| Registration {
            hook: hook.trim_end_matches('?'),
            has_filter: hook.ends_with('?'),
            flags: KfuncFlags::parse(flags),
        })
    })
}

fn rule(series: Release, name: &str, program_type: ProgramType) -> Option<KfuncRule> {
    let own_hook = KFUNCS.get(series, &format!("hook.{}", program_type.name()));
    let applies = |it: &Registration| it.hook == "COMMON" || Some(it.hook) == own_hook;
    let found = registrations(series, name)
        .filter(|it| it.hook != "FMODRET")
        .min_by_key(|it| (!applies(it), it.has_filter))?;
    Some(KfuncRule {
        flags: found.flags,
        is_allowed: (!applies(&found) || !found.has_filter).then(|| applies(&found)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on(release: Release, name: &str, program_type: ProgramType) -> KfuncRule {
        let found = rules(ReleaseRange::exactly(Some(release)), name, program_type);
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
    fn trusted_arguments_are_the_default_in_later_releases() {
        let flags = |release| on(release, "bpf_task_from_pid", ProgramType::Tracing).flags;
        let expected = KfuncFlags::ACQUIRE | KfuncFlags::RET_NULL;
        assert_eq!(flags(Release(6, 12)), expected);
        assert_eq!(flags(Release(7, 2)), expected | KfuncFlags::TRUSTED_ARGS);
    }
}
