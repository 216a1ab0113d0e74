//! The project's own eBPF objects, and what `check` says of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use serde_json::Value;

use super::{Run, Sandbox};

impl Sandbox {
    /// A sandbox with every object of `xtask/programs`, and their names.
    pub fn with_objects(target: &str) -> (Self, Vec<String>) {
        let (sandbox, mut names) = (Self::new(), Vec::new());
        for file in fs::read_dir(xtask::programs::objects(target).unwrap()).unwrap() {
            let file = file.unwrap();
            sandbox.write(file.file_name(), fs::read(file.path()).unwrap());
            names.push(file.file_name().into_string().unwrap());
        }
        names.sort();
        (sandbox, names)
    }

    pub fn with_programs() -> Self {
        Self::with_objects("bpfel").0
    }
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl Run {
    /// For each program, its verdict and codes on each kernel: `ok | fail field-missing`.
    pub fn verdicts(&self) -> BTreeMap<String, String> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for result in list(&self.json()["results"]) {
            let codes = list(&result["findings"])
                .iter()
                .map(|finding| &finding["code"]);
            let mut words: Vec<_> = [&result["verdict"]]
                .into_iter()
                .chain(codes)
                .filter_map(Value::as_str)
                .collect();
            let mut seen = BTreeSet::new();
            words.retain(|&word| seen.insert(word));
            all.entry(result["program"].as_str().unwrap().to_owned())
                .or_default()
                .push(words.join(" "));
        }
        all.into_iter()
            .map(|(program, each)| (program, each.join(" | ")))
            .collect()
    }

    /// Demands these verdicts, which are lines of `PROGRAM: VERDICTS`.
    #[track_caller]
    pub fn judges(self, expected: &str) -> Self {
        let found = self.verdicts();
        let lines = expected
            .lines()
            .filter_map(|line| line.trim().split_once(": "));
        let wrong = lines.filter(|&(program, verdicts)| {
            found.get(program).map(String::as_str) != Some(verdicts)
        });
        let wrong: Vec<_> = wrong
            .map(|(program, verdicts)| {
                format!("{program}: {:?}, and not {verdicts}", found.get(program))
            })
            .collect();
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
        self
    }
}
