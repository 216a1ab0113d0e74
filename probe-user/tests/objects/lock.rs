//! `lock`, and `check --lock`.

use std::fs;

use crate::common::{Sandbox, fixtures, root};

fn sandbox_with_lock(names: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .kcompat(&format!("lock {names} -k 6.12-amd64-generic"))
        .assert_status(0);
    sandbox
}

#[test]
fn a_lock_passes_on_an_equal_layout_and_reports_the_changes_of_another() {
    let sandbox = sandbox_with_lock("rdma_port_counter");
    let check = |rest: &str| sandbox.kcompat(&format!("check --lock kcompat.lock {rest}"));
    check("-k 6.12-cloud -k 6.1").assert_status(0);
    check("-k 6.18")
        .assert_status(1)
        .assert_stdout_has("mode grew 12 -> 16")
        .assert_stdout_has("added mode.bind_opcnt")
        .assert_stdout_has("kcompat.lock:");
    check("-k 7.3")
        .assert_status(1)
        .assert_stdout_has("it has 56 bytes, and the lock 64 bytes");
    check("-k 6.12-rt")
        .assert_status(1)
        .assert_stdout_has("lock.rtmutex");
    check("-k 6.12-rt --depth 0").assert_status(0);
    sandbox_with_lock("rdma_port_counter --depth 0")
        .kcompat("check --lock kcompat.lock -k 6.12-rt")
        .assert_status(0);
}

#[test]
fn every_bundled_kernel_passes_its_own_lock() {
    let sandbox = Sandbox::new();
    for fixture in fixtures() {
        let names = "task_struct sk_buff ib_device* ib_wc* pid_t vfs_read sched_switch perf_event.attr.read_format";
        sandbox.write("k.kcompat.tar.zst", fs::read(fixture).unwrap());
        sandbox
            .kcompat(&format!("lock {names} --force -k k.kcompat.tar.zst"))
            .assert_status(0);
        sandbox
            .kcompat("check --lock kcompat.lock -k k.kcompat.tar.zst")
            .assert_status(0);
    }
}

#[test]
fn a_version_1_lock_is_still_read() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "sample",
        fs::read(root().join("probe-user/tests/samples/lock-1.lock")).unwrap(),
    );
    sandbox
        .kcompat("check --lock sample -k 5.10 -k 6.1 -k 7.3 --format json")
        .assert_status(1)
        .assert_verdicts(
            "rdma_port_counter: ok | ok | fail lock-changed
         perf_event.attr: ok | ok | fail lock-changed
         vfs_unlink: ok | ok | fail lock-changed
         pid_type: ok | ok | ok",
        );
}

#[test]
fn a_version_1_lock_ignores_signedness_and_prototypes_until_rewritten() {
    let sandbox = Sandbox::new();
    let text = "version 1
        [member cpuidle_state.exit_latency_ns]
        48 8 . integer
        [member tcp_congestion_ops.cong_control]
        56 8 . pointer to function
        end";
    sandbox.write("kcompat.lock", text);
    // The member is a `u64` in 5.10, and an `s64` since.
    let on_both = "check --lock kcompat.lock -k 5.10 -k 6.1 --format json";
    sandbox
        .kcompat(on_both)
        .assert_verdicts("cpuidle_state.exit_latency_ns: ok | ok");
    let check = "check --lock kcompat.lock -k 6.1 -k 6.12-amd64-generic --format json";
    sandbox.kcompat(check).assert_verdicts(
        "cpuidle_state.exit_latency_ns: ok | ok
         tcp_congestion_ops.cong_control: ok | ok",
    );
    let names = "cpuidle_state.exit_latency_ns tcp_congestion_ops.cong_control";
    sandbox
        .kcompat(&format!("lock {names} -k 6.1"))
        .assert_status(0);
    sandbox
        .kcompat(on_both)
        .assert_verdicts("cpuidle_state.exit_latency_ns: fail lock-changed | ok");
    sandbox.kcompat(check).assert_verdicts(
        "cpuidle_state.exit_latency_ns: ok | ok
         tcp_congestion_ops.cong_control: ok | fail lock-changed",
    );
}

#[test]
fn a_version_2_lock_is_still_read() {
    let sandbox = Sandbox::new();
    let sample = root().join("probe-user/tests/samples/lock-2.lock");
    sandbox.write("sample", fs::read(sample).unwrap());
    sandbox
        .kcompat("check --lock sample -k 5.10 -k 6.1 -k 6.12-amd64-generic --format json")
        .assert_status(1)
        .assert_verdicts(
            "cpuidle_state.exit_latency_ns: fail lock-changed | ok | ok
             tcp_congestion_ops.cong_control: fail lock-changed | ok | fail lock-changed
             perf_aux_event: fail lock-missing | ok | ok
             ib_umad_packet.length: unknown lock-missing | ok | ok
             rpm_status: fail lock-changed | ok | fail lock-changed
             vfs_unlink: fail lock-changed | ok | fail lock-changed",
        );
}

#[test]
fn a_truncated_or_newer_lock_is_rejected() {
    let sandbox = sandbox_with_lock("rdma_port_counter");
    let text = String::from_utf8(sandbox.read("kcompat.lock")).unwrap();
    let check = |text: &str| {
        sandbox.write("other", text);
        sandbox.kcompat("check --lock other -k 6.12-cloud")
    };
    check(&format!("\u{feff}{}", text.replace('\n', "\r\n"))).assert_status(0);
    check(&text.replace("version 2", "version 3"))
        .assert_status(2)
        .assert_stderr_has("upgrade kcompat");
    check(&text.replace("  .hstats", " x .hstats"))
        .assert_status(2)
        .assert_stderr_has("line");
    for (end, _) in text.trim_end().match_indices('\n') {
        check(&text[..=end])
            .assert_status(2)
            .assert_stderr_has("other");
    }
}

#[test]
fn lock_never_drops_entries_or_overwrites_other_files_by_accident() {
    let sandbox = sandbox_with_lock("rdma_port_counter");
    let before = sandbox.read("kcompat.lock");
    sandbox
        .kcompat("lock file -k 6.1")
        .assert_status(2)
        .assert_stderr_has("also pins rdma_port_counter");
    sandbox
        .kcompat("lock rdma_port_countr -k 6.1")
        .assert_status(2)
        .assert_stderr_has("did you mean rdma_port_counter");
    sandbox
        .kcompat("check --lock kcompat.lock -k 6.1 -o kcompat.lock")
        .assert_status(2)
        .assert_stderr_has("is an input");
    assert_eq!(sandbox.read("kcompat.lock"), before);
    let kernel = crate::common::btf::Btf::new().bytes();
    sandbox.write("vmlinux", &kernel);
    sandbox
        .kcompat("lock file -k 6.1 --force -o vmlinux")
        .assert_status(2);
    assert_eq!(sandbox.read("vmlinux"), kernel);
}
