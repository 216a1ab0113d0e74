//! Verdicts on the bundled kernels, and the text of their findings.

use std::fs;

use crate::{
    common::programs::THREE_KERNELS,
    common::{Sandbox, btf::Btf},
};

fn assert_verdicts_on_three_kernels(object: &str, expected: &str) {
    Sandbox::with_programs()
        .kcompat(&format!("check {object} {THREE_KERNELS} --format json"))
        .assert_status(1)
        .assert_verdicts(expected);
}

#[test]
fn a_missing_member_fails_only_if_its_access_is_reachable() {
    assert_verdicts_on_three_kernels(
        "branches.o",
        "old_state: ok | fail field-missing | fail field-missing
         either_state: ok | ok | ok
         by_version: ok | ok | ok
         by_wrong_version: ok | fail field-missing | ok
         by_option_that_is_off: ok | ok | ok
         by_weak_symbol: ok | ok | ok
         through_the_stack: ok | ok | ok
         through_an_argument: ok | ok | ok
         through_a_bit: fail field-missing | fail field-missing | ok
         after_a_loop: ok | ok | ok
         by_writable_global: fail field-missing | fail field-missing | fail field-missing
         late_in_a_loop: fail field-missing | fail field-missing | fail field-missing
         global_function_not_reached: fail field-missing | fail field-missing | ok
         by_global: warn global-fails | warn global-fails | warn global-fails",
    );
}

#[test]
fn attach_targets_and_their_arguments_are_checked() {
    assert_verdicts_on_three_kernels(
        "hooks.o",
        "kprobe: ok | ok | ok
         kprobe_absent: fail function-missing | fail function-missing | fail function-missing
         kprobe_suffixed: ok | fail function-suffixed | fail function-suffixed
         kprobe_notrace: fail function-notrace | ok | ok
         kprobe_ambiguous: warn function-ambiguous | fail function-ambiguous | fail function-ambiguous
         kprobe_in_a_module: warn module-not-loaded | warn module-not-loaded | warn module-not-loaded
         multi: fail attach-type-missing | fail config-missing | ok
         btf_lost_an_argument: fail argument-missing | fail argument-missing | fail argument-missing
         raw_gained_an_argument: fail argument-missing | ok | ok
         pointer_to_an_integer: fail argument-changed | ok | ok
         tracepoint_new: fail tracepoint-missing | ok | ok
         iterator_new: fail hook-missing | ok | ok
         tcx: warn attach-type-missing | warn attach-type-missing | ok
         netfilter_program: fail program-type-missing | fail program-type-missing | ok",
    );
}

#[test]
fn helpers_kfuncs_and_instructions_are_checked() {
    assert_verdicts_on_three_kernels(
        "features.o",
        "new_helper: fail helper-missing | ok | ok
         guarded_helper: ok | ok | ok
         pid_in_xdp: fail helper-barred | fail helper-barred | ok
         path_elsewhere: fail helper-barred | fail helper-barred | fail helper-barred
         kfunc: fail kfunc-missing | fail kfunc-missing | ok
         guarded_kfunc: ok | ok | ok
         atomic_add: ok | ok | ok
         atomic_in_dead_code: fail instruction-missing | ok | ok
         byte_swap: fail instruction-missing | fail instruction-missing | ok",
    );
    assert_verdicts_on_three_kernels(
        "whole-cgroup_storage.o",
        "bystander: fail map-type-missing | fail map-type-missing | ok",
    );
}

#[test]
fn a_finding_is_printed_once_with_its_source_line_a_hint_and_its_kernels() {
    let sandbox = Sandbox::with_programs();
    let run = sandbox
        .kcompat(&format!("check probe.o {THREE_KERNELS}"))
        .assert_status(1);
    let run = run
        .assert_stdout_has("fail[field-missing]  the kernel has no task_struct.state")
        .assert_stdout_has("probe.bpf.c:20:")
        .assert_stdout_has("it has `unsigned int __state`, of 4 bytes where the program has 8")
        .assert_stdout_has("on_switch of probe.o on debian-6.1.0-50-amd64, debian-6.12");
    assert_eq!(run.stdout.matches("fail[").count(), 1);
    let row = run
        .stdout
        .lines()
        .find(|line| line.contains("on_switch"))
        .unwrap();
    assert_eq!(
        row.split_whitespace().collect::<Vec<_>>(),
        ["on_switch", "ok", "fail", "fail"]
    );
    sandbox
        .kcompat("check hooks.o -k 6.1 --all")
        .assert_stdout_has("only as finish_task_switch.isra.0, whose arguments may");
}

#[test]
fn missing_evidence_is_unknown_and_never_ok() {
    let sandbox = Sandbox::with_programs();
    sandbox.unpack("5.10", "k");
    sandbox
        .kcompat("check hooks.o -k k/vmlinux --format json")
        .assert_verdicts(
            "kprobe: unknown config-unknown traceable-unknown
         kprobe_in_a_module: unknown config-unknown function-missing
         tracepoint: unknown events-unknown config-unknown",
        );
    sandbox
        .kcompat("check probe.o -k k/vmlinux")
        .assert_status(3)
        .assert_stdout_has("available_filter_functions");
    sandbox
        .kcompat("check probe.o -k k/vmlinux --allow-unknown")
        .assert_status(0);
    sandbox.write("tiny.btf", Btf::new().bytes());
    let verdicts = sandbox
        .kcompat("check hooks.o -k tiny.btf --format json")
        .verdicts();
    assert!(
        verdicts.values().all(|verdict| !verdict.starts_with("ok")),
        "{verdicts:?}"
    );
}

#[test]
fn an_llvm_suffixed_symbol_is_reported_with_its_module() {
    let sandbox = Sandbox::with_programs();
    let symbols = sandbox.unpack("6.1", "k").join("kallsyms");
    fs::write(
        &symbols,
        fs::read_to_string(&symbols).unwrap() + "0 t no_such_function.llvm.343\t[nfs]\n",
    )
    .unwrap();
    sandbox
        .kcompat("check hooks.o -k k")
        .assert_stdout_has("only as no_such_function.llvm.343 in the module nfs");
}

#[test]
fn verdicts_do_not_depend_on_the_number_of_kernels() {
    let sandbox = Sandbox::with_programs();
    let labels: String = (0..50)
        .map(|index| format!(" -k k{index}={}", ["5.10", "6.1"][index % 2]))
        .collect();
    let many = sandbox
        .kcompat(&format!("check probe.o --format json {labels}"))
        .assert_status(1)
        .verdicts();
    assert_eq!(
        many["on_switch"],
        ["ok | fail field-missing"; 25].join(" | ")
    );
}
