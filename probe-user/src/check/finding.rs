//! Verdicts, and the findings behind them. `docs/check.md` lists every code.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

/// Whether something works on a kernel. The order is that of how bad the news is.
#[derive(Clone, Copy, Debug, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// It does not work, and was not asked for.
    Skipped,
    /// It works.
    Ok,
    /// It works, with something to know about.
    Warn,
    /// The evidence that would decide is missing.
    Unknown,
    /// It does not work.
    Fail,
}

impl Verdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Skipped => "skipped",
            Self::Ok => "ok",
            Self::Warn => "warn",
            Self::Unknown => "unknown",
            Self::Fail => "fail",
        }
    }
}

/// One reason for a verdict.
#[derive(Clone, Debug, Eq, JsonSchema, PartialEq, Serialize)]
pub struct Finding {
    /// A stable name for this kind of finding.
    pub code: &'static str,
    /// The verdict that it alone would give.
    pub verdict: Verdict,
    /// What was found.
    pub message: String,
    /// What to do about it.
    pub help: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.message, self.help)
    }
}
