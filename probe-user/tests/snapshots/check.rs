//! `check`: its formats, flags and errors. `findings.rs` has a case for each finding code.

use crate::{
    inputs,
    transcript::{snapshot, snapshot_formats},
};

#[test]
fn formats() {
    let line = "check probe.o whole-cgroup_storage.o -k 5.10 -k 6.1";
    let formats = ["text", "json", "markdown", "html", "junit", "sarif"];
    snapshot_formats("check", &inputs::sandbox(), line, &formats);
}

#[test]
fn builtin_plans() {
    let sandbox = inputs::sandbox();
    snapshot("check_builtin", &sandbox, &["check --builtin -k bundled"]);
    let line = "check --builtin --probe uverbs -k 6.1";
    snapshot_formats("check_builtin", &sandbox, line, &["json"]);
}

#[test]
fn relocations() {
    let lines = ["check relocations.o --relocations -k 6.1"];
    snapshot("check_relocations", &inputs::sandbox(), &lines);
}

#[test]
fn exit_statuses() {
    let sandbox = inputs::sandbox();
    let lines = [
        "check probe.o -k 5.10",
        "check stripped -k 6.1 --allow-unknown",
        "check --builtin --probe perf -k 6.1 --no-fexit --deny-warnings",
        "check probe.o absent.o -k 5.10",
        "check lock-1.lock -k 5.10",
        "check probe.o -k 5.10 --global absent=1",
        "check probe.o",
    ];
    snapshot("check_statuses", &sandbox, &lines);
}

#[test]
fn config_mistakes() {
    let sandbox = inputs::sandbox();
    let start = "objects = ['probe.o']\nkernels = ['5.10']\n";
    let skip = "[[skip]]\nprogram = 'on_swtich'\nreason = 'a typo'\n";
    sandbox.write("unmatched.toml", format!("{start}{skip}"));
    sandbox.write("misspelt.toml", format!("{start}kernals = []\n"));
    let lines = [
        "check --config unmatched.toml --deny-warnings",
        "check --config misspelt.toml",
    ];
    snapshot("check_config_mistakes", &sandbox, &lines);
}
