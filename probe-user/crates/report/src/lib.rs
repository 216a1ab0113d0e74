//! What all commands share: findings, verdicts and output formats.
//!
//! A [`Finding`] is one reason for a [`Verdict`], and has a stable [`Code`]. A [`CheckResult`] holds
//! the findings for one program on one kernel, and an [`ExitPolicy`] decides whether they fail the
//! run. A [`baseline`] exempts those that a project has already.
//!
//! Each command has a [`View`] of its result, which gives JSON and one [`document::Document`]. The
//! text, Markdown and HTML writers all work from that document. They return strings and print
//! nothing.

pub mod baseline;
mod code;
pub mod document;
mod escape;
mod exit;
mod finding;
mod fix;
pub mod json;
pub mod kernels;
mod result;
pub mod verdicts;
mod view;
pub mod words;
mod write;

pub use self::{
    code::Code,
    escape::escape_controls,
    exit::{Conclusion, ExitPolicy},
    finding::{Finding, Location, Verdict},
    result::{
        Attachment, BUILTIN, Basis, CheckResult, HookKind, Load, ObjectResult, Offset,
        RelocationResult,
    },
    view::{Format, View},
};
