//! Whether the kernel creates a map, and lets a program use it.

use kcompat_releases::{
    feature,
    maps::{self, NO_PREALLOC},
    uapi::{Enumerator, MapType, ProgramType},
};

use crate::{
    diagnostic::{self, Diagnostic, FeatureUser, MapFault, Problem},
    kernel::KernelFacts,
    load::ProgramLoad,
    program::Map,
};

fn problem(map: &Map, fault: MapFault) -> Problem {
    Problem::Map(map.name.clone(), fault)
}

/// Every map of an object is created, whichever programs are loaded.
pub fn check_map_creation(facts: &KernelFacts<'_>, map: &Map) -> Vec<Diagnostic> {
    let types = std::iter::once(map.kind).chain(map.inner_kind);
    let mut found: Vec<_> = types
        .filter_map(|number| check_type(facts, map, number))
        .collect();
    for feature in maps::flag_features(map.flags) {
        found.extend(facts.require_feature(feature, FeatureUser::MapFlag(map.name.clone())));
    }
    if let Some(map_type) = MapType::from_number(map.kind)
        && map_type.requires_no_prealloc()
        && map.flags & NO_PREALLOC == 0
    {
        found.push(problem(map, MapFault::NeedsNoPrealloc(map_type)).fail());
    }
    found
}

fn check_type(facts: &KernelFacts<'_>, map: &Map, number: u32) -> Option<Diagnostic> {
    let Some(map_type) = MapType::from_number(number) else {
        return Some(problem(map, MapFault::TypeTooNew(number)).unknown());
    };
    let missing = || problem(map, MapFault::TypeMissing(map_type)).fail();
    facts
        .require_enumerator(Enumerator::MapType(map_type), missing)
        .or_else(|| facts.require_option(map_type.config_option()?))
}

/// `check_map_prog_compatibility` in kernel/bpf/verifier.c.
pub fn check_use(load: &ProgramLoad<'_>, map: &Map) -> Option<Diagnostic> {
    let (section, map_type) = (&load.section, MapType::from_number(map.kind)?);
    let (prefix, program_type) = (section.prefix, section.program_type());
    let (is_tracing, is_sleepable) = (section.is_tracing(), section.is_sleepable());
    let require =
        |feature| (load.facts).require_feature(feature, FeatureUser::MapUse(map.name.clone()));
    let holds = |name: &str| map.special_fields.iter().any(|field| field == name);

    let mut found = Vec::new();
    if holds("bpf_spin_lock") && (is_tracing || program_type == Some(ProgramType::SocketFilter)) {
        found.push(problem(map, MapFault::HoldsSpinLock { prefix }).fail());
    }
    if holds("bpf_spin_lock") && is_sleepable {
        found.extend(require(feature::SLEEPABLE_LOCKS));
    }
    if is_tracing && (holds("bpf_timer") || holds("bpf_wq")) {
        found.extend(require(feature::TRACING_TIMERS));
    }
    if map_type.is_preallocated_by_default()
        && map.flags & NO_PREALLOC != 0
        && (is_sleepable || program_type == Some(ProgramType::PerfEvent))
    {
        found.extend(require(feature::NO_PREALLOC_HASH));
    }
    if is_sleepable && map_type != MapType::Unspec {
        found.extend(match map_type.sleepable_feature() {
            Some(feature) => require(feature),
            None => Some(problem(map, MapFault::NotSleepable { prefix, map_type }).fail()),
        });
    }
    diagnostic::worst(found)
}
