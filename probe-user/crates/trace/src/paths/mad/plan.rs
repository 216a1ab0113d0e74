//! The hooks and offsets for PortCounters.

use kcompat_releases::config;
use kcompat_report::HookKind::Fexit;

use crate::{
    paths::sysfs,
    plan::{
        argument::Argument::{Integer, PointerTo},
        exit::SysExit,
        field::{DEVICE_NUMBER, Field, IB_DEVICE_NAME},
        function::{FILE_IO, Function, VFS_READ},
        hook::HookGroup,
        planner::{ObjectArch, Planner},
    },
};

const SHOW: Function = Function::in_ib_core("show_pma_counter", &[]);
const QUERY: Function =
    Function::in_ib_core("get_perf_mad", &[PointerTo("ib_device"), Integer, Integer]);
const RESPOND: Function = Function::in_ib_core(
    "agent_send_response",
    &[
        PointerTo("ib_mad_hdr"),
        PointerTo("ib_grh"),
        PointerTo("ib_wc"),
        PointerTo("ib_device"),
        Integer,
    ],
);
const UMAD_WRITE: Function = Function {
    name: "ib_umad_write",
    modules: &["ib_umad"],
    option: Some(config::INFINIBAND_USER_MAD),
    arguments: FILE_IO,
};
const UMAD_READ: Function = Function {
    name: "ib_umad_read",
    ..UMAD_WRITE
};
const UMAD_CLOSE: Function = Function {
    name: "ib_umad_close",
    arguments: &[PointerTo("inode"), PointerTo("file")],
    ..UMAD_WRITE
};
const VFS_WRITE: Function = Function::in_vmlinux("vfs_write", FILE_IO);

const WIRE_FIELDS: [Field; 2] = [
    IB_DEVICE_NAME,
    Field::integer("WC_SOURCE_LID", "ib_wc.slid", 4),
];

const ATTRIBUTE: HookGroup =
    HookGroup::detail("attribute", "reads through sysfs get no `attribute`");
const WIRE: HookGroup = HookGroup::detail(
    "wire",
    "requests from the wire get no `device` and no `source_lid`",
);
const UMAD: HookGroup = HookGroup::route("umad", "perfquery and other umad clients are not seen");
const SYS_EXIT: SysExit = SysExit {
    on_tracepoint: "mad_sys_exit",
    on_iterator: "mad_iterator",
};

pub fn plan(planner: &mut Planner<'_>, _: ObjectArch) {
    let ib_core = planner.entry_kprobe("mad_sysfs_enter", &SHOW);
    sysfs::plan(planner);
    planner.entry_kprobe("mad_wire", &RESPOND);
    planner.optional(WIRE, |planner| planner.fields(ib_core, &WIRE_FIELDS));
    // Resolved even without ib_umad, which may load after the globals are frozen.
    planner.fields(None, &DEVICE_NUMBER);

    let has_fexit = planner.can_use_fexit(&[&sysfs::READ, &VFS_READ, &VFS_WRITE]);
    if has_fexit {
        planner.trampoline(sysfs::EXIT_PROGRAM, Fexit, &sysfs::READ);
        SYS_EXIT.rescue_fexit(planner);
    } else {
        SYS_EXIT.replace_fexit(planner);
    }

    planner.optional(ATTRIBUTE, |planner| {
        planner.kprobe("mad_sysfs_attribute", &QUERY);
    });
    planner.optional(UMAD, |planner| {
        planner.entry_kprobe("umad_write", &UMAD_WRITE);
        planner.kprobe("umad_read", &UMAD_READ);
        planner.kprobe("umad_close", &UMAD_CLOSE);
        if has_fexit {
            planner.trampoline("umad_written", Fexit, &VFS_WRITE);
            planner.trampoline("umad_was_read", Fexit, &VFS_READ);
        }
    });
}
