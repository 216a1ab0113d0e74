//! Whether an eBPF object loads and attaches on a kernel.
//!
//! Incompatibility is a finding, not an error, and missing evidence is never `ok`.

mod object;
mod policy;
pub mod program;

use kcompat_kernel::Kernel;
use kcompat_report::{CheckResult, Code, Finding, Verdict};
use rayon::prelude::*;

pub use self::policy::{
    Accept, Inputs, KernelFilter, ObjectFilter, Policy, Rule, Setting, Unmatched,
};
use self::program::Object;

/// Judges every program of `objects` on `kernel`.
pub fn judge(kernel: &Kernel, objects: &[Object], policy: &Policy) -> Vec<CheckResult> {
    let Some(first) = objects.first() else {
        return Vec::new();
    };
    let target = object::Target::new(kernel);
    let judge = |object| object::judge(&target, object, policy);
    let mut all: Vec<_> = objects.par_iter().flat_map_iter(judge).collect();
    if all.iter().all(|one| one.verdict == Verdict::Skipped) {
        let help = "build an object for this kernel's architecture, or leave the kernel out";
        let finding = Finding::fail(
            Code::NothingApplies,
            "no object was built for this kernel",
            help,
        );
        all.push(CheckResult::new(&first.name, "*", kernel, vec![finding]));
    }
    all
}
