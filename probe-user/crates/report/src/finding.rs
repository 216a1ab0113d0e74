//! Verdicts, and the findings behind them.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use crate::Code;

/// Whether something works on a kernel. The order is that of how bad the news is.
#[derive(Clone, Copy, Debug, Eq, Hash, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// It does not count: it is not needed, not meant for this kernel, or set aside by the config.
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
    /// The worst of `findings`.
    pub fn worst(findings: &[Finding]) -> Self {
        findings
            .iter()
            .map(|finding| finding.verdict)
            .max()
            .unwrap_or(Self::Ok)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Skipped => "skipped",
            Self::Ok => "ok",
            Self::Warn => "warn",
            Self::Unknown => "unknown",
            Self::Fail => "fail",
        }
    }
}

/// A place in a program's source.
#[derive(Clone, Debug, Eq, Hash, JsonSchema, PartialEq, Serialize)]
pub struct Location {
    /// The path that the compiler was given.
    pub file: String,
    pub line: u32,
    /// Counted from 1; 0 if the compiler gave none.
    pub column: u32,
    /// The line itself; empty if the object does not have it.
    pub text: String,
}

/// One reason for a verdict.
#[derive(Clone, Debug, Eq, Hash, JsonSchema, PartialEq, Serialize)]
pub struct Finding {
    /// A stable name for this kind of finding.
    #[schemars(with = "String")]
    pub code: Code,
    /// What it is about, such as a member's path or a function's name. `[[accept]]` can name it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// The verdict that it alone would give.
    pub verdict: Verdict,
    /// What was found.
    pub message: String,
    /// What to do about it.
    pub help: String,
    /// What the kernel has instead, and what is not known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The line of the program's source, or of the lock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// The config's reason for accepting it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<String>,
}

impl Finding {
    pub fn new(
        verdict: Verdict,
        code: Code,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Self {
        Self {
            code,
            subject: None,
            verdict,
            message: message.into(),
            help: help.into(),
            notes: Vec::new(),
            location: None,
            accepted: None,
        }
    }

    pub fn fail(code: Code, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self::new(Verdict::Fail, code, message, help)
    }

    pub fn warn(code: Code, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self::new(Verdict::Warn, code, message, help)
    }

    pub fn unknown(code: Code, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self::new(Verdict::Unknown, code, message, help)
    }

    pub fn about(self, subject: impl Into<String>) -> Self {
        Self {
            subject: Some(subject.into()),
            ..self
        }
    }

    pub fn at(self, location: Option<Location>) -> Self {
        Self { location, ..self }
    }

    pub fn note(self, note: String) -> Self {
        self.notes([note])
    }

    pub fn notes(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        self.notes.extend(notes);
        self
    }

    /// Whether it says the same, if perhaps of another line.
    pub fn is_like(&self, other: &Self) -> bool {
        self.code == other.code && self.message == other.message
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.message, self.help)
    }
}
