//! The wording of every finding about a read path.

use kcompat_releases::{config::ConfigOption, tracing::RING_BUFFERS};
use kcompat_report::{Code, Finding};

use super::obstacle::Obstacle;

const USE_ANOTHER_KERNEL: &str = "use another kernel, and report this one to kcompat's maintainers";
const SUPPLY_CONFIG: &str = "put the kernel's config beside its vmlinux, as `config`";
const PRIVILEGES_NEEDED: &str = "the kernel refused; tracing needs CAP_BPF and CAP_PERFMON outside \
    any user namespace, no lockdown, CAP_SYS_ADMIN if kernel.perf_event_paranoid is above 2, \
    and before Linux 5.11 `ulimit -l unlimited` or CAP_SYS_RESOURCE";

impl From<&Obstacle> for Finding {
    fn from(obstacle: &Obstacle) -> Self {
        match obstacle {
            Obstacle::ArchUnsupported(arch) => Self::fail(
                Code::ArchUnsupported,
                format!("kcompat traces only amd64 and arm64, and this kernel is {arch}"),
                "trace on an amd64 or arm64 machine",
            )
            .about(arch.to_string()),
            Obstacle::ArchUnknown => Self::unknown(
                Code::ArchUnknown,
                "the BTF does not show an architecture that kcompat knows",
                "give the kernel's whole BTF; kcompat traces only amd64 and arm64",
            ),
            Obstacle::Excerpt => Self::unknown(
                Code::FixturePartial,
                "the fixture has only some of the kernel's names",
                "import the kernel without --names",
            ),
            Obstacle::TypesUnknown => Self::unknown(
                Code::TypesUnknown,
                "tracing needs the kernel's whole BTF, which is missing",
                "put a copy of /sys/kernel/btf beside the kernel's other files",
            ),
            Obstacle::RingBufferMissing => Self::fail(
                Code::MapTypeMissing,
                format!(
                    "the kernel has no eBPF ring buffers ({})",
                    RING_BUFFERS.name
                ),
                format!("use Linux {} or later", RING_BUFFERS.since),
            )
            .about(RING_BUFFERS.name),
            Obstacle::RingBufferUnknown => Self::unknown(
                Code::MapTypesUnknown,
                "the BTF has no enum bpf_map_type, which would tell whether there are ring buffers",
                "give the kernel's whole BTF; a kernel without CONFIG_BPF_SYSCALL cannot be traced",
            )
            .about(RING_BUFFERS.name),
            Obstacle::OptionMissing(ConfigOption { name, purpose, .. }) => Self::fail(
                Code::ConfigMissing,
                format!("the kernel is built without {purpose} (CONFIG_{name})"),
                format!("use a kernel that is built with CONFIG_{name}"),
            )
            .about(format!("CONFIG_{name}")),
            Obstacle::OptionUnknown(ConfigOption { name, purpose, .. }) => Self::unknown(
                Code::ConfigUnknown,
                format!("nothing shows whether the kernel has {purpose} (CONFIG_{name})"),
                SUPPLY_CONFIG,
            )
            .about(format!("CONFIG_{name}")),
            Obstacle::ModuleNotLoaded { module } => Self::fail(
                Code::ModuleNotLoaded,
                format!("the module {module} is not loaded"),
                format!("run `modprobe {module}` as root"),
            )
            .about(*module),
            Obstacle::ModuleWasNotLoaded { module } => Self::warn(
                Code::ModuleNotLoaded,
                format!(
                    "the module {module} was not loaded when this kernel was saved, so only its \
                     BTF shows the hooks"
                ),
                format!("run `modprobe {module}` before tracing"),
            )
            .about(*module),
            Obstacle::ModuleUnknown { module, function } => Self::unknown(
                Code::ModuleUnknown,
                format!(
                    "the module {module} is not among this kernel's files, and no BTF shows \
                     {function}"
                ),
                format!(
                    "give the package that has {module} too, or save the kernel again with it \
                     loaded"
                ),
            )
            .about(*module),
            Obstacle::ModuleWithoutBtf { module } => Self::fail(
                Code::ModuleUndescribed,
                format!(
                    "no BTF describes the module {module}, so its structs are not read"
                ),
                "this is usual for a vendor's (OFED) build; only a build with BTF gives those fields",
            )
            .about(module),
            Obstacle::ModuleTypesUnknown { module } => Self::unknown(
                Code::ModuleTypesUnknown,
                format!("the BTF of the module {module} is missing, so its layouts are not known"),
                format!("put /sys/kernel/btf/{module} beside the kernel's vmlinux"),
            )
            .about(module),
            Obstacle::TraceableUnknown => Self::unknown(
                Code::TraceableUnknown,
                "no list of traceable functions (available_filter_functions) covers the hooks",
                "give the kernel's package or boot image; or, on a machine that runs it, check as \
                 root with tracefs mounted at /sys/kernel/tracing",
            ),
            Obstacle::SymbolsUnknown => Self::unknown(
                Code::SymbolsUnknown,
                "the kernel's symbols (kallsyms) are missing, and only they show that each hook's \
                 function exists once",
                "put a copy of /proc/kallsyms beside the kernel's vmlinux, or give the kernel's \
                 packages",
            ),
            Obstacle::NotraceUnknown { function } => Self::unknown(
                Code::FunctionNotrace,
                format!(
                    "{function} is not traceable, and nothing shows whether this kernel allows a \
                     kprobe on it"
                ),
                SUPPLY_CONFIG,
            )
            .about(*function),
            Obstacle::FunctionMissing { function } => Self::fail(
                Code::FunctionMissing,
                format!("the kernel has no function {function}: it is inlined or removed"),
                USE_ANOTHER_KERNEL,
            )
            .about(*function),
            Obstacle::FunctionCloned { function, clone } => Self::fail(
                Code::FunctionSuffixed,
                format!("{function} exists only as {clone}, whose arguments may differ"),
                USE_ANOTHER_KERNEL,
            )
            .about(*function),
            Obstacle::FunctionNotrace { function } => Self::fail(
                Code::FunctionNotrace,
                format!(
                    "{function} is not traceable, and this kernel refuses kprobes on such functions"
                ),
                "use a kernel that is built with CONFIG_KPROBE_EVENTS_ON_NOTRACE",
            )
            .about(*function),
            Obstacle::FunctionAmbiguous { function, count } => Self::fail(
                Code::FunctionAmbiguous,
                format!(
                    "{count} symbols are called {function}, and a kprobe might get the wrong one"
                ),
                USE_ANOTHER_KERNEL,
            )
            .about(*function),
            Obstacle::PrototypeChanged { function, found } => Self::fail(
                Code::PrototypeChanged,
                format!("{function} does not take the arguments that kcompat reads: it is {found}"),
                USE_ANOTHER_KERNEL,
            )
            .about(*function),
            Obstacle::FieldMissing { path } => Self::fail(
                Code::FieldMissing,
                format!("the kernel has no {path}"),
                USE_ANOTHER_KERNEL,
            )
            .about(*path),
            Obstacle::FieldChanged { path, found } => Self::fail(
                Code::FieldChanged,
                format!("{path} is not of the type that kcompat reads: it is {found}"),
                USE_ANOTHER_KERNEL,
            )
            .about(*path),
            Obstacle::FieldUnreadable { path, error } => Self::fail(
                Code::FieldUnreadable,
                format!("{path} has no single offset: {error}"),
                "give the BTF that the kernel itself has in /sys/kernel/btf",
            )
            .about(*path),
            Obstacle::FexitMissing => Self::warn(
                Code::FexitMissing,
                "fexit cannot be used here, so tracing slows down every system call",
                "use a kernel with CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS, or accept the cost \
                 with --no-fexit",
            ),
            Obstacle::KprobesRuledOut => Self::fail(
                Code::KprobesRuledOut,
                "the read path needs kprobes on this kernel",
                "leave out --no-kprobes",
            ),
            Obstacle::GroupUnavailable { group, cause } => {
                let code = match **cause {
                    Obstacle::ModuleWithoutBtf { .. } => Code::ModuleUndescribed,
                    _ => Code::PartMissing,
                };
                let cause = Self::from(&**cause);
                let message = format!("{}: {}", group.impact, cause.message);
                Self {
                    subject: cause.subject,
                    ..Self::warn(code, message, cause.help)
                }
            }
            Obstacle::AttachRefused {
                target,
                group,
                is_permission_denied,
                error,
            } => {
                let clauses = [
                    is_permission_denied.then_some(PRIVILEGES_NEEDED),
                    group.map(|group| group.impact),
                    Some(error.as_str()),
                ];
                let message = Vec::from_iter(clauses.into_iter().flatten()).join(": ");
                let help = "fix what `kcompat doctor` finds on the host; if it finds nothing, \
                            report this";
                Self {
                    subject: target.clone(),
                    ..Self::fail(Code::AttachRefused, message, help)
                }
            }
        }
    }
}
