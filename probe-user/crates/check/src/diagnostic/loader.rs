//! What a loader refuses by its own rules, and how loaders bear on other problems.

use kcompat_report::Code;

use crate::loader::{Construct, Loader};

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum LoaderFault {
    Refuses(Loader, Construct),
    /// The loader keeps the width of a load of the member `path`, whose size differs.
    StaleWidth {
        loader: Loader,
        path: String,
        kernel: u64,
        program: u64,
    },
    /// The program refers to a map that the config leaves out, for `reason`.
    MapLeftOut {
        map: String,
        reason: String,
    },
    /// The program array `map` belongs to the program `owner`, which is of another kind.
    ForeignProgramArray {
        map: String,
        owner: String,
        difference: OwnerDifference,
    },
}

/// What the kernel requires all programs of one program array to share.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum OwnerDifference {
    ProgramType,
    AttachType,
    Fragments,
    Sleepable,
    Prototype,
}

/// What the choice of loader has to do with a problem.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum LoaderNote {
    /// These other loaders do not have the problem. The list is never empty.
    AcceptedBy(Vec<Loader>),
    /// The target comes from the section's name, which this loader does not go by.
    TargetAssumed(Loader),
    /// The loader gives up whether or not the instruction is reachable.
    EvenIfUnreachable(Loader),
    /// Without the kernel's BTF, the loader relocates nothing and does not complain.
    SkipsRelocation(Loader),
    /// The problem is that of `program`, which the loader puts into the program array `map`.
    InProgramArray { program: String, map: String },
}

impl LoaderFault {
    pub(super) fn code(&self) -> Code {
        match self {
            Self::Refuses(..) => Code::LoaderUnsupported,
            Self::StaleWidth { .. } => Code::FieldResized,
            Self::MapLeftOut { .. } => Code::MapRefused,
            Self::ForeignProgramArray { .. } => Code::ObjectRefused,
        }
    }

    pub(super) fn subject(&self) -> &str {
        match self {
            Self::Refuses(_, construct) => construct.subject(),
            Self::StaleWidth { path: name, .. }
            | Self::MapLeftOut { map: name, .. }
            | Self::ForeignProgramArray { map: name, .. } => name,
        }
    }
}
