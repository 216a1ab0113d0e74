//! Tests `check` with a `kcompat.toml`.

use std::fs;

use crate::common::{Sandbox, programs::list, root};

const HOOKS_CONFIG: &str = "objects = ['hooks.o']\nkernels = ['5.10', '6.1']\n";

fn sandbox_with_config(config: &str) -> Sandbox {
    let sandbox = Sandbox::with_programs();
    sandbox.write("kcompat.toml", config);
    sandbox
}

#[test]
fn a_version_1_config_is_read_with_paths_relative_to_its_folder() {
    let sandbox = Sandbox::with_programs();
    for (sample, name) in [
        ("config-1.toml", "kcompat.toml"),
        ("lock-1.lock", "kcompat.lock"),
    ] {
        sandbox.write(
            format!("ci/{name}"),
            fs::read(root().join("probe-user/tests/samples").join(sample)).unwrap(),
        );
    }
    sandbox
        .kcompat("check --config ci/kcompat.toml --format json")
        .assert_status(1)
        .assert_verdicts(
            "on_switch: ok | skipped skipped-by-config
         old_state: ok | skipped alternative-unneeded field-missing
         new_state: skipped alternative-unneeded field-missing | ok
         by_global: fail field-missing | fail field-missing
         by_arithmetic: ok | ok
         wrong_way: skipped field-missing | skipped field-missing
         on_read_kprobe: fail function-notrace | ok
         rdma_port_counter: ok | ok
         uverbs: ok | ok",
        );
}

#[test]
fn flags_override_the_config() {
    let sandbox =
        sandbox_with_config("objects = ['probe.o']\nkernels = ['6.1']\n[globals]\nonly_pid = 1\n");
    sandbox.kcompat("check").assert_status(1);
    sandbox.kcompat("check -k 5.10").assert_status(0);
    sandbox.kcompat("check whole.o").assert_status(0);
    sandbox
        .kcompat("check whole.o --no-config")
        .assert_status(2)
        .assert_stderr_has("say which kernels");
    sandbox_with_config("kernels = ['6.1']\n[globals]\nswitched_off = true\n")
        .kcompat("check branches.o --global switched_off=0 --format json")
        .assert_verdicts("by_global: ok");
    sandbox
        .kcompat("check --config absent.toml")
        .assert_status(2)
        .assert_stderr_has("absent.toml");
}

#[test]
fn alternatives_fail_when_none_works() {
    sandbox_with_config(&format!(
        "{HOOKS_CONFIG}[[alternatives]]\nprograms = ['fentry_absent', 'kprobe_notrace']\n"
    ))
    .kcompat("check --format json")
    .assert_verdicts(
        "fentry_absent: fail function-missing | skipped alternative-unneeded function-missing
         kprobe_notrace: fail function-notrace | ok",
    );
}

#[test]
fn an_invalid_config_is_an_error_with_its_line_number() {
    for (rest, message) in [
        (
            "[[skip]]\nkernels = '>=5.4 6'\nreason = 'b'",
            "line 3: >=5.4 6: 6 has no sign",
        ),
        ("kernals = []", "line 3: unknown field `kernals`"),
        ("version = 2", "line 3: this kcompat reads version 1"),
        (
            "[[skip]]\nprogramm = 'a'\nreason = 'b'",
            "line 4: unknown field `programm`",
        ),
        ("[[skip]]\nprogram = 'a'", "missing field `reason`"),
        ("[[skip]]\nkernels = '=<5'\nreason = 'b'", "line 3: =<5"),
        (
            "[[accept]]\ncode = 'feild-missing'\nreason = 'b'",
            "did you mean field-missing?",
        ),
        (
            "[[alternatives]]\nprograms = ['kprobe', 'kporbe']",
            "line 3: no object has a program kporbe",
        ),
        (
            "[globals]\nabsent = 1",
            "line 4: no object has a read-only global absent",
        ),
    ] {
        sandbox_with_config(&format!("{HOOKS_CONFIG}{rest}\n"))
            .kcompat("check")
            .assert_status(2)
            .assert_stderr_has(message);
    }
    sandbox_with_config("")
        .kcompat("check branches.o -k 6.1 --global switched_off=256")
        .assert_status(2)
        .assert_stderr_has("does not fit");
    sandbox_with_config("")
        .kcompat("check branches.o -k 6.1 --global level=O")
        .assert_status(2)
        .assert_stderr_has("takes a number");
}

#[test]
fn a_byte_order_mark_and_crlf_make_no_difference() {
    let plain = sandbox_with_config(HOOKS_CONFIG)
        .kcompat("check")
        .assert_status(1)
        .stdout;
    assert_eq!(
        sandbox_with_config(&format!("\u{feff}{}", HOOKS_CONFIG.replace('\n', "\r\n")))
            .kcompat("check")
            .stdout,
        plain
    );
}

/// `on_switch` of this object works on 5.10 and fails on 6.1.
const PROBE_CONFIG: &str = "objects = ['probe.o']\nkernels = ['5.10', '6.1']\n";

fn skip_on(kernels: &str) -> String {
    format!("{PROBE_CONFIG}[[skip]]\nprogram = 'on_switch'\nkernels = {kernels}\nreason = 'r'\n")
}

#[test]
fn a_kernel_range_may_have_two_bounds_or_full_releases() {
    let (old, new) = (
        "skipped skipped-by-config | fail field-missing",
        "ok | skipped skipped-by-config",
    );
    for (range, verdicts) in [
        ("'>=5.4 <6'", old),
        ("'>=5.4, <6.1'", old),
        ("'<=5.10.0-32'", old),
        ("'>5.10.0-32-amd64'", new),
        ("'>=6.1.0-50 <6.1.0-51'", new),
        ("'v6.1'", new),
    ] {
        sandbox_with_config(&skip_on(range))
            .kcompat("check --format json")
            .assert_verdicts(&format!("on_switch: {verdicts}"));
    }
    sandbox_with_config("objects = ['probe.o']\nkernels = ['>=5.4 <6.2']")
        .kcompat("check --format json")
        .assert_verdicts("on_switch: ok | fail field-missing");
}

#[test]
fn a_range_is_not_applied_to_a_kernel_of_unknown_release() {
    let sandbox = sandbox_with_config(&skip_on("'>=6'"));
    sandbox.write(
        "node7.btf",
        fs::read(sandbox.unpack("6.1", "k").join("vmlinux")).unwrap(),
    );
    sandbox
        .kcompat("check -k node7.btf")
        .assert_status(1)
        .assert_stderr_has("`>=6` is not applied to node7");
}

#[test]
fn an_unmatched_entry_warns_and_fails_with_deny_warnings() {
    let clean = skip_on("'6.1'");
    assert_eq!(
        sandbox_with_config(&clean)
            .kcompat("check --deny-warnings")
            .assert_status(0)
            .stderr,
        ""
    );
    for (entry, warning) in [
        (
            "[[skip]]\nprogram = 'on_swtich'",
            "`on_swtich` matches no program",
        ),
        (
            "[[skip]]\nprogram = ['on_read', 'typo']",
            "`typo` matches no program",
        ),
        ("[[skip]]\nobject = 'prbe.o'", "`prbe.o` matches no object"),
        ("[[skip]]\nkernels = '6.12'", "`6.12` matches no kernel"),
        ("[[skip]]\nkernels = '<4'", "`<4` matches no kernel"),
        (
            "[[accept]]\ncode = 'helper-missing'",
            "there is no helper-missing finding",
        ),
        (
            "[[accept]]\ncode = 'field-missing'\nprogram = 'x'",
            "`x` matches no program",
        ),
    ] {
        let sandbox = sandbox_with_config(&format!("{clean}{entry}\nreason = 'r'\n"));
        let warning = format!("kcompat.toml: line 7: {warning}");
        sandbox
            .kcompat("check")
            .assert_status(0)
            .assert_stderr_has(&warning);
        let denied = "check --deny-warnings --format json --report junit=j.xml";
        let document = sandbox.kcompat(denied).assert_status(1).json();
        assert!(
            document["warnings"][0]
                .as_str()
                .unwrap()
                .starts_with(&warning)
        );
        assert!(
            String::from_utf8(sandbox.read("j.xml"))
                .unwrap()
                .contains("<failure")
        );
    }
}

#[test]
fn an_unmatched_target_warns_when_the_object_is_an_argument() {
    sandbox_with_config("[[target]]\nprogram = 'on_raed'\nattach = 'vfs_write'\n")
        .kcompat("check probe.o -k 5.10 --deny-warnings")
        .assert_status(1)
        .assert_stderr_has("line 1: `on_raed` matches no program");
}

#[test]
fn entries_for_kernels_or_objects_excluded_by_flags_do_not_warn() {
    let config = format!(
        "{PROBE_CONFIG}[[target]]\nprogram = 'on_read'\nattach = 'vfs_write'\n\
         [[accept]]\ncode = 'field-missing'\nprogram = 'on_switch'\nkernels = '6.1'\nreason = 'r'\n"
    );
    let sandbox = sandbox_with_config(&config);
    for narrowed in ["", "-k 5.10", "whole.o"] {
        let run = sandbox.kcompat(&format!("check {narrowed} --deny-warnings"));
        assert_eq!(run.assert_status(0).stderr, "", "{narrowed}");
    }
}

#[test]
fn an_object_is_matched_however_its_path_is_written() {
    let sandbox = Sandbox::with_programs();
    let absolute = sandbox.path("probe.o").display().to_string();
    for (config, pattern) in [
        ("kcompat.toml", "./probe.o"),
        ("kcompat.toml", "./*.o"),
        ("kcompat.toml", &absolute),
        ("ci/kcompat.toml", "../probe.o"),
    ] {
        let skip = format!("[[skip]]\nobject = '{pattern}'\nprogram = 'on_switch'\nreason = 'r'");
        sandbox.write(config, skip);
        for object in ["probe.o", "./probe.o", &absolute] {
            sandbox
                .kcompat(&format!(
                    "check {object} -k 6.1 --config {config} --deny-warnings"
                ))
                .assert_status(0);
        }
    }
}

#[test]
fn an_accepted_subject_leaves_other_missing_members_failing() {
    let sandbox = sandbox_with_config(
        "[[accept]]\ncode = 'field-missing'\nsubject = 'task_struct.state'\nreason = 'r'\n",
    );
    // These read `task_struct___old.state` and `task_struct___never.no_such_member`.
    let run = sandbox.kcompat("check branches.o -k 6.1 --format json");
    let run = run.assert_status(1).assert_verdicts(
        "old_state: skipped field-missing
         by_chance: fail field-missing",
    );
    assert_eq!(run.stderr, "");
    sandbox.kcompat("check probe.o -k 6.1").assert_status(0);
}

#[test]
fn a_program_must_work_on_each_of_its_targets() {
    let check = |targets: &[&str]| {
        let entry = |name| format!("[[target]]\nprogram = 'on_read_kprobe'\nattach = '{name}'\n");
        sandbox_with_config(&targets.iter().map(entry).collect::<String>())
            .kcompat("check probe.o -k 6.1 --format json")
    };
    check(&["vfs_read", "vfs_write"]).assert_verdicts("on_read_kprobe: ok");

    let run = check(&["no_such_function", "nor_this_one", "vfs_write"]);
    let document = run
        .assert_verdicts("on_read_kprobe: fail function-missing")
        .json();
    let mut results = list(&document["results"]).iter();
    let result = results.find(|result| result["program"] == "on_read_kprobe");
    let findings = list(&result.unwrap()["findings"]);
    assert_eq!(findings.len(), 2);
    for (finding, target) in findings.iter().zip(["no_such_function", "nor_this_one"]) {
        assert_eq!(finding["subject"], target);
        assert_eq!(finding["notes"][0], format!("when attached to {target}"));
    }
}
