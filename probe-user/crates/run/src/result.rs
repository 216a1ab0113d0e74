//! How the command ended in one kernel.

use schemars::JsonSchema;
use serde::Serialize;

#[derive(Clone, Copy, Debug, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// It exited with status 0.
    Passed,
    /// It exited with another status, a signal killed it, or it shut the guest down.
    Failed,
    /// It outlasted the time limit, or hung the guest.
    TimedOut,
    /// The kernel panicked or oopsed while it ran.
    Panicked,
    /// It could not be run in this kernel.
    NotRun,
}

/// The command's run in one kernel.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct RunResult {
    /// The kernel's label.
    pub kernel: String,
    pub outcome: Outcome,
    /// The command's exit status, if it exited.
    pub exit_status: Option<i32>,
    /// The number of the signal that killed it.
    pub signal: Option<i32>,
    /// One line on why it did not pass, or on a warning of the kernel's if it did.
    pub reason: Option<String>,
    /// How long the command took, without the start of the guest.
    pub seconds: Option<f64>,
    /// The last MiB of its standard output. Bytes that are not UTF-8 are replaced.
    pub stdout: String,
    /// The same of its standard error.
    pub stderr: String,
    /// Whether the start of either was dropped.
    pub truncated: bool,
    /// The last lines of the kernel's console, if the kernel warned, hung or crashed.
    pub console: String,
}

impl RunResult {
    /// `error` may have more lines, such as the console of a boot that failed.
    pub fn not_run(kernel: &str, error: &anyhow::Error) -> Self {
        let text = format!("{error:#}");
        let (reason, console) = text.split_once('\n').unwrap_or((&text, ""));
        Self {
            kernel: kernel.to_owned(),
            outcome: Outcome::NotRun,
            exit_status: None,
            signal: None,
            reason: Some(reason.to_owned()),
            seconds: None,
            stdout: String::new(),
            stderr: String::new(),
            truncated: false,
            console: console.to_owned(),
        }
    }
}
