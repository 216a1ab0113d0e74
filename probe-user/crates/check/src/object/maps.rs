//! Whether a kernel creates a map, and lets a program use it.

use kcompat_releases::{helpers, hooks, options, releases, uapi::Uapi};
use kcompat_report::{Code, Finding};

use super::{Attempt, Target};
use crate::program::Map;

const NO_PREALLOCATION: u32 = 1;

pub(super) fn if_created(target: &Target<'_>, map: &Map) -> Vec<Finding> {
    let kinds = [map.kind].into_iter().chain(map.inner_kind);
    let mut findings: Vec<_> = kinds
        .filter_map(|kind| map_type(target, map, kind))
        .collect();
    let flags = releases::MAP_FLAGS
        .iter()
        .filter(|(bits, _)| map.flags & bits != 0);
    let help = format!("create the map {} without it on this kernel", map.name);
    findings
        .extend(flags.filter_map(|&(_, flag)| target.require(flag, Code::FeatureMissing, &help)));
    let kind = helpers::map_name(map.kind).unwrap_or_default();
    let is_lazy = matches!(
        kind,
        "LPM_TRIE" | "SK_STORAGE" | "INODE_STORAGE" | "TASK_STORAGE" | "CGRP_STORAGE"
    );
    if is_lazy && map.flags & NO_PREALLOCATION == 0 {
        let message = format!(
            "the map {} is a BPF_MAP_TYPE_{kind} without BPF_F_NO_PREALLOC",
            map.name
        );
        findings.push(Finding::fail(
            Code::MapRefused,
            message,
            "add the flag to its map_flags",
        ));
    }
    findings
}

fn map_type(target: &Target<'_>, map: &Map, kind: u32) -> Option<Finding> {
    let help = "use another type of map, or have the loader leave this one out on this kernel";
    let Some(name) = helpers::map_name(kind) else {
        let message = format!(
            "the map {} is of type {kind}, which is newer than this kcompat",
            map.name
        );
        return Some(Finding::unknown(
            Code::MapTypeMissing,
            message,
            "upgrade kcompat",
        ));
    };
    let missing = || {
        let message = format!(
            "the kernel has no BPF_MAP_TYPE_{name}, which the map {} is",
            map.name
        );
        Finding::fail(Code::MapTypeMissing, message, help)
    };
    target
        .require_name(Uapi::MapType, name, missing)
        .or_else(|| target.require_option(options::of_map_type(name)?))
}

/// `check_map_prog_compatibility` in kernel/bpf/verifier.c.
pub(super) fn if_used(attempt: &Attempt<'_>, map: &Map) -> Option<Finding> {
    let (section, kind, target) = (
        &attempt.section,
        helpers::map_name(map.kind)?,
        attempt.load.target,
    );
    let help = "use another kind of program, or another map";
    let require = |ability| target.require(ability, Code::MapRefused, help);
    let refuse = |why: &str| {
        Finding::fail(
            Code::MapRefused,
            format!(
                "{} programs may not use the map {}, which {why}",
                section.prefix, map.name
            ),
            help,
        )
    };
    let holds = |name: &str| map.special_fields.iter().any(|held| held == name);
    let (is_tracing, is_sleepable) = (section.is_tracing(), section.is_sleepable());
    let is_lazy = matches!(kind, "HASH" | "PERCPU_HASH" | "HASH_OF_MAPS")
        && map.flags & NO_PREALLOCATION != 0;
    let allowed = releases::SLEEPABLE_MAPS
        .iter()
        .find(|(kinds, _)| hooks::is_in(kinds, kind));
    let all = [
        (holds("bpf_spin_lock") && (is_tracing || section.program_type() == "SOCKET_FILTER"))
            .then(|| Some(refuse("holds a spin lock"))),
        (holds("bpf_spin_lock") && is_sleepable).then(|| require(releases::SLEEPABLE_LOCKS)),
        (is_tracing && (holds("bpf_timer") || holds("bpf_wq")))
            .then(|| require(releases::TRACING_TIMERS)),
        (is_lazy && (is_sleepable || section.program_type() == "PERF_EVENT"))
            .then(|| require(releases::LAZY_MAPS)),
        (is_sleepable && kind != "UNSPEC").then(|| {
            allowed.map_or_else(
                || Some(refuse(&format!("is a BPF_MAP_TYPE_{kind}"))),
                |&(_, ability)| require(ability),
            )
        }),
    ];
    all.into_iter()
        .flatten()
        .flatten()
        .max_by_key(|finding| finding.verdict)
}
