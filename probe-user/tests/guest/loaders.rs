//! Holds the predictions for each loader against its real library.

use std::{collections::BTreeSet, path::PathBuf};

use serde_json::Value;

use crate::{
    common::{Run, Sandbox, programs::list},
    lab,
};

/// What a library did with a program.
struct Outcome {
    loads: bool,
    works: bool,
    detail: String,
}

struct Kernel {
    sandbox: Sandbox,
    objects: Vec<String>,
    packages: Vec<PathBuf>,
}

impl Kernel {
    /// Runs `kcompat START -k PACKAGE... END OBJECT...`, and returns its JSON.
    fn kcompat(&self, start: &str, end: &[&str]) -> Value {
        let mut command = self.sandbox.command();
        command.args(start.split(' ')).arg("--format=json");
        for package in &self.packages {
            command.arg("-k").arg(package);
        }
        Run::of(command.args(end).args(&self.objects)).json()
    }

    fn predict(&self, loader: &str) -> Value {
        self.kcompat(&format!("check --no-boot --loader {loader}"), &[])
    }
}

pub fn run(test: &str) {
    let (sandbox, objects) = Sandbox::with_objects("loaders");
    let packages = xtask::debian::kernel(&lab::series(test)).unwrap().files;
    let kernel = Kernel {
        sandbox,
        objects,
        packages,
    };
    let wrong = [
        // The application is taken to set the type of the first. The guest cannot load the others
        // without the program in their array.
        against_guest_loader(
            &kernel,
            "libbpf",
            &[
                "form-prefix.o user",
                "together-broken_slot.o bystander",
                "together-broken_slot.o user",
            ],
        ),
        // The guest's aya allows unsupported maps, and loads both users of a program array. A label
        // that is no function stays undecided.
        against_guest_loader(
            &kernel,
            "aya",
            &[
                "form-task_storage.o bystander",
                "targets.o labelled",
                "together-new_map.o bystander",
                "together-new_map.o guarded",
                "together-new_map.o unguarded",
                "together-two_attach_types.o intruder",
                "together-two_types.o intruder",
            ],
        ),
        against_cilium(&kernel),
    ];
    let wrong = wrong.concat();
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

fn name(result: &Value) -> String {
    let [object, program] = ["subject", "program"].map(|key| result[key].as_str().unwrap());
    format!("{object} {program}")
}

/// Returns a message if the prediction contradicts what happened. `unknown` contradicts nothing.
fn contradiction(predicted: &Value, real: &Outcome) -> Option<String> {
    let works = match predicted["verdict"].as_str().unwrap() {
        "unknown" => real.works,
        verdict => verdict != "fail",
    };
    let loads = predicted["loads"].as_bool().unwrap_or(real.loads);
    ((loads, works) != (real.loads, real.works)).then(|| format!("{predicted}\n{}", real.detail))
}

/// Compares with the loader that `check --boot` runs, except for the programs in `exempt`.
fn against_guest_loader(kernel: &Kernel, loader: &str, exempt: &[&str]) -> Vec<String> {
    let predicted = kernel.predict(loader);
    let booted = kernel.kcompat(&format!("check --boot --loader {loader}"), &[]);
    let (predicted, booted) = (list(&predicted["results"]), list(&booted["results"]));
    assert_eq!(predicted.len(), booted.len());
    let compared =
        (predicted.iter().zip(booted)).filter(|(each, _)| !exempt.contains(&&*name(each)));
    let wrong = compared.filter_map(|(predicted, booted)| {
        if booted["basis"] != "loaded" {
            return Some(format!("it was not tried: {booted}"));
        }
        // Only a program that loaded and attached, or needed no attaching, has a `load`.
        let works = !booted["load"].is_null();
        let (loads, detail) = (booted["loads"] == true, booted.to_string());
        contradiction(
            predicted,
            &Outcome {
                loads,
                works,
                detail,
            },
        )
    });
    wrong.collect()
}

fn against_cilium(kernel: &Kernel) -> Vec<String> {
    let loader = xtask::go::loader().unwrap();
    let run = kernel.kcompat(
        "run --module ib_core,ib_uverbs",
        &["--", loader.to_str().unwrap()],
    );
    let output = run["results"][0]["stdout"].as_str();
    let rows = xtask::reads::parse(output.unwrap_or_else(|| panic!("{run}"))).unwrap();
    let objects: BTreeSet<_> = rows.iter().map(|row| row["object"].as_str()).collect();
    assert_eq!(objects.len(), kernel.objects.len(), "{run}");
    // The program `*` stands for all of an object that does not open.
    let outcome = |object: &Value, program: &str| {
        let is_wanted = |row: &&Value| {
            row["object"] == *object && (row["program"] == program || row["program"] == "*")
        };
        let row = rows.iter().find(is_wanted).unwrap();
        let (loads, works) = (row["loads"] == true, row["works"] == true);
        Outcome {
            loads,
            works,
            detail: row.to_string(),
        }
    };

    // Asked for one member of a struct_ops, it loads that alone, though the map then cannot be used.
    let exempt = [
        "together-broken_member.o avoid",
        "together-broken_member.o threshold",
    ];
    let mut wrong = Vec::new();
    // In a booted kernel, libbpf stands in where it can.
    let booted = kernel.kcompat("check --boot --loader cilium", &[]);
    assert!(
        list(&booted["results"])
            .iter()
            .any(|each| each["basis"] == "loaded")
    );
    for report in [kernel.predict("cilium"), booted] {
        let programs = list(&report["results"])
            .iter()
            .filter(|each| !exempt.contains(&&*name(each)));
        for each in programs.chain(list(&report["objects"])) {
            let program = each["program"].as_str().unwrap_or_default();
            wrong.extend(contradiction(each, &outcome(&each["subject"], program)));
        }
    }
    wrong
}
