//! The lists that the kernel restricts programs by, from `tables/lists.txt`.

use crate::{
    release::{Release, ReleaseRange},
    table::{self, LISTS, OLDEST},
};

/// One of the kernel's sets of functions, which it keeps as BTF ids.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, strum::VariantArray)]
pub enum IdSet {
    /// The functions that trampolines call, and so cannot go on.
    UsedByTrampolines,
    /// Those whose return cannot be hooked.
    Noreturn,
    /// Those that allow error injection, and may be called where nothing may sleep.
    NonSleepableInjection,
    /// Those on which a program may call `bpf_d_path`.
    DPathAllowed,
    /// The `bpf_lsm_*` stubs that take no program.
    DisabledLsmHooks,
    /// Those on which a program may sleep.
    SleepableLsmHooks,
}

impl IdSet {
    /// Returns the names that the set has had in the kernel, the latest first.
    pub fn symbols(self) -> &'static [&'static str] {
        match self {
            Self::UsedByTrampolines => &["btf_id_deny"],
            Self::Noreturn => &["noreturn_deny"],
            Self::NonSleepableInjection => &["btf_non_sleepable_error_inject"],
            Self::DPathAllowed => &["btf_allowlist_d_path"],
            Self::DisabledLsmHooks => &["bpf_lsm_disabled_hooks"],
            Self::SleepableLsmHooks => &["sleepable_lsm_hooks", "btf_sleepable_lsm_hooks"],
        }
    }

    fn is_allowlist(self) -> bool {
        matches!(self, Self::DPathAllowed | Self::SleepableLsmHooks)
    }

    /// Whether the set has `function` in the latest update of `series`.
    pub fn has_in(self, series: Release, function: &str) -> bool {
        (self.symbols().iter()).any(|list| is_listed(series, list, function))
    }

    /// Whether the set has `function` on a kernel in `range`; `None` if the tables do not decide.
    pub fn has(self, range: ReleaseRange, function: &str) -> Option<bool> {
        if range.is_beyond_tables() {
            return None;
        }
        let mut series = table::enclosing(range);
        // 5.11 replaced the single sleepable hook of 5.10 with a list that is close to that of 6.1.
        if self == Self::SleepableLsmHooks && series[0] == OLDEST && range.lowest > OLDEST {
            series = &series[1..];
        }
        let answer = table::unanimous(series.iter().map(|&it| self.has_in(it, function)))?;
        // Stable updates add refusals, so an earlier update may lack one that is new in its series.
        let is_new_refusal = answer != self.is_allowlist()
            && table::before(series[0]).is_some_and(|it| self.has_in(it, function) != answer);
        (!is_new_refusal).then_some(answer)
    }
}

pub(crate) fn is_listed(series: Release, list: &str, name: &str) -> bool {
    LISTS.get(series, &format!("{list}.{name}")).is_some()
}

/// A name that is on a list stays on it, and a later kernel may have added any other.
fn is_on_growing_list(range: ReleaseRange, answers: impl Iterator<Item = bool>) -> Option<bool> {
    table::unanimous(answers).filter(|&answer| answer || !range.is_beyond_tables())
}

/// Whether a sleepable program can be attached to the iterator `name`.
pub fn is_sleepable_iterator(range: ReleaseRange, name: &str) -> Option<bool> {
    // Before 5.18, `bpf_iter_link_attach` did not ask.
    let allows = |&it: &Release| it == OLDEST || is_listed(it, "sleepable_iterators", name);
    is_on_growing_list(range, table::enclosing(range).iter().map(allows))
}

/// Whether the iterator `name` adds helpers to those of tracing programs.
pub fn is_iterator_with_helpers(range: ReleaseRange, name: &str) -> Option<bool> {
    let has = |&series: &Release| is_listed(series, "iterators_with_helpers", name);
    is_on_growing_list(range, table::enclosing(range).iter().map(has))
}

/// Whether the function pointer `member` of the struct_ops `kind`, which the kernel has, is known
/// to take no program; `None` if it may have begun to.
pub fn is_unsupported_member(range: ReleaseRange, kind: &str, member: &str) -> Option<bool> {
    let [supported, unsupported] = ["supported", "unsupported"].map(|it| format!("{it}.{kind}"));
    let refuses = |&series: &Release| match LISTS.get(series, &supported) {
        Some(_) => !is_listed(series, &supported, member),
        None => is_listed(series, &unsupported, member),
    };
    let series = table::enclosing(range);
    if !series.iter().all(refuses) {
        return Some(false);
    }
    // A member that neither series has is on none of their lists either.
    let is_named = series.iter().any(|&it| is_listed(it, &unsupported, member));
    ((series.len() == 1 || is_named) && !range.is_beyond_tables()).then_some(true)
}

#[cfg(test)]
mod tests {
    use strum::VariantArray as _;

    use super::*;
    use crate::NEWEST;

    fn on(major: u64, minor: u64) -> ReleaseRange {
        ReleaseRange::exactly(Some(Release(major, minor)))
    }

    #[test]
    fn the_newest_series_has_every_set_under_its_latest_name() {
        for set in IdSet::VARIANTS {
            assert!(LISTS.get(NEWEST, set.symbols()[0]).is_some(), "{set:?}");
        }
    }

    #[test]
    fn a_hook_is_undecided_between_series_that_disagree_and_after_the_newest() {
        let may_sleep = |range| IdSet::SleepableLsmHooks.has(range, "bpf_lsm_key_free");
        assert_eq!(
            [on(6, 1), on(6, 6), on(6, 18), on(99, 0)].map(may_sleep),
            [Some(true), None, Some(false), None]
        );
    }

    #[test]
    fn a_refusal_that_is_new_in_a_series_may_be_a_backport() {
        let is_denied = |range| IdSet::Noreturn.has(range, "do_exit");
        assert_eq!(
            [on(6, 1), on(6, 12), on(6, 18)].map(is_denied),
            [Some(false), None, Some(true)]
        );
    }

    #[test]
    fn a_member_without_a_stub_takes_no_program() {
        for range in [on(5, 10), on(6, 8), on(7, 2)] {
            let is_unsupported = |name| is_unsupported_member(range, "tcp_congestion_ops", name);
            assert_eq!(is_unsupported("get_info"), Some(true));
            assert_eq!(is_unsupported("ssthresh"), Some(false));
        }
    }
}
