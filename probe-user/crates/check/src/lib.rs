//! Whether an eBPF object loads and attaches on a kernel: predicted from the kernel's files, and
//! then, with [`boot`], tried on the kernel itself.
//!
//! An incompatibility is a finding, not an error, and missing evidence is never `ok`.
//!
//! [`program`] parses the object, `kernel` answers questions about the kernel, and `load` pairs the
//! two. [`judge`] then runs the rules:
//!
//! | Module | Checks |
//! |---|---|
//! | `requirements` | What every load needs: config options, BTF, program and attach types |
//! | `core_relo` | CO-RE relocations |
//! | `externs` | Kconfig variables, kfuncs and ksyms |
//! | `attach` | The attach target, which also gives the program's context |
//! | `verifier` | Instructions, helpers, maps and subprograms, and which of them are reachable |
//! | `access` | Reads of arguments, tracepoint records, saved registers and kernel structs |
//!
//! A rule returns a `Diagnostic`, which is a value. Only `wording` turns one into English.
//! [`Policy`] is what `kcompat.toml` adds: globals, attach targets, and findings that do not count.

mod access;
mod attach;
pub mod boot;
mod core_relo;
mod diagnostic;
mod externs;
mod judge;
mod kernel;
mod load;
mod loader;
mod policy;
pub mod program;
mod requirements;
mod verifier;
mod wording;

pub use self::{
    judge::judge,
    loader::Loader,
    policy::{Accept, Inputs, KernelFilter, ObjectFilter, Policy, Rule, Setting, Unmatched},
};
