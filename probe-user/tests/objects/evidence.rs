//! Missing evidence is never `ok`, and never `fail`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    process::Command,
};

use serde_json::{Value, json};

use crate::common::{
    Run, Sandbox, fixtures,
    programs::{list, list_or_empty},
};

const MANIFEST: &str = "kcompat-fixture.json";
const LEFT_OUT: &str = "kcompat-left-out.bin";
/// Stands for the BTF of every module.
const MODULES: &str = "*.btf";
const EVIDENCE: [&str; 6] = [
    "config",
    "kallsyms",
    "available_filter_functions",
    "available_events",
    "event_classes",
    MODULES,
];

/// Makes the kernel folder `name`, with all files of the folder `whole` but those in `gone`.
fn copy_without(sandbox: &Sandbox, name: &str, gone: &[&str]) {
    fs::create_dir_all(sandbox.path(name)).unwrap();
    for entry in fs::read_dir(sandbox.path("whole")).unwrap() {
        let file = entry.unwrap().file_name().into_string().unwrap();
        let kind = match file.as_str() {
            LEFT_OUT => MANIFEST,
            module if module.ends_with(".btf") => MODULES,
            other => other,
        };
        let [from, to] = ["whole", name].map(|folder| Path::new(folder).join(&file));
        if gone.contains(&kind) {
            continue;
        } else if file != MANIFEST {
            fs::hard_link(sandbox.path(from), sandbox.path(to)).unwrap();
            continue;
        }
        let mut manifest: Value = serde_json::from_slice(&sandbox.read(from)).unwrap();
        let evidence = manifest["evidence"].as_array_mut().unwrap();
        evidence.retain(|one| !gone.contains(&one.as_str().unwrap()));
        if gone.contains(&MODULES) {
            (manifest["modules"], manifest["extent"]) = (json!([]), json!("part"));
        }
        sandbox.write(to, manifest.to_string());
    }
}

/// A sandbox with the test programs, and the bundled `series` less `gone` as the folder `k`.
fn kernel_without(series: &str, gone: &[&str]) -> Sandbox {
    let sandbox = Sandbox::with_programs();
    sandbox.unpack(series, "whole");
    copy_without(&sandbox, "k", gone);
    sandbox
}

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

fn remove_lines(sandbox: &Sandbox, file: &str, is_gone: impl Fn(&str) -> bool) {
    let text = String::from_utf8(sandbox.read(file)).unwrap();
    let kept: String = text
        .split_inclusive('\n')
        .filter(|line| !is_gone(line))
        .collect();
    assert_ne!(kept, text, "{file}");
    // The file is a hard link.
    fs::remove_file(sandbox.path(file)).unwrap();
    sandbox.write(file, kept);
}

#[test]
fn a_function_in_a_modules_btf_is_found_without_kallsyms() {
    let sandbox = kernel_without("6.1", &[MANIFEST, "kallsyms"]);
    remove_lines(&sandbox, "k/available_filter_functions", |line| {
        line.contains('[')
    });
    let run = sandbox.kcompat("check hooks.o -k k --format json").judges(
        "kprobe_in_a_module: warn module-not-loaded
         fentry_in_a_module: warn module-not-loaded
         kprobe_absent: unknown function-missing
         kprobe: unknown symbols-unknown",
    );
    assert!(!run.stdout.contains("inlined"));
}

#[test]
fn a_function_that_may_be_in_a_module_without_btf_is_not_called_inlined() {
    let sandbox = kernel_without("5.10", &[]);
    let run = sandbox
        .kcompat("check hooks.o -k k/vmlinux --format json")
        .judges(
            "fentry_in_a_module: fail function-missing
         kprobe_in_a_module: unknown config-unknown function-missing",
        );
    assert!(!run.stdout.contains("inlined"));
}

#[test]
fn a_module_that_the_section_names_is_unknown_if_nothing_of_it_is_at_hand() {
    let sandbox = kernel_without("6.1", &[MANIFEST, MODULES]);
    for list in ["k/kallsyms", "k/available_filter_functions"] {
        remove_lines(&sandbox, list, |line| line.contains('['));
    }
    sandbox
        .kcompat("check hooks.o -k k --format json")
        .prints("or in a module that is not loaded")
        .judges(
            "fentry_names_its_module: unknown function-missing
             fentry_in_a_module: fail function-missing",
        );
}

#[test]
fn a_missing_config_is_not_said_to_lack_an_option() {
    let sandbox = kernel_without("6.1", &["config"]);
    let run = sandbox.kcompat("check whole-narrow_option.o -k k").exits(3);
    let run = run.prints("the value of CONFIG_NR_CPUS is not known");
    assert!(!run.stdout.contains("does not set"), "{}", run.stdout);
}

#[test]
fn a_kernel_without_its_own_btf_fails_all_that_no_loader_can_bring() {
    let sandbox = kernel_without("6.1", &[MODULES]);
    let tree = "hub/debian/12/x86_64/6.1.0-50-amd64.btf.tar.xz";
    let mut archive = tar::Builder::new(Vec::new());
    let vmlinux = sandbox.path("k/vmlinux");
    archive
        .append_path_with_name(vmlinux, "6.1.0-50-amd64.btf")
        .unwrap();
    // kcompat goes by the content, so the archive need not be compressed.
    sandbox.write(tree, archive.into_inner().unwrap());
    remove_lines(&sandbox, "k/config", |line| {
        line.starts_with("CONFIG_DEBUG_INFO_BTF")
    });
    for kernel in ["k", "hub"] {
        let check = |object| sandbox.kcompat(&format!("check {object} -k {kernel} --format json"));
        check("hooks.o").judges(
            "fentry: fail config-missing
             btf: fail config-missing
             lsm: fail config-missing
             iterator: fail config-missing
             xdp_program: ok",
        );
        check("whole-typed_symbol.o").judges("bystander: fail config-missing");
        check("features.o").judges("atomic_add: fail config-missing");
        let verdicts = check("branches.o").verdicts();
        assert!(
            verdicts["new_state"].contains("btf-external"),
            "{verdicts:?}"
        );
    }
    sandbox
        .kcompat("check branches.o -k k --format json")
        .judges("new_state: warn btf-external");
}

#[test]
fn without_btf_the_symbols_the_config_and_the_release_decide() {
    let sandbox = kernel_without("5.10", &[MANIFEST, MODULES, "vmlinux"]);
    let check = |what: &str| sandbox.kcompat(&format!("check {what} -k k --format json"));
    check("hooks.o").judges(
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
    check("whole-cgroup_storage.o").judges("bystander: fail map-type-missing");
    check("branches.o").judges("old_state: unknown types-unknown");
    check("--probe perf").judges("perf: unknown types-unknown");
    remove_lines(&sandbox, "k/config", |line| {
        line.starts_with("CONFIG_DEBUG_INFO_BTF")
    });
    check("hooks.o").judges("kprobe: ok\n fentry: fail config-missing");
    check("--probe perf").judges("perf: fail config-missing");
}

#[test]
fn without_btf_a_vendors_symbols_show_its_backports() {
    let sandbox = kernel_without("6.1", &[MANIFEST, MODULES, "vmlinux"]);
    remove_lines(&sandbox, "k/config", |line| line.starts_with("# Linux/"));
    fs::rename(sandbox.path("k"), sandbox.path("4.18.0-553.el8_10.x86_64")).unwrap();
    sandbox
        .kcompat("check hooks.o -k 4.18.0-553.el8_10.x86_64 --format json")
        .judges(
            "socket_lookup: ok
             run_by_syscall: ok
             netfilter_program: fail program-type-missing",
        );
}

#[test]
fn a_system_map_says_nothing_of_modules() {
    let sandbox = kernel_without("6.1", &[MANIFEST, "available_filter_functions"]);
    remove_lines(&sandbox, "k/kallsyms", |line| line.contains('['));
    fs::rename(sandbox.path("k/kallsyms"), sandbox.path("k/System.map")).unwrap();
    sandbox.kcompat("check hooks.o -k k --format json").judges(
        "kprobe_in_a_module: unknown symbols-unknown
         kprobe_absent: unknown function-missing
         kprobe_forbidden: fail function-refused",
    );
    sandbox
        .kcompat("check --probe uverbs -k k --format json")
        .judges("uverbs: unknown traceable-unknown");
}

#[test]
fn symbols_without_variables_do_not_show_the_kernels_deny_lists() {
    let sandbox = kernel_without("6.18", &[]);
    let is_function = |line: &str| matches!(line.split(' ').nth(1), Some("t" | "T" | "w" | "W"));
    remove_lines(&sandbox, "k/kallsyms", |line| !is_function(line));
    sandbox.kcompat("check hooks.o -k k --format json").judges(
        "kprobe: ok
         kprobe_forbidden: unknown function-refused
         fexit_never_returns: unknown function-refused",
    );
}

#[test]
fn the_list_of_barred_functions_has_those_of_every_bundled_kernel() {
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
        let info =
            format!(r#"const char info[] __attribute__((section(".modinfo"))) = "name={module}";"#);
        sandbox.write("module.c", format!("{info} void {function}(void) {{}}"));
        let mut gcc = Command::new("gcc");
        gcc.args(["-c", "module.c", "-o", &format!("{module}.ko")]);
        Run::of(gcc.current_dir(sandbox.path(""))).exits(0);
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
