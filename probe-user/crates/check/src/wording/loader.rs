//! Messages about what a loader refuses, and about how loaders differ.

use super::text::{Mood, Text, text};
use crate::{
    diagnostic::{LoaderFault, LoaderNote, OwnerDifference},
    loader::{Construct, Loader},
};

pub fn fault(fault: &LoaderFault, mood: Mood) -> Text {
    match fault {
        LoaderFault::Refuses(loader, construct) => {
            let Text { message, help } = describe(construct);
            let verb = mood.choose("then cannot", "may then not");
            text(
                format!("{message}; {loader} {verb} {}", effect(construct)),
                help,
            )
        }
        LoaderFault::StaleWidth {
            loader,
            path,
            kernel,
            program,
        } => text(
            format!(
                "{path} has {kernel} bytes in the kernel, and {loader} leaves the program's access at {program}"
            ),
            "declare a flavour of the struct for each size, and choose with bpf_core_field_size",
        ),
        LoaderFault::MapLeftOut { map, reason } => text(
            format!("the program refers to the map {map}, which is left out: {reason}"),
            "keep the verifier from reaching that code on this kernel, or skip the program too",
        ),
        LoaderFault::ForeignProgramArray {
            map,
            owner,
            difference,
        } => {
            let difference = match difference {
                OwnerDifference::ProgramType => "is of another program type",
                OwnerDifference::AttachType => "has another attach type",
                OwnerDifference::Fragments => "differs in taking packets in fragments",
                OwnerDifference::Sleepable => "differs in being sleepable",
                OwnerDifference::Prototype => "hooks a function of another prototype",
            };
            text(
                format!(
                    "it loads alone, but shares the program array {map} with {owner}, which {difference}"
                ),
                "give each kind of program its own array, or say in kcompat.toml which are alternatives or skipped",
            )
        }
    }
}

fn effect(construct: &Construct) -> &'static str {
    use Construct::*;
    match construct {
        MapType(..)
        | UnroundedRingBuffer(_)
        | HalfTypedMap(_)
        | NoInnerMap(_)
        | ExtendedLegacyMap(_) => "load the object",
        UnsizedValue(_) => "load the object as it is",
        Float(_) => "load its BTF",
        CookieKconfig(_) | IndirectKconfig(_) | CharKconfig(_) => {
            "load a program that reads any __kconfig"
        }
        KfuncFlavour(_) => "find it in the kernel",
        MismatchedWeakKfunc(_) => "load a program that refers to it",
        KprobeModulePrefix { .. } => "attach the program",
        BtfModulePrefix(_) | ModuleBtfTarget(_) | AmbiguousBtfTarget(_) => "load the program",
        _ => "open the object",
    }
}

fn describe(construct: &Construct) -> Text {
    use Construct::*;
    const DEFINE_IN_BTF: &str = "define it in the section .maps, with __uint and __type";
    const NAME_FUNCTION: &str = "name the function alone";
    match construct {
        Section(name) => text(
            format!("the section {name} is not one that the loader knows"),
            "name the section as the loader does",
        ),
        StaticProgram(name) => text(
            format!("the function {name} is static, and in a program's section"),
            "remove `static`",
        ),
        DataSection(name) => text(
            format!("the code refers to data in the section {name}"),
            "put the data in .data, .rodata or .bss",
        ),
        StructOps(name) => text(
            format!("the object has a struct_ops in the section {name}"),
            "cilium/ebpf takes one only in .struct_ops.link, and aya in no section",
        ),
        LegacyMap(name) => text(
            format!("the map {name} is a legacy definition, in the section maps"),
            DEFINE_IN_BTF,
        ),
        ShortLegacyMap(name) => text(
            format!("the legacy definition of the map {name} has fewer than five words"),
            DEFINE_IN_BTF,
        ),
        ExtendedLegacyMap(name) => text(
            format!("the legacy definition of the map {name} sets more than five words"),
            DEFINE_IN_BTF,
        ),
        StaticMap { name, .. } => text(format!("the map {name} is static"), "remove `static`"),
        WeakMap(name) => text(format!("the map {name} is weak"), "remove `__weak`"),
        MapMember { map, member } => text(
            format!("the definition of the map {map} has the unknown member {member}"),
            "remove the member",
        ),
        WideMapMember { map, member } => text(
            format!("the definition of the map {map} gives {member} with __ulong"),
            "give it with __uint",
        ),
        InitialisedProgramArray(name) => text(
            format!("the program array {name} has the member values"),
            "give it a value size of 4, and fill it from the application",
        ),
        NoInnerMap(name) => text(
            format!("the map of maps {name} does not define its inner map"),
            "define that with __array(values, ...)",
        ),
        MapType(name, map_type) => text(
            format!("the map {name} is a {map_type}, which the loader does not support"),
            "call allow_unsupported_maps on the EbpfLoader, and accept this finding in kcompat.toml",
        ),
        UnroundedRingBuffer(name) => text(
            format!("the size of the ring buffer {name} is not a power of two of pages"),
            "round max_entries up to such a size",
        ),
        HalfTypedMap(name) => text(
            format!("the map {name} has a type for only one of its key and its value"),
            "give both with __type, or both by their sizes",
        ),
        UnsizedValue(name) => text(
            format!("the map {name} has a value size of 0"),
            "give the size in the definition; if the application sets it, accept this finding in kcompat.toml",
        ),
        Float(name) => text(
            format!("{name} has a floating-point type, which BTF has only since Linux 5.13"),
            "declare that member as an integer of the same size",
        ),
        Extern(name) => text(
            format!("the object has the external symbol {name}"),
            "aya 0.14 resolves none; with a later one that does, accept this finding in kcompat.toml",
        ),
        WeakKconfig(name) => text(
            format!("the __kconfig variable {name} is weak"),
            "have the application pass the value in a read-only global",
        ),
        CookieKconfig(name) => text(
            format!("{name} is a value that only libbpf supplies"),
            "test for BPF_FUNC_get_attach_cookie with bpf_core_enum_value_exists",
        ),
        IndirectKconfig(name) => text(
            format!("{name} is not declared as a plain integer of its own size"),
            "declare it with neither a typedef nor a qualifier, as `extern int` or `extern _Bool`",
        ),
        CharKconfig(name) => text(
            format!("the option {name} is declared as a char"),
            "declare it as a bool, or as enum libbpf_tristate",
        ),
        TypedKsym(name) => text(
            format!("the __ksym variable {name} has a type or a qualifier"),
            "declare it as `extern void`; cilium/ebpf resolves typed ones only after 0.22",
        ),
        KfuncFlavour(name) => text(
            format!("the name of the kfunc {name} has a flavour suffix"),
            "declare it under the kernel's name",
        ),
        MismatchedWeakKfunc(name) => text(
            format!("the kernel has the weak kfunc {name} with another prototype"),
            "call it from a program of its own, which the application leaves out on this kernel",
        ),
        TypeMatches(name) => text(
            format!("the object uses bpf_core_type_matches on {name}"),
            "test for the members with bpf_core_field_exists",
        ),
        KprobeModulePrefix { target, .. } | BtfModulePrefix(target) => {
            text(format!("the target {target} names a module"), NAME_FUNCTION)
        }
        ModuleBtfTarget(name) => text(
            format!("the target {name} is in a module's BTF"),
            "use a kprobe or a raw tracepoint",
        ),
        AmbiguousBtfTarget(name) => text(
            format!("the kernel's BTF has several functions named {name}"),
            "hook another function",
        ),
    }
}

/// Adds `all` to the `notes` and the `help` of a finding.
pub fn apply_notes(all: &[LoaderNote], notes: &mut Vec<String>, help: &mut String) {
    // These add to the help, which the others may replace.
    let (last, first): (Vec<_>, Vec<_>) = all
        .iter()
        .partition(|note| matches!(note, LoaderNote::AcceptedBy(_)));
    for note in first.into_iter().chain(last) {
        apply_note(note, notes, help);
    }
}

fn apply_note(note: &LoaderNote, notes: &mut Vec<String>, help: &mut String) {
    match note {
        LoaderNote::AcceptedBy(loaders) => *help += &accepted_by(loaders),
        LoaderNote::TargetAssumed(loader) => {
            notes.push(format!(
                "the name is the section's; with {loader} the application chooses the target"
            ));
            *help =
                "say under [[target]] in kcompat.toml what it is attached to, or `attach = false`"
                    .to_owned();
        }
        LoaderNote::EvenIfUnreachable(loader) => {
            notes.push(format!(
                "{loader} then loads no program of the object, even if this code is unreachable"
            ));
            *help = "build an object without this code for such kernels".to_owned();
        }
        LoaderNote::SkipsRelocation(loader) => notes.push(format!(
            "without it, {loader} loads the offsets that were compiled in, and reports nothing"
        )),
        LoaderNote::InProgramArray { program, map } => notes.push(format!(
            "the fault is in {program}, which is loaded to fill the program array {map}"
        )),
    }
}

fn accepted_by(loaders: &[Loader]) -> String {
    let names: Vec<_> = loaders.iter().map(Loader::to_string).collect();
    let flags: Vec<_> = loaders.iter().map(|loader| loader.name()).collect();
    format!(
        "; or, if {} loads the object, give --loader {}, which accepts this",
        names.join(" or "),
        flags.join(" or ")
    )
}
