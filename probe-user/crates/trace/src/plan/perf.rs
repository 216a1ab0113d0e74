//! The plan for reads of perf events. The program is `probe-ebpf/src/program/perf.rs`.

use kcompat_releases::config;

use super::{
    HookKind::{Fentry, Fexit},
    field::{FILE_PRIVATE_DATA, Field},
    function::{FILE_CALL, Function, VFS_READ},
    planner::Planner,
};

const READ: Function = Function::in_vmlinux("perf_read", FILE_CALL);
const PERMIT: Function = Function {
    feature: Some(config::SECURITY),
    ..Function::in_vmlinux(
        "security_perf_event_read",
        &["pointer to struct perf_event"],
    )
};
const READV: Function = Function::in_vmlinux(
    "do_iter_read",
    &[
        "pointer to struct file",
        "pointer to struct iov_iter",
        "pointer",
        "integer",
    ],
);

const EVENT: [Field; 7] = [
    FILE_PRIVATE_DATA,
    Field::pointer("EVENT_PMU", "perf_event.pmu"),
    Field::pointer("PMU_DEVICE", "pmu.dev"),
    Field::integer("PMU_TYPE", "pmu.type", 4),
    Field::inner("EVENT_ATTR", "perf_event.attr"),
    Field::pointer("EVENT_LEADER", "perf_event.group_leader"),
    Field::inner("EVENT_SIBLINGS", "perf_event.sibling_list"),
];
const READ_SIZE: Field = Field::integer("EVENT_READ_SIZE", "perf_event.read_size", 2);
const TASK_FLAGS: Field = Field::integer("TASK_FLAGS", "task_struct.flags", 4);
/// How the buffers are found where `perf_read` cannot be hooked.
const BUFFERS: [Field; 4] = [
    Field::pointer("FILE_OPERATIONS", "file.f_op"),
    Field::pointer("OPERATIONS_READ_ITER", "file_operations.read_iter"),
    Field::pointer("ITER_VECTOR", "iov_iter.iov"),
    Field::integer("ITER_OFFSET", "iov_iter.iov_offset", 8),
];

pub fn plan(planner: &mut Planner<'_>) {
    planner.fields(None, &EVENT);
    if planner.can_use_fexit(&[&READ]) {
        planner.trampoline("perf_fentry", Fentry, &READ);
        return planner.trampoline("perf_fexit", Fexit, &READ);
    }
    planner.fields(None, &[READ_SIZE]);
    if is_notrace(planner) {
        around_perf_read(planner);
    } else {
        planner.first_kprobe("perf_kprobe", &READ);
        planner.fields(None, &[TASK_FLAGS]);
        planner.sys_exit();
    }
}

/// Older kernels build all of perf without ftrace. Their BTF then leaves `perf_read` out.
fn is_notrace(planner: &Planner<'_>) -> bool {
    !READ.is_traceable(planner.kernel) && planner.kernel.has_function(READV.name)
}

fn around_perf_read(planner: &mut Planner<'_>) {
    planner.fields(None, &BUFFERS);
    if planner.can_use_fexit(&[&PERMIT, &VFS_READ, &READV]) {
        planner.trampoline("perf_security_fentry", Fentry, &PERMIT);
        planner.trampoline("perf_read_fentry", Fentry, &VFS_READ);
        planner.trampoline("perf_readv_fentry", Fentry, &READV);
        planner.trampoline("perf_read_fexit", Fexit, &VFS_READ);
        planner.trampoline("perf_readv_fexit", Fexit, &READV);
    } else {
        planner.first_kprobe("perf_security_kprobe", &PERMIT);
        planner.kprobe("perf_read_kprobe", &VFS_READ);
        planner.kprobe("perf_readv_kprobe", &READV);
        planner.sys_exit();
    }
}
