//! The hooks and offsets for a network interface's statistics.

use kcompat_releases::tracing;
use kcompat_report::HookKind::Fexit;

use crate::{
    paths::netlink::{self, ACK, SKB},
    plan::{
        argument::Argument::{PointerTo, VoidPointer},
        exit::SysExit,
        field::Field,
        function::Function,
        hook::HookGroup,
        planner::{ObjectArch, Planner},
        support,
    },
};

const IOCTL: Function = Function::in_vmlinux(
    "dev_ethtool",
    &[PointerTo("net"), PointerTo("ifreq"), VoidPointer],
);
/// Up to Linux 5.14, the reader's buffer is only in the `ifreq`.
const OLD_IOCTL: Function =
    Function::in_vmlinux("dev_ethtool", &[PointerTo("net"), PointerTo("ifreq")]);
const GET: Function = Function::in_vmlinux("ethnl_default_doit", &[SKB, PointerTo("genl_info")]);
const DUMP: Function = Function::in_vmlinux("ethnl_default_dumpit", netlink::DUMP);
const REPLY: Function = Function::in_vmlinux("netlink_unicast", &[PointerTo("sock"), SKB]);

const NAMESPACE: Field = Field::integer("NET_INODE", "net.ns.inum", 4);
const REQUEST_FIELDS: [Field; 3] = [
    Field::pointer("GENL_INFO_REQUEST", "genl_info.nlhdr"),
    Field::pointer("SKB_SOCKET", "sk_buff.sk"),
    Field::pointer("SOCKET_NET", "sock_common.skc_net.net"),
];

const NETLINK: HookGroup = HookGroup::route("netlink", "`ethtool -S --groups` is not seen");
const SYS_EXIT: SysExit = SysExit {
    on_tracepoint: "ethtool_sys_exit",
    on_iterator: "ethtool_iterator",
};

pub fn plan(planner: &mut Planner<'_>, _: ObjectArch) {
    let (ioctl, enter, exit) = match IOCTL.argument_count(planner.kernel) {
        Some(2) => (&OLD_IOCTL, "ethtool_enter_old", "ethtool_exit_old"),
        _ => (&IOCTL, "ethtool_enter", "ethtool_exit"),
    };
    planner.entry_kprobe(enter, ioctl);
    planner.fields(None, &[NAMESPACE]);

    let has_netlink = support::has_struct(planner.kernel, tracing::ETHTOOL_STANDARD_STATS);
    let functions: &[_] = if has_netlink {
        &[ioctl, &GET, &DUMP]
    } else {
        &[ioctl]
    };
    // fexit finds the result after the last argument.
    let is_as_declared = |function: &&Function| {
        function.argument_count(planner.kernel) == Some(function.arguments.len())
    };
    let has_fexit = planner.can_use_fexit(functions) && functions.iter().all(is_as_declared);
    if has_fexit {
        planner.trampoline(exit, Fexit, ioctl);
    } else {
        SYS_EXIT.replace_fexit(planner);
    }
    if has_netlink {
        planner.optional(NETLINK, |planner| plan_netlink(planner, has_fexit));
    }
}

fn plan_netlink(planner: &mut Planner<'_>, has_fexit: bool) {
    planner.entry_kprobe("ethtool_request", &GET);
    planner.entry_kprobe("ethtool_dump", &DUMP);
    planner.kprobe("ethtool_reply", &REPLY);
    planner.fields(None, &netlink::FIELDS);
    planner.fields(None, &REQUEST_FIELDS);
    if has_fexit {
        planner.trampoline("ethtool_answered", Fexit, &GET);
        planner.trampoline("ethtool_dumped", Fexit, &DUMP);
    } else {
        planner.kprobe("ethtool_ack", &ACK);
    }
}
