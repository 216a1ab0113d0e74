//! The hooks and offsets for reads of perf events.

use kcompat_releases::config;
use kcompat_report::HookKind::{Fentry, Fexit};

use crate::plan::{
    argument::Argument::{Integer, Pointer, PointerTo},
    exit::SysExit,
    field::{FILE_PRIVATE_DATA, Field, FieldKind},
    function::{FILE_IO, Function, VFS_READ},
    planner::{ObjectArch, Planner},
};

const PERF_READ: Function = Function::in_vmlinux("perf_read", FILE_IO);
const SECURITY_CHECK: Function = Function {
    option: Some(config::SECURITY),
    ..Function::in_vmlinux("security_perf_event_read", &[PointerTo("perf_event")])
};
const READV: Function = Function::in_vmlinux(
    "do_iter_read",
    &[PointerTo("file"), PointerTo("iov_iter"), Pointer, Integer],
);

const EVENT: [Field; 9] = [
    FILE_PRIVATE_DATA,
    Field::integer("EVENT_ID", "perf_event.id", 8),
    Field::integer("EVENT_CPU", "perf_event.cpu", 4),
    Field::pointer("EVENT_PMU", "perf_event.pmu"),
    Field::pointer("PMU_DEVICE", "pmu.dev"),
    Field::integer("PMU_TYPE", "pmu.type", 4),
    Field::new("EVENT_ATTR", "perf_event.attr", FieldKind::Struct),
    Field::pointer("EVENT_LEADER", "perf_event.group_leader"),
    Field::new(
        "EVENT_SIBLINGS",
        "perf_event.sibling_list",
        FieldKind::Struct,
    ),
];
const READ_SIZE: Field = Field::integer("EVENT_READ_SIZE", "perf_event.read_size", 2);
const TASK_FLAGS: Field = Field::integer("TASK_FLAGS", "task_struct.flags", 4);
/// The members that lead to the reader's buffers when `perf_read` cannot be hooked.
const BUFFERS: [Field; 4] = [
    Field::pointer("FILE_OPERATIONS", "file.f_op"),
    Field::pointer("OPERATIONS_READ_ITER", "file_operations.read_iter"),
    Field::pointer("ITER_VECTOR", "iov_iter.iov"),
    Field::integer("ITER_OFFSET", "iov_iter.iov_offset", 8),
];

const SYS_EXIT: SysExit = SysExit {
    on_tracepoint: "perf_sys_exit",
    on_iterator: "perf_iterator",
};

pub fn plan(planner: &mut Planner<'_>, _: ObjectArch) {
    planner.fields(None, &EVENT);
    if planner.can_use_fexit(&[&PERF_READ]) {
        planner.trampoline("perf_fentry", Fentry, &PERF_READ);
        planner.trampoline("perf_fexit", Fexit, &PERF_READ);
        return;
    }
    planner.fields(None, &[READ_SIZE]);
    // Older kernels build all of perf as notrace, and their BTF leaves `perf_read` out.
    if !PERF_READ.is_traceable(planner.kernel) && planner.kernel.has_function(READV.name) {
        plan_around_perf_read(planner);
    } else {
        planner.entry_kprobe("perf_kprobe", &PERF_READ);
        planner.fields(None, &[TASK_FLAGS]);
        SYS_EXIT.replace_fexit(planner);
    }
}

/// Hooks the callers of `perf_read`, and the first function that it calls.
fn plan_around_perf_read(planner: &mut Planner<'_>) {
    planner.fields(None, &BUFFERS);
    if planner.can_use_fexit(&[&SECURITY_CHECK, &VFS_READ, &READV]) {
        planner.trampoline("perf_security_fentry", Fentry, &SECURITY_CHECK);
        planner.trampoline("perf_read_fentry", Fentry, &VFS_READ);
        planner.trampoline("perf_readv_fentry", Fentry, &READV);
        planner.trampoline("perf_read_fexit", Fexit, &VFS_READ);
        planner.trampoline("perf_readv_fexit", Fexit, &READV);
    } else {
        planner.entry_kprobe("perf_security_kprobe", &SECURITY_CHECK);
        planner.kprobe("perf_read_kprobe", &VFS_READ);
        planner.kprobe("perf_readv_kprobe", &READV);
        SYS_EXIT.replace_fexit(planner);
    }
}
