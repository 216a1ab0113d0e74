//! Messages about helpers, maps and eBPF features.

use std::fmt::Display;

use kcompat_releases::{
    feature::{self, Feature},
    maps::flag,
    uapi::Helper,
};

use super::text::{DO_WITHOUT, Mood, Text, USE_KPROBE, text};
use crate::diagnostic::{FeatureUser, HelperFault, MapFault};

const USE_OTHER_PROGRAM: &str = "use another kind of program";
const USE_OTHER_MAP: &str = "use another kind of program, or another map";

pub fn missing_helper(name: impl Display, Mood { has_no, .. }: Mood) -> Text {
    text(
        format!("the kernel {has_no} helper {name}"),
        "test for it with bpf_core_enum_value_exists(enum bpf_func_id, ...) first",
    )
}

pub fn helper(helper: Helper, fault: &HelperFault, mood: Mood) -> Text {
    use HelperFault::*;
    let only_for = |callers, help| text(format!("{helper} is only for {callers}"), help);
    let not_for =
        |callers: &str, help| text(format!("{helper} {} for {callers}", mood.is_not), help);
    match fault {
        Missing => missing_helper(helper, mood),
        GplOnly => only_for(
            "programs under a GPL-compatible licence",
            "state such a licence in the section `license`",
        ),
        NotForSection { prefix } => not_for(
            &format!("{prefix} programs"),
            "do without it, or use a kind of program that may call it",
        ),
        NotForTracing => not_for("tracing programs", USE_OTHER_PROGRAM),
        NotForIterators => not_for("iterators", USE_OTHER_PROGRAM),
        NotOnThisHook => not_for(
            "programs on this hook",
            "hook security_file_open, or another that may ask for a path",
        ),
        NotForMember(member) => {
            not_for(&format!("the member {member}"), "call it in another member")
        }
        NotOnItself => not_for(
            "programs on the functions of socket storage",
            "hook another function",
        ),
        NeedsSleepable => only_for("sleepable programs", USE_OTHER_PROGRAM),
        NeedsFunctionHook => only_for("programs on a function", USE_OTHER_PROGRAM),
        NeedsTrampoline => only_for("programs on a function's trampoline", USE_OTHER_PROGRAM),
        NeedsErrorInjection => only_for("functions that allow error injection", USE_OTHER_PROGRAM),
        OptionOff(option) | OptionUnknown(option) => {
            let effect = mood.choose(
                "is left out, as the kernel is built without",
                "may be left out, as it needs",
            );
            text(
                format!("{helper} {effect} CONFIG_{}", option.name),
                DO_WITHOUT,
            )
        }
    }
}

pub fn map(name: &str, fault: &MapFault, mood: Mood) -> Text {
    use MapFault::*;
    let has_no = mood.has_no;
    let flag_name =
        |bit| flag::name(bit).map_or_else(|| format!("the flag {bit:#x}"), str::to_owned);
    match fault {
        TypeMissing(map_type) => text(
            format!("the kernel {has_no} {map_type}, which the map {name} is"),
            "use another type of map, or have the loader leave this one out on this kernel",
        ),
        TypeTooNew(number) => text(
            format!("the map {name} is of type {number}, which is newer than this kcompat"),
            "upgrade kcompat",
        ),
        FlagMissing { map_type, flag } => text(
            format!(
                "the map {name} is a {map_type} without {}",
                flag_name(*flag)
            ),
            "add the flag to its map_flags",
        ),
        FlagRefused { map_type, flag } => text(
            format!(
                "the map {name} has {}, which {} for a {map_type}",
                flag_name(*flag),
                mood.is_not
            ),
            "take the flag out of its map_flags",
        ),
        SizeRefused {
            map_type,
            attribute,
            size,
            allowed,
        } => text(
            format!("the map {name} has the {attribute} {size}, and a {map_type} takes {allowed}"),
            "change the size, or use another type of map",
        ),
        HoldsField { prefix, field } => text(
            format!("{prefix} programs may not use the map {name}, which holds a {field}"),
            USE_OTHER_MAP,
        ),
        NotSleepable { prefix, map_type } => text(
            format!("{prefix} programs may not use the map {name}, which is a {map_type}"),
            USE_OTHER_MAP,
        ),
    }
}

pub fn feature(feature: Feature, user: &FeatureUser, Mood { lacks, .. }: Mood) -> Text {
    let Feature {
        description,
        since,
        absent_in,
        ..
    } = feature;
    let came = absent_in.map_or("came with", |_| "came by");
    let message = match user {
        FeatureUser::Jit(arch) => format!("the kernel's JIT for {arch} {lacks} {description}"),
        _ => format!("the kernel {lacks} {description}, which {came} Linux {since}"),
    };
    let help = match user {
        FeatureUser::Instruction => instruction_help(feature),
        FeatureUser::Program => program_help(feature),
        FeatureUser::Section => "use the plain kind of section for this kernel",
        FeatureUser::Kconfig => "pass the value in a map",
        FeatureUser::GlobalFunction(name) => &format!("make {name} static"),
        FeatureUser::MapFlag(name) => &format!("create the map {name} without it on this kernel"),
        FeatureUser::MapUse(_) => USE_OTHER_MAP,
        FeatureUser::MapShape(name) => &format!("change the definition of the map {name}"),
        FeatureUser::Helper(_) | FeatureUser::Jit(_) => DO_WITHOUT,
        FeatureUser::Argument(_) => {
            "copy the argument with bpf_probe_read_kernel(&value, 8, &ctx[N])"
        }
        FeatureUser::Trampoline(_) => USE_KPROBE,
    };
    text(message, help)
}

fn instruction_help(feature: Feature) -> &'static str {
    match feature {
        feature::ATOMICS => {
            "leave the result of __sync_fetch_and_add unused, and build with -mcpu=v2"
        }
        feature::INDIRECT_JUMP => "build with -fno-jump-tables",
        feature::MAY_GOTO => "bound the loop with a counter, or use bpf_loop",
        _ => "build for an older instruction set, as -mcpu=v1 to v3 choose",
    }
}

fn program_help(feature: Feature) -> &'static str {
    match feature {
        feature::SUBPROGRAMS => "mark the function __always_inline",
        feature::CALLBACKS => "keep the callback to a program that only newer kernels load",
        feature::GLOBAL_DATA => "keep the value in a map, or build with BPF_NO_GLOBAL_DATA",
        feature::LARGE_PROGRAMS => "split it with tail calls",
        feature::LOOPS => "unroll the loop",
        feature::KFUNCS => "use a helper on this kernel",
        feature::KFUNC_ADDRESSES => {
            "on this kernel, have the loader look for the kfunc and set a read-only global"
        }
        feature::TYPED_KSYMS => "declare it as `const void`",
        feature::LINKED_STRUCT_OPS => "use the section .struct_ops",
        _ => DO_WITHOUT,
    }
}
