//! Runs a script in a guest, and reads the files that it wrote.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use serde_json::Value;
use xtask::{
    lab::{Guest, Outcome},
    reads,
};

use crate::common::{KCOMPAT, Run, Sandbox, metrics::Scrape, root};

/// Returns the series that a test is named after: `6.12-arm64` for `v6_12_arm64`.
pub fn series(test: &str) -> String {
    let series = test.trim_start_matches('v').replacen('_', ".", 1);
    series.replace('_', "-")
}

pub fn guest(test: &str) -> Guest {
    let series = series(test);
    let guest = Guest::new(&series).unwrap();
    let guest = guest.time_limit(Duration::from_secs(900));
    if series.ends_with("arm64") {
        guest.with_kcompat().unwrap()
    } else {
        guest.program(KCOMPAT)
    }
}

/// The output files of one script that ran in a guest.
pub struct GuestRun {
    outcome: Outcome,
    pub kernel_folder: PathBuf,
}

impl GuestRun {
    /// Runs `scripts/SCRIPT.sh`, which must succeed. If `KCOMPAT_TEST_KEEP` names a folder, the
    /// output files are copied there for inspection.
    pub fn of_script(script: &str, guest: &Guest) -> Self {
        Self::of_script_on(script, None, guest)
    }

    /// Like [`Self::of_script`], with a folder of the host's as the script's argument.
    pub fn of_script_on(script: &str, folder: Option<&Path>, guest: &Guest) -> Self {
        let path = root().join(format!("probe-user/tests/guest/scripts/{script}.sh"));
        let words = [&*path].into_iter().chain(folder);
        let line: String = words.map(|word| format!("'{}' ", word.display())).collect();
        let outcome = guest.run(&line);
        let outcome = outcome.unwrap_or_else(|error| panic!("{error:#}"));
        if let Some(folder) = env::var_os("KCOMPAT_TEST_KEEP") {
            let kept = PathBuf::from(folder).join(format!("{script}-{}", guest.release()));
            Run::of(Command::new("cp").arg("-rT").args([&outcome.out, &kept])).assert_status(0);
        }
        assert_eq!(outcome.status, 0, "{}", outcome.stderr);
        Self {
            outcome,
            kernel_folder: guest.kernel_folder().unwrap(),
        }
    }

    /// Whether the kernel's modules have BTF, which came with Linux 5.11.
    pub fn has_module_btf(&self) -> bool {
        self.kernel_folder.join("ib_core").exists()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.outcome.out.join(name)
    }

    #[track_caller]
    pub fn text(&self, name: &str) -> String {
        let text = fs::read_to_string(self.outcome.out.join(name));
        text.unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    #[track_caller]
    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap()
    }

    /// Returns the metrics that the script saved with `scrape NAME`.
    #[track_caller]
    pub fn metrics(&self, name: &str) -> Scrape {
        Scrape(self.text(&format!("{name}.prom")))
    }

    /// Runs `report` on the host, on the file or folder `name`.
    pub fn report(&self, name: &str, format: &str) -> Run {
        let sandbox = Sandbox::new();
        Run::of(
            sandbox
                .command()
                .args(["report", "--format", format])
                .arg(self.path(name)),
        )
    }

    /// Returns the calls that a reader reported in `NAME.lines`.
    #[track_caller]
    pub fn calls(&self, name: &str) -> Vec<Value> {
        reads::parse_reader(&self.text(&format!("{name}.lines"))).unwrap()
    }

    /// Returns the status and output of the script's `attempt NAME` or `start NAME`.
    #[track_caller]
    pub fn run(&self, name: &str) -> Run {
        let [status, stdout, stderr] =
            ["status", "out", "err"].map(|extension| self.text(&format!("{name}.{extension}")));
        assert!(!stderr.contains("panicked at"), "{stderr}");
        Run {
            status: status.trim().parse().unwrap(),
            stdout,
            stderr,
        }
    }

    /// Returns the recording `NAME.jsonl`, which must be complete.
    #[track_caller]
    pub fn recording(&self, name: &str) -> Recording {
        Recording::parse(&self.text(&format!("{name}.jsonl")))
    }

    /// Returns the recording of a tracer, and asserts that it exited with 0 and lost no event.
    #[track_caller]
    pub fn lossless(&self, name: &str) -> Recording {
        self.run(name).assert_status(0);
        let recording = self.recording(name);
        let skipped = recording.start()["skipped"].to_string();
        assert!(!skipped.contains("attach-refused"), "{skipped}");
        assert_eq!(recording.of_type("lost"), Vec::<Value>::new(), "{name}");
        recording
    }
}

pub struct Recording {
    pub lines: Vec<Value>,
}

impl Recording {
    /// Parses a recording. Asserts that it has a start record, an end record with correct totals,
    /// and only lines that are valid against the published schema.
    #[track_caller]
    pub fn parse(text: &str) -> Self {
        let recording = Self {
            lines: reads::parse(text).unwrap(),
        };
        let (start, end) = (&recording.lines[0], recording.lines.last().unwrap());
        assert_eq!(
            (&start["type"], &end["type"]),
            (&"start".into(), &"end".into())
        );
        assert_eq!(end["events"], recording.events(|_| true).len());
        assert_eq!(end["lost"], recording.lost(|_| true));
        crate::common::schema::check("recording", &recording.lines);
        recording
    }

    pub fn start(&self) -> &Value {
        &self.lines[0]
    }

    pub fn of_type(&self, kind: &str) -> Vec<Value> {
        let lines = self.lines.iter().filter(|line| line["type"] == kind);
        lines.cloned().collect()
    }

    /// Returns the reads and resets that `wanted` accepts.
    pub fn events(&self, wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
        let is_event = |line: &&Value| line["type"] == "read" || line["type"] == "reset";
        let events = self.lines.iter().filter(is_event);
        events.filter(|event| wanted(event)).cloned().collect()
    }

    /// Returns the events of the read path `probe` in processes whose names end with `comm`.
    pub fn events_by(&self, probe: &str, comm: &str) -> Vec<Value> {
        let is_by = |event: &Value| {
            event["comm"]
                .as_str()
                .is_some_and(|name| name.ends_with(comm))
        };
        self.events(|event| event["probe"] == probe && is_by(event))
    }

    /// Returns the total count of the `lost` records that `wanted` accepts.
    pub fn lost(&self, wanted: impl Fn(&Value) -> bool) -> u64 {
        let losses = self.of_type("lost").into_iter().filter(|loss| wanted(loss));
        losses.map(|loss| loss["count"].as_u64().unwrap()).sum()
    }
}

/// Asserts that `recorded` holds exactly the `calls` that readers reported.
#[track_caller]
pub fn assert_calls_match(calls: &[Value], recorded: &[Value]) {
    if let Err(error) = reads::compare(calls, recorded) {
        panic!("{error}");
    }
}

/// Returns each call's errno, or its number of values if it succeeded, joined by spaces.
pub fn call_results(calls: &[Value]) -> String {
    let result = |call: &Value| match call["error"].as_str() {
        Some(error) => error.to_owned(),
        None => call["values"].as_array().unwrap().len().to_string(),
    };
    calls.iter().map(result).collect::<Vec<_>>().join(" ")
}

/// Returns the counter `name` of an event.
#[track_caller]
pub fn counter<'a>(event: &'a Value, name: &str) -> &'a Value {
    let mut counters = event["counters"].as_array().unwrap().iter();
    let found = counters.find(|counter| counter["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {event}"))
}

/// Returns the values of the fields `names` of each of `objects`, as an array of arrays.
pub fn fields<'a>(objects: impl IntoIterator<Item = &'a Value>, names: &str) -> Value {
    let row = |object: &Value| Value::from_iter(names.split(' ').map(|name| object[name].clone()));
    objects.into_iter().map(row).collect()
}
