//! What the hwstats and mad probes share. The program is `probe-ebpf/src/program/sysfs.rs`.

use super::{
    field::{FILE_PRIVATE_DATA, Field},
    function::Function,
    planner::Planner,
};

const SEQ_STOP: Function = Function::in_vmlinux("kernfs_seq_stop", &["pointer to struct seq_file"]);
const READ: Function = Function::in_vmlinux(
    "kernfs_fop_read_iter",
    &["pointer to struct kiocb", "pointer to struct iov_iter"],
);

/// The program that completes a read, and the function whose return it goes on.
pub const EXIT: (&str, &Function) = ("sysfs_exit", &READ);

const FIELDS: [Field; 6] = [
    FILE_PRIVATE_DATA,
    Field::pointer("KIOCB_FILE", "kiocb.ki_filp"),
    Field::pointer("SEQ_FILE_BUF", "seq_file.buf"),
    Field::pointer("SEQ_FILE_PRIVATE", "seq_file.private"),
    Field::pointer("KERNFS_FILE_NODE", "kernfs_open_file.kn"),
    Field::pointer("KERNFS_NODE_NAME", "kernfs_node.name"),
];
const PARENT: Field = Field::pointer("KERNFS_NODE_PARENT", "kernfs_node.parent");
/// Its name since Linux 6.15.
const RCU_PARENT: Field = Field::pointer("KERNFS_NODE_PARENT", "kernfs_node.__parent");

/// Hooks the place where a file's text is ready.
pub fn plan(planner: &mut Planner<'_>) {
    planner.kprobe("sysfs_values", &SEQ_STOP);
    planner.fields(None, &FIELDS);
    let is_renamed = RCU_PARENT.is_in(&planner.types_of(None));
    planner.fields(None, &[if is_renamed { RCU_PARENT } else { PARENT }]);
}
