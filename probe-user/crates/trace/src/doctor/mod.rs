//! Whether the running kernel can be traced, found out by trying.

#[cfg(target_os = "linux")]
mod host;
#[cfg(target_os = "linux")]
mod perf;

use kcompat_kernel::Kernel;
use kcompat_report::Verdict;
use schemars::JsonSchema;
use serde::Serialize;

#[cfg(target_os = "linux")]
pub use self::host::examine;
use crate::plan::Outcome;

/// What `doctor` found.
pub struct Diagnosis {
    /// `None` if it has no BTF.
    pub host: Option<Kernel>,
    /// Whether `trace` works, as this user and with these probes.
    pub is_traceable: bool,
    pub checks: Vec<Check>,
    /// Each probe's verdict, after attaching it where there are the privileges for that.
    pub probes: Vec<Outcome>,
    pub perf: Vec<PerfFeature>,
}

/// One thing that tracing depends on.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct Check {
    /// `btf`, `privileges`, `lockdown`, `kprobes`, `fexit`, `ring-buffers` or `modules`.
    pub name: &'static str,
    pub verdict: Verdict,
    pub message: String,
    /// What to change, unless the verdict is `ok`.
    pub help: Option<String>,
}

/// One way of reading perf events.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct PerfFeature {
    /// `format_lost`, `group_read`, `group_read_inherit` or `rdpmc`.
    pub name: &'static str,
    /// Null if it could not be tried.
    pub available: Option<bool>,
    /// Why it is not available, or could not be tried.
    pub reason: Option<String>,
}
