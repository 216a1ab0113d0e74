//! The findings for kcompat's own probes.

use kcompat_releases::config::ConfigOption;
use kcompat_report::{
    Code, Finding,
    Verdict::{Fail, Unknown, Warn},
};

use crate::plan::Obstacle;

const OTHER_KERNEL: &str = "use another kernel, and report this one to kcompat's maintainers";

pub fn finding(obstacle: &Obstacle) -> Finding {
    let (verdict, code, message, help) = match obstacle {
        Obstacle::ArchUnsupported(arch) => (
            Fail,
            Code::ArchUnsupported,
            format!("the probe is built for amd64 and arm64, and this kernel is {arch}"),
            "trace on an amd64 or arm64 machine".to_owned(),
        ),
        Obstacle::ArchUnknown => (
            Unknown,
            Code::ArchUnknown,
            "the BTF does not show an architecture that kcompat knows".to_owned(),
            "give the kernel's whole BTF; the probe is built for amd64 and arm64".to_owned(),
        ),
        Obstacle::Excerpt => (
            Unknown,
            Code::FixturePartial,
            "the fixture has only some of the kernel's names".to_owned(),
            "import the kernel without --names".to_owned(),
        ),
        Obstacle::TypesUnknown => (
            Unknown,
            Code::TypesUnknown,
            "the probe needs the kernel's whole BTF, which is not at hand".to_owned(),
            "put a copy of /sys/kernel/btf beside the kernel's other files".to_owned(),
        ),
        Obstacle::RingBufferMissing => (
            Fail,
            Code::MapTypeMissing,
            "the kernel has no eBPF ring buffers (BPF_MAP_TYPE_RINGBUF)".to_owned(),
            "use Linux 5.8 or later".to_owned(),
        ),
        Obstacle::RingBufferUnknown => (
            Unknown,
            Code::MapTypesUnknown,
            "the BTF has no enum bpf_map_type, which would tell whether there are ring buffers".to_owned(),
            "give the kernel's whole BTF; a kernel without CONFIG_BPF_SYSCALL cannot be traced".to_owned(),
        ),
        Obstacle::FeatureMissing(ConfigOption { name: option, purpose, .. }) => (
            Fail,
            Code::ConfigMissing,
            format!("the kernel is built without {purpose} (CONFIG_{option})"),
            format!("use a kernel that is built with CONFIG_{option}"),
        ),
        Obstacle::FeatureUnknown(ConfigOption { name: option, purpose, .. }) => (
            Unknown,
            Code::ConfigUnknown,
            format!("nothing shows whether the kernel has {purpose} (CONFIG_{option})"),
            "put the kernel's config beside its vmlinux, as `config`".to_owned(),
        ),
        Obstacle::ModuleNotLoaded { module } => (
            Fail,
            Code::ModuleNotLoaded,
            format!("the module {module} is not loaded"),
            format!("run `modprobe {module}` as root"),
        ),
        Obstacle::ModuleWasNotLoaded { module } => (
            Warn,
            Code::ModuleNotLoaded,
            format!("the module {module} was not loaded when this kernel was saved, so only its BTF shows the hooks"),
            format!("run `modprobe {module}` before tracing"),
        ),
        Obstacle::ModuleUnseen { module, function } => (
            Unknown,
            Code::ModuleUnknown,
            format!("the module {module} is not among this kernel's files, and no BTF at hand shows {function}"),
            format!("give the package that has {module} too, or save the kernel again with it loaded"),
        ),
        Obstacle::TraceableUnknown => (
            Unknown,
            Code::TraceableUnknown,
            "no list of traceable functions (available_filter_functions) covers the hooks".to_owned(),
            "give the kernel's package or boot image; or, on a machine that runs it, check as root \
             with tracefs mounted at /sys/kernel/tracing"
                .to_owned(),
        ),
        Obstacle::SymbolsUnknown => (
            Unknown,
            Code::SymbolsUnknown,
            "the kernel's symbols (kallsyms) are not at hand, and only they show that each hook's function exists once".to_owned(),
            "put a copy of /proc/kallsyms beside the kernel's vmlinux, or give the kernel's packages".to_owned(),
        ),
        Obstacle::NotraceUnknown { function } => (
            Unknown,
            Code::FunctionNotrace,
            format!("{function} is not traceable, and nothing shows whether this kernel allows a kprobe on it"),
            "put the kernel's config beside its vmlinux, as `config`".to_owned(),
        ),
        Obstacle::FunctionMissing { function } => (
            Fail,
            Code::FunctionMissing,
            format!("the kernel has no function {function}: it is inlined or removed"),
            OTHER_KERNEL.to_owned(),
        ),
        Obstacle::FunctionCloned { function, clone } => (
            Fail,
            Code::FunctionSuffixed,
            format!("{function} exists only as {clone}, whose arguments may differ"),
            OTHER_KERNEL.to_owned(),
        ),
        Obstacle::FunctionNotrace { function } => (
            Fail,
            Code::FunctionNotrace,
            format!("{function} is not traceable, and this kernel refuses kprobes on such functions"),
            "use a kernel that is built with CONFIG_KPROBE_EVENTS_ON_NOTRACE".to_owned(),
        ),
        Obstacle::FunctionAmbiguous { function, count } => (
            Fail,
            Code::FunctionAmbiguous,
            format!("{count} symbols are called {function}, and a kprobe might get the wrong one"),
            OTHER_KERNEL.to_owned(),
        ),
        Obstacle::PrototypeChanged { function, found } => (
            Fail,
            Code::PrototypeChanged,
            format!("{function} does not take the arguments that the probe reads: it is {found}"),
            OTHER_KERNEL.to_owned(),
        ),
        Obstacle::FieldMissing { path } => {
            (Fail, Code::FieldMissing, format!("the kernel has no {path}"), OTHER_KERNEL.to_owned())
        }
        Obstacle::FieldChanged { path, found } => (
            Fail,
            Code::FieldChanged,
            format!("{path} is not of the type that the probe reads: it is {found}"),
            OTHER_KERNEL.to_owned(),
        ),
        Obstacle::FieldUnreadable { path, why } => (
            Fail,
            Code::FieldUnreadable,
            format!("{path} has no one offset: {why}"),
            "give the BTF that the kernel itself has in /sys/kernel/btf".to_owned(),
        ),
        Obstacle::KprobesRuledOut => (
            Fail,
            Code::KprobesRuledOut,
            "the probe needs kprobes on this kernel".to_owned(),
            "leave out --no-kprobes".to_owned(),
        ),
        Obstacle::ModuleUndescribed { module } => (
            Fail,
            Code::ModuleUndescribed,
            format!("no BTF describes the module {module}; a vendor's (OFED) build has other layouts than the kernel's own"),
            "use the kernel's own RDMA modules, or build the vendor's with BTF".to_owned(),
        ),
        Obstacle::ModuleTypesUnknown { module } => (
            Unknown,
            Code::ModuleTypesUnknown,
            format!("the BTF of the module {module} is not at hand, so its layouts are not known"),
            format!("put /sys/kernel/btf/{module} beside the kernel's vmlinux"),
        ),
        Obstacle::PartMissing { what, cause } => {
            let cause = finding(cause);
            (Warn, Code::PartMissing, format!("{what}: {}", cause.message), cause.help)
        }
        Obstacle::NoFexit => (
            Warn,
            Code::FexitMissing,
            "the probe cannot use fexit here, so every system call pays for the probe while it runs".to_owned(),
            "use a kernel with CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS, or accept the cost with --no-fexit".to_owned(),
        ),
    };
    Finding::new(verdict, code, message, help)
}
