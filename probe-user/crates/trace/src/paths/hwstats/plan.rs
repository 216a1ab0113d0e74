//! The hooks and offsets for hardware statistics.

use kcompat_releases::tracing;

use crate::{
    paths::{
        netlink::{self, ACK, REQUEST, SKB},
        sysfs,
    },
    plan::{
        argument::Argument::{self, Integer, PointerTo},
        exit::{self, SysExit},
        field::{Field, FieldKind, IB_DEVICE_NAME},
        function::Function,
        hook::HookGroup,
        planner::{ObjectArch, Planner},
    },
};

const DEVICE: Argument = PointerTo("ib_device");
const SOCKET_IO: &[Argument] = &[PointerTo("socket"), PointerTo("msghdr")];

const SHOW: Function = Function::in_ib_core("show_hw_stats", &[DEVICE, PointerTo("rdma_hw_stats")]);
/// On kernels with [`OLD_STATS`], the eBPF program uses none of the arguments.
const OLD_SHOW: Function = Function::in_ib_core("show_hw_stats", &[]);
const GET_VALUE: Function =
    Function::in_ib_core("rdma_counter_get_hwstat_value", &[DEVICE, Integer]);
const GET: Function = Function::in_ib_core("nldev_stat_get_doit", &[SKB, REQUEST]);
const DUMP: Function = Function::in_ib_core("nldev_stat_get_dumpit", netlink::DUMP);
const PUT: Function = Function::in_ib_core("ib_device_put", &[DEVICE]);
const REPLY: Function = Function::in_ib_core("rdma_nl_unicast", &[PointerTo("net"), SKB]);
const SEND: Function = Function::in_vmlinux("netlink_sendmsg", SOCKET_IO);
const RECEIVE: Function = Function::in_vmlinux("netlink_recvmsg", SOCKET_IO);

const LIFESPAN: [Field; 2] = [
    Field::integer("STATS_TIMESTAMP", "rdma_hw_stats.timestamp", 8),
    Field::integer("STATS_LIFESPAN", "rdma_hw_stats.lifespan", 8),
];
/// The path from a device to its statistics, where `show_hw_stats` does not take them.
const OLD_STATS: [Field; 4] = [
    Field::pointer("PORT_DATA_STATS", tracing::PORT_HW_STATS_BEFORE_5_14),
    Field::new("PORT_DATA_SIZE", "ib_port_data", FieldKind::SizeOf),
    Field::pointer("IB_DEVICE_PORT_DATA", "ib_device.port_data"),
    Field::pointer("IB_DEVICE_STATS", "ib_device.hw_stats"),
];
const DEVICE_FIELDS: [Field; 2] = [
    IB_DEVICE_NAME,
    Field::integer("IB_DEVICE_INDEX", "ib_device.index", 4),
];

const CACHED: HookGroup = HookGroup::detail("cached", "`cached` is null for reads through sysfs");
const SYS_EXIT: SysExit = SysExit {
    on_tracepoint: "hwstats_sys_exit",
    on_iterator: "hwstats_iterator",
};

pub fn plan(planner: &mut Planner<'_>, _: ObjectArch) {
    let is_old = OLD_STATS[0].exists_in(&planner.types_of(Some("ib_core")));
    let show = if is_old { &OLD_SHOW } else { &SHOW };
    let ib_core = planner.entry_kprobe("hwstats_sysfs_enter", show);
    sysfs::plan(planner);

    planner.entry_kprobe("netlink_enter", &GET);
    planner.entry_kprobe("netlink_dump_enter", &DUMP);
    planner.kprobe("netlink_device", &PUT);
    planner.kprobe("netlink_reply", &REPLY);
    planner.kprobe("netlink_result", &ACK);
    planner.fields(None, &netlink::FIELDS);
    // Without these, the reply names the device, or user space does by its index.
    planner.fields_if_known(ib_core, &DEVICE_FIELDS);

    let exits = [
        (sysfs::EXIT_PROGRAM, &sysfs::READ),
        ("netlink_sent", &SEND),
        ("netlink_received", &RECEIVE),
    ];
    exit::fexit_or(planner, &exits, SYS_EXIT, SYS_EXIT);

    planner.optional(CACHED, |planner| {
        planner.kprobe("hwstats_cached", &GET_VALUE);
        planner.fields(ib_core, &LIFESPAN);
        if is_old {
            planner.fields(ib_core, &OLD_STATS);
        }
    });
}
