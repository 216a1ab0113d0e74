//! Tests who a reset or a read is blamed on, and who may learn of it.

use serde_json::{Value, json};

use crate::{
    common::programs::list,
    lab::{self, GuestRun, Recording, fields},
};

const POD: &str = "0d5c3f1e-7a42-4b8e-9c11-5f2a6e8d9b30";

pub fn run(test: &str) {
    let guest = GuestRun::of_script("callers", &lab::guest(test));
    for tracer in ["host", "contained"] {
        let recording = guest.lossless(tracer);
        assert_resets(&guest, &recording.of_type("reset"));
        assert_readers(&recording);
    }
    assert_report(&guest);
    assert_privacy(&guest);

    assert_eq!(
        fields(&guest.lossless("only").events(|_| true), "type"),
        json!(vec![["reset"]; 4])
    );
    assert_eq!(
        guest
            .metrics("only")
            .values("kcompat_reads_total", "")
            .iter()
            .sum::<f64>(),
        22.0
    );
}

fn assert_resets(guest: &GuestRun, resets: &[Value]) {
    assert_eq!(
        fields(resets, "pid ppid uid"),
        fields(&guest.calls("resets"), "pid ppid uid")
    );
    assert_eq!(
        fields(resets, "comm parent_comm"),
        json!(vec![["perfquery", "launcher"]; 4])
    );

    let container = "ab".repeat(32);
    let scope = format!("cri-containerd-{container}.scope");
    let pod = format!(
        "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod{}.slice/{scope}",
        POD.replace('-', "_")
    );
    assert_eq!(
        fields(resets, "cgroup unit container_id pod_uid job_id"),
        json!([
            [
                "/system.slice/slurmstepd.scope/job_42/step_0/user/task_0",
                "slurmstepd.scope",
                null,
                null,
                "42"
            ],
            [pod, scope, container, POD, null],
            [
                "/user.slice/user-0.slice/session-3.scope",
                "session-3.scope",
                null,
                null,
                null
            ],
            ["/slurm/uid_1003/job_43/step_batch", null, null, null, "43"],
        ])
    );

    let words = |first| {
        Vec::from_iter(
            [first]
                .into_iter()
                .chain("-C kctest0 -P 1 -t 5000 -R 2001 1 0x10000".split(' ')),
        )
    };
    assert_eq!(
        fields(resets, "cmdline cmdline_truncated"),
        json!([
            [words("perfquery"), null],
            [words("a secret"), null],
            [["x".repeat(4096)], true],
            [words("perfquery"), null]
        ])
    );
}

/// One process read 22 times, and is described once for each state that it was in.
fn assert_readers(recording: &Recording) {
    let reads = recording.events(|event| event["via"] == "sysfs");
    let mut processes = recording.of_type("process");
    processes.retain(|process| process["pid"] == reads[0]["pid"]);
    assert_eq!(
        fields(&processes, "process_comm uid unit"),
        json!([
            ["callers.sh", 0, "first.service"],
            ["callers.sh", 0, "second.service"],
            ["cat", 1004, "second.service"]
        ])
    );
    let expected = [0; 20]
        .into_iter()
        .chain([1, 2])
        .map(|index| &processes[index]);
    assert_eq!(fields(&reads, "process_id"), fields(expected, "process_id"));
    assert!(reads.iter().all(|read| read.get("cmdline").is_none()));
}

fn assert_report(guest: &GuestRun) {
    let report = guest.report("host.jsonl", "json").assert_status(0).json();
    let events = list(&report["reset_events"]);
    assert_eq!(fields(events, "owner"), json!(vec![["kctest1/1"]; 4]));
    let caller = "time_ns pid uid ppid parent_comm cmdline cgroup cleared";
    assert_eq!(
        fields(events, caller),
        fields(&guest.recording("host").of_type("reset"), caller)
    );
    assert_eq!(
        fields(
            list(&report["readers"])
                .iter()
                .filter(|reader| reader["probe"] == "mad"),
            "caller unit calls"
        ),
        json!([
            ["callers.sh", "first.service", 20],
            ["callers.sh", "second.service", 1],
            ["cat", "second.service", 1]
        ])
    );
    let (text, log) = (
        guest.report("host.jsonl", "text").stdout,
        guest.run("host").stderr,
    );
    for part in [
        "job 42",
        &format!("pod {POD}"),
        "session-3.scope",
        "job 43",
        "\"a secret\" -C kctest0",
    ] {
        assert!(
            text.contains(part) && log.contains(part),
            "{part}: {text}{log}"
        );
    }
}

fn assert_privacy(guest: &GuestRun) {
    assert_eq!(guest.text("mode.txt"), "600\n");
    let (metrics, with_perf) = (guest.metrics("host"), guest.metrics("contained"));
    for caller in [
        "uid=1001 job_id=42",
        &format!("uid=1002 pod_uid={POD}"),
        "uid=0 unit=session-3.scope",
    ] {
        assert_eq!(
            metrics.values("kcompat_resets_total", caller),
            [1.0],
            "{caller}"
        );
    }
    assert!(!metrics.0.contains("secret") && !with_perf.0.contains("secret"));
    assert_eq!(
        [metrics, with_perf].map(|scrape| scrape.values("kcompat_last_value", "probe=perf").len()),
        [0, 1]
    );
}
