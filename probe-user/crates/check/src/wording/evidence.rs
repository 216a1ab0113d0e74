//! What evidence is missing, and how to supply it.

use kcompat_releases::NEWEST;

use super::text::{ADD_CONFIG, GIVE_PACKAGES, GIVE_WHOLE_BTF, Text, text};
use crate::diagnostic::MissingEvidence;

const BUILD_WITH_BTF: &str = "build the module with BTF, and give it with --overlay";
const TRY_IT: &str = "load the program there, and accept this finding if it works";

pub fn missing(evidence: &MissingEvidence) -> Text {
    use MissingEvidence::*;
    match evidence {
        Config => text("the kernel's config is not available", ADD_CONFIG),
        Kallsyms => text(
            "the kernel's symbols (kallsyms) are not available",
            "put a copy of /proc/kallsyms beside the kernel's vmlinux, or give the kernel's packages",
        ),
        DataSymbols => text(
            "the kernel's symbols include no variables, as without CONFIG_KALLSYMS_ALL",
            TRY_IT,
        ),
        Arch => text(
            "no available file shows an architecture that kcompat knows",
            "give the kernel's whole BTF, or its packages",
        ),
        EbpfRelease => text(
            "nothing shows exactly which release this kernel's eBPF is from",
            "give the kernel's release in its file's name; for a vendor's backports, load the program there",
        ),
        KernelVersion => text("the exact LINUX_KERNEL_VERSION is not known", ADD_CONFIG),
        TableEntry => text("kcompat's tables do not decide it for this kernel", TRY_IT),
        NewerKernel => text(
            format!("the kernel is newer than Linux {NEWEST}, the last whose rules kcompat has"),
            "boot the kernel, or upgrade kcompat",
        ),
        MachineCode => text("kcompat does not decode the kernel's machine code", TRY_IT),
        VmlinuxBtf => text("no BTF of the kernel is available", GIVE_WHOLE_BTF),
        ExcerptBtf => text(
            "the fixture has only some of the kernel's types",
            GIVE_WHOLE_BTF,
        ),
        TrimmedBtf => text(
            "the BTF is trimmed to what some objects use",
            GIVE_WHOLE_BTF,
        ),
        Prototype(name) => text(
            format!("neither the kernel's BTF nor any module's describes {name}"),
            "compare the arguments with the kernel's source, and accept this finding if they agree",
        ),
        ModuleBtf(module) => text(
            format!("the BTF of the module {module} is not available"),
            "put the modules' files from /sys/kernel/btf beside the kernel's vmlinux, or give the kernel's packages",
        ),
        TracepointBtf => text(
            "it is in a module whose BTF is not available",
            GIVE_PACKAGES,
        ),
        ModuleFiles(module) => text(
            format!("neither the symbols nor the BTF of the module {module} are available"),
            GIVE_PACKAGES,
        ),
        UnloadedModule(module) => text(
            format!("it may be in the module {module}, which has no BTF and was not loaded"),
            "load the module, and save the kernel again",
        ),
        UnseenModules(name) => text(
            format!(
                "{name} may be in a module, and not all modules' BTF and symbols are available"
            ),
            GIVE_PACKAGES,
        ),
        LeftOutName(name) => text(
            format!("{name} is in a module that the fixture left out"),
            GIVE_PACKAGES,
        ),
        LeftOutMatch => text(
            "it may match in a module that the fixture left out",
            GIVE_PACKAGES,
        ),
        ReplacedType { name, module } => text(
            format!(
                "{name} belongs to the module {module}, which has no BTF and may not have the stock layout"
            ),
            BUILD_WITH_BTF,
        ),
        ForeignType(module) => text(
            format!("it may be a type of a module that has no BTF, such as {module}"),
            BUILD_WITH_BTF,
        ),
        StructOfRead(names) => text(
            format!(
                "the read is of {}, and the object does not say which",
                names.join(" or ")
            ),
            "name the program's target in its section or in kcompat.toml",
        ),
    }
}
