//! The plan for `ibv_read_counters`. The program is `probe-ebpf/src/program/uverbs.rs`.

use kcompat_ebpf::DEVICE_NAME_LEN;

use super::{
    HookKind, Obstacle, Options, Plan, Wanted,
    feature::{self, Feature},
    function::{self, Function},
};
use crate::{
    btf::{Bytes, Kind, Type},
    kernel::Kernel,
    source::Arch,
};

/// By Linux 7.2, the helpers that drivers call are in a module of their own.
const MODULES: &[&str] = &["ib_uverbs", "ib_uverbs_support"];

const IOCTL: Function = Function {
    name: "ib_uverbs_ioctl",
    modules: MODULES,
    feature: feature::UVERBS,
    arguments: &["pointer to struct file", "integer", "integer"],
};
const COPY_TO: Function = Function {
    name: "uverbs_copy_to",
    modules: MODULES,
    feature: feature::UVERBS,
    arguments: &[
        "pointer to struct uverbs_attr_bundle",
        "integer",
        "pointer to void",
        "integer",
    ],
};

const FEATURES: [Feature; 4] = [
    feature::OWN_BTF,
    feature::BPF_TRACING,
    feature::KPROBES,
    feature::CGROUP_IDS,
];

const fn wanted(global: &'static str, path: &'static str, kind: &'static str, size: u64) -> Wanted {
    Wanted {
        global,
        path,
        kind,
        size: Bytes(size),
    }
}

/// From an open file to its device number, which sysfs turns into a name. All are in vmlinux.
const DEVICE_NUMBER: [Wanted; 2] = [
    wanted("FILE_INODE", "file.f_inode", "pointer to struct inode", 8),
    wanted("INODE_RDEV", "inode.i_rdev", "integer", 4),
];
/// From an open file to the name that its device has during the call. It takes the module's BTF.
const DEVICE_NAME: [Wanted; 4] = [
    wanted(
        "FILE_PRIVATE_DATA",
        "file.private_data",
        "pointer to void",
        8,
    ),
    wanted(
        "UVERBS_FILE_DEVICE",
        "ib_uverbs_file.device",
        "pointer to struct ib_uverbs_device",
        8,
    ),
    wanted(
        "UVERBS_DEVICE_IB_DEV",
        "ib_uverbs_device.ib_dev",
        "pointer to struct ib_device",
        8,
    ),
    wanted(
        "IB_DEVICE_NAME",
        "ib_device.name",
        "array of integer",
        DEVICE_NAME_LEN as u64,
    ),
];

/// How `ioctl` is entered on one architecture.
struct Syscall {
    native: &'static str,
    /// The entry of 32-bit programs.
    compat: &'static str,
    /// The registers that hold the command, the command of 32-bit programs, and the request.
    registers: [&'static str; 3],
}

impl Syscall {
    fn of(arch: Option<Arch>) -> Result<Self, Obstacle> {
        match arch {
            Some(Arch::Amd64) => Ok(Self {
                native: "__x64_sys_ioctl",
                compat: "__ia32_compat_sys_ioctl",
                registers: ["pt_regs.si", "pt_regs.cx", "pt_regs.dx"],
            }),
            Some(Arch::Arm64) => Ok(Self {
                native: "__arm64_sys_ioctl",
                compat: "__arm64_compat_sys_ioctl",
                registers: ["pt_regs.regs[1]", "pt_regs.regs[1]", "pt_regs.regs[2]"],
            }),
            Some(other) => Err(Obstacle::ArchUnsupported(other)),
            None => Err(Obstacle::ArchUnknown),
        }
    }
}

pub fn plan(plan: &mut Plan, kernel: &Kernel, options: Options) {
    let syscall = match Syscall::of(kernel.identity().arch)
        .and_then(|syscall| ring_buffers(kernel).map(|()| syscall))
    {
        Ok(syscall) => syscall,
        Err(obstacle) => return plan.note(obstacle),
    };
    for feature in FEATURES {
        match feature.is_in(kernel) {
            Some(true) => {}
            Some(false) => plan.note(Obstacle::FeatureMissing(feature)),
            None => plan.note(Obstacle::FeatureUnknown(feature)),
        }
    }

    let ioctl_module = kprobe(plan, kernel, "uverbs_enter", &IOCTL);
    kprobe(plan, kernel, "uverbs_values", &COPY_TO);
    // Last, so that each call whose return is seen was also seen to begin.
    exit_hooks(plan, kernel, &syscall, options);

    let globals = ["REGS_COMMAND", "REGS_COMPAT_COMMAND", "REGS_REQUEST"];
    let registers = globals
        .into_iter()
        .zip(syscall.registers)
        .map(|(global, path)| wanted(global, path, "integer", 8));
    for wanted in registers.chain(DEVICE_NUMBER) {
        match wanted.resolve(&[kernel.vmlinux()]) {
            Ok(offset) => plan.offsets.push(offset),
            Err(obstacle) => plan.note(obstacle),
        }
    }

    // The module's own BTF comes first, because a vendor's module has other layouts than vmlinux.
    // Without it nothing of the module's is read, and the device number has to do.
    if let Some(own) = ioctl_module.map_or(Some(kernel.vmlinux()), |module| kernel.module(module)) {
        let offsets = DEVICE_NAME
            .iter()
            .map(|wanted| wanted.resolve(&[own, kernel.vmlinux()]));
        plan.offsets
            .extend(offsets.collect::<Result<Vec<_>, _>>().unwrap_or_default());
    }
}

/// Ring buffers are the newest thing that the program needs. Vendors backport them, so the
/// kernel's own list of map types decides, not its version.
fn ring_buffers(kernel: &Kernel) -> Result<(), Obstacle> {
    let btf = kernel.vmlinux().btf;
    match btf
        .find(Kind::Enum, "bpf_map_type")
        .next()
        .map(|id| btf.get(id))
    {
        Some(Ok(Type::Enum { values, .. }))
            if values
                .iter()
                .any(|&(name, _)| name == "BPF_MAP_TYPE_RINGBUF") =>
        {
            Ok(())
        }
        Some(Ok(_)) => Err(Obstacle::RingBufferMissing),
        _ => Err(Obstacle::RingBufferUnknown),
    }
}

fn kprobe<'a>(
    plan: &mut Plan,
    kernel: &'a Kernel,
    program: &'static str,
    function: &Function,
) -> Option<&'a str> {
    let (module, obstacles) = function.locate(kernel);
    plan.hook(program, HookKind::Kprobe, function.name, module);
    // A module can be built out of tree, so a config without it matters only if it is not there.
    if !obstacles.is_empty()
        && function.feature.is_in(kernel) == Some(false)
        && module.and_then(|module| kernel.module(module)).is_none()
    {
        plan.note(Obstacle::FeatureMissing(function.feature));
    } else {
        obstacles
            .into_iter()
            .for_each(|obstacle| plan.note(obstacle));
    }
    module
}

fn exit_hooks(plan: &mut Plan, kernel: &Kernel, syscall: &Syscall, options: Options) {
    let mut exits = vec![("uverbs_exit", syscall.native)];
    if function::exists(kernel, syscall.compat) {
        exits.push(("uverbs_exit32", syscall.compat));
    }
    let has_fexit = [feature::DIRECT_CALLS, feature::TRAMPOLINES]
        .iter()
        .all(|feature| feature.is_in(kernel) == Some(true))
        && exits
            .iter()
            .all(|(_, function)| function::takes_fexit(kernel, function));

    if has_fexit && !options.no_fexit {
        for (program, function) in exits {
            plan.hook(program, HookKind::Fexit, function, None);
        }
        if kernel.traceable().is_none() {
            plan.note(Obstacle::TraceableUnknown);
        }
    } else {
        plan.hook("uverbs_sys_exit", HookKind::RawTracepoint, "sys_exit", None);
        if !options.no_fexit {
            plan.note(Obstacle::NoFexit);
        }
    }
}
