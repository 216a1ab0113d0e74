//! `check --builtin`, on a folder saved from a guest, and on copies that each lack something.

use std::fs;

use serde_json::{Value, json};
use xtask::lab::Guest;

use crate::common::{Sandbox, btf::Btf};

/// A sandbox whose folder `k` is a copy of the kernel folder saved from a 6.12 guest.
struct SavedKernel(Sandbox);

impl SavedKernel {
    fn new() -> Self {
        let (sandbox, folder) = (Sandbox::new(), Guest::new("6.12").unwrap().kernel_folder());
        for file in fs::read_dir(folder.unwrap()).unwrap().map(Result::unwrap) {
            let name = file.file_name().into_string().unwrap();
            sandbox.write(format!("k/{name}"), fs::read(file.path()).unwrap());
        }
        Self(sandbox)
    }

    fn remove(self, name: &str) -> Self {
        fs::remove_file(self.0.path("k").join(name)).unwrap();
        self
    }

    fn edit(self, names: &[&str], change: impl Fn(&str) -> String) -> Self {
        for name in names.iter().map(|name| format!("k/{name}")) {
            let text = String::from_utf8(self.0.read(&name)).unwrap();
            let changed = change(&text);
            assert_ne!(changed, text, "{name}");
            self.0.write(name, changed);
        }
        self
    }

    /// Removes the lines that contain `part` from each of the files `names`.
    fn without(self, part: &str, names: &[&str]) -> Self {
        self.edit(names, |text| {
            text.split_inclusive('\n')
                .filter(|line| !line.contains(part))
                .collect()
        })
    }

    /// Runs `check --builtin`, and returns each read path's verdict and finding codes.
    #[track_caller]
    fn check(&self, flags: &str, status: i32) -> String {
        let run = self
            .0
            .kcompat(&format!("check --builtin -k k --format json {flags}"));
        let document = run.assert_status(status).json();
        let summary = |result: &Value| {
            let findings = result["findings"].as_array().unwrap().iter();
            let mut words = vec![&result["verdict"]];
            words.extend(findings.map(|finding| &finding["code"]));
            words
                .iter()
                .map(|word| word.as_str().unwrap())
                .collect::<Vec<_>>()
                .join(" ")
        };
        let results = document["results"].as_array().unwrap().iter();
        results.map(summary).collect::<Vec<_>>().join(", ")
    }
}

const SYMBOL_LISTS: &[&str] = &["kallsyms", "available_filter_functions"];

#[test]
fn a_complete_folder_is_ok_even_with_boms_and_crlf() {
    let saved = SavedKernel::new();
    assert_eq!(saved.check("--deny-warnings", 0), "ok, ok, ok, ok, ok");
    let run = |saved: &SavedKernel| saved.0.kcompat("check -k k").assert_status(0).stdout;
    let plain = run(&saved);
    assert!(
        plain.contains("kprobe ib_uverbs:uverbs_copy_to") && plain.contains("file.private_data=32")
    );
    let files = [SYMBOL_LISTS, &["config"]].concat();
    let saved = saved.edit(&files, |text| {
        format!("\u{feff}{}", text.replace('\n', "\r\n\r\n"))
    });
    assert_eq!(run(&saved), plain);
}

#[test]
fn missing_evidence_is_unknown_and_never_ok() {
    let saved = SavedKernel::new().remove("available_filter_functions");
    assert_eq!(
        saved.check("--probe uverbs", 3),
        "unknown traceable-unknown"
    );
    assert_eq!(
        saved.check("--probe perf --allow-unknown", 0),
        "unknown traceable-unknown"
    );
    let saved = SavedKernel::new()
        .without("[ib_umad]", SYMBOL_LISTS)
        .remove("ib_umad");
    assert_eq!(
        saved.check("--probe mad", 3),
        "unknown module-unknown module-unknown module-unknown"
    );
    let saved = SavedKernel::new().remove("ib_core");
    assert_eq!(
        saved.check("--probe hwstats", 3),
        "unknown module-types-unknown"
    );
}

#[test]
fn a_function_that_cannot_be_hooked_fails_with_the_reason() {
    let verdict = |saved: SavedKernel| saved.check("--probe uverbs", 1);
    let name = "ib_uverbs_ioctl";
    assert_eq!(
        verdict(SavedKernel::new().without(name, SYMBOL_LISTS)),
        "fail function-missing"
    );
    assert_eq!(
        verdict(SavedKernel::new().without(name, &SYMBOL_LISTS[1..])),
        "fail function-notrace"
    );
    let cloned = SavedKernel::new().edit(SYMBOL_LISTS, |text| {
        text.replace(name, "ib_uverbs_ioctl.isra.0")
    });
    assert_eq!(verdict(cloned), "fail function-suffixed");
    let twice = SavedKernel::new().edit(&SYMBOL_LISTS[..1], |text| {
        format!("{text}0 t {name}\t[ib_uverbs]\n")
    });
    assert_eq!(verdict(twice), "fail function-ambiguous");
}

#[test]
fn a_read_path_that_cannot_work_is_skipped_only_on_a_kernel_without_rdma() {
    let mut saved = SavedKernel::new().without("CONFIG_KPROBE_EVENTS=", &["config"]);
    let verdicts = |verdict: &str| format!("{}ok, {verdict}", format!("{verdict}, ").repeat(3));
    assert_eq!(saved.check("", 1), verdicts("fail config-missing"));
    assert_eq!(saved.check("--probe perf --deny-warnings", 0), "ok");

    for module in ["ib_core", "ib_uverbs", "ib_umad"] {
        saved = saved
            .without(&format!("[{module}]"), SYMBOL_LISTS)
            .remove(module);
    }
    assert_eq!(
        saved.check("--deny-warnings", 0),
        verdicts("skipped config-missing")
    );
    assert_eq!(
        saved.check("--probe mad,perf", 1),
        "fail config-missing, ok"
    );
    assert_eq!(
        saved.check("--no-fexit", 1),
        ["fail config-missing"; 5].join(", ")
    );
}

#[test]
fn umad_clients_that_would_go_unseen_fail_the_check() {
    let saved = SavedKernel::new().without("ib_umad_write", SYMBOL_LISTS);
    assert_eq!(saved.check("--probe mad", 1), "fail part-missing");
}

#[test]
fn warnings_pass_unless_they_are_denied() {
    let saved = SavedKernel::new().without("CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS=", &["config"]);
    assert_eq!(saved.check("--probe perf", 0), "warn fexit-missing");
    assert_eq!(
        saved.check("--probe perf --deny-warnings", 1),
        "warn fexit-missing"
    );
    assert_eq!(
        saved.check("--probe perf --deny-warnings --no-fexit", 0),
        "ok"
    );
    let saved = SavedKernel::new().without("get_perf_mad", SYMBOL_LISTS);
    assert_eq!(saved.check("--probe mad", 0), "warn part-missing");
    let saved = SavedKernel::new().without("[ib_uverbs]", SYMBOL_LISTS);
    assert_eq!(saved.check("--probe uverbs", 0), "warn module-not-loaded");
}

#[test]
fn a_kernel_that_is_too_old_or_of_an_unsupported_architecture_fails() {
    let (sandbox, mut old) = (Sandbox::new(), Btf::new());
    old.enumeration("bpf_map_type", &[("BPF_MAP_TYPE_HASH", 1)]);
    sandbox.write("ubuntu-5.4.0-1-generic-amd64.btf", old.bytes());
    sandbox.write("ubuntu-5.4.0-1-generic-s390x.btf", old.bytes());
    let document = sandbox
        .kcompat("check --probe perf -k . --format json")
        .assert_status(1)
        .json();
    let codes = [0, 1].map(|index| &document["results"][index]["findings"][0]["code"]);
    assert_eq!(
        json!(codes),
        json!(["map-type-missing", "arch-unsupported"])
    );
}

#[test]
fn an_unreadable_kernel_exits_2_and_other_verdicts_are_still_reported() {
    let saved = SavedKernel::new();
    saved.0.write("empty.btf", "");
    assert_eq!(saved.check("--probe perf -k empty.btf", 2), "ok");
}
