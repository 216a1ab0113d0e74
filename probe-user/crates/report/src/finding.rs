//! Verdicts, and the findings behind them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use crate::code::Code;

/// Whether something works on a kernel. Variants are ordered by severity.
#[derive(
    Clone,
    Copy,
    Debug,
    Deserialize,
    Eq,
    Hash,
    IntoStaticStr,
    JsonSchema,
    Ord,
    PartialEq,
    PartialOrd,
    Serialize,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    /// Not counted: it is not needed, not built for this kernel, or skipped by the config.
    Skipped,
    /// It works.
    Ok,
    /// It works, with a caveat.
    Warn,
    /// The evidence that would decide is missing.
    Unknown,
    /// It does not work.
    Fail,
}

impl Verdict {
    /// Returns the most severe verdict of `findings`, or `Ok` if there are none.
    pub fn worst(findings: &[Finding]) -> Self {
        findings
            .iter()
            .map(|finding| finding.verdict)
            .max()
            .unwrap_or(Self::Ok)
    }

    /// Returns the name that users see, such as `fail`.
    pub fn name(self) -> &'static str {
        self.into()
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
    /// The source line; empty if the object does not have it.
    pub text: String,
}

/// Such as `probe.bpf.c:12:5`.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)?;
        if self.column != 0 {
            write!(f, ":{}", self.column)?;
        }
        Ok(())
    }
}

/// One reason for a verdict.
#[derive(Clone, Debug, Eq, Hash, JsonSchema, PartialEq, Serialize)]
pub struct Finding {
    /// A stable name for this kind of finding.
    #[schemars(with = "String")]
    pub code: Code,
    /// What the finding is about, such as a member's path or a function's name. `[[accept]]` can name it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// The verdict that this finding alone would give.
    pub verdict: Verdict,
    /// What was found.
    pub message: String,
    /// What to do about it.
    pub help: String,
    /// Further details, such as what the kernel has instead or which evidence is missing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The lines that matter of the verifier's log, or of a crashed kernel's console.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub log: Vec<String>,
    /// The line of the program's source, or of the lock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// The config's reason for accepting it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<String>,
    /// Whether the baseline has it, so that it does not fail the run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub baselined: bool,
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
            log: Vec::new(),
            location: None,
            accepted: None,
            baselined: false,
        }
    }

    /// Whether it is worse than `ok`, and not in the baseline.
    pub fn is_new(&self) -> bool {
        self.verdict > Verdict::Ok && !self.baselined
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

    /// Sets the subject.
    pub fn about(self, subject: impl Into<String>) -> Self {
        Self {
            subject: Some(subject.into()),
            ..self
        }
    }

    /// Sets the location.
    pub fn at(self, location: Option<Location>) -> Self {
        Self { location, ..self }
    }

    /// Adds a note.
    pub fn note(self, note: String) -> Self {
        self.notes([note])
    }

    /// Adds several notes.
    pub fn notes(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        self.notes.extend(notes);
        self
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.message, self.help)
    }
}
