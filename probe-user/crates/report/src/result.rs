//! The results of checking one program, or one whole object, on one kernel.

use std::fmt;

use kcompat_btf::Bytes;
use kcompat_kernel::Kernel;
use schemars::JsonSchema;
use serde::Serialize;

use crate::finding::{Finding, Verdict};

/// The [`CheckResult::subject`] of kcompat's own probes.
pub const BUILTIN: &str = "builtin";

/// Where a verdict comes from.
#[derive(Clone, Copy, Debug, Eq, Hash, JsonSchema, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Basis {
    /// The kernel was booted, and gave the answer.
    Loaded,
    /// The answer comes from the kernel's files.
    Predicted,
}

/// What a booted kernel did with a program that it loaded.
#[derive(Clone, Copy, Debug, JsonSchema, Serialize)]
pub struct Load {
    /// Whether the program was also attached, to each of its targets.
    pub attached: bool,
    /// How many instructions the verifier processed, of at most 1,000,000; for a read path, in its largest program. Null if the kernel does not tell.
    pub verified_instructions: Option<u32>,
}

/// The verdict and findings for one program, pinned name or read path on one kernel.
#[derive(Clone, Debug)]
pub struct CheckResult {
    /// The object's path, the lock file, or [`BUILTIN`].
    pub subject: String,
    /// The program, the pinned name or the read path.
    pub program: String,
    /// A program's section.
    pub section: Option<String>,
    /// The kernel's label.
    pub kernel: String,
    /// The name of the library whose rules apply; `None` for a pinned name.
    pub loader: Option<&'static str>,
    pub verdict: Verdict,
    pub basis: Basis,
    /// Whether an object's program loads, whatever becomes of attaching it.
    pub loads: Option<bool>,
    pub findings: Vec<Finding>,
    /// Set if a booted kernel loaded the program.
    pub load: Option<Load>,
    /// The whole log of a program that the verifier refused, with `--verifier-log`.
    pub verifier_log: Option<String>,
    /// The hooks that `trace` would attach, for a read path that may work.
    pub hooks: Vec<Attachment>,
    /// The offsets that `trace` would pass to that read path's programs.
    pub offsets: Vec<Offset>,
    /// The result of each CO-RE relocation, with `--relocations`.
    pub relocations: Vec<RelocationResult>,
}

/// The verdict on one object as a whole on one kernel.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct ObjectResult {
    /// The object's path as it was given. An archive or a binary that holds it counts as a folder.
    pub subject: String,
    /// That path without what changes from build to build: an archive's name, and a shared library's version.
    pub name: String,
    /// The kernel's label.
    pub kernel: String,
    /// `libbpf`, `cilium` or `aya`.
    pub loader: &'static str,
    pub verdict: Verdict,
    pub basis: Basis,
}

/// The result of one CO-RE relocation.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct RelocationResult {
    /// The instruction, counted from the start of its function.
    pub instruction: usize,
    /// libbpf's name for the kind of relocation, such as `byte_off`.
    pub kind: &'static str,
    /// Such as `task_struct.pid`.
    pub path: String,
    /// The access string, such as `0:2`.
    pub access: String,
    /// Whether the kernel has the member, type or enum value.
    pub found: bool,
    /// Null if the loader poisons the instruction.
    pub value: Option<u64>,
}

impl CheckResult {
    /// Returns a result with the most severe verdict of `findings`, which should be distinct.
    pub fn new(subject: &str, program: &str, kernel: &Kernel, findings: Vec<Finding>) -> Self {
        Self {
            subject: subject.to_owned(),
            program: program.to_owned(),
            section: None,
            kernel: kernel.label().to_owned(),
            loader: None,
            loads: None,
            verdict: Verdict::worst(&findings),
            basis: Basis::Predicted,
            findings,
            load: None,
            verifier_log: None,
            hooks: Vec::new(),
            offsets: Vec::new(),
            relocations: Vec::new(),
        }
    }

    /// Marks the result and all its findings as skipped, for the reason that `finding` gives.
    pub fn skip(&mut self, finding: Finding) {
        self.findings.insert(0, finding);
        self.verdict = Verdict::Skipped;
        for finding in &mut self.findings {
            finding.verdict = Verdict::Skipped;
        }
    }
}

/// How a program is attached.
#[derive(Clone, Copy, Debug, Eq, JsonSchema, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HookKind {
    Kprobe,
    Fentry,
    Fexit,
    RawTracepoint,
}

/// One of kcompat's own programs, and where it is attached.
#[derive(Clone, Debug, Eq, JsonSchema, PartialEq, Serialize)]
pub struct Attachment {
    /// The read path, such as `perf`.
    pub probe: &'static str,
    pub kind: HookKind,
    /// The function or the tracepoint.
    pub target: String,
    /// The module that has the function; null for vmlinux.
    pub module: Option<String>,
}

impl fmt::Display for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = self.kind;
        match &self.module {
            Some(module) => write!(f, "{kind} {module}:{}", self.target),
            None => write!(f, "{kind} {}", self.target),
        }
    }
}

/// An offset that is passed to kcompat's own programs.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct Offset {
    /// The member, such as `file.private_data`; or a type alone, in which case `offset` is its size.
    pub path: &'static str,
    /// In bytes.
    pub offset: Bytes,
}
