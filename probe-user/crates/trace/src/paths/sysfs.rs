//! Reads of sysfs counter files, shared by hwstats and mad. The eBPF programs are in
//! `probe-ebpf/src/program/sysfs.rs`.

use kcompat_ebpf::SysfsFile;

use crate::{
    decode::{
        bytes::{c_string, split_pod},
        call::Input,
    },
    plan::{
        argument::Argument::PointerTo,
        field::{FILE_PRIVATE_DATA, Field},
        function::Function,
        planner::Planner,
    },
    recording::{Counter, Read, Text, Via},
};

/// The fexit program that completes a read.
pub const EXIT_PROGRAM: &str = "sysfs_exit";
/// The function that [`EXIT_PROGRAM`] attaches to.
pub const READ: Function = Function::in_vmlinux(
    "kernfs_fop_read_iter",
    &[PointerTo("kiocb"), PointerTo("iov_iter")],
);
const SEQ_STOP: Function = Function::in_vmlinux("kernfs_seq_stop", &[PointerTo("seq_file")]);

const FIELDS: [Field; 5] = [
    FILE_PRIVATE_DATA,
    Field::pointer("KIOCB_FILE", "kiocb.ki_filp"),
    Field::pointer("SEQ_FILE_BUF", "seq_file.buf"),
    Field::pointer("SEQ_FILE_PRIVATE", "seq_file.private"),
    Field::pointer("KERNFS_FILE_NODE", "kernfs_open_file.kn"),
];

/// Adds the hook that captures a file's text.
pub fn plan(planner: &mut Planner<'_>) {
    planner.kprobe("sysfs_values", &SEQ_STOP);
    planner.fields(None, &FIELDS);
    planner.kernfs_fields();
}

/// Decodes a read of one file. `counter` makes the counter from the file's name and its value.
pub fn decode(
    mut read: Read<'static>,
    input: &Input<'_>,
    counter: impl FnOnce(&str, u64) -> Counter<'static>,
) -> Option<Read<'static>> {
    let (file, _) = split_pod::<SysfsFile>(input.raw_values?)?;
    let name = c_string(&file.name);
    let value = c_string(&file.text).trim_end().parse().ok();
    let counter = counter(&name, value.unwrap_or(0));
    // After a failed read the buffer holds stale text, and a read at end of file returns none of it.
    match (input.call.result, value) {
        (0, _) => {}
        (1.., Some(_)) => read.counters.push(counter),
        _ => read.unavailable.push(counter.name),
    }
    read.port = c_string(&file.port).parse().ok();
    read.via = Some(Text::name_of(Via::Sysfs));
    read.file = Some(name.into());
    Some(read)
}
