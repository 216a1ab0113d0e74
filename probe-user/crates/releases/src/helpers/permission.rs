//! Decides whether a helper may be called on a kernel, which may lie between the releases that
//! the tables have.

use super::switch::{self, Caller};
use crate::{
    config::ConfigOption,
    release::{Release, ReleaseRange},
    table::{self, OLDEST},
    uapi::{
        Helper::{self, *},
        ProgramType::{self, *},
    },
};

#[rustfmt::skip]
const TRACING: &[ProgramType] =
    &[Kprobe, Tracepoint, PerfEvent, RawTracepoint, RawTracepointWritable, Tracing, Lsm];
const PACKETS: &[ProgramType] = &[SocketFilter, SchedCls, SchedAct, Xdp];

/// The helpers that other program types are taken to allow before the table's first release.
#[rustfmt::skip]
const BASIC: &[Helper] = &[MapLookupElem, MapUpdateElem, MapDeleteElem, TailCall, KtimeGetNs];

/// Helpers that some program types gained after the helper itself was added, in a release that the
/// table does not have. From the history of kernel/trace/bpf_trace.c, kernel/bpf/helpers.c and
/// net/core/filter.c.
#[rustfmt::skip]
const GRANTED_LATER: &[(&[Helper], &[ProgramType], Release)] = &[
    (&[GetSmpProcessorId], PACKETS, Release(4, 9)),
    (&[CsumDiff], &[Xdp], Release(4, 16)),
    (&[SkLookupTcp, SkLookupUdp, SkRelease], &[Xdp], Release(5, 0)),
    (&[PerfEventOutput], &[SocketFilter], Release(5, 4)),
    (&[SkbChangeHead], &[SchedCls, SchedAct], Release(5, 8)),
    (&[GetCurrentTask, ProbeReadUser, ProbeReadKernel, ProbeReadUserStr, ProbeReadKernelStr], PACKETS, Release(5, 8)),
    (&[PerfEventReadValue], &[Tracepoint, PerfEvent, RawTracepoint, Tracing], Release(5, 8)),
    (&[Jiffies64], TRACING, Release(5, 9)),
    (&[SkStorageGet, SkStorageDelete], &[Tracing], Release(5, 11)),
    (&[GetSocketCookie], &[Tracing], Release(5, 12)),
    (&[TaskStorageGet, TaskStorageDelete], &[Kprobe, Tracepoint, PerfEvent, RawTracepoint, Tracing], Release(5, 13)),
    (&[GetCurrentTaskBtf], PACKETS, Release(5, 15)),
    (&[GetAttachCookie], &[Tracing, Lsm], Release(5, 19)),
];

/// Whether a program may call a helper that the kernel has.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Permission {
    /// It may, if the kernel is built with these options.
    Allowed(Vec<ConfigOption>),
    Denied,
    /// The answer changed between the two releases of the table that enclose the kernel, or may
    /// have changed since the newest.
    Unknown,
}

/// Returns whether `caller` may call `helper` on a kernel in `range`.
pub fn permission(range: ReleaseRange, caller: Caller, helper: Helper) -> Permission {
    // A release says nothing of a helper or a program type that it does not have yet.
    let answers: Vec<_> = (table::enclosing(range).iter())
        .filter(|&&series| switch::knows(series, caller, helper))
        .map(|&series| switch::find(series, caller, helper).map(|case| case.options()))
        .collect();
    let Some(options) = answers.iter().flatten().next() else {
        return if range.is_beyond_tables() {
            Permission::Unknown
        } else {
            Permission::Denied
        };
    };

    let is_among = |types: &[ProgramType]| match caller {
        Caller::Program(program_type, _) => types.contains(&program_type),
        Caller::TcpCongestionOps | Caller::OtherStructOps => false,
    };
    let granted = (GRANTED_LATER.iter())
        .find(|(helpers, types, _)| helpers.contains(&helper) && is_among(types))
        .map(|&(.., since)| range.reaches(since));
    let is_decided = match granted {
        Some(Some(false)) => return Permission::Denied,
        Some(None) => false,
        Some(Some(true)) if answers.last().is_some_and(Option::is_some) => true,
        _ => {
            let is_covered = range.lowest >= OLDEST
                || is_among(TRACING)
                || is_among(PACKETS)
                || BASIC.contains(&helper);
            is_covered && answers.iter().all(Option::is_some)
        }
    };
    if is_decided {
        Permission::Allowed(options.clone())
    } else {
        Permission::Unknown
    }
}

/// `license_is_gpl_compatible` in include/linux/license.h.
pub fn is_gpl_compatible(licence: &str) -> bool {
    matches!(
        licence,
        "GPL"
            | "GPL v2"
            | "GPL and additional rights"
            | "Dual BSD/GPL"
            | "Dual MIT/GPL"
            | "Dual MPL/GPL"
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config;

    fn on(release: Release, program_type: ProgramType, helper: Helper) -> Permission {
        let caller = Caller::Program(program_type, None);
        permission(ReleaseRange::exactly(Some(release)), caller, helper)
    }

    #[test]
    fn a_helper_depends_on_the_program_type_and_the_config() {
        assert_eq!(on(Release(6, 1), Xdp, OverrideReturn), Permission::Denied);
        assert_eq!(
            on(Release(6, 1), Kprobe, OverrideReturn),
            Permission::Allowed(vec![config::BPF_KPROBE_OVERRIDE])
        );
    }

    #[test]
    fn a_later_grant_decides_between_two_releases_of_the_table() {
        let on = |minor| on(Release(5, minor), Kprobe, TaskStorageGet);
        assert_eq!(on(12), Permission::Denied);
        assert_eq!(on(13), Permission::Allowed(vec![]));
    }
}
