//! Why the model does not pass a program.

use crate::diagnostic::{Diagnostic, ModelGap, VerifierFault};

pub type Step<T = ()> = Result<T, Stop>;

#[derive(Debug)]
pub enum Stop {
    Refused(Box<VerifierFault>),
    Unmodelled(ModelGap),
    /// The kernel, or its JIT, lacks a feature.
    Lacks(Box<Diagnostic>),
    /// The loader poisoned the instruction, or the kernel lacks what it calls. Other rules say why.
    Unresolved,
}

impl From<VerifierFault> for Stop {
    fn from(fault: VerifierFault) -> Self {
        Self::Refused(fault.into())
    }
}

impl From<ModelGap> for Stop {
    fn from(construct: ModelGap) -> Self {
        Self::Unmodelled(construct)
    }
}

/// Stops with `reason` unless `holds`.
pub fn require<R: Into<Stop>>(holds: bool, reason: impl FnOnce() -> R) -> Step {
    if holds { Ok(()) } else { Err(reason().into()) }
}
