//! The verifier's type rules. `guest/loads.rs` holds the same programs against real kernels.

use serde_json::Value;

use crate::common::{
    Run, Sandbox,
    programs::{THREE_KERNELS, list},
};

fn check(kernels: &str) -> Run {
    let line = format!("check pointers.o {kernels} -k 7.3 --format json");
    Sandbox::with_programs().kcompat(&line).assert_status(1)
}

#[test]
fn a_mistake_fails_on_every_kernel_and_its_repair_passes() {
    let rows = [
        ("unchecked_lookup", "fail null-unchecked"),
        ("checked_lookup", "ok"),
        ("unbounded_index", "fail out-of-bounds"),
        ("index_one_too_far", "fail out-of-bounds"),
        ("bounded_index", "ok"),
        ("late_in_a_loop", "fail out-of-bounds"),
        ("copy_too_long", "fail out-of-bounds"),
        ("number_as_key", "fail call-invalid"),
        ("wrong_map", "fail call-invalid"),
        ("short_packet", "fail out-of-bounds"),
        ("checked_packet", "ok"),
        ("moved_packet", "fail pointer-invalid"),
        ("read_only_member", "fail pointer-invalid"),
        ("leaked_record", "fail reference-invalid"),
        ("submitted_record", "ok"),
        ("used_after_submit", "fail pointer-invalid"),
        ("lock_not_released", "fail reference-invalid"),
        ("helper_under_lock", "fail call-invalid"),
        ("lock_released", "ok"),
        ("deep_stack", "fail stack-too-deep"),
        ("endless", "fail verifier-refused"),
    ];
    let rows = rows.map(|(program, verdict)| format!("{program}: {}", [verdict; 4].join(" | ")));
    check(THREE_KERNELS).assert_verdicts(&rows.join("\n"));
}

#[test]
fn each_kernel_is_judged_by_its_own_rules() {
    check(THREE_KERNELS).assert_verdicts(
        "constant_key: fail null-unchecked | fail null-unchecked | fail null-unchecked | ok
         unchecked_member: warn lsm-inactive | ok | fail null-unchecked | fail null-unchecked
         size_not_zero: fail call-invalid | fail call-invalid | ok | ok
         unwritten_key: fail verifier-refused | fail verifier-refused | ok | ok
         new_member: fail field-missing | ok | ok | ok
         leaked_task: fail kfunc-missing | fail kfunc-missing | fail reference-invalid | fail reference-invalid
         result_with_a_flag: fail result-invalid | ok | ok | ok
         positive_result: warn lsm-inactive | ok | fail result-invalid | fail result-invalid
         task_under_rcu: fail kfunc-missing | fail kfunc-missing | ok | ok
         repeated_callback: fail feature-missing helper-missing | ok | fail out-of-bounds | fail out-of-bounds
         global_function: fail feature-missing | fail null-unchecked | fail null-unchecked | fail null-unchecked",
    );
}

#[test]
fn a_missing_null_check_is_shown_at_its_line() {
    let report = check("").json();
    let is_wanted = |result: &&Value| result["program"] == "unchecked_lookup";
    let finding = &list(&report["results"]).iter().find(is_wanted).unwrap()["findings"][0];
    assert_eq!(finding["subject"], "rows");
    assert_eq!(
        finding["message"],
        "it uses a pointer to a value of the map rows, which may be null"
    );
    let line = finding["location"]["text"].as_str().unwrap();
    assert!(line.contains("return row->bytes[0]"), "{line}");
}

#[test]
fn a_kernel_after_the_tables_leaves_rules_that_move_unknown() {
    let sandbox = Sandbox::with_programs();
    sandbox.unpack("7.3", "k");
    sandbox.write("9.1.0-1-amd64.btf", sandbox.read("k/vmlinux"));
    sandbox
        .kcompat("check pointers.o -k 9.1.0-1-amd64.btf --format json")
        .assert_verdicts(
            "checked_packet: ok
             short_packet: unknown out-of-bounds",
        );
}
