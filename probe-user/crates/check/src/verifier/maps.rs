//! Whether the kernel creates a map, and lets a program use it.

use kcompat_releases::{
    feature,
    jit::JitFeature,
    maps::{self, flag::NO_PREALLOC},
    uapi::{Enumerator, MapType, ProgramType},
};

use crate::{
    diagnostic::{self, Diagnostic, FeatureUser, MapFault, Problem},
    kernel::KernelFacts,
    load::ProgramLoad,
    program::{DataSection, Map},
};

const SPIN_LOCK: &str = "bpf_spin_lock";
const RESILIENT_LOCK: &str = "bpf_res_spin_lock";

fn holds(map: &Map, special_field: &str) -> bool {
    map.special_fields.iter().any(|name| name == special_field)
}

fn problem(map: &Map, fault: MapFault) -> Problem {
    Problem::Map(map.name.clone(), fault)
}

/// Every map of an object is created, whichever programs are loaded.
pub fn check_map_creation(facts: &KernelFacts<'_>, map: &Map) -> Vec<Diagnostic> {
    let types = std::iter::once(map.kind).chain(map.inner_kind);
    let mut found: Vec<_> = types
        .filter_map(|number| check_type(facts, map, number))
        .collect();
    for definition in std::iter::once(map).chain(map.inner.as_deref()) {
        let user = || FeatureUser::MapFlag(map.name.clone());
        let features = maps::flag_features(definition.flags);
        found.extend(features.filter_map(|feature| facts.require_feature(feature, user())));
        if let Some(map_type) = MapType::from_number(definition.kind) {
            found.extend(check_shape(facts, definition, map_type));
        }
    }
    if map
        .inner
        .as_ref()
        .is_some_and(|inner| holds(inner, SPIN_LOCK))
    {
        let user = FeatureUser::MapShape(map.name.clone());
        found.extend(facts.require_feature(feature::INNER_SPIN_LOCKS, user));
    }
    found
}

/// Checks a map's flags and sizes.
fn check_shape(facts: &KernelFacts<'_>, map: &Map, map_type: MapType) -> Vec<Diagnostic> {
    let page = facts.page_size();
    let lowest = |flags: u32| (flags != 0).then(|| 1 << flags.trailing_zeros());
    let missing = lowest(map_type.required_flags() & !map.flags);
    let refused = lowest(map.flags & !map_type.allowed_flags());
    let mut faults = Vec::from_iter(missing.map(|flag| MapFault::FlagMissing { map_type, flag }));
    faults.extend(refused.map(|flag| MapFault::FlagRefused { map_type, flag }));

    // Some loaders take the value's type of these for that of the records, and pass no size.
    let is_record_type = map.value_type.is_some()
        && matches!(
            map_type,
            MapType::Ringbuf | MapType::PerfEventArray | MapType::Arena
        );
    let value_size = if is_record_type { 0 } else { map.value_size };
    for (attribute, size, allowed) in [
        ("key_size", map.key_size, map_type.key_sizes()),
        (
            "value_size",
            value_size,
            map_type.value_sizes(map.flags, page),
        ),
        ("max_entries", map.max_entries, map_type.entry_counts()),
    ] {
        // The loader's user sets a size that the object leaves out.
        if size != 0 && !allowed.contains(size) {
            faults.push(MapFault::SizeRefused {
                map_type,
                attribute,
                size,
                allowed,
            });
        }
    }
    let fail = |fault| problem(map, fault).fail().with_missing(facts.release_gap());
    let feature = map_type.size_feature(map.key_size, map.value_size, page);
    let user = FeatureUser::MapShape(map.name.clone());
    let too_large = feature.and_then(|feature| facts.require_feature(feature, user));
    faults.into_iter().map(fail).chain(too_large).collect()
}

/// The loader makes an array of one value for a data section that a program uses.
pub fn check_data_section(facts: &KernelFacts<'_>, section: &DataSection) -> Option<Diagnostic> {
    let size = u32::try_from(section.size).unwrap_or(u32::MAX);
    let is_per_cpu = section.name.split('.').nth(1) == Some("percpu");
    let features = [
        Some(feature::GLOBAL_DATA),
        is_per_cpu.then_some(feature::PER_CPU_DATA),
        MapType::Array.size_feature(4, size, facts.page_size()),
    ];
    let require = |feature| facts.require_feature(feature, FeatureUser::Program);
    features.into_iter().flatten().find_map(require)
}

fn check_type(facts: &KernelFacts<'_>, map: &Map, number: u32) -> Option<Diagnostic> {
    let Some(map_type) = MapType::from_number(number) else {
        return Some(problem(map, MapFault::TypeTooNew(number)).unknown());
    };
    let missing = || problem(map, MapFault::TypeMissing(map_type)).fail();
    facts
        .require_enumerator(Enumerator::MapType(map_type), missing)
        .or_else(|| facts.require_option(map_type.config_option()?))
        .or_else(|| (map_type == MapType::Arena).then(|| facts.require_jit(JitFeature::Arena))?)
}

/// `check_map_prog_compatibility` in kernel/bpf/verifier.c.
pub fn check_use(load: &ProgramLoad<'_>, map: &Map) -> Option<Diagnostic> {
    let (section, map_type) = (&load.section, MapType::from_number(map.kind)?);
    let (prefix, program_type) = (section.prefix, section.program_type());
    let (is_tracing, is_sleepable) = (section.is_tracing(), section.is_sleepable());
    let require =
        |feature| (load.facts).require_feature(feature, FeatureUser::MapUse(map.name.clone()));
    let holds = |name| holds(map, name);
    let refuse = |fault| {
        problem(map, fault)
            .fail()
            .with_missing(load.facts.release_gap())
    };

    let barred_fields: &[_] = match program_type {
        Some(ProgramType::SocketFilter) => &[SPIN_LOCK, RESILIENT_LOCK],
        _ if is_tracing => &[SPIN_LOCK, "bpf_list_head", "bpf_rb_root"],
        _ => &[],
    };
    let barred = barred_fields.iter().find(|field| holds(field));
    let mut found =
        Vec::from_iter(barred.map(|field| refuse(MapFault::HoldsField { prefix, field })));
    if is_tracing && holds(RESILIENT_LOCK) {
        found.extend(require(feature::TRACING_RESILIENT_LOCKS));
    }
    if holds(SPIN_LOCK) && is_sleepable {
        found.extend(require(feature::SLEEPABLE_LOCKS));
    }
    if is_tracing && (holds("bpf_timer") || holds("bpf_wq")) {
        found.extend(require(feature::TRACING_TIMERS));
    }
    let is_realtime = || (load.facts.kernel.config()).is_some_and(|it| it.is_enabled("PREEMPT_RT"));
    if map_type.is_preallocated_by_default()
        && map.flags & NO_PREALLOC != 0
        && (is_sleepable
            || program_type == Some(ProgramType::PerfEvent)
            || (is_tracing && is_realtime()))
    {
        found.extend(require(feature::NO_PREALLOC_HASH));
    }
    if is_sleepable && map_type != MapType::Unspec {
        found.extend(match map_type.sleepable_feature() {
            Some(feature) => require(feature),
            None => Some(refuse(MapFault::NotSleepable { prefix, map_type })),
        });
    }
    diagnostic::worst(found)
}
