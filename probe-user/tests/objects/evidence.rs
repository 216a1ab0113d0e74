//! Verdicts on kernels that lack some evidence: BTF, kallsyms, the config or tracefs lists.

use std::{collections::BTreeSet, fs};

use crate::common::{
    Sandbox, fixtures,
    stripped::{MANIFEST, MODULES, kernel_without, remove_lines},
};

#[test]
fn a_function_in_module_btf_is_found_without_kallsyms() {
    let sandbox = kernel_without("6.1", &[MANIFEST, "kallsyms"]);
    remove_lines(&sandbox, "k/available_filter_functions", |line| {
        line.contains('[')
    });
    let run = sandbox
        .kcompat("check hooks.o -k k --format json")
        .assert_verdicts(
            "kprobe_in_a_module: warn module-not-loaded
         fentry_in_a_module: warn module-not-loaded
         kprobe_absent: unknown function-missing
         kprobe: unknown symbols-unknown",
        );
    assert!(!run.stdout.contains("inlined"));
}

#[test]
fn a_function_that_may_be_in_a_module_without_btf_is_not_reported_as_inlined() {
    let sandbox = kernel_without("5.10", &[]);
    let run = sandbox
        .kcompat("check hooks.o -k k/vmlinux --format json")
        .assert_verdicts(
            "fentry_in_a_module: fail function-missing
         kprobe_in_a_module: unknown config-unknown function-missing",
        );
    assert!(!run.stdout.contains("inlined"));
}

#[test]
fn a_module_named_in_the_section_is_unknown_without_evidence_of_it() {
    let sandbox = kernel_without("6.1", &[MANIFEST, MODULES]);
    for list in ["k/kallsyms", "k/available_filter_functions"] {
        remove_lines(&sandbox, list, |line| line.contains('['));
    }
    sandbox
        .kcompat("check hooks.o -k k --format json")
        .assert_stdout_has("or in a module that is not loaded")
        .assert_verdicts(
            "fentry_names_its_module: unknown function-missing
             fentry_in_a_module: fail function-missing",
        );
}

#[test]
fn an_option_is_unknown_rather_than_unset_without_a_config() {
    let sandbox = kernel_without("6.1", &["config"]);
    let run = sandbox
        .kcompat("check whole-narrow_option.o -k k")
        .assert_status(3);
    let run = run.assert_stdout_has("the value of CONFIG_NR_CPUS is not known");
    assert!(!run.stdout.contains("does not set"), "{}", run.stdout);
}

#[test]
fn programs_that_need_in_kernel_btf_fail_with_external_btf() {
    let sandbox = kernel_without("6.1", &[MODULES]);
    let tree = "hub/debian/12/x86_64/6.1.0-50-amd64.btf.tar.xz";
    let mut archive = tar::Builder::new(Vec::new());
    let vmlinux = sandbox.path("k/vmlinux");
    archive
        .append_path_with_name(vmlinux, "6.1.0-50-amd64.btf")
        .unwrap();
    // kcompat detects formats by content, so the archive need not be compressed.
    sandbox.write(tree, archive.into_inner().unwrap());
    remove_lines(&sandbox, "k/config", |line| {
        line.starts_with("CONFIG_DEBUG_INFO_BTF")
    });
    for kernel in ["k", "hub"] {
        let check = |object| sandbox.kcompat(&format!("check {object} -k {kernel} --format json"));
        check("hooks.o").assert_verdicts(
            "fentry: fail config-missing
             btf: fail config-missing
             lsm: fail config-missing
             iterator: fail config-missing
             xdp_program: ok",
        );
        check("whole-typed_symbol.o").assert_verdicts("bystander: fail config-missing");
        check("features.o").assert_verdicts("atomic_add: fail config-missing");
        let verdicts = check("branches.o").verdicts();
        assert!(
            verdicts["new_state"].contains("btf-external"),
            "{verdicts:?}"
        );
    }
    sandbox
        .kcompat("check branches.o -k k --format json")
        .assert_verdicts("new_state: warn btf-external");
}

#[test]
fn without_btf_verdicts_come_from_symbols_config_and_release() {
    let sandbox = kernel_without("5.10", &[MANIFEST, MODULES, "vmlinux"]);
    let check = |what: &str| sandbox.kcompat(&format!("check {what} -k k --format json"));
    check("hooks.o").assert_verdicts(
        "kprobe: ok
         kprobe_absent: fail function-missing
         kprobe_notrace: fail function-notrace
         tracepoint: ok
         xdp_program: ok
         netfilter_program: fail program-type-missing
         lsm_absent: fail hook-missing
         fentry: unknown function-refused
         raw_gained_an_argument: unknown types-unknown",
    );
    check("whole-cgroup_storage.o").assert_verdicts("bystander: fail map-type-missing");
    check("branches.o").assert_verdicts("old_state: unknown types-unknown");
    check("--probe perf").assert_verdicts("perf: unknown types-unknown");
    remove_lines(&sandbox, "k/config", |line| {
        line.starts_with("CONFIG_DEBUG_INFO_BTF")
    });
    check("hooks.o").assert_verdicts("kprobe: ok\n fentry: fail config-missing");
    check("--probe perf").assert_verdicts("perf: fail config-missing");
}

#[test]
fn without_btf_backports_are_detected_from_symbols() {
    let sandbox = kernel_without("6.1", &[MANIFEST, MODULES, "vmlinux"]);
    remove_lines(&sandbox, "k/config", |line| line.starts_with("# Linux/"));
    fs::rename(sandbox.path("k"), sandbox.path("4.18.0-553.el8_10.x86_64")).unwrap();
    sandbox
        .kcompat("check hooks.o -k 4.18.0-553.el8_10.x86_64 --format json")
        .assert_verdicts(
            "socket_lookup: ok
             run_by_syscall: ok
             netfilter_program: fail program-type-missing",
        );
}

#[test]
fn module_functions_are_unknown_with_only_a_system_map() {
    let sandbox = kernel_without("6.1", &[MANIFEST, "available_filter_functions"]);
    remove_lines(&sandbox, "k/kallsyms", |line| line.contains('['));
    fs::rename(sandbox.path("k/kallsyms"), sandbox.path("k/System.map")).unwrap();
    sandbox
        .kcompat("check hooks.o -k k --format json")
        .assert_verdicts(
            "kprobe_in_a_module: unknown symbols-unknown
         kprobe_absent: unknown function-missing
         kprobe_forbidden: fail function-refused",
        );
    sandbox
        .kcompat("check --probe uverbs -k k --format json")
        .assert_verdicts("uverbs: unknown traceable-unknown");
}

#[test]
fn without_data_symbols_only_the_deny_lists_of_the_tables_are_known() {
    let sandbox = kernel_without("6.18", &[]);
    let is_function = |line: &str| matches!(line.split(' ').nth(1), Some("t" | "T" | "w" | "W"));
    remove_lines(&sandbox, "k/kallsyms", |line| !is_function(line));
    sandbox
        .kcompat("check hooks.o -k k --format json")
        .assert_verdicts(
            "kprobe: ok
         kprobe_forbidden: unknown function-refused
         fexit_never_returns: fail function-refused",
        );
}

#[test]
fn the_nokprobe_list_covers_every_bundled_kernel() {
    let known = include_str!("../../crates/releases/src/nokprobe.txt");
    let known: BTreeSet<_> = known.split_whitespace().collect();
    let mut seen = 0;
    for fixture in fixtures() {
        let sandbox = Sandbox::new();
        let symbols = fs::read_to_string(sandbox.unpack_file(&fixture, "k").join("kallsyms"));
        for word in symbols.unwrap().split_whitespace() {
            if let Some(name) = word.strip_prefix("_kbl_addr_") {
                assert!(known.contains(name), "add {name} to nokprobe.txt");
                seen += 1;
            }
        }
    }
    assert!(seen > 0);
}

#[test]
fn evidence_that_was_cut_or_filtered_is_an_error_and_fails_nothing() {
    for file in ["config", "kallsyms", "available_filter_functions"] {
        let sandbox = kernel_without("6.1", &[MANIFEST]);
        let path = format!("k/{file}");
        let text = String::from_utf8(sandbox.read(&path)).unwrap();
        let start: String = text.split_inclusive('\n').take(100).collect();
        fs::remove_file(sandbox.path(&path)).unwrap();
        sandbox.write(path, start);
        let run = sandbox
            .kcompat("check probe.o -k k --format json")
            .assert_status(2);
        let verdicts = run.assert_stderr_has("cut or filtered").verdicts();
        assert!(!verdicts["on_read_kprobe"].starts_with("fail"), "{file}");
    }
}
