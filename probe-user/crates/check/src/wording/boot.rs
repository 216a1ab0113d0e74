//! Messages about what happened in a guest.

use kcompat_loader_protocol::{Library, Stage};

use super::text::{GIVE_PACKAGES, Text, text};
use crate::{
    diagnostic::{BootFault, CiliumDifference, Obstacle},
    program::insn::MAX_VERIFIED_INSNS,
};

const RUN_OWN_LOADER: &str = "to load it for real, give your own loader to `kcompat run`";
const SIMPLIFY: &str =
    "move code into global functions, or turn long loops into bpf_loop, which are verified once";

/// Advice by words in the verifier's reason. The first match counts.
const ADVICE: &[(&str, &str)] = &[
    ("_or_null", "test the pointer for null before using it"),
    (
        "outside of the packet",
        "compare the end of the access with data_end first",
    ),
    (
        "invalid access to packet",
        "compare the end of the access with data_end first",
    ),
    (
        "outside of the allowed memory",
        "bound the index or the size just before the access",
    ),
    (
        "unbounded memory access",
        "bound the index or the size just before the access",
    ),
    (
        "invalid mem access",
        "read through this pointer with bpf_probe_read_kernel",
    ),
    (
        "read from stack",
        "initialise all of the variable, its padding included",
    ),
    (
        "Unreleased reference",
        "release the reference on every path",
    ),
    (
        "GPL",
        "state a GPL-compatible licence in the section `license`",
    ),
    ("program is too large", SIMPLIFY),
    ("too complex", SIMPLIFY),
];

pub fn fault(fault: &BootFault) -> Text {
    let activity = |is_attaching| match is_attaching {
        true => "attaching",
        false => "loading",
    };
    match fault {
        BootFault::VerifierRefused { reason, suggestion } => {
            let known = ADVICE.iter().find(|(words, _)| reason.contains(words));
            let help = suggestion.as_deref().or(known.map(|&(_, help)| help));
            text(
                format!("the verifier refuses it: {reason}"),
                help.unwrap_or("--verifier-log shows how the verifier got there"),
            )
        }
        BootFault::LoadRefused {
            library,
            stage,
            reason,
        } => {
            let action = match stage {
                Stage::Open => "open the object",
                Stage::Relocation => "relocate the object",
                Stage::Maps => "create the object's maps",
                Stage::Target => "find the attach target",
                Stage::Verifier | Stage::Attach => "load it",
            };
            text(
                format!("{} cannot {action}: {reason}", library_name(*library)),
                "if your loader changes the object before loading it, test that loader with `kcompat run`",
            )
        }
        BootFault::AttachRefused { target, reason } => text(
            format!("it loads, and the kernel refuses to attach it to {target}: {reason}"),
            "use another hook on this kernel, and list the two as alternatives in kcompat.toml",
        ),
        BootFault::RefusedTogether(reason) => text(
            format!("it loads alone, and not with the object's other programs: {reason}"),
            "load them apart, and say in kcompat.toml which are alternatives or skipped",
        ),
        BootFault::NearComplexityLimit(count) => text(
            format!(
                "the verifier processed {count} instructions, near its limit of {MAX_VERIFIED_INSNS}"
            ),
            SIMPLIFY,
        ),
        &BootFault::TimedOut {
            seconds,
            is_attaching,
        } => text(
            format!(
                "{} it hung the guest, or took more than {seconds} s",
                activity(is_attaching)
            ),
            "raise --time-limit; if that does not help, the program may hang a real machine too",
        ),
        &BootFault::Panicked { is_attaching } => text(
            format!("{} it crashed the kernel", activity(is_attaching)),
            "do not run it on this kernel",
        ),
        BootFault::NotLoaded(obstacle) => {
            let Text { message, help } = not_loaded(obstacle);
            text(format!("the verdict is predicted, because {message}"), help)
        }
    }
}

fn library_name(library: Library) -> &'static str {
    match library {
        Library::Libbpf => "libbpf",
        Library::Aya => "aya",
    }
}

fn not_loaded(obstacle: &Obstacle) -> Text {
    match obstacle {
        Obstacle::TypeNotInSection => text(
            "its section does not tell the loader its type",
            RUN_OWN_LOADER,
        ),
        Obstacle::NoTarget => text(
            "it cannot be loaded without an attach target",
            "name one under [[target]] in kcompat.toml",
        ),
        Obstacle::ReplacesProgram => text(
            "it cannot be loaded without the program that it replaces",
            RUN_OWN_LOADER,
        ),
        Obstacle::IncompleteMap(name) => text(
            format!("its loader has to complete the definition of the map {name}"),
            RUN_OWN_LOADER,
        ),
        Obstacle::MapLeftOut(name) => text(
            format!("the config leaves out the map {name}"),
            RUN_OWN_LOADER,
        ),
        Obstacle::ArrayPrograms => text(
            "it was tried without the programs that fill a program array",
            "fix or skip the programs that fail, so that the object loads whole",
        ),
        Obstacle::ExternalBtf => text("its loader has to bring the kernel's BTF", RUN_OWN_LOADER),
        Obstacle::NoConfig => text(
            "its object reads the kernel's config, which is not among the kernel's files",
            "give the kernel's package, or put its config beside the image",
        ),
        Obstacle::Cilium(difference) => text(
            format!(
                "the guest has only libbpf to stand in for cilium/ebpf, and they differ on {}",
                cilium(difference)
            ),
            RUN_OWN_LOADER,
        ),
        Obstacle::ModuleFailed { module, reason } => text(
            format!("the guest could not load the module {module}: {reason}"),
            GIVE_PACKAGES,
        ),
        Obstacle::ModulesMissing => text(
            "it may need a module that is not among the kernel's files",
            GIVE_PACKAGES,
        ),
        Obstacle::OutOfMemory => text("the guest ran out of memory", RUN_OWN_LOADER),
        Obstacle::LoaderCrashed(reason) => text(
            format!("the loader in the guest crashed: {reason}"),
            "if the object is not damaged, report this to kcompat's maintainers",
        ),
    }
}

fn cilium(difference: &CiliumDifference) -> String {
    match difference {
        CiliumDifference::Item(name) => name.clone(),
        CiliumDifference::Relocation(path) => format!("the relocation of {path}"),
    }
}
