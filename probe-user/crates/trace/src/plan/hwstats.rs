//! The plan for hardware statistics. The programs are `sysfs.rs`, `hwstats.rs` and `netlink.rs` in
//! `probe-ebpf/src/program`.

use super::{
    field::{Field, IB_DEVICE_NAME},
    function::Function,
    planner::Planner,
    sysfs,
};

const DEVICE: &str = "pointer to struct ib_device";
const SKB: &str = "pointer to struct sk_buff";
const REQUEST: &str = "pointer to struct nlmsghdr";
const MESSAGE_CALL: [&str; 2] = ["pointer to struct socket", "pointer to struct msghdr"];

const SHOW: Function = Function::in_core(
    "show_hw_stats",
    &[DEVICE, "pointer to struct rdma_hw_stats"],
);
/// Up to Linux 5.13, when the program reads none of its arguments.
const OLD_SHOW: Function = Function::in_core("show_hw_stats", &[]);
const BOUND_SUM: Function =
    Function::in_core("rdma_counter_get_hwstat_value", &[DEVICE, "integer"]);
const GET: Function = Function::in_core("nldev_stat_get_doit", &[SKB, REQUEST]);
const DUMP: Function = Function::in_core(
    "nldev_stat_get_dumpit",
    &[SKB, "pointer to struct netlink_callback"],
);
const PUT: Function = Function::in_core("ib_device_put", &[DEVICE]);
const REPLY: Function = Function::in_core("rdma_nl_unicast", &["pointer to struct net", SKB]);
const ACK: Function = Function::in_vmlinux("netlink_ack", &[SKB, REQUEST, "integer"]);
const SEND: Function = Function::in_vmlinux("netlink_sendmsg", &MESSAGE_CALL);
const RECEIVE: Function = Function::in_vmlinux("netlink_recvmsg", &MESSAGE_CALL);

const LIFESPAN: [Field; 2] = [
    Field::integer("STATS_TIMESTAMP", "rdma_hw_stats.timestamp", 8),
    Field::integer("STATS_LIFESPAN", "rdma_hw_stats.lifespan", 8),
];
/// From a device to its statistics, where `show_hw_stats` is not given them.
const OLD_STATS: [Field; 4] = [
    Field::pointer("PORT_DATA_STATS", "ib_port_data.hw_stats"),
    Field::size_of("PORT_DATA_SIZE", "ib_port_data"),
    Field::pointer("IB_DEVICE_PORT_DATA", "ib_device.port_data"),
    Field::pointer("IB_DEVICE_STATS", "ib_device.hw_stats"),
];
const DEVICE_FIELDS: [Field; 2] = [
    IB_DEVICE_NAME,
    Field::integer("IB_DEVICE_INDEX", "ib_device.index", 4),
];
const NETLINK_FIELDS: [Field; 5] = [
    Field::pointer("SKB_DATA", "sk_buff.data"),
    Field::integer("SKB_LEN", "sk_buff.len", 4),
    Field::pointer("CALLBACK_REQUEST", "netlink_callback.nlh"),
    Field::inner("SOCKET_CALLBACK", "netlink_sock.cb"),
    Field::integer("SOCKET_DUMP_ERRNO", "netlink_sock.dump_done_errno", 4),
];

pub fn plan(planner: &mut Planner<'_>) {
    let is_old = OLD_STATS[0].is_in(&planner.types_of(Some("ib_core")));
    let core = planner.first_kprobe(
        "hwstats_sysfs_enter",
        if is_old { &OLD_SHOW } else { &SHOW },
    );
    sysfs::plan(planner);

    planner.first_kprobe("netlink_enter", &GET);
    planner.first_kprobe("netlink_dump_enter", &DUMP);
    planner.kprobe("netlink_device", &PUT);
    planner.kprobe("netlink_reply", &REPLY);
    planner.kprobe("netlink_result", &ACK);
    planner.fields(None, &NETLINK_FIELDS);
    planner.fields(core, &DEVICE_FIELDS);

    let exits = [
        sysfs::EXIT,
        ("netlink_sent", &SEND),
        ("netlink_received", &RECEIVE),
    ];
    planner.exits(&exits);

    planner.optional("`cached` is null for reads through sysfs", |part| {
        part.kprobe("hwstats_cached", &BOUND_SUM);
        part.fields(core, &LIFESPAN);
        part.fields(core, if is_old { &OLD_STATS } else { &[] });
    });
}
