//! Verdicts on reads of a tracepoint's record, with each source of its layout and with none.

use std::fs;

use crate::common::{Run, Sandbox};

/// Returns a sandbox with the bundled `series` as folder `k`, without its list of event classes.
fn without_classes(series: &str) -> Sandbox {
    let sandbox = Sandbox::with_programs();
    let folder = sandbox.unpack(series, "k");
    let manifest = ["kcompat-fixture.json", "kcompat-left-out.bin"];
    for name in manifest.into_iter().chain(["event_classes"]) {
        fs::remove_file(folder.join(name)).unwrap();
    }
    sandbox
}

/// Checks `records.o`, with `targets` overriding the events that programs attach to.
fn check(sandbox: &Sandbox, kernels: &str, targets: &[(&str, &str)]) -> Run {
    let entry = |(program, event): &(&str, &str)| {
        format!("[[target]]\nprogram = '{program}'\nattach = '{event}'\n")
    };
    let entries: String = targets.iter().map(entry).collect();
    sandbox.write("kcompat.toml", format!("version = 1\n{entries}"));
    sandbox.kcompat(&format!("check records.o --format json {kernels}"))
}

#[test]
fn an_event_named_after_its_class_needs_no_class_list() {
    check(&without_classes("6.12"), "-k 6.12-amd64-generic -k k", &[]).assert_verdicts(
        "record_field: ok | ok
         past_the_record: fail record-changed | fail record-changed
         unaligned_in_record: fail record-changed | fail record-changed
         copies_a_field: ok | ok
         copies_past_the_record: warn record-changed | warn record-changed",
    );
}

#[test]
fn the_tables_give_the_class_of_an_event_in_vmlinux() {
    let targets = [("record_field", "sched/sched_process_exit")];
    let verdicts = check(
        &without_classes("6.12"),
        "-k 6.12-amd64-generic -k k",
        &targets,
    );
    verdicts.assert_verdicts("record_field: ok | ok");
}

#[test]
fn an_unknown_class_is_unknown_unless_the_format_is_known_or_all_classes_agree() {
    let sandbox = without_classes("6.18");
    // The tables have no class for an event of a later release.
    let config = fs::read_to_string(sandbox.path("k/config")).unwrap();
    sandbox.write("k/config", config.replace(" 6.18.", " 9.18."));
    let programs = [
        "record_field",
        "copies_a_field",
        "past_the_record",
        "no_record_read",
    ];
    let targets = programs.map(|program| (program, "sched/sched_process_free"));
    check(&sandbox, "-k 6.18 -k k", &targets).assert_verdicts(
        "record_field: fail record-changed | unknown record-unknown
         copies_a_field: warn record-changed | unknown record-unknown
         past_the_record: fail record-changed | fail record-changed
         no_record_read: ok | ok",
    );

    for (fields, verdict) in [
        (
            "common:0:8 __data_loc_comm:8:4 pid:12:4 prio:16:4",
            "fail record-changed",
        ),
        ("common:0:8 comm[16]:8:16 pid:24:4 prio:28:4", "ok"),
        (
            "common:0:9 comm[16]:12:16 pid:28:4 prio:32:4",
            "warn record-changed",
        ),
    ] {
        sandbox.write(
            "k/event_formats",
            format!("sched:sched_process_free {fields}\n"),
        );
        check(&sandbox, "-k k", &targets).assert_verdicts(&format!("record_field: {verdict}"));
    }
    sandbox.write("k/event_formats", "sched:sched_process_free pid:8\n");
    check(&sandbox, "-k k", &targets)
        .assert_status(2)
        .assert_stderr_has("event_formats: line 1");
}

#[test]
fn a_syscall_record_ends_after_its_last_argument() {
    let sandbox = Sandbox::with_programs();
    let targets = [("record_field", "syscalls/sys_enter_close")];
    check(&sandbox, "-k 6.12-amd64-generic -k 7.3", &targets).assert_verdicts(
        "last_syscall_argument: ok | ok
         record_field: fail record-changed | unknown record-unknown
         syscall_result: ok | ok
         past_syscall_result: fail record-changed | fail record-changed",
    );
}
