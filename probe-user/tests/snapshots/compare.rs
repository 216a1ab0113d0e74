//! `show`, `diff` and `lock`.

use crate::{
    common::Sandbox,
    inputs,
    transcript::{snapshot, snapshot_formats},
};

#[test]
fn show_types() {
    let lines = [
        "show rdma_port_counter -k bundled",
        "show rdma_hw_* -k 5.10 -k 6.1 -k 7.3",
        "show perf_event_attr -k 5.10 -k 6.18 -k s390x --all-changes",
        "show pid_type pid_t atomic_t sigval -k 6.1 -k armhf",
        "show ib_umad_file -k 5.10 -k 6.1 -k cloud",
    ];
    snapshot("show_types", &Sandbox::new(), &lines);
}

#[test]
fn show_members() {
    let lines = [
        "show rdma_counter.port task_struct.state task_struct.in_execve -k 5.10 -k 6.1",
        "show pt_regs.regs[1] -k 6.1 -k arm64",
    ];
    snapshot("show_members", &Sandbox::new(), &lines);
}

#[test]
fn show_functions_and_tracepoints() {
    let lines = [
        "show vfs_unlink perf_read finish_task_switch load_elf_phdrs ib_uverbs_ioctl -k 5.10 -k 6.1 -k 7.3",
        "show sched:sched_switch sys_enter_close -k 5.10 -k 6.1 -k 6.12-rt",
    ];
    snapshot("show_functions", &Sandbox::new(), &lines);
}

#[test]
fn show_errors() {
    let lines = [
        "show rdma_port_countr -k 6.1",
        "show file.f_inode.i_ino -k 6.1",
        "show file -k absent.btf",
    ];
    snapshot("show_errors", &Sandbox::new(), &lines);
}

#[test]
fn show_formats() {
    let line = "show rdma_port_counter vfs_unlink -k 5.10 -k 7.3";
    snapshot_formats("show", &Sandbox::new(), line, &["json", "markdown", "html"]);
}

#[test]
fn diff_names() {
    let lines = [
        "diff 6.18 7.3 rdma_port_counter",
        "diff 6.18 7.3 rdma_port_counter --depth 0",
        "diff 5.10 6.1 rdma_counter* rdma_hw_* vfs_unlink sched_switch bpf_map_type",
        "diff 6.1 6.12-amd64-generic file --all-changes",
        "diff 6.12-amd64-generic 6.12-rt rdma_port_counter",
        "diff 6.12-amd64-generic armhf rdma_counter",
        "diff 6.1 6.12-amd64-generic list_head",
    ];
    snapshot("diff_names", &Sandbox::new(), &lines);
}

/// Two real kernels differ in megabytes of text, so these are a kernel and an edited copy of it.
#[test]
fn diff_whole_kernels() {
    let sandbox = Sandbox::new();
    inputs::EditedKernel::fixture(&sandbox, "edited")
        .rename_in_btf("group_leader", "group_header")
        .rename_in_btf("rdma_port_counter", "rdma_port_counted");
    snapshot("diff_whole", &sandbox, &["diff 6.1 new=edited"]);
}

#[test]
fn diff_errors() {
    let lines = ["diff 6.1 6.12 file", "diff 5.10 6.1 rdma_port_countr"];
    snapshot("diff_errors", &Sandbox::new(), &lines);
}

#[test]
fn diff_formats() {
    let line = "diff 6.1 7.3 rdma_port_counter vfs_unlink";
    snapshot_formats("diff", &Sandbox::new(), line, &["json", "markdown", "html"]);
}

#[test]
fn lock() {
    let lines = [
        "lock rdma_port_counter pid_type vfs_unlink sched_switch file.f_inode -k 5.10 -k 6.1 -o -",
        "lock rdma_port_counter --depth 0 -k 6.1 -o -",
        "lock rdma_port_counter -k 6.1",
        "lock file -k 6.1",
        "lock rdma_port_countr -k 6.1",
    ];
    snapshot("lock", &Sandbox::new(), &lines);
}
