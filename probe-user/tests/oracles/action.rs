//! Runs the steps of the GitHub Action as a runner would, with a folder for GitHub's cache.

use std::{collections::BTreeMap, env, fs, path::Path, process::Command};

use serde_json::Value;

use crate::common::{KCOMPAT, Run, Sandbox, programs::list, root};

/// One job, in a repository that has the C examples.
struct Job<'a> {
    sandbox: &'a Sandbox,
    /// The values of the expressions.
    context: BTreeMap<String, String>,
    env: BTreeMap<String, String>,
    restored: usize,
}

impl<'a> Job<'a> {
    /// Runs every step, and returns the job with the status of the first step that failed.
    fn run(sandbox: &'a Sandbox, run_id: u32, arguments: &str) -> (Self, i32) {
        let action = xtask::action::definition().unwrap();
        let inputs = action["inputs"].as_object().unwrap().iter();
        let defaults =
            inputs.map(|(name, input)| (format!("inputs.{name}"), text(&input["default"])));
        let mut job = Self {
            sandbox,
            context: defaults.collect(),
            env: BTreeMap::from([("PATH".to_owned(), env::var("PATH").unwrap())]),
            restored: 0,
        };
        for (name, value) in [
            ("inputs.arguments", arguments),
            ("github.job", "check"),
            ("github.run_id", &run_id.to_string()),
            ("runner.arch", "X64"),
        ] {
            job.context.insert(name.to_owned(), value.to_owned());
        }
        let _ = fs::remove_dir_all(sandbox.path("runner"));
        sandbox.write("runner/summary", "");
        let mut status = 0;
        for step in list(&action["runs"]["steps"]) {
            let runs_after_failure = step["if"]
                .as_str()
                .is_some_and(|it| it.contains("!cancelled()"));
            match step["uses"].as_str() {
                _ if status != 0 && !runs_after_failure => {}
                Some(name) => job.cache(name, &step["with"]),
                None => status = job.shell(step),
            }
        }
        (job, status)
    }

    fn expand(&self, value: &Value) -> String {
        let expanded = (self.context.iter()).fold(text(value), |text, (name, value)| {
            text.replace(&format!("${{{{ {name} }}}}"), value)
        });
        assert!(!expanded.contains("${{"), "{expanded}");
        expanded
    }

    fn shell(&mut self, step: &Value) -> i32 {
        let sandbox = self.sandbox;
        let mut command = Command::new(text(&step["shell"]));
        command.args(["-eo", "pipefail", "-c", &self.expand(&step["run"])]);
        command
            .current_dir(sandbox.path("repository"))
            .env_remove("KCOMPAT_CACHE")
            .envs(&self.env);
        for (name, value) in step["env"].as_object().into_iter().flatten() {
            command.env(name, self.expand(value));
        }
        for name in ["OUTPUT", "ENV", "PATH"] {
            command.env(
                format!("GITHUB_{name}"),
                sandbox.write(format!("runner/{name}"), ""),
            );
        }
        command
            .env("GITHUB_ACTION_PATH", root())
            .env("GITHUB_STEP_SUMMARY", sandbox.path("runner/summary"))
            .env("RUNNER_TEMP", sandbox.path("runner/temp"));
        let run = Run::of(&mut command);
        eprintln!("{}{}", run.stdout, run.stderr);

        let read = |name: &str| String::from_utf8(sandbox.read(format!("runner/{name}"))).unwrap();
        let pair = |line: &str| {
            line.split_once('=')
                .map(|(a, b)| (a.to_owned(), b.to_owned()))
                .unwrap()
        };
        for (name, value) in read("OUTPUT").lines().map(pair) {
            self.context
                .insert(format!("steps.{}.outputs.{name}", text(&step["id"])), value);
        }
        self.env.extend(read("ENV").lines().map(pair));
        for folder in read("PATH").lines() {
            self.env
                .insert("PATH".to_owned(), format!("{folder}:{}", self.env["PATH"]));
        }
        run.status
    }

    fn cache(&mut self, action: &str, with: &Value) {
        let (store, path) = (self.sandbox.path("github"), self.expand(&with["path"]));
        let key = self.expand(&with["key"]);
        let copy = |from: &Path, to: &Path| {
            Run::of(Command::new("cp").arg("-aT").args([from, to])).assert_status(0)
        };
        if action.starts_with("actions/cache/save@") {
            copy(Path::new(&path), &store.join(key));
            return;
        }
        assert!(action.starts_with("actions/cache/restore@"), "{action}");
        let prefix = with
            .get("restore-keys")
            .map_or(key.clone(), |keys| self.expand(keys));
        let saved = fs::read_dir(&store)
            .unwrap()
            .map(|entry| entry.unwrap().file_name());
        // `any-binary` stands for a build of whatever the source is now.
        let fits = |name: &str| {
            name.starts_with(&prefix) || (name == "any-binary" && key.contains("binary"))
        };
        if let Some(name) = saved.filter(|name| fits(name.to_str().unwrap())).max() {
            copy(&store.join(name), Path::new(&path));
            self.restored += 1;
        }
    }

    fn summary(&self) -> String {
        String::from_utf8(self.sandbox.read("runner/summary")).unwrap()
    }
}

fn text(value: &Value) -> String {
    value.as_str().expect("a string").to_owned()
}

fn repository() -> Sandbox {
    let sandbox = Sandbox::new();
    for (from, to) in [
        ("c/first.bpf.c", "src/first.bpf.c"),
        ("c/objects/first.bpf.o", "out dir/first.bpf.o"),
        ("c/objects/fixed.bpf.o", "out dir/fixed.bpf.o"),
    ] {
        let bytes = fs::read(root().join("examples").join(from)).unwrap();
        sandbox.write(Path::new("repository").join(to), bytes);
    }
    let config = "objects = ['out dir/fixed.bpf.o']\nkernels = ['5.10', '6.1']";
    sandbox.write("repository/kcompat.toml", config);
    fs::create_dir(sandbox.path("github")).unwrap();
    sandbox
}

#[test]
fn the_action_gates_a_job_writes_its_summary_and_keeps_the_cache_of_a_red_run() {
    let sandbox = repository();
    fs::create_dir_all(sandbox.path("github/any-binary/bin")).unwrap();
    std::os::unix::fs::symlink(KCOMPAT, sandbox.path("github/any-binary/bin/kcompat")).unwrap();

    let (red, status) = Job::run(&sandbox, 1, "'out dir/first.bpf.o'");
    assert_eq!((status, red.restored), (1, 1));
    assert!(
        red.summary().contains("task_struct.\\_\\_state"),
        "{}",
        red.summary()
    );
    let sarif: Value = serde_json::from_slice(&sandbox.read("repository/kcompat.sarif")).unwrap();
    let place = &sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"]["uri"], "src/first.bpf.c");
    let saved = fs::read_dir(sandbox.path("github/kcompat-cache-X64-check-1")).unwrap();
    assert_ne!(saved.count(), 0);

    let (green, status) = Job::run(&sandbox, 2, "");
    assert_eq!((status, green.restored), (0, 2));
    assert!(green.summary().contains("2 ok"), "{}", green.summary());

    assert_eq!(Job::run(&sandbox, 3, "'$(touch ran)'").1, 2);
    assert!(!sandbox.path("repository/ran").exists());
}

#[test]
#[ignore = "builds the release binary"]
fn the_action_builds_kcompat_where_the_cache_has_none() {
    let sandbox = repository();
    let (job, status) = Job::run(&sandbox, 1, "");
    assert_eq!((status, job.restored), (0, 0));
    assert_eq!(Job::run(&sandbox, 2, "").0.restored, 2);
}
