//! The plan for `ibv_read_counters`. The program is `probe-ebpf/src/program/uverbs.rs`.

use kcompat_releases::config;

use super::{
    field::{DEVICE_NUMBER, FILE_PRIVATE_DATA, Field, IB_DEVICE_NAME},
    function::Function,
    planner::{Planner, Target},
};

/// From Linux 7.2 on, the helpers that drivers call are no longer in `ib_uverbs` itself.
const MODULES: &[&str] = &["ib_uverbs", "ib_uverbs_support", "ib_core"];

const IOCTL: Function = Function {
    name: "ib_uverbs_ioctl",
    modules: MODULES,
    feature: Some(config::INFINIBAND_USER_ACCESS),
    arguments: &["pointer to struct file", "integer", "integer"],
};
const COPY_TO: Function = Function {
    name: "uverbs_copy_to",
    arguments: &[
        "pointer to struct uverbs_attr_bundle",
        "integer",
        "pointer to void",
        "integer",
    ],
    ..IOCTL
};
const MLX5_READ: Function = Function {
    name: "mlx5_ib_read_counters",
    modules: &["mlx5_ib"],
    feature: Some(config::MLX5_INFINIBAND),
    arguments: &["pointer to struct ib_counters"],
};

/// From an open file to the name that its device has during the call. It takes the module's BTF.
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
        "pointer to struct mlx5_ib_flow_counters_desc",
        8,
    ),
    Field::integer("MLX5_DESCRIPTION_COUNT", "mlx5_ib_mcounters.ncounters", 4),
];

pub fn plan(planner: &mut Planner<'_>, target: Target) {
    let module = planner.kprobe("uverbs_enter", &IOCTL);
    planner.kprobe("uverbs_values", &COPY_TO);
    system_call(planner, target);
    planner.fields(None, &DEVICE_NUMBER);

    // Without the module's BTF nothing of the module's is read, and the device number has to do.
    let types = planner.types_of(module);
    let is_known = |one: &Field| {
        one.resolve(&types).is_ok() && planner.replacing_module(module, *one).is_none()
    };
    if DEVICE_NAME.iter().all(is_known) {
        planner.fields(module, &DEVICE_NAME);
    }

    // Slots are known by their numbers, so it is no loss to warn of if mlx5's types are not at hand.
    let kernel = planner.kernel;
    let is_described = |module| MLX5_DESCRIPTIONS[0].is_in(&planner.types_of(module));
    if kernel.module("mlx5_ib").is_some() || is_described(None) {
        planner.optional("mlx5's slots get no names", |part| {
            let module = part.kprobe("uverbs_mlx5", &MLX5_READ);
            part.fields(module, &MLX5_DESCRIPTIONS);
        });
    }
}

/// Hooks the return of `ioctl`, for 32-bit programs too.
fn system_call(planner: &mut Planner<'_>, target: Target) {
    // The registers hold the command, the command of a 32-bit program, and the request.
    let (native, compat, registers) = match target {
        Target::Amd64 => (
            "__x64_sys_ioctl",
            "__ia32_compat_sys_ioctl",
            ["pt_regs.si", "pt_regs.cx", "pt_regs.dx"],
        ),
        Target::Arm64 => (
            "__arm64_sys_ioctl",
            "__arm64_compat_sys_ioctl",
            ["pt_regs.regs[1]", "pt_regs.regs[1]", "pt_regs.regs[2]"],
        ),
    };
    let [native, compat] =
        [native, compat].map(|name| Function::in_vmlinux(name, &["pointer to struct pt_regs"]));
    let mut exits = vec![("uverbs_exit", &native)];
    if planner.kernel.has_function(compat.name) {
        exits.push(("uverbs_exit32", &compat));
    }
    planner.exits(&exits);

    let globals = ["REGS_COMMAND", "REGS_COMPAT_COMMAND", "REGS_REQUEST"];
    let fields = [0, 1, 2].map(|index| Field::integer(globals[index], registers[index], 8));
    planner.fields(None, &fields);
}
