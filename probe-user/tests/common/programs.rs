//! The committed test objects, and assertions on `check`'s verdicts.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use serde_json::Value;

use super::{Run, Sandbox};

impl Sandbox {
    /// Returns a sandbox with the objects built from `xtask/programs`, and their file names.
    pub fn with_objects(target: &str) -> (Self, Vec<String>) {
        let (sandbox, mut names) = (Self::new(), Vec::new());
        for file in fs::read_dir(xtask::programs::objects(target).unwrap()).unwrap() {
            let file = file.unwrap();
            sandbox.write(file.file_name(), fs::read(file.path()).unwrap());
            names.push(file.file_name().into_string().unwrap());
        }
        assert!(!names.is_empty(), "there are no objects for {target}");
        names.sort();
        (sandbox, names)
    }

    pub fn with_programs() -> Self {
        Self::with_objects("bpfel").0
    }
}

/// Returns the items of a JSON array. Panics if it is empty, so that no loop over it passes
/// vacuously.
#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    let items = list_or_empty(value);
    assert!(!items.is_empty(), "the array is empty");
    items
}

/// Returns the items of a JSON array that may be empty. Panics if the field is missing.
#[track_caller]
pub fn list_or_empty(value: &Value) -> &[Value] {
    match value.as_array() {
        Some(items) => items,
        None => panic!("not an array: {:.200}", value.to_string()),
    }
}

impl Run {
    /// Returns each program's verdict and finding codes per kernel, such as `ok | fail
    /// field-missing`.
    #[track_caller]
    pub fn verdicts(&self) -> BTreeMap<String, String> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for result in list(&self.json()["results"]) {
            let codes = list_or_empty(&result["findings"])
                .iter()
                .map(|finding| &finding["code"]);
            let mut words: Vec<_> = [&result["verdict"]]
                .into_iter()
                .chain(codes)
                .map(|word| word.as_str().expect("a verdict or a code"))
                .collect();
            let mut seen = BTreeSet::new();
            words.retain(|&word| seen.insert(word));
            all.entry(result["program"].as_str().unwrap().to_owned())
                .or_default()
                .push(words.join(" "));
        }
        all.into_iter()
            .map(|(program, per_kernel)| (program, per_kernel.join(" | ")))
            .collect()
    }

    /// Asserts the verdicts in `expected`, which has one or more lines of `PROGRAM: VERDICTS`.
    #[track_caller]
    pub fn assert_verdicts(self, expected: &str) -> Self {
        assert!(!expected.trim().is_empty(), "no verdict is expected");
        let (found, mut wrong) = (self.verdicts(), Vec::new());
        for line in expected.trim().lines() {
            let Some((program, verdicts)) = line.trim().split_once(": ") else {
                panic!("`{line}` is not `PROGRAM: VERDICTS`");
            };
            let actual = found.get(program).map_or("no result", String::as_str);
            if found.get(program).is_none_or(|found| found != verdicts) {
                wrong.push(format!("{program}: expected {verdicts}, got {actual}"));
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
        self
    }
}

/// Three bundled kernels, of which the first has `task_struct.state`.
pub const THREE_KERNELS: &str = "-k 5.10 -k 6.1 -k 6.12-amd64-generic";
