//! The verdict on one thing on one kernel.

use std::fmt;

use kcompat_btf::Bytes;
use kcompat_kernel::Kernel;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Finding, Verdict};

/// The subject of kcompat's own probes.
pub const BUILTIN: &str = "builtin";

#[derive(Clone, Debug)]
pub struct CheckResult {
    /// The object's path, the lock file, or [`BUILTIN`].
    pub subject: String,
    /// The program, the pinned name or the probe.
    pub program: String,
    /// A program's section.
    pub section: Option<String>,
    /// The kernel's label.
    pub kernel: String,
    pub verdict: Verdict,
    pub findings: Vec<Finding>,
    /// What `trace` attaches there, for a built-in probe that may work.
    pub hooks: Vec<Attachment>,
    /// What `trace` passes to that probe.
    pub offsets: Vec<Offset>,
    /// What each of a program's relocations comes to, if that was asked for.
    pub relocations: Vec<RelocationResult>,
}

/// The result of one CO-RE relocation.
#[derive(Clone, Debug, schemars::JsonSchema, serde::Serialize)]
pub struct RelocationResult {
    /// The instruction, counted from the start of its function.
    pub instruction: usize,
    /// libbpf's name for what is asked, such as `byte_off`.
    pub kind: &'static str,
    /// Such as `task_struct.pid`.
    pub path: String,
    /// The compiler's indices for the path, such as `0:2`.
    pub access: String,
    /// Whether the kernel has what is asked about.
    pub found: bool,
    /// Null if the loader makes the instruction invalid.
    pub value: Option<u64>,
}

impl CheckResult {
    pub fn new(subject: &str, program: &str, kernel: &Kernel, found: Vec<Finding>) -> Self {
        let mut findings: Vec<Finding> = Vec::new();
        for finding in found {
            if !findings.iter().any(|known| known.is_like(&finding)) {
                findings.push(finding);
            }
        }
        Self {
            subject: subject.to_owned(),
            program: program.to_owned(),
            section: None,
            kernel: kernel.label().to_owned(),
            verdict: Verdict::worst(&findings),
            findings,
            hooks: Vec::new(),
            offsets: Vec::new(),
            relocations: Vec::new(),
        }
    }

    /// Sets it aside, for the reason that `finding` gives.
    pub fn skip(&mut self, finding: Finding) {
        self.findings.insert(0, finding);
        self.verdict = Verdict::Skipped;
        for finding in &mut self.findings {
            finding.verdict = Verdict::Skipped;
        }
    }
}

/// How a program is attached.
#[derive(Clone, Copy, Debug, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum HookKind {
    Kprobe,
    Fentry,
    Fexit,
    RawTracepoint,
}

/// One program of a built-in probe, and where it is attached.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct Attachment {
    /// The built-in probe, such as `perf`.
    pub probe: &'static str,
    pub kind: HookKind,
    /// The function or the tracepoint.
    pub target: String,
    /// The module that has the function; null for vmlinux.
    pub module: Option<String>,
}

impl fmt::Display for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            HookKind::Kprobe => "kprobe",
            HookKind::Fentry => "fentry",
            HookKind::Fexit => "fexit",
            HookKind::RawTracepoint => "raw_tracepoint",
        };
        match &self.module {
            Some(module) => write!(f, "{kind} {module}:{}", self.target),
            None => write!(f, "{kind} {}", self.target),
        }
    }
}

/// An offset that a built-in probe is given.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct Offset {
    /// The member, such as `file.private_data`; or a type alone, whose size is then meant.
    pub path: &'static str,
    /// In bytes.
    pub offset: Bytes,
}
