//! The members with which `probe-ebpf/src/program/caller.rs` describes a call's process.

use kcompat_ebpf::COMM_LEN;

use super::{
    field::{Field, FieldKind},
    hook::HookGroup,
};

pub const GROUP: HookGroup = HookGroup::detail(
    "caller",
    "calls get no user, parent, command line or cgroup",
);

pub const FIELDS: [Field; 17] = [
    Field::integer("TASK_START_TIME", "task_struct.start_time", 8),
    Field::integer("TASK_EXEC_ID", "task_struct.self_exec_id", 8),
    Field::pointer("TASK_PARENT", "task_struct.real_parent"),
    Field::pointer("TASK_LEADER", "task_struct.group_leader"),
    Field::integer("TASK_TGID", "task_struct.tgid", 4),
    Field::new(
        "TASK_COMM",
        "task_struct.comm",
        FieldKind::String(COMM_LEN as u64),
    ),
    Field::pointer("TASK_MM", "task_struct.mm"),
    Field::pointer("TASK_CGROUPS", "task_struct.cgroups"),
    Field::integer("MM_ARG_START", "mm_struct.arg_start", 8),
    Field::integer("MM_ARG_END", "mm_struct.arg_end", 8),
    Field::pointer("CSS_SET_DEFAULT", "css_set.dfl_cgrp"),
    Field::pointer("CSS_SET_STATES", "css_set.subsys[0]"),
    Field::pointer("CSS_CGROUP", "cgroup_subsys_state.cgroup"),
    Field::pointer("CSS_CONTROLLER", "cgroup_subsys_state.ss"),
    Field::integer("CONTROLLER_ID", "cgroup_subsys.id", 4),
    Field::integer("CGROUP_LEVEL", "cgroup.level", 4),
    Field::pointer("CGROUP_NODE", "cgroup.kn"),
];
