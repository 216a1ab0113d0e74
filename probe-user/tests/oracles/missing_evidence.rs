//! Taking evidence away from a kernel changes a verdict only to `unknown`.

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

/// Programs that depend on modules' types and on options. They are not among those that the guests
/// load, as some have no verdict but `unknown` on a kernel whose modules have no BTF.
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
    Run::of(clang.current_dir(sandbox.path(""))).exits(0);
    "evidence.o".to_owned()
}

#[derive(Debug)]
struct Outcome {
    verdict: String,
    warnings: BTreeSet<String>,
}

/// The outcome of each program and builtin probe, on the folder `whole` less `gone`.
fn outcomes(sandbox: &Sandbox, objects: &[String], gone: &[&str]) -> BTreeMap<String, Outcome> {
    copy_without(sandbox, "k", gone);
    let run = sandbox.kcompat(&format!(
        "check {} --builtin --probe uverbs,hwstats,mad,perf -k k --format json",
        objects.join(" ")
    ));
    assert_ne!(run.status, 2, "without {gone:?}: {}", run.stderr);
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

/// Takes each combination of the evidence from the bundled `series`. Without its manifest, a
/// folder of these files is a running system whose modules are loaded, so the verdicts to keep are
/// those on the folder less `always_gone`.
fn verdicts_stay_or_become_unknown(series: &str, always_gone: &[&'static str]) {
    let (sandbox, mut objects) = Sandbox::with_objects("bpfel");
    objects.push(build_module_readers(&sandbox));
    sandbox.unpack(series, "whole");
    let before = outcomes(&sandbox, &objects, always_gone);
    let mut cases = Vec::new();
    for mask in 1..1 << EVIDENCE.len() {
        let chosen = (0..EVIDENCE.len()).filter(|bit| mask >> bit & 1 == 1);
        let gone: Vec<_> = chosen.map(|bit| EVIDENCE[bit]).collect();
        // A module's BTF builds on vmlinux's, and a config and symbols make a kernel without either.
        let is_kernel = !gone.contains(&"config") && !gone.contains(&"kallsyms");
        if always_gone.contains(&MANIFEST) && gone.contains(&MODULES) && is_kernel {
            cases.push([always_gone, &gone, &["vmlinux"]].concat());
        }
        cases.push([always_gone, &gone].concat());
    }
    let (mut wrong, mut became_unknown) = (BTreeMap::new(), 0);
    for gone in cases {
        let after = outcomes(&sandbox, &objects, &gone);
        assert!(before.keys().eq(after.keys()), "without {gone:?}");
        for ((program, old), new) in before.iter().zip(after.values()) {
            let is_kept = old.verdict == new.verdict
                && (old.verdict == "fail" || old.warnings == new.warnings);
            // Without either list nothing shows a module to be loaded, so it gets a package's warning.
            let is_reminded = (old.verdict == "ok" && new.verdict == "warn")
                && new.warnings.iter().eq(["module-not-loaded"])
                && gone.contains(&"kallsyms")
                && gone.contains(&"available_filter_functions");
            if new.verdict == "unknown" {
                became_unknown += usize::from(old.verdict != "unknown");
            } else if !is_kept && !is_reminded {
                let change = || format!("{program}: {old:?} became {new:?} without {gone:?}");
                wrong.entry(program).or_insert_with(change);
            }
        }
    }
    let wrong: Vec<_> = wrong.into_values().collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(became_unknown > 0, "no evidence was taken away");
}

#[test]
fn less_of_a_package_of_5_10_changes_verdicts_only_to_unknown() {
    verdicts_stay_or_become_unknown("5.10", &[]);
}

#[test]
fn less_of_a_running_5_10_changes_verdicts_only_to_unknown() {
    verdicts_stay_or_become_unknown("5.10", &[MANIFEST]);
}

#[test]
fn less_of_a_package_of_6_12_changes_verdicts_only_to_unknown() {
    verdicts_stay_or_become_unknown("6.12", &[]);
}

#[test]
fn less_of_a_running_6_12_changes_verdicts_only_to_unknown() {
    verdicts_stay_or_become_unknown("6.12", &[MANIFEST]);
}

#[test]
fn trimmed_btf_decides_for_what_it_has_and_no_more() {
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
    Run::of(bpftool.args(trim).current_dir(sandbox.path(""))).exits(0);
    let check = |what: &str| sandbox.kcompat(&format!("check {what} -k k --format json"));
    check("evidence.o").judges(
        "task_member: ok
         hooks_a_module: unknown arch-unknown types-unknown",
    );
    check("branches.o").judges(
        "new_state: unknown types-unknown
         old_state: unknown types-unknown",
    );
    check("--probe perf").judges("perf: unknown arch-unknown types-unknown");
}

#[test]
fn stock_types_do_not_stand_for_a_module_without_btf() {
    let sandbox = Sandbox::new();
    build_module_readers(&sandbox);
    let check = |rest: &str| sandbox.kcompat(&format!("check {rest} -k 6.1 --format json"));
    check("evidence.o").judges(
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
        .prints("ib_device belongs to the module ib_core, which has no BTF")
        .judges(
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
        .judges(
            "many_in_a_module: warn module-not-loaded | warn module-not-loaded
         many_with_a_colon: fail function-missing | fail function-missing
         multi_absent: fail function-missing | unknown function-missing",
        );
}
