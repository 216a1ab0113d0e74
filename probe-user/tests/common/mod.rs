//! Helpers shared by the test targets. Include with `#[path = "../common/mod.rs"] mod common;`.

#![allow(dead_code, reason = "each test target uses only some helpers")]

pub mod btf;
pub mod image;
pub mod manual;
pub mod metrics;
pub mod packaging;
pub mod programs;
pub mod recording;
pub mod schema;
pub mod stripped;

use std::{
    ffi::OsStr,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

/// The binary under test.
pub const KCOMPAT: &str = env!("CARGO_BIN_EXE_kcompat");

/// A temporary folder to run kcompat in, with a cache of its own beside it.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self(tempfile::tempdir().expect("a temporary folder"));
        fs::create_dir(sandbox.path("")).expect("a working folder");
        sandbox
    }

    /// Returns the path of `name` in kcompat's working folder.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join("work").join(name)
    }

    pub fn cache(&self) -> PathBuf {
        self.0.path().join("cache")
    }

    /// Writes the file `name`, creating its parent folders.
    pub fn write(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().expect("a folder")).expect("the file's folder");
        fs::write(&path, bytes).expect("a writable file");
        path
    }

    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.path(name)).expect("a readable file")
    }

    /// Unpacks the [`fixture`] of `series` as the kernel folder `name`: `vmlinux`, `MODULE.btf`,
    /// `config` and so on. The manifest is among them.
    pub fn unpack(&self, series: &str, name: &str) -> PathBuf {
        self.unpack_file(&fixture(series), name)
    }

    pub fn unpack_file(&self, fixture: &Path, name: &str) -> PathBuf {
        let file = File::open(fixture).expect("a readable fixture");
        let archive = zstd::Decoder::new(file).expect("a zstd decoder");
        let folder = self.path(name);
        tar::Archive::new(archive)
            .unpack(&folder)
            .expect("a whole fixture");
        folder
    }

    /// Returns a kcompat command that runs in the sandbox, with no arguments yet.
    pub fn command(&self) -> Command {
        let mut command = Command::new(KCOMPAT);
        command
            .current_dir(self.path(""))
            .env("KCOMPAT_CACHE", self.cache())
            .stdin(Stdio::null());
        for variable in ["NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE"] {
            command.env_remove(variable);
        }
        // No test may reach a distribution's server. `names/` puts its own here.
        for variable in kcompat_distro::mirror_variables() {
            command.env(variable, "none");
        }
        command
    }

    #[track_caller]
    pub fn run(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Run {
        Run::of(self.command().args(args))
    }

    /// Runs kcompat with the words of `line` as its arguments.
    #[track_caller]
    pub fn kcompat(&self, line: &str) -> Run {
        self.run(line.split_whitespace())
    }
}

/// The exit status and output of a finished command.
#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    /// Runs `command` to completion. A panic or a signal fails the test.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().expect("a command that starts");
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(!stderr.contains("panicked at"), "{command:?}: {stderr}");
        let Some(status) = output.status.code() else {
            panic!("{command:?}: {}: {stderr}", output.status);
        };
        Self {
            status,
            stdout: String::from_utf8(output.stdout).expect("UTF-8 output"),
            stderr,
        }
    }

    #[track_caller]
    pub fn assert_status(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{:.2000}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that standard output contains `part`.
    #[track_caller]
    pub fn assert_stdout_has(self, part: &str) -> Self {
        let stdout = &self.stdout;
        assert!(!part.is_empty(), "any output contains the empty string");
        assert!(stdout.contains(part), "no `{part}` in:\n{stdout}");
        self
    }

    /// Asserts that standard error contains `part`.
    #[track_caller]
    pub fn assert_stderr_has(self, part: &str) -> Self {
        let stderr = &self.stderr;
        assert!(!part.is_empty(), "any output contains the empty string");
        assert!(stderr.contains(part), "no `{part}` in:\n{stderr}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(document) => document,
            Err(error) => panic!("{error}: {:.2000}{}", self.stdout, self.stderr),
        }
    }
}

/// Returns the root of the repository.
pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Returns the fixture file of every bundled kernel.
pub fn fixtures() -> Vec<PathBuf> {
    let folder = glob::Pattern::escape(&root().join("fixtures").to_string_lossy());
    let found = glob::glob(&format!("{folder}/*.kcompat.tar.zst")).expect("a valid pattern");
    let files: Vec<_> = found.map(Result::unwrap).collect();
    assert!(!files.is_empty(), "there are no fixtures in {folder}");
    files
}

/// Returns the fixture file of the bundled generic amd64 kernel of `series`, such as `6.12`.
#[track_caller]
pub fn fixture(series: &str) -> PathBuf {
    let is_wanted = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with(&format!("debian-{series}."))
            && name.contains("-amd64.")
            && !["-cloud-", "-rt-"].iter().any(|word| name.contains(word))
    };
    let found = fixtures().into_iter().find(is_wanted);
    found.expect("a bundled kernel of that series")
}
