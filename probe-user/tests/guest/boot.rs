//! `check` on Debian's packages, whose kernels it boots.

use std::{env, fs, os::unix::fs::PermissionsExt as _, path::PathBuf, process::Command};

use serde_json::Value;

use crate::{
    common::{Run, Sandbox, programs::list, schema},
    lab,
};

/// A sandbox with the test objects, and one kernel's packages.
struct Booted {
    sandbox: Sandbox,
    packages: Vec<PathBuf>,
    series: String,
}

impl Booted {
    fn new(test: &str) -> Self {
        let (sandbox, _) = Sandbox::with_objects("booted");
        for (folder, name) in [("bpfel", "probe.o"), ("aya", "fixed-layout")] {
            let folder = xtask::programs::objects(folder).unwrap();
            sandbox.write(name, fs::read(folder.join(name)).unwrap());
        }
        let series = lab::series(test);
        let (series, arch) = match series.strip_suffix("-arm64") {
            Some(series) => (series, "arm64"),
            None => (&*series, "amd64"),
        };
        Self {
            sandbox,
            packages: xtask::debian::kernel_for(series, arch, arch).unwrap().files,
            series: series.to_owned(),
        }
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = self.sandbox.command();
        command.arg("check").args(arguments.split_whitespace());
        for package in &self.packages {
            command.arg("-k").arg(package);
        }
        command
    }

    #[track_caller]
    fn check(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }

    /// Runs `check` with a `PATH` that has a QEMU made of `script`, or none.
    #[track_caller]
    fn check_with_qemu(&self, script: Option<&str>, arguments: &str) -> Run {
        let folder = self
            .sandbox
            .path(if script.is_some() { "fake" } else { "empty" });
        fs::create_dir_all(&folder).unwrap();
        for name in ["qemu-system-x86_64", "qemu-system-aarch64"] {
            if let Some(script) = script {
                let path = self
                    .sandbox
                    .write(folder.join(name), format!("#!/bin/sh\n{script}\n"));
                fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
            }
        }
        Run::of(
            self.command(arguments)
                .env("PATH", env::join_paths([folder]).unwrap()),
        )
    }
}

#[track_caller]
fn result(run: &Run, program: &str) -> Value {
    let report = run.json();
    let mut results = list(&report["results"]).iter();
    results
        .find(|result| result["program"] == program)
        .unwrap()
        .clone()
}

pub fn verdicts(test: &str) {
    let kernel = Booted::new(test);
    assert_refusals_point_at_the_source(&kernel);
    assert_unchanged_objects_start_no_guest(&kernel);
    assert_the_config_applies(&kernel);
    assert_predictions_explain_and_remain(&kernel);
    assert_whole_objects_are_tried(&kernel);
    assert_slow_programs_cost_only_their_own_answer(&kernel);
    assert_kernels_that_do_not_boot_are_predicted(&kernel);
    if kernel.series == "6.1" {
        assert_a_hang_costs_only_its_own_answer(&kernel);
    }
}

fn assert_refusals_point_at_the_source(kernel: &Booted) {
    // Modules have had BTF since Linux 5.11.
    let in_module = match &*kernel.series {
        "5.10" => "fail function-refused",
        _ => "warn module-not-loaded",
    };
    let run = kernel
        .check("verifier.o --format json")
        .assert_status(1)
        .assert_verdicts(&format!(
            "no_null_check: fail null-unchecked
         two_mistakes: fail field-missing verifier-refused
         by_global: ok
         in_module: {in_module}
         chosen_target: ok load-untried
         on_packet: ok
         misplaced: fail function-refused"
        ));
    let refused = result(&run, "no_null_check");
    let finding = &refused["findings"][0];
    assert_eq!(refused["basis"], "loaded");
    assert_eq!(
        finding["location"]["text"].as_str().unwrap().trim(),
        "return *count;"
    );
    assert!(
        finding["log"].to_string().contains("map_value_or_null"),
        "{finding}"
    );
    assert!((2..=7).contains(&list(&finding["log"]).len()), "{finding}");
    assert_eq!(refused["verifier_log"], Value::Null);

    assert_eq!(result(&run, "by_global")["load"]["attached"], true);
    assert_eq!(result(&run, "chosen_target")["basis"], "predicted");
    let unattached = &result(&run, "on_packet")["load"];
    assert_eq!(unattached["attached"], false);
    assert_eq!(unattached["verified_instructions"], 2);
    schema::check("check", &[run.json()]);
}

fn assert_unchanged_objects_start_no_guest(kernel: &Booted) {
    let check = |flags: &str| {
        let arguments = format!("verifier.o --boot {flags}");
        kernel
            .check_with_qemu(Some("echo >started; exit 1"), &arguments)
            .assert_status(1)
    };
    check("--stats")
        .assert_stdout_has("ok (predicted)")
        .assert_stdout_has("(6 loaded, 1 predicted)")
        .assert_stdout_has("ATTACHED");
    for format in ["markdown", "html"] {
        check(&format!("--format {format}"))
            .assert_stdout_has("ok (predicted)")
            .assert_stdout_has("map_value_or_null");
    }
    check("--format junit").assert_stdout_has(r#"<property name="basis" value="loaded"/>"#);
    check("--format sarif").assert_stdout_has(r#""basis": "loaded""#);
    assert!(!kernel.sandbox.path("started").exists());
}

fn assert_the_config_applies(kernel: &Booted) {
    let config = r#"
        globals.trusts_lookup = true
        target = [
            { program = "chosen_target", attach = "vfs_read" },
            { program = "chosen_target", attach = "vfs_write" },
            { program = "misplaced", attach = "vfs_read" },
        ]
        skip = [{ program = ["in_module", "no_null_check"], reason = "not here" }]
        accept = [{ code = "field-missing", reason = "it does not hide the other mistake" }]
    "#;
    kernel.sandbox.write("booted.toml", config);
    let run = kernel.check("verifier.o --config booted.toml --verifier-log --format json");
    let run = run.assert_status(1).assert_verdicts(
        "by_global: fail null-unchecked
         chosen_target: ok
         misplaced: ok
         no_null_check: skipped skipped-by-config
         two_mistakes: fail field-missing verifier-refused",
    );
    assert_eq!(result(&run, "chosen_target")["load"]["attached"], true);
    let log = result(&run, "by_global")["verifier_log"].take();
    assert!(
        log.as_str().unwrap().contains("call bpf_map_lookup_elem"),
        "{log}"
    );
}

fn assert_predictions_explain_and_remain(kernel: &Booted) {
    let predicted = kernel.check("probe.o fixed-layout --no-boot --format json");
    let loaded = kernel.check("probe.o fixed-layout --boot --format json");
    // A load at a moved offset can add the verifier's refusal to the changed layout.
    let mut verdicts = loaded.verdicts();
    for verdict in verdicts.values_mut() {
        *verdict = verdict.replace("layout-changed verifier-refused", "layout-changed");
    }
    assert_eq!(verdicts, predicted.verdicts());
    let report = loaded.json();
    for result in list(&report["results"])
        .iter()
        .filter(|result| result["verdict"] != "skipped")
    {
        assert_eq!(result["basis"], "loaded", "{result}");
    }
    if kernel.series != "5.10" {
        let finding = result(&loaded, "on_switch")["findings"][0].take();
        assert_eq!(finding["subject"], "task_struct.state");
        assert!(
            finding["notes"].to_string().contains("__state"),
            "{finding}"
        );
        assert!(
            finding["log"].to_string().contains("CO-RE relocation"),
            "{finding}"
        );
    }
}

fn assert_whole_objects_are_tried(kernel: &Booted) {
    kernel
        .check("verifier-clashing.o verifier-refused.o --format json")
        .assert_status(1)
        .assert_verdicts(
            "owner: ok
         intruder: warn object-refused
         never_verified: fail map-refused",
        );
}

fn assert_slow_programs_cost_only_their_own_answer(kernel: &Booted) {
    let run = kernel.check("verifier-heavy.o --time-limit 3s --format json");
    let run = run
        .assert_status(3)
        .assert_verdicts("endless: unknown load-timeout\nlight: ok");
    assert_eq!(result(&run, "light")["basis"], "loaded");
}

fn assert_a_hang_costs_only_its_own_answer(kernel: &Booted) {
    let run = kernel.check("verifier-deadly.o --time-limit 10s --format json");
    let run = run
        .assert_status(3)
        .assert_verdicts("before: ok\nrecurses: unknown load-timeout\nafter: ok");
    assert_eq!(result(&run, "after")["load"]["attached"], true);
}

fn assert_kernels_that_do_not_boot_are_predicted(kernel: &Booted) {
    let broken = Some("echo 'QEMU emulator version 9.0.0'; [ $# = 1 ] || exit 1");
    let run = kernel.check_with_qemu(broken, "verifier-deadly.o");
    run.assert_stderr_has("did not boot")
        .assert_stdout_has("(all predicted)");
    let run = kernel.check_with_qemu(broken, "verifier-deadly.o --boot");
    run.assert_status(2).assert_stderr_has("did not boot");

    let run = kernel.check_with_qemu(None, "verifier-clashing.o verifier-heavy.o");
    assert_eq!(
        run.stderr.matches("apt install").count(),
        1,
        "{}",
        run.stderr
    );
    run.assert_status(1).assert_stdout_has("(all predicted)");
    let run = kernel.check_with_qemu(None, "verifier-clashing.o --no-boot");
    assert_eq!(run.assert_status(1).stderr, "");
    let run = kernel.check_with_qemu(None, "verifier-clashing.o --boot");
    run.assert_status(2).assert_stderr_has("apt install");
}

/// The slow cases: a program near the verifier's limit, and kcompat's own probes.
pub fn long_loads(test: &str) {
    let kernel = Booted::new(test);
    let run = kernel.check("verifier-long.o --time-limit 10m --format json");
    run.assert_status(0)
        .assert_verdicts("near_the_limit: warn complexity-high");

    let report = kernel
        .check("--builtin --time-limit 10m --format json")
        .assert_status(0)
        .json();
    let results = list(&report["results"]);
    let loaded: Vec<_> = results
        .iter()
        .filter(|result| result["verdict"] != "skipped")
        .collect();
    assert!(loaded.len() >= 3, "{report}");
    for result in loaded {
        assert_eq!(result["basis"], "loaded", "{result}");
        assert_eq!(result["load"]["attached"], true, "{result}");
    }
}
