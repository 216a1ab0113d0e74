//! Messages about an object, a program or a section as a whole, and about config options.

use kcompat_kernel::Arch;
use kcompat_releases::config::ConfigOption;

use super::text::{ADD_CONFIG, GIVE_WHOLE_BTF, KEEP_RUST_DEBUG_INFO, Mood, Text, text, uncertain};
use crate::{
    diagnostic::{ObjectFault, ProgramFault, SectionFault},
    loader::Loader,
    program::{self, DefectKind, DefectScope},
};

const BUILD_FOR_IT: &str = "build the object for this architecture too";

pub fn object(fault: &ObjectFault) -> Text {
    use ObjectFault::*;
    match fault {
        NothingApplies => text(
            "no object was built for this kernel",
            "build an object for this kernel's architecture, or leave the kernel out",
        ),
        OtherByteOrder {
            is_big_endian: true,
        } => text(
            "the object is big-endian, and the kernel little-endian",
            BUILD_FOR_IT,
        ),
        OtherByteOrder { .. } => text(
            "the object is little-endian, and the kernel big-endian",
            BUILD_FOR_IT,
        ),
        OtherArch { built_for, kernel } => text(
            format!("{}, and the kernel is {kernel}", reads_registers(built_for)),
            BUILD_FOR_IT,
        ),
        KernelArchUnknown { built_for } => text(
            format!(
                "{}, and the kernel's architecture is not known",
                reads_registers(built_for)
            ),
            "give the kernel's whole BTF, or skip the object on a kernel that it is not meant for",
        ),
        ByteOrderUnknown => {
            uncertain("the object may be built for another architecture or byte order")
        }
        TooLarge => text(
            program::TooLarge.to_string(),
            "split it into smaller objects",
        ),
        TooManyFindings(limit) => text(
            format!("there are more findings than the limit of {limit} that are listed"),
            "fix those that are listed, and check again",
        ),
        ExcerptKernel => text(
            "the fixture has only some of the kernel's names",
            "import the kernel without --names",
        ),
        UapiUnlisted => text(
            "the BTF does not list the kernel's types of programs, maps and helpers",
            GIVE_WHOLE_BTF,
        ),
        ExternalBtf => text(
            "CO-RE needs BTF, and the running kernel has none of its own",
            "have the application give the loader this kernel's BTF, as with libbpf's btf_custom_path",
        ),
        NoPrograms => text(
            "the object has functions and no program, so its code is not checked",
            "give each program a section, as SEC(\"kprobe/vfs_read\") does",
        ),
        StructsUnreadable(error) => text(
            format!("the object's structs cannot be read: {error}"),
            "build it again",
        ),
    }
}

fn reads_registers(arches: &[Arch]) -> String {
    let names: Vec<_> = arches.iter().map(|arch| arch.name()).collect();
    format!("the object reads the registers of {}", names.join(" or "))
}

pub fn program(fault: &ProgramFault) -> Text {
    use ProgramFault::*;
    match fault {
        Skipped { reason, place } => text(reason, format!("to check it here, change {place}")),
        Unneeded(chosen) => text(
            format!("{} is used on this kernel", chosen.join(" with ")),
            "have the loader leave this one out there",
        ),
        LimitExceeded(limit) => text(
            limit.to_string(),
            "load it on this kernel; its verifier may give up too",
        ),
        NotInStructOps => text(
            "the program is a member of no struct_ops, so nothing says what it is called with",
            "put it in a variable in the section .struct_ops.link",
        ),
        ModifiedContext => text(
            "the program reads through a pointer to its context that has been moved",
            "read each word at a constant offset; a barrier keeps the compiler from merging two such reads",
        ),
        ClobberedPointer => text(
            "this kernel takes a pointer for a plain number once a helper has read it on the stack, as a map's key",
            "copy the pointer to another variable for the key, or read through it with BPF_CORE_READ",
        ),
        ScalarDereference => text(
            "the program reads through an address that is only a number to the verifier",
            "read it with bpf_probe_read_kernel",
        ),
        RecordHeaderRead => text(
            "the program reads the first 8 bytes of a tracepoint's record, which it is not given",
            "take the pid from bpf_get_current_pid_tgid",
        ),
        RecordMisaligned { offset, size } => text(
            format!(
                "the program loads {size} bytes at {offset} of a tracepoint's record, which is not aligned"
            ),
            "copy them with bpf_probe_read_kernel",
        ),
        FixedRegisterOffsets(loader) => text(
            "the program reads saved registers at fixed offsets, and the object does not say of which architecture",
            match loader {
                Loader::Aya => KEEP_RUST_DEBUG_INFO,
                Loader::Libbpf | Loader::Cilium => {
                    "build it with -g, and read them through the architecture's struct pt_regs"
                }
            },
        ),
        UntrackedRegisters => text(
            "the program may read the saved registers of another architecture, through a pointer that cannot be followed",
            "build the object for this architecture, and name the program's target",
        ),
        LayoutsUnchecked => uncertain(
            "the layouts that the program was compiled with cannot be compared with the kernel's",
        ),
    }
}

pub fn section(fault: &SectionFault, Mood { has_no, .. }: Mood) -> Text {
    use SectionFault::*;
    match fault {
        Unknown(name) => text(
            format!("the section {name} does not say what type of program it holds"),
            "give it a name that the loader knows, such as `xdp` or `kprobe/vfs_read`",
        ),
        Legacy { name, prefix } => text(
            format!(
                "libbpf 1.0 and later do not know the section {name}; it is taken for {prefix}"
            ),
            format!("name the section {prefix}, or set the type in the loader"),
        ),
        MalformedTarget(target) => text(
            format!("the loader cannot attach to {target}"),
            "write a tracepoint as SYSTEM/EVENT, a kprobe with its function, and a return probe with no offset",
        ),
        ProgramTypeMissing(program_type) => text(
            format!("the kernel {has_no} {program_type}"),
            "fall back on another type of program for this kernel",
        ),
        AttachTypeMissing {
            attach_type,
            prefix,
            still_loads,
        } => {
            let message =
                format!("the kernel {has_no} {attach_type}, which {prefix} programs need");
            if *still_loads {
                text(
                    message + "; it still loads",
                    "attach it in the older way on this kernel",
                )
            } else {
                text(
                    message,
                    "fall back on another way of attaching for this kernel",
                )
            }
        }
    }
}

pub fn option_off(ConfigOption { name, purpose, .. }: ConfigOption) -> Text {
    text(
        format!("the kernel is built without {purpose} (CONFIG_{name})"),
        format!("use a kernel that is built with CONFIG_{name}"),
    )
}

pub fn option_unknown(ConfigOption { name, purpose, .. }: ConfigOption) -> Text {
    text(
        format!("nothing shows whether the kernel has {purpose} (CONFIG_{name})"),
        ADD_CONFIG,
    )
}

pub fn defect(
    place: Option<&(String, usize)>,
    cause: &DefectKind,
    scope: DefectScope,
    loader: Loader,
) -> Text {
    let place = place.map_or(String::new(), |(function, instruction)| {
        format!("{function} is invalid at instruction {instruction}: ")
    });
    let effect = match scope {
        DefectScope::Function => String::new(),
        DefectScope::Load => format!("; {loader} then loads no program of the object"),
        DefectScope::Open => format!("; {loader} then cannot open the object"),
    };
    text(
        format!("{place}{cause}{effect}"),
        "correct the source, or build and link the object again if the file is damaged",
    )
}
