//! Removing evidence from a kernel may change a verdict to `unknown`, but to nothing else.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    process::Command,
};

use serde_json::Value;

use crate::{
    common::{
        Run, Sandbox,
        programs::{list, list_or_empty},
        stripped::{MANIFEST, MODULES, copy_without, kernel_without, remove_lines},
    },
    missing_types::module_without_btf,
};

const EVIDENCE: [&str; 6] = [
    "config",
    "kallsyms",
    "available_filter_functions",
    "available_events",
    "event_classes",
    MODULES,
];

/// Programs that depend on module types and on config options. The guests do not load these,
/// because some can only be `unknown` on a kernel whose modules have no BTF.
const MODULE_READERS: &str = r#"
#define SEC(name) __attribute__((section(name), used))
#define KERNEL __attribute__((preserve_access_index))
#define READS(name, member) SEC("raw_tp/sys_enter") int name(void *ctx) { \
    return __builtin_preserve_field_info(member, 0); }
struct task_struct { int pid; } KERNEL;
struct ib_device { char name[64]; } KERNEL;
struct ib_uverbs_file { void *device; } KERNEL;
char licence[] SEC("license") = "GPL";
READS(task_member, ((struct task_struct *)ctx)->pid)
READS(device_member, ((struct ib_device *)ctx)->name)
READS(module_member, ((struct ib_uverbs_file *)ctx)->device)
/* amd64's di and r9, which hold the first and the sixth argument. */
SEC("kprobe/ib_uverbs_ioctl") int hooks_a_module(long *ctx) { return ctx[14]; }
SEC("kprobe/vfs_read") int past_the_arguments(long *ctx) { return ctx[8]; }
SEC("kprobe.multi/ib_uverbs_ioc*") int many_in_a_module(void *ctx) { return 0; }
SEC("kprobe.multi/ib_uverbs:ib_uverbs_ioc*") int many_with_a_colon(void *ctx) { return 0; }
"#;

fn build_module_readers(sandbox: &Sandbox) -> String {
    xtask::system::require(xtask::programs::PACKAGES).unwrap();
    sandbox.write("evidence.c", MODULE_READERS);
    let mut clang = Command::new("clang-22");
    clang.args(["-O2", "-g", "-target", "bpfel", "-c", "evidence.c"]);
    Run::of(clang.current_dir(sandbox.path(""))).assert_status(0);
    "evidence.o".to_owned()
}

#[derive(Debug)]
struct Outcome {
    verdict: String,
    warnings: BTreeSet<String>,
}

/// Returns the outcome of each program and built-in read path, on the folder `whole` without
/// `omitted`.
fn outcomes(sandbox: &Sandbox, objects: &[String], omitted: &[&str]) -> BTreeMap<String, Outcome> {
    copy_without(sandbox, "k", omitted);
    let run = sandbox.kcompat(&format!(
        "check {} --builtin --probe uverbs,hwstats,mad,perf,ethtool -k k --format json",
        objects.join(" ")
    ));
    assert_ne!(run.status, 2, "without {omitted:?}: {}", run.stderr);
    fs::remove_dir_all(sandbox.path("k")).unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let outcome = |result: &Value| {
        let findings = list_or_empty(&result["findings"]).iter();
        let warnings = findings.filter(|finding| finding["verdict"] == "warn");
        let outcome = Outcome {
            verdict: text(&result["verdict"]),
            warnings: warnings.map(|finding| text(&finding["code"])).collect(),
        };
        (
            format!("{} {}", text(&result["subject"]), text(&result["program"])),
            outcome,
        )
    };
    list(&run.json()["results"]).iter().map(outcome).collect()
}

/// Removes each subset of `EVIDENCE` from the bundled `series`, and compares the verdicts with a
/// baseline that lacks only `always_omitted`. Without its manifest, the folder is read as a running
/// system whose modules are loaded, so that case needs its own baseline.
fn assert_verdicts_stay_or_become_unknown(series: &str, always_omitted: &[&'static str]) {
    let (sandbox, mut objects) = Sandbox::with_objects("bpfel");
    objects.push(build_module_readers(&sandbox));
    sandbox.unpack(series, "whole");
    let before = outcomes(&sandbox, &objects, always_omitted);
    let mut cases = Vec::new();
    for mask in 1..1 << EVIDENCE.len() {
        let chosen = (0..EVIDENCE.len()).filter(|bit| mask >> bit & 1 == 1);
        let omitted: Vec<_> = chosen.map(|bit| EVIDENCE[bit]).collect();
        // vmlinux can go only with the module BTF that extends it, and only if a config and symbols
        // remain to identify the kernel.
        let is_kernel = !omitted.contains(&"config") && !omitted.contains(&"kallsyms");
        if always_omitted.contains(&MANIFEST) && omitted.contains(&MODULES) && is_kernel {
            cases.push([always_omitted, &omitted, &["vmlinux"]].concat());
        }
        cases.push([always_omitted, &omitted].concat());
    }
    let (mut wrong, mut became_unknown) = (BTreeMap::new(), 0);
    for omitted in cases {
        let after = outcomes(&sandbox, &objects, &omitted);
        assert!(before.keys().eq(after.keys()), "without {omitted:?}");
        for ((program, old), new) in before.iter().zip(after.values()) {
            let is_unchanged = old.verdict == new.verdict
                && (old.verdict == "fail" || old.warnings == new.warnings);
            // Without either list, no module is known to be loaded, so it gets the same warning as
            // in a package.
            let gained_module_warning = (old.verdict == "ok" && new.verdict == "warn")
                && new.warnings.iter().eq(["module-not-loaded"])
                && omitted.contains(&"kallsyms")
                && omitted.contains(&"available_filter_functions");
            if new.verdict == "unknown" {
                became_unknown += usize::from(old.verdict != "unknown");
            } else if !is_unchanged && !gained_module_warning {
                let change = || format!("{program}: {old:?} became {new:?} without {omitted:?}");
                wrong.entry(program).or_insert_with(change);
            }
        }
    }
    let wrong: Vec<_> = wrong.into_values().collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(became_unknown > 0, "no evidence was taken away");
}

#[test]
fn removing_evidence_from_a_5_10_package_changes_verdicts_only_to_unknown() {
    assert_verdicts_stay_or_become_unknown("5.10", &[]);
}

#[test]
fn removing_evidence_from_a_running_5_10_changes_verdicts_only_to_unknown() {
    assert_verdicts_stay_or_become_unknown("5.10", &[MANIFEST]);
}

#[test]
fn removing_evidence_from_a_6_12_package_changes_verdicts_only_to_unknown() {
    assert_verdicts_stay_or_become_unknown("6.12", &[]);
}

#[test]
fn removing_evidence_from_a_running_6_12_changes_verdicts_only_to_unknown() {
    assert_verdicts_stay_or_become_unknown("6.12", &[MANIFEST]);
}

#[test]
fn minimised_btf_gives_verdicts_only_for_the_types_it_keeps() {
    let sandbox = kernel_without("6.1", &[MANIFEST, MODULES]);
    build_module_readers(&sandbox);
    fs::remove_file(sandbox.path("k/vmlinux")).unwrap();
    let mut bpftool = Command::new(xtask::system::program("bpftool").unwrap());
    let trim = [
        "gen",
        "min_core_btf",
        "whole/vmlinux",
        "k/vmlinux",
        "evidence.o",
    ];
    Run::of(bpftool.args(trim).current_dir(sandbox.path(""))).assert_status(0);
    let check = |what: &str| sandbox.kcompat(&format!("check {what} -k k --format json"));
    check("evidence.o").assert_verdicts(
        "task_member: ok
         hooks_a_module: unknown arch-unknown types-unknown",
    );
    check("branches.o").assert_verdicts(
        "new_state: unknown types-unknown
         old_state: unknown types-unknown",
    );
    check("--probe perf").assert_verdicts("perf: unknown arch-unknown types-unknown");
}

#[test]
fn stock_types_are_not_used_for_a_replaced_module_without_btf() {
    let sandbox = Sandbox::new();
    build_module_readers(&sandbox);
    let check = |rest: &str| sandbox.kcompat(&format!("check {rest} -k 6.1 --format json"));
    check("evidence.o").assert_verdicts(
        "task_member: ok
         device_member: ok
         module_member: warn module-not-loaded
         hooks_a_module: warn module-not-loaded",
    );
    for (module, function) in [
        ("ib_core", "ib_register_device"),
        ("ib_uverbs", "ib_uverbs_ioctl"),
    ] {
        module_without_btf(&sandbox, &format!("{module}.ko"), module, &[function]);
    }
    check("evidence.o --overlay ib_core.ko")
        .assert_stdout_has("ib_device belongs to the module ib_core, which has no BTF")
        .assert_verdicts(
            "task_member: ok
             device_member: unknown types-unknown",
        );
    let verdicts = check("evidence.o --overlay ib_uverbs.ko").verdicts();
    for program in ["module_member", "hooks_a_module"] {
        assert!(verdicts[program].starts_with("unknown"), "{verdicts:?}");
    }
    assert!(
        verdicts["hooks_a_module"].contains("types-unknown"),
        "{verdicts:?}"
    );
    let name = "ib_device.name";
    assert!(check("--probe uverbs").stdout.contains(name));
    assert!(
        !check("--probe uverbs --overlay ib_core.ko")
            .stdout
            .contains(name)
    );
}

#[test]
fn a_glob_may_match_in_a_module_that_is_not_loaded_or_was_left_out() {
    let sandbox = kernel_without("6.12", &[MANIFEST]);
    build_module_readers(&sandbox);
    for list in ["k/kallsyms", "k/available_filter_functions"] {
        remove_lines(&sandbox, list, |line| line.contains('['));
    }
    sandbox
        .kcompat("check evidence.o hooks.o -k k -k whole --format json")
        .assert_verdicts(
            "many_in_a_module: warn module-not-loaded | warn module-not-loaded
         many_with_a_colon: fail function-missing | fail function-missing
         multi_absent: fail function-missing | unknown function-missing",
        );
}
