//! The functions and members of netlink that hwstats and ethtool share. The eBPF side is in
//! `probe-ebpf/src/program/netlink.rs`.

use crate::plan::{
    argument::Argument::{self, Integer, PointerTo},
    field::{Field, FieldKind},
    function::Function,
};

pub const SKB: Argument = PointerTo("sk_buff");
pub const REQUEST: Argument = PointerTo("nlmsghdr");
/// The arguments of a `dumpit` function.
pub const DUMP: &[Argument] = &[SKB, PointerTo("netlink_callback")];
pub const ACK: Function = Function::in_vmlinux("netlink_ack", &[SKB, REQUEST, Integer]);

pub const FIELDS: [Field; 5] = [
    Field::pointer("SKB_DATA", "sk_buff.data"),
    Field::integer("SKB_LEN", "sk_buff.len", 4),
    Field::pointer("CALLBACK_REQUEST", "netlink_callback.nlh"),
    Field::new("SOCKET_CALLBACK", "netlink_sock.cb", FieldKind::Struct),
    Field::integer("SOCKET_DUMP_ERRNO", "netlink_sock.dump_done_errno", 4),
];
