//! What the verifier makes of a hook's arguments and result, from `tables/lists.txt`.
//!
//! Each function answers for every series around the kernel, the oldest first.

use crate::{
    lists::is_listed,
    release::ReleaseRange,
    table::{self, LISTS},
};

/// What the verifier makes of a pointer that a tracepoint passes.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Argument {
    NeverNull,
    MaybeNull,
    /// It may hold an errno, so it is a scalar.
    MaybeError,
}

/// Every pointer of a module's tracepoint may be null, unless the kernel lists the tracepoint.
pub fn of_tracepoint(
    range: ReleaseRange,
    name: &str,
    index: usize,
    is_in_module: bool,
) -> Vec<Argument> {
    let key = format!("raw_tp_null_args.{name}");
    let series = table::enclosing(range).iter();
    let digits = series.map(|&series| {
        LISTS
            .get(series, &key)
            .map(|digits| digits.chars().nth(index))
    });
    let argument = |digit| match digit {
        Some(Some('2' | '3')) => Argument::MaybeError,
        Some(Some('1')) => Argument::MaybeNull,
        None if is_in_module => Argument::MaybeNull,
        _ => Argument::NeverNull,
    };
    digits.map(argument).collect()
}

fn lists_lsm_hook(range: ReleaseRange, list: &str, hook: &str) -> Vec<bool> {
    let (stub, series) = (format!("bpf_lsm_{hook}"), table::enclosing(range).iter());
    series
        .map(|&series| is_listed(series, list, &stub))
        .collect()
}

/// Whether the LSM hook returns 0 or 1, and not an errno.
pub fn is_boolean_lsm_hook(range: ReleaseRange, hook: &str) -> Vec<bool> {
    lists_lsm_hook(range, "bool_lsm_hooks", hook)
}

/// Whether the LSM hook gets objects that are half made or half freed.
pub fn is_untrusted_lsm_hook(range: ReleaseRange, hook: &str) -> Vec<bool> {
    lists_lsm_hook(range, "untrusted_lsm_hooks", hook)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Release;

    #[test]
    fn a_tracepoints_argument_is_looked_up_by_its_position() {
        let range = ReleaseRange::exactly(Some(Release(6, 12)));
        let kind = |name, index| of_tracepoint(range, name, index, false);
        assert_eq!(kind("sched_pi_setprio", 0), [Argument::NeverNull]);
        assert_eq!(kind("sched_pi_setprio", 1), [Argument::MaybeNull]);
        assert_eq!(kind("sched_pi", 1), [Argument::NeverNull]);
    }
}
