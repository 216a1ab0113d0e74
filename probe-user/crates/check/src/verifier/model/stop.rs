//! Why the model does not pass a program.

use kcompat_releases::feature::Feature;

use crate::diagnostic::{Construct, FeatureUser, VerifierFault};

pub type Step<T = ()> = Result<T, Stop>;

#[derive(Debug)]
pub enum Stop {
    Refused(Box<VerifierFault>),
    Unmodelled(Construct),
    Lacks(Box<(Feature, FeatureUser)>),
    /// The loader poisoned the instruction, or the kernel lacks what it calls. Other rules say why.
    Unresolved,
}

impl From<VerifierFault> for Stop {
    fn from(fault: VerifierFault) -> Self {
        Self::Refused(fault.into())
    }
}

impl From<Construct> for Stop {
    fn from(construct: Construct) -> Self {
        Self::Unmodelled(construct)
    }
}

/// Stops with `reason` unless `holds`.
pub fn require<R: Into<Stop>>(holds: bool, reason: impl FnOnce() -> R) -> Step {
    if holds { Ok(()) } else { Err(reason().into()) }
}
