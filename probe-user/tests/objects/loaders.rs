//! Where libbpf, cilium/ebpf and aya differ. `guest/loaders.rs` has each library load the same objects.

use std::{collections::BTreeSet, fs};

use serde_json::{Value, json};

use crate::common::{
    Sandbox,
    programs::{list, list_or_empty},
    schema,
};

const LINUX_6_12: &str = "6.12-amd64-generic";

fn sandbox() -> Sandbox {
    Sandbox::with_objects("loaders").0
}

/// Returns the verdict and the codes of `program`, or the verdict of its object for `whole`.
fn summary(report: &Value, object: &str, program: &str) -> String {
    let is_whole = program == "whole";
    let entries = list(&report[if is_whole { "objects" } else { "results" }]);
    let is_wanted = |each: &&Value| {
        each["subject"] == format!("{object}.o") && (is_whole || each["program"] == program)
    };
    let Some(entry) = entries.iter().find(is_wanted) else {
        return "no result".into();
    };
    let findings = if is_whole {
        &[]
    } else {
        list_or_empty(&entry["findings"])
    };
    let codes: BTreeSet<_> = findings
        .iter()
        .map(|each| each["code"].as_str().unwrap())
        .collect();
    let words = [entry["verdict"].as_str().unwrap()]
        .into_iter()
        .chain(codes);
    Vec::from_iter(words)
        .join(" ")
        .replace("fail loader-unsupported", "refused")
}

/// Asserts lines of `OBJECT PROGRAM: LIBBPF | CILIUM | AYA`. `refused` stands for a failure with
/// the code `loader-unsupported`.
#[track_caller]
fn assert_by_loader(sandbox: &Sandbox, kernel: &str, expected: &str) {
    let rows: Vec<_> = (expected.trim().lines())
        .map(|line| {
            let (names, verdicts) = line.trim().split_once(": ").unwrap();
            (names.split_once(' ').unwrap(), verdicts)
        })
        .collect();
    let objects: BTreeSet<_> = rows
        .iter()
        .map(|((object, _), _)| format!("{object}.o"))
        .collect();
    let objects = Vec::from_iter(objects).join(" ");
    let reports = ["libbpf", "cilium", "aya"].map(|loader| {
        let line = format!("check {objects} -k {kernel} --loader {loader} --format json");
        sandbox.kcompat(&line).json()
    });
    let wrong = rows.iter().filter_map(|&((object, program), verdicts)| {
        let found = (reports
            .each_ref()
            .map(|each| summary(each, object, program)))
        .join(" | ");
        (found != verdicts).then(|| format!("{object} {program}: expected {verdicts}, got {found}"))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn sections_and_functions() {
    assert_by_loader(
        &sandbox(),
        LINUX_6_12,
        "form bystander: ok | ok | ok
         form-static_program user: refused | ok | ok
         form-static_program bystander: refused | ok | ok
         form-tc bystander: ok | ok | refused
         form-prefix user: warn section-unknown | ok | refused
         form-bss_suffix bystander: ok | refused | ok
         form-own_section bystander: refused | refused | refused
         unlicensed user: fail helper-barred | fail helper-barred | ok",
    );
    assert_by_loader(
        &sandbox(),
        "5.10",
        "form-hidden user: ok | fail feature-missing | fail feature-missing",
    );
}

#[test]
fn map_definitions() {
    assert_by_loader(
        &sandbox(),
        LINUX_6_12,
        "form-legacy_map bystander: refused | ok | ok
         form-extended_map bystander: refused | refused | ok
         form-weak_map bystander: ok | refused | ok
         form-numa_node bystander: ok | refused | ok
         form-unknown_member bystander: refused | refused | ok
         form-wide_member bystander: ok | ok | refused
         form-half_typed bystander: ok | ok | refused
         form-ring_size bystander: ok | refused | ok
         form-unsized bystander: ok | unknown loader-unsupported | unknown loader-unsupported
         form-task_storage bystander: ok | ok | refused
         form-float bystander: ok | ok | ok",
    );
    assert_by_loader(
        &sandbox(),
        "5.10",
        "form-float bystander: ok | refused | ok",
    );
}

#[test]
fn relocations() {
    assert_by_loader(
        &sandbox(),
        LINUX_6_12,
        "core-missing_size user: ok | fail type-missing | fail type-missing
         core-missing_size bystander: ok | ok | fail type-missing
         core-guarded_size user: ok | ok | fail type-missing
         core-type_matches bystander: ok | ok | refused
         core-module_type user: warn module-not-loaded | warn module-not-loaded | fail type-missing
         core-narrow_load user: ok | warn field-resized | ok
         core-wide_load user: ok | fail pointer-invalid | ok
         core-guarded_signed_load bystander: ok | ok | fail field-changed
         core-rivals user: fail relocation-invalid | fail relocation-invalid | fail relocation-invalid
         core-rivals agreeing: fail relocation-invalid | ok | fail relocation-invalid",
    );
}

#[test]
fn external_symbols() {
    assert_by_loader(
        &sandbox(),
        LINUX_6_12,
        "extern-option user: ok | ok | refused
         extern-weak_option bystander: ok | refused | refused
         extern-absent_option user: fail kconfig-missing | fail kconfig-missing | fail kconfig-missing loader-unsupported
         extern-absent_option bystander: fail kconfig-missing | ok | fail kconfig-missing loader-unsupported
         extern-char_option user: ok | refused | refused
         extern-typedef_version user: ok | refused | refused
         extern-typedef_version bystander: ok | ok | refused
         extern-cookie user: ok | refused | refused
         extern-void_symbol user: ok | ok | refused
         extern-const_symbol bystander: ok | refused | refused
         extern-absent_kfunc user: fail kfunc-missing | fail kfunc-missing | fail kfunc-missing loader-unsupported
         extern-absent_kfunc bystander: fail kfunc-missing | ok | fail kfunc-missing loader-unsupported
         extern-flavoured_kfunc user: ok | refused | refused
         extern-mismatched_kfunc user: ok | refused | refused
         extern-mismatched_kfunc bystander: ok | ok | refused",
    );
}

#[test]
fn attach_targets() {
    assert_by_loader(
        &sandbox(),
        LINUX_6_12,
        "targets plain: ok | ok | ok
         targets without_prefix: fail function-missing | ok | fail function-missing
         targets labelled: fail function-missing | unknown function-missing | unknown function-missing
         targets suffixed: fail tracepoint-missing | ok | ok
         targets without_system: fail section-unknown tracepoint-missing | ok | ok
         targets kprobe_with_module: refused module-not-loaded | refused module-not-loaded | warn module-not-loaded
         targets fentry_with_module: warn module-not-loaded | refused module-not-loaded | refused module-not-loaded
         targets fentry_in_module: warn module-not-loaded | warn module-not-loaded | refused module-not-loaded",
    );
}

#[test]
fn whole_objects() {
    assert_by_loader(
        &sandbox(),
        LINUX_6_12,
        "together whole: ok | ok | ok
         form-legacy_map whole: fail | ok | ok
         together-one_fails bystander: ok | ok | ok
         together-one_fails whole: fail | fail | warn
         together-optional_fails whole: ok | fail | fail
         together-two_types owner: ok | ok | ok
         together-two_types intruder: warn object-refused | warn object-refused | warn object-refused
         together-two_types whole: fail | fail | warn
         together-two_attach_types whole: fail | fail | warn
         together-broken_slot user: fail field-missing | fail field-missing | refused
         together-broken_slot bystander: fail field-missing | ok | refused
         together-broken_member avoid: fail field-missing | fail field-missing | refused
         together-broken_member bystander: ok | ok | refused",
    );
    assert_by_loader(
        &sandbox(),
        "5.10",
        "together-two_attach_types whole: ok | ok | ok",
    );
}

#[test]
fn an_object_that_fails_only_as_a_whole_fails_the_run_in_every_format() {
    let sandbox = sandbox();
    let check = |flags: &str| {
        let line = format!("check together-two_types.o -k 6.1 {flags}");
        sandbox.kcompat(&line).assert_status(1)
    };
    check("")
        .assert_stdout_has("together-two_types.o (libbpf)  fail")
        .assert_stdout_has("1 object fails as a whole");
    check("--format markdown").assert_stdout_has("libbpf) | (all) | fail |");
    check("--format html").assert_stdout_has("together-two_types.o (libbpf)");
    check("--format junit").assert_stdout_has(r#"failures="1""#);
    let report = check("--format json").json();
    let whole = json!([{
        "subject": "together-two_types.o", "kernel": report["kernels"][0]["label"],
        "name": "together-two_types.o", "loader": "libbpf", "verdict": "fail", "basis": "predicted",
    }]);
    assert_eq!(report["objects"], whole);
    assert_eq!(
        check("--format sarif").json()["runs"][0]["properties"]["objects"],
        whole
    );
    schema::check("check", &[report]);

    for config in [
        "skip = [{ program = 'owner', reason = 'not here' }]",
        "alternatives = [{ programs = ['intruder', 'owner'] }]",
        "accept = [{ code = 'object-refused', reason = 'they are loaded apart' }]",
    ] {
        sandbox.write("kcompat.toml", config);
        sandbox
            .kcompat("check together-two_types.o -k 6.1 --deny-warnings")
            .assert_status(0);
    }
}

#[test]
fn the_flag_outranks_the_config_and_that_the_default() {
    let sandbox = sandbox();
    sandbox.write("bpf_x86_bpfel.o", sandbox.read("form.o"));
    let rust = xtask::ebpf::samples().unwrap().join("read-format");
    sandbox.write("rust", fs::read(rust).unwrap());
    let loaders = |flags: &str| {
        let line = format!("check form.o bpf_x86_bpfel.o rust -k 6.1 --format json {flags}");
        let report = sandbox.kcompat(&line).json();
        let names = list(&report["results"])
            .iter()
            .map(|each| each["loader"].as_str().unwrap());
        Vec::from_iter(names).join(" ")
    };
    assert_eq!(loaders(""), "libbpf cilium aya");
    sandbox.write("kcompat.toml", "loader = 'cilium'");
    assert_eq!(loaders(""), "cilium cilium cilium");
    assert_eq!(loaders("--loader aya"), "aya aya aya");
}

#[test]
fn the_help_names_the_loaders_that_accept_what_this_one_refuses() {
    let sandbox = sandbox();
    for (arguments, flag) in [
        ("form-legacy_map.o", "--loader cilium or aya,"),
        ("form-extended_map.o", "--loader aya,"),
        ("form-prefix.o", "--loader cilium,"),
        ("targets.o", "--loader cilium,"),
        ("core-missing_size.o --loader cilium", "--loader libbpf,"),
        (
            "core-module_type.o --loader aya",
            "--loader libbpf or cilium,",
        ),
        ("extern-weak_option.o --loader cilium", "--loader libbpf,"),
    ] {
        let run = sandbox.kcompat(&format!("check {arguments} -k 6.1 --format json"));
        run.assert_stdout_has(flag);
    }
    let run = sandbox
        .kcompat("check form-own_section.o -k 6.1")
        .assert_status(1);
    assert!(!run.stdout.contains("--loader"), "{}", run.stdout);
}

#[test]
fn targets_come_as_a_list_by_kernel_or_not_at_all() {
    let sandbox = sandbox();
    let config = "target = [
        { program = 'labelled', attach = false },
        { program = 'without_prefix', kernels = '<6.0', attach = ['vfs_read', 'no_such_function'] },
        { program = 'without_prefix', kernels = '>=6.0', attach = ['vfs_read', 'vfs_write'] },
        { program = 'plain', kernels = '>=6.0', attach = 'no_such_function' },
        { program = 'fentry_in_module', attach = 'no_such_function' },
        { program = 'fentry_in_module', attach = false },
    ]";
    sandbox.write("kcompat.toml", config);
    for loader in ["libbpf", "cilium"] {
        sandbox
            .kcompat(&format!(
                "check targets.o -k 5.10 -k 6.1 --loader {loader} --format json"
            ))
            .assert_stdout_has("when attached to no_such_function")
            .assert_verdicts(
                "labelled: ok | ok
                 without_prefix: fail function-missing | ok
                 plain: ok | fail function-missing
                 fentry_in_module: fail function-missing | fail function-missing",
            );
    }
}

#[test]
fn a_map_that_is_left_out_is_not_created() {
    let sandbox = sandbox();
    let check = || sandbox.kcompat("check together-new_map.o -k 5.10 -k 6.1 --format json");
    check().assert_verdicts("bystander: fail map-type-missing | ok");
    sandbox.write(
        "kcompat.toml",
        "skip = [{ map = 'req*', kernels = '<6.1', reason = 'too new' }]",
    );
    check()
        .assert_stdout_has("which is left out: too new")
        .assert_verdicts(
            "bystander: ok | ok
         guarded: ok | ok
         unguarded: fail map-refused | ok",
        );
}

#[test]
fn mistakes_in_these_keys_are_errors() {
    let sandbox = sandbox();
    for (entry, error) in [
        ("loader = 'bcc'", "line 3: there is no loader bcc"),
        (
            "target = [{ program = 'bystander', attach = true }]",
            "line 3: attach takes",
        ),
        (
            "target = [{ program = 'bystander', attach = [] }]",
            "line 3: attach takes",
        ),
        (
            "skip = [{ map = 'absent', reason = 'x' }]",
            "`absent` matches no map",
        ),
        (
            "skip = [{ map = 'a', program = 'b', reason = 'x' }]",
            "separate entries",
        ),
    ] {
        sandbox.write(
            "kcompat.toml",
            format!("objects = ['form.o']\nkernels = ['6.1']\n{entry}"),
        );
        sandbox
            .kcompat("check")
            .assert_status(2)
            .assert_stderr_has(error);
    }
}

#[test]
fn btf_alone_shows_that_a_program_loads() {
    let sandbox = sandbox();
    sandbox.unpack("6.1", "kernel");
    sandbox.write("bare.btf", sandbox.read("kernel/vmlinux"));
    let check = |arguments: &str| sandbox.kcompat(&format!("check {arguments} -k bare.btf"));
    check("targets.o").assert_stdout_has("unknown (loads)");
    let outcome = |object: &str, program: &str| {
        let report = check(&format!("{object} --format json")).json();
        let result = list(&report["results"])
            .iter()
            .find(|each| each["program"] == program);
        result
            .map(|each| json!([each["verdict"], each["loads"]]))
            .unwrap()
    };
    assert_eq!(outcome("targets.o", "plain"), json!(["unknown", true]));
    assert_eq!(
        outcome("targets.o", "fentry_in_module"),
        json!(["unknown", null])
    );
    assert_eq!(
        outcome("together-one_fails.o", "broken"),
        json!(["fail", false])
    );
}

#[test]
fn global_functions_are_made_static_before_linux_5_6() {
    let sandbox = sandbox();
    // Without BTF, the release decides.
    for (release, has_finding) in [("5.4.0-1-amd64", false), ("5.10.0-1-amd64", true)] {
        let folder = format!("debian-{release}");
        sandbox.unpack("5.10", "stock");
        let config = String::from_utf8(sandbox.read("stock/config")).unwrap();
        let config = config.replacen(
            " 5.10.",
            &format!(" {}.", &release[..release.len() - 10]),
            1,
        );
        sandbox.write(format!("{folder}/config"), config);
        sandbox.write(format!("{folder}/kallsyms"), sandbox.read("stock/kallsyms"));
        let run = sandbox.kcompat(&format!("check form-global_function.o -k {folder}"));
        let run = run.assert_stdout_has("user");
        assert_eq!(
            run.stdout.contains("global functions that take"),
            has_finding,
            "{}",
            run.stdout
        );
    }
}
