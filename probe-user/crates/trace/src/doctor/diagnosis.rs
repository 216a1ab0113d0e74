//! The result of `doctor`.

use kcompat_kernel::Kernel;
use kcompat_report::Verdict;
use schemars::JsonSchema;
use serde::Serialize;

use crate::outcome::Outcome;

/// The result of `doctor`.
pub struct Diagnosis {
    /// The running kernel; `None` if it has no BTF.
    pub host: Option<Kernel>,
    /// Whether `trace` works for this user, with every read path that is named or necessary.
    pub is_traceable: bool,
    pub checks: Vec<Check>,
    /// Each read path's verdict, after attaching it if the process has the privileges.
    pub read_paths: Vec<Outcome>,
    pub perf: Vec<PerfFeature>,
}

/// One prerequisite of tracing.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct Check {
    /// `btf`, `privileges`, `lockdown`, `kprobes`, `fexit`, `ring-buffers` or `modules`.
    pub name: &'static str,
    pub verdict: Verdict,
    pub message: String,
    /// What to change; null if the verdict is `ok`.
    pub help: Option<String>,
}

impl Check {
    pub(super) fn ok(name: &'static str, message: &str) -> Self {
        Self {
            name,
            verdict: Verdict::Ok,
            message: message.to_owned(),
            help: None,
        }
    }

    pub(super) fn problem(name: &'static str, verdict: Verdict, message: &str, help: &str) -> Self {
        Self {
            name,
            verdict,
            message: message.to_owned(),
            help: Some(help.to_owned()),
        }
    }
}

/// One way of reading perf events.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct PerfFeature {
    /// `format_lost`, `group_read`, `group_read_inherit` or `rdpmc`.
    pub name: &'static str,
    /// Null if the feature could not be tried.
    pub available: Option<bool>,
    /// Why the feature is not available, or could not be tried.
    pub reason: Option<String>,
}
