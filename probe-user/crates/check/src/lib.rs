//! Whether an eBPF object loads and attaches on a kernel: predicted from the kernel's files, and
//! then, with [`boot`], tried on the kernel itself.
//!
//! An incompatibility is a finding, not an error, and missing evidence is never `ok`.
//!
//! A [`Shipment`] has the objects of one input. [`program`] parses each, `kernel` answers questions about the kernel, and `load` pairs the
//! two as the object's [`Loader`] would, with the attach targets of `target`. [`judge`] then runs the
//! rules:
//!
//! | Module | Checks |
//! |---|---|
//! | `requirements` | What every load needs: config options, BTF, program and attach types, and a form that the loader takes |
//! | `core_relo` | CO-RE relocations |
//! | `externs` | Kconfig variables, kfuncs and ksyms |
//! | `attach` | The attach target, which also gives the program's context |
//! | `verifier` | Instructions, helpers, maps and subprograms, and which of them are reachable |
//! | `access` | Reads of arguments, tracepoint records, saved registers and kernel structs |
//! | `whole` | What follows from loading programs together |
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
mod shipped;
mod stage;
mod target;
mod verifier;
mod whole;
mod wording;

pub use self::{
    judge::judge,
    loader::Loader,
    policy::{
        Accept, Attach, Inputs, KernelFilter, LeftOut, ObjectFilter, Policy, Rule, Setting,
        Unmatched,
    },
    shipped::Shipment,
    whole::judge_objects,
};
