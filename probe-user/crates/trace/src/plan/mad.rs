//! The plan for PortCounters. The programs are `sysfs.rs`, `umad.rs` and `wire.rs` in
//! `probe-ebpf/src/program`.

use kcompat_releases::config;

use super::{
    HookKind,
    field::{DEVICE_NUMBER, Field, IB_DEVICE_NAME},
    function::{FILE_CALL, Function, VFS_READ},
    planner::Planner,
    sysfs,
};

const DEVICE: &str = "pointer to struct ib_device";

const SHOW: Function = Function::in_core("show_pma_counter", &[]);
const QUERY: Function = Function::in_core("get_perf_mad", &[DEVICE, "integer", "integer"]);
const RESPOND: Function = Function::in_core(
    "agent_send_response",
    &[
        "pointer to struct ib_mad_hdr",
        "pointer to struct ib_grh",
        "pointer to struct ib_wc",
        DEVICE,
        "integer",
    ],
);
const WRITE: Function = Function {
    name: "ib_umad_write",
    modules: &["ib_umad"],
    feature: Some(config::INFINIBAND_USER_MAD),
    arguments: FILE_CALL,
};
const READ: Function = Function {
    name: "ib_umad_read",
    ..WRITE
};
const CLOSE: Function = Function {
    name: "ib_umad_close",
    arguments: &["pointer to struct inode", "pointer to struct file"],
    ..WRITE
};
const VFS_WRITE: Function = Function::in_vmlinux("vfs_write", FILE_CALL);

const WIRE_FIELDS: [Field; 2] = [
    IB_DEVICE_NAME,
    Field::integer("WC_SOURCE_LID", "ib_wc.slid", 4),
];

pub fn plan(planner: &mut Planner<'_>) {
    let core = planner.first_kprobe("mad_sysfs_enter", &SHOW);
    sysfs::plan(planner);
    planner.first_kprobe("mad_wire", &RESPOND);
    planner.fields(core, &WIRE_FIELDS);
    // Given whether or not ib_umad is there, since it may load later.
    planner.fields(None, &DEVICE_NUMBER);

    let has_fexit = planner.can_use_fexit(&[sysfs::EXIT.1, &VFS_READ, &VFS_WRITE]);
    if has_fexit {
        planner.trampoline(sysfs::EXIT.0, HookKind::Fexit, sysfs::EXIT.1);
        planner.rescue();
    } else {
        planner.sys_exit();
    }

    planner.optional("reads through sysfs get no `attribute`", |part| {
        part.kprobe("mad_sysfs_attribute", &QUERY);
    });
    planner.optional("perfquery and other umad clients are not seen", |part| {
        part.first_kprobe("umad_write", &WRITE);
        part.kprobe("umad_read", &READ);
        part.kprobe("umad_close", &CLOSE);
        if has_fexit {
            part.trampoline("umad_written", HookKind::Fexit, &VFS_WRITE);
            part.trampoline("umad_was_read", HookKind::Fexit, &VFS_READ);
        }
    });
}
