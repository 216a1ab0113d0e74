//! The hooks and offsets for `ibv_read_counters`.

use kcompat_releases::{config, tracing};

use crate::plan::{
    argument::Argument::{Integer, PointerTo, VoidPointer},
    exit::{self, SysExit},
    field::{DEVICE_NUMBER, FILE_PRIVATE_DATA, Field, FieldKind, IB_DEVICE_NAME},
    function::Function,
    hook::HookGroup,
    planner::{ObjectArch, Planner},
};

const IOCTL: Function = Function {
    name: "ib_uverbs_ioctl",
    modules: tracing::UVERBS_MODULES,
    option: Some(config::INFINIBAND_USER_ACCESS),
    arguments: &[PointerTo("file"), Integer, Integer],
};
const COPY_TO: Function = Function {
    name: "uverbs_copy_to",
    arguments: &[
        PointerTo("uverbs_attr_bundle"),
        Integer,
        VoidPointer,
        Integer,
    ],
    ..IOCTL
};
const MLX5_READ: Function = Function {
    name: "mlx5_ib_read_counters",
    modules: &["mlx5_ib"],
    option: Some(config::MLX5_INFINIBAND),
    arguments: &[PointerTo("ib_counters")],
};

/// The path from an open file to its device's current name. It needs the module's BTF.
const DEVICE_NAME: [Field; 4] = [
    FILE_PRIVATE_DATA,
    Field::pointer("UVERBS_FILE_DEVICE", "ib_uverbs_file.device"),
    Field::pointer("UVERBS_DEVICE_IB_DEV", "ib_uverbs_device.ib_dev"),
    IB_DEVICE_NAME,
];
const MLX5_DESCRIPTIONS: [Field; 2] = [
    Field::new(
        "MLX5_DESCRIPTIONS",
        "mlx5_ib_mcounters.counters_data",
        FieldKind::PointerTo("mlx5_ib_flow_counters_desc"),
    ),
    Field::integer("MLX5_DESCRIPTION_COUNT", "mlx5_ib_mcounters.ncounters", 4),
];

const MLX5_PROGRAM: &str = "uverbs_mlx5";
const MLX5_NAMES: HookGroup = HookGroup::detail("mlx5", "mlx5's slots get no names");
const SYS_EXIT: SysExit = SysExit {
    on_tracepoint: "uverbs_sys_exit",
    on_iterator: "uverbs_iterator",
};
const RESCUE: SysExit = SysExit {
    on_tracepoint: "uverbs_rescue",
    on_iterator: "uverbs_rescue_iterator",
};

pub fn plan(planner: &mut Planner<'_>, arch: ObjectArch) {
    let module = planner.kprobe("uverbs_enter", &IOCTL);
    planner.kprobe("uverbs_values", &COPY_TO);
    plan_ioctl_return(planner, arch);
    planner.fields(None, &DEVICE_NUMBER);

    // Without the module's BTF, user space names the device from its number.
    planner.fields_if_known(module, &DEVICE_NAME);

    // On a kernel whose modules never have BTF, missing mlx5 types are not worth a warning.
    if planner.kernel.module("mlx5_ib").is_some()
        || planner.kernel.foreign_modules().contains(&"mlx5_ib")
        || MLX5_DESCRIPTIONS[0].exists_in(&planner.types_of(None))
    {
        planner.optional(MLX5_NAMES, |planner| {
            let module = planner.kprobe(MLX5_PROGRAM, &MLX5_READ);
            planner.fields(module, &MLX5_DESCRIPTIONS);
        });
    } else {
        planner.spare(MLX5_PROGRAM);
    }
}

/// Hooks the return of `ioctl`, for 32-bit programs too.
fn plan_ioctl_return(planner: &mut Planner<'_>, arch: ObjectArch) {
    let (native, compat, [command, compat_command, request]) = match arch {
        ObjectArch::Amd64 => (
            "__x64_sys_ioctl",
            "__ia32_compat_sys_ioctl",
            ["pt_regs.si", "pt_regs.cx", "pt_regs.dx"],
        ),
        ObjectArch::Arm64 => (
            "__arm64_sys_ioctl",
            "__arm64_compat_sys_ioctl",
            ["pt_regs.regs[1]", "pt_regs.regs[1]", "pt_regs.regs[2]"],
        ),
    };
    let [native, compat] =
        [native, compat].map(|name| Function::in_vmlinux(name, &[PointerTo("pt_regs")]));
    let mut exits = vec![("uverbs_exit", &native)];
    if planner.kernel.has_function(compat.name) {
        exits.push(("uverbs_exit32", &compat));
    }
    exit::fexit_or(planner, &exits, RESCUE, SYS_EXIT);

    let registers = [
        Field::integer("REGS_COMMAND", command, 8),
        Field::integer("REGS_COMPAT_COMMAND", compat_command, 8),
        Field::integer("REGS_REQUEST", request, 8),
    ];
    planner.fields(None, &registers);
}
