//! Messages about kernel types, arguments and external symbols.

use super::text::{KEEP_RUST_DEBUG_INFO, Mood, Text, text, uncertain};
use crate::{
    diagnostic::{ArgumentFault, ExternFault, TypeFault},
    loader::Loader,
};

const GUARD: &str = "test for it with bpf_core_field_exists or a similar macro first, and read what this kernel has instead";
const REBUILD: &str =
    "build against this kernel's bindings, or pass the offset in a global with kcompat::offset_of";
const USE_UNIQUE_TYPE: &str = "ask about a type or a member that only one definition has";
const CHOOSE_ARGUMENT: &str =
    "choose the argument by a test of the kernel, or build a program for each form";
const WEAKEN_KSYM: &str = "declare it __weak, and test for it with bpf_ksym_exists before each use";
const WEAKEN_KCONFIG: &str = "declare it __weak, with a type that takes every value of the option";

pub fn kernel_type(path: &str, fault: &TypeFault, mood: Mood) -> Text {
    use TypeFault::*;
    let Mood { has_no, is_not, .. } = mood;
    let resized = |kernel, program| {
        format!("{path} has {kernel} bytes, and the program takes it to have {program}")
    };
    let unrelocatable = |reason: &str| format!("{path} cannot be relocated: {reason}");
    match fault {
        TypeMissing { is_relocated } => text(
            format!("the kernel {has_no} type {path}"),
            if *is_relocated {
                "test for it with bpf_core_type_exists first"
            } else {
                REBUILD
            },
        ),
        FieldMissing | EnumValueMissing => text(format!("the kernel {has_no} {path}"), GUARD),
        EnumValueChanged { kernel, program } => text(
            format!(
                "{path} is {kernel} in the kernel, and the program was compiled with {program}"
            ),
            "read it with bpf_core_enum_value",
        ),
        EnumUnchecked => text(
            format!("if {path} is the kernel's, it may have another value there"),
            "read it with bpf_core_enum_value",
        ),
        FieldIncompatible => text(
            format!("{path} {is_not} of the kind that the program declares"),
            GUARD,
        ),
        LoadResized { kernel, program } => text(
            resized(kernel, program),
            "read it with BPF_CORE_READ_BITFIELD, which takes any size",
        ),
        CopyResized { kernel, program } => text(
            resized(kernel, program),
            "read it with BPF_CORE_READ_BITFIELD_PROBED, which takes any size",
        ),
        CandidatesDisagree => text(
            unrelocatable("the kernel has several types of that name, and they disagree"),
            USE_UNIQUE_TYPE,
        ),
        OffsetTooLarge => text(
            unrelocatable("its offset is too large for a load"),
            "read it with BPF_CORE_READ",
        ),
        Unrelocatable(error) => text(unrelocatable(error), USE_UNIQUE_TYPE),
        RelocationsUnchecked => uncertain(format!(
            "the CO-RE relocations of {path} cannot be worked out"
        )),
        CastUnchecked {
            function,
            number,
            actual,
        } => uncertain(format!(
            "argument {number} of {function} is a struct {actual}, which the program may not read as struct {path}"
        )),
        Moved => text(
            format!("{path} {is_not} where the program was compiled to read it"),
            REBUILD,
        ),
    }
}

pub fn unattributed_read(
    within: Option<&str>,
    offset: i32,
    loader: Loader,
    has_dwarf: bool,
) -> Text {
    let memory = within.map_or("kernel memory".to_owned(), |name| format!("struct {name}"));
    text(
        format!(
            "the program reads {memory} at the fixed offset {offset}, and the object does not say which member that is"
        ),
        match loader {
            Loader::Libbpf | Loader::Cilium => "read it with BPF_CORE_READ",
            Loader::Aya if has_dwarf => {
                "read a named member, or pass the offset in a global with kcompat::offset_of"
            }
            Loader::Aya => KEEP_RUST_DEBUG_INFO,
        },
    )
}

pub fn argument(function: &str, fault: &ArgumentFault) -> Text {
    use ArgumentFault::*;
    let message = match fault {
        Unchecked => format!("the program reads arguments of {function}, which cannot be checked"),
        Missing { number, count } => {
            format!("the program reads argument {number} of {function}, which has {count}")
        }
        NotAStructPointer { number } => format!(
            "argument {number} of {function} is no pointer to a struct, and the program reads through it"
        ),
        Moved {
            name,
            number,
            actual,
        } => format!(
            "the program reads {name} as argument {number} of {function}, where it is argument {actual}"
        ),
        Miscast {
            number,
            declaration,
            expected,
        } => format!(
            "argument {number} of {function} is `{declaration}`, and the program reads it as struct {expected}"
        ),
    };
    text(message, CHOOSE_ARGUMENT)
}

pub fn external(name: &str, fault: &ExternFault, mood: Mood) -> Text {
    use ExternFault::*;
    let Mood { has_no, is_not, .. } = mood;
    let guard_kfunc = |is_weak| {
        if is_weak {
            "test for it with bpf_ksym_exists before the call"
        } else {
            WEAKEN_KSYM
        }
    };
    match fault {
        Undeclared => text(
            format!("the object uses {name}, and neither defines nor declares it"),
            "link in its definition, or declare it __ksym and build with -g",
        ),
        KfuncMissing { is_weak } => text(
            format!("the kernel {has_no} kfunc {name}"),
            guard_kfunc(*is_weak),
        ),
        KfuncIncompatible { is_weak } => text(
            format!("the kfunc {name} {is_not} declared as the program declares it"),
            guard_kfunc(*is_weak),
        ),
        KfuncUndescribed | VariableUndescribed => {
            uncertain(format!("no available BTF describes {name}"))
        }
        NotAKfunc => text(
            format!("{name} is a function of the kernel, and no kfunc"),
            "call only functions that are marked __bpf_kfunc",
        ),
        VariableMissing => text(
            format!("the kernel {has_no} variable {name} in its BTF"),
            WEAKEN_KSYM,
        ),
        VariableIncompatible => text(
            format!("{name} {is_not} of the type that the program declares"),
            "declare it as `const void`, and cast its address",
        ),
        SymbolMissing => text(format!("the kernel {has_no} symbol {name}"), WEAKEN_KSYM),
        SymbolAmbiguous => text(
            format!("the kernel has several symbols called {name}"),
            "find the address in the loader, and pass it in a global",
        ),
        KconfigUnset => text(
            format!("the kernel's config does not set {name}"),
            WEAKEN_KCONFIG,
        ),
        KconfigUnrecognised => text(
            format!("{name} is no option of the kernel, and no value that libbpf knows"),
            WEAKEN_KCONFIG,
        ),
        KconfigValueUnknown => uncertain(format!("the value of {name} is not known")),
        KconfigOverflow { value, declaration } => text(
            format!("{name} is {value}, which `{declaration}` cannot hold"),
            WEAKEN_KCONFIG,
        ),
    }
}
