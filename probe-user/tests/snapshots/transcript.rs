//! Runs kcompat, and compares what it printed with a snapshot.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use crate::common::{Run, Sandbox};

/// One cache for all tests, so that each bundled kernel is unpacked once. It starts empty, because
/// entries from an earlier build would hide a change in the code that makes them.
static CACHE: LazyLock<PathBuf> = LazyLock::new(|| {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("snapshot-cache");
    if cache.exists() {
        fs::remove_dir_all(&cache).unwrap();
    }
    cache
});

/// Runs kcompat with the words of `line` as its arguments.
#[track_caller]
pub fn run(sandbox: &Sandbox, line: &str) -> Run {
    let mut command = sandbox.command();
    command.env("KCOMPAT_CACHE", &*CACHE);
    Run::of(command.args(line.split_whitespace()))
}

/// Runs each of `lines`, and returns the commands with their output and exit status.
#[track_caller]
pub fn record(sandbox: &Sandbox, lines: &[&str]) -> String {
    assert!(!lines.is_empty(), "there is no command to run");
    let mut transcript = String::new();
    for line in lines {
        let run = run(sandbox, line);
        transcript += &format!("$ kcompat {line}\n{}", elide_assets(&run.stdout));
        if !run.stderr.is_empty() {
            transcript += &format!("[stderr]\n{}", run.stderr);
        }
        transcript += &format!("[exit status {}]\n\n", run.status);
    }
    let folder = sandbox.path("").canonicalize().unwrap();
    let version = format!("\"version\": \"{}\"", env!("CARGO_PKG_VERSION"));
    let transcript = transcript
        .replace(folder.to_str().unwrap(), "[sandbox]")
        .replace(&version, "\"version\": \"[version]\"");
    for path in [&CACHE, folder.parent().unwrap()] {
        let path = path.to_str().unwrap();
        assert!(!transcript.contains(path), "{path} is in:\n{transcript}");
    }
    transcript
}

/// Compares `transcript` with `expected/NAME.snap`.
pub fn compare(name: &str, transcript: &str) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path("expected");
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, transcript));
}

/// Runs each of `lines`, and compares their transcript with `expected/NAME.snap`.
#[track_caller]
pub fn snapshot(name: &str, sandbox: &Sandbox, lines: &[&str]) {
    compare(name, &record(sandbox, lines));
}

/// Takes a snapshot `NAME_FORMAT` of `line` in each of `formats`.
#[track_caller]
pub fn snapshot_formats(name: &str, sandbox: &Sandbox, line: &str, formats: &[&str]) {
    for format in formats {
        let line = format!("{line} --format {format}");
        snapshot(&format!("{name}_{format}"), sandbox, &[&line]);
    }
}

/// Leaves out the inline CSS and JavaScript, which are the same in every page.
fn elide_assets(page: &str) -> String {
    let mut page = page.to_owned();
    for tag in ["style", "script"] {
        if let Some((before, rest)) = page.split_once(&format!("<{tag}>"))
            && let Some((_, after)) = rest.split_once(&format!("</{tag}>"))
        {
            page = format!("{before}<{tag}>[elided]</{tag}>{after}");
        }
    }
    page
}
