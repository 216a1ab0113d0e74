//! `--write-baseline` and `--baseline`.

use std::fs;

use serde_json::{Value, json};

use crate::common::{Sandbox, programs::list, root};

const KERNELS: &str = "-k 5.10 -k 6.1";

/// A sandbox whose baseline has `probe.o`'s failure on 6.1.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with_programs();
    sandbox
        .kcompat(&format!("check probe.o {KERNELS} --write-baseline known"))
        .assert_status(0)
        .assert_stderr_has("wrote 1 finding to known");
    sandbox
}

fn text(sandbox: &Sandbox, name: &str) -> String {
    String::from_utf8(sandbox.read(name)).unwrap()
}

#[test]
fn version_1_is_what_is_written_and_still_opens() {
    let (sandbox, sample) = (
        sandbox(),
        root().join("probe-user/tests/samples/baseline-1.toml"),
    );
    assert_eq!(
        text(&sandbox, "known"),
        fs::read_to_string(&sample).unwrap()
    );
    sandbox.write("sample", fs::read(sample).unwrap());
    sandbox
        .kcompat(&format!(
            "check probe.o {KERNELS} --baseline sample --deny-warnings"
        ))
        .assert_status(0);
}

#[test]
fn a_known_failure_passes_and_is_still_a_failure_in_every_format() {
    let sandbox = sandbox();
    sandbox.write(
        "kcompat.toml",
        "objects = ['./probe.o']\nkernels = ['5.10', '6.1']\nbaseline = 'known'",
    );
    sandbox
        .kcompat("check --report json=json --report sarif=sarif --report junit=junit")
        .assert_status(0)
        .assert_stdout_has("fail (known)")
        .assert_stdout_has("0 new findings, and 1 in the baseline");
    let parsed = |name| serde_json::from_slice::<Value>(&sandbox.read(name)).unwrap();
    let report = parsed("json");
    let failed = list(&report["results"])
        .iter()
        .find(|it| it["verdict"] == "fail")
        .unwrap();
    assert_eq!(failed["findings"][0]["baselined"], true);
    assert_eq!(report["support"][0]["kernels"][1]["verdict"], "fail");
    let result = &parsed("sarif")["runs"][0]["results"][0];
    assert_eq!(
        json!([result["level"], result["baselineState"]]),
        json!(["note", "unchanged"])
    );
    let junit = text(&sandbox, "junit");
    assert!(
        junit.contains("<skipped") && !junit.contains("<failure"),
        "{junit}"
    );
}

#[test]
fn a_finding_is_new_if_its_subject_program_series_or_verdict_is() {
    let sandbox = sandbox();
    let known = text(&sandbox, "known");
    for (old, new) in [
        ("task_struct.state", "task_struct.other"),
        ("on_switch", "on_read"),
        ("6.1", "5.10"),
        ("\"fail\"", "\"unknown\""),
        ("probe.o", "other.o"),
    ] {
        assert!(known.contains(old), "{known}");
        sandbox.write("edited", known.replace(old, new));
        sandbox
            .kcompat(&format!("check probe.o {KERNELS} --baseline edited"))
            .assert_status(1)
            .assert_stdout_has("1 new finding,");
    }
}

#[test]
fn it_holds_on_the_next_patch_release_and_not_on_another_flavour() {
    let sandbox = sandbox();
    sandbox.unpack("6.1", "k");
    let manifest = text(&sandbox, "k/kcompat-fixture.json");
    for (old, new, status) in [("6.1.0-50", "6.1.0-51", 0), ("\"generic\"", "\"rt\"", 1)] {
        assert!(manifest.contains(old), "{manifest}");
        sandbox.write("k/kcompat-fixture.json", manifest.replace(old, new));
        sandbox
            .kcompat("check probe.o -k k --baseline known")
            .assert_status(status);
    }
}

#[test]
fn an_entry_that_is_no_longer_needed_is_reported() {
    let sandbox = sandbox();
    let fixed = fs::read(root().join("examples/c/objects/fixed.bpf.o")).unwrap();
    sandbox.write("probe.o", fixed);
    let line = format!("check probe.o {KERNELS} --baseline known");
    sandbox
        .kcompat(&line)
        .assert_status(0)
        .assert_stderr_has("known: field-missing task_struct.state of probe.o is no longer needed");
    sandbox
        .kcompat(&format!("{line} --deny-warnings"))
        .assert_status(1);
}

#[test]
fn a_run_on_some_of_the_configs_kernels_keeps_the_entries_of_the_others() {
    let sandbox = sandbox();
    let known = text(&sandbox, "known");
    sandbox.write(
        "kcompat.toml",
        "objects = ['probe.o']\nkernels = ['5.10', '6.1']\nbaseline = 'known'",
    );
    sandbox
        .kcompat("check -k 5.10 --deny-warnings")
        .assert_status(0);
    sandbox
        .kcompat("check -k 5.10 --write-baseline known")
        .assert_status(0);
    assert_eq!(text(&sandbox, "known"), known);
}

#[test]
fn a_clash_of_programs_passes_only_if_it_is_known() {
    let (sandbox, _) = Sandbox::with_objects("loaders");
    let line = "check together-two_types.o -k 6.1";
    sandbox
        .kcompat(line)
        .assert_status(1)
        .assert_stdout_has("fails as a whole");
    sandbox
        .kcompat(&format!("{line} --write-baseline known"))
        .assert_status(0);
    sandbox
        .kcompat(&format!("{line} --baseline known"))
        .assert_status(0);
}

#[test]
fn no_other_file_is_replaced_and_no_partial_run_is_saved() {
    let sandbox = sandbox();
    let known = text(&sandbox, "known");
    sandbox.write("other.toml", "version = 1\n");
    for (flags, cause) in [
        ("--write-baseline other.toml", "is a config"),
        ("--write-baseline probe.o", "is an ELF file"),
        ("-o known", "is a baseline"),
        (
            "--write-baseline new -o new",
            "for the baseline and for a report",
        ),
        ("absent.o --write-baseline known", "known is not written"),
    ] {
        let run = sandbox.kcompat(&format!("check probe.o -k 5.10 {flags}"));
        run.assert_status(2).assert_stderr_has(cause);
    }
    assert_eq!(text(&sandbox, "known"), known);
}

#[test]
fn a_bad_file_is_an_error_that_names_the_cause() {
    let sandbox = sandbox();
    let known = text(&sandbox, "known");
    for (edited, cause) in [
        (
            known.replace("baseline = 1", "baseline = 2"),
            "upgrade kcompat",
        ),
        (
            known.replace("programs", "progams"),
            "line 10: unknown field `progams`",
        ),
        (format!("{known}<<<<<<< HEAD\n"), "line 12"),
        ("kcompat-baseline = '1'".to_owned(), "must be a number"),
        ("version = 1".to_owned(), "it is not a baseline"),
    ] {
        sandbox.write("edited", edited);
        let run = sandbox.kcompat("check probe.o -k 6.1 --baseline edited");
        run.assert_status(2).assert_stderr_has(cause);
    }
    sandbox.write("edited", format!("\u{feff}{}", known.replace('\n', "\r\n")));
    sandbox
        .kcompat("check probe.o -k 6.1 --baseline edited")
        .assert_status(0);
}
