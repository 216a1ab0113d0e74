//! What a booted kernel can say about a program, and why it may not have been asked.

use kcompat_loader_protocol::{Library, Stage};
use kcompat_report::Code;

/// What happened to a program in a guest, where no predicted problem accounts for it.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum BootFault {
    /// `suggestion` is the verifier's own advice, which recent kernels give.
    VerifierRefused {
        reason: String,
        suggestion: Option<String>,
    },
    /// The library gave up before the verifier ran.
    LoadRefused {
        library: Library,
        stage: Stage,
        reason: String,
    },
    AttachRefused {
        target: String,
        reason: String,
    },
    /// The program loads alone, and not with the object's other programs.
    RefusedTogether(String),
    /// The verifier processed this many instructions.
    NearComplexityLimit(u32),
    TimedOut {
        seconds: u64,
        is_attaching: bool,
    },
    Panicked {
        is_attaching: bool,
    },
    NotLoaded(Obstacle),
}

/// Why a program's verdict is predicted although its kernel boots.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Obstacle {
    /// The section's name does not give the loader the program's type.
    TypeNotInSection,
    /// The verifier needs the attach target, and neither the section nor the config names one.
    NoTarget,
    /// It is an `freplace` program, which needs the program that it replaces.
    ReplacesProgram,
    /// The application has to complete the definition of this map.
    IncompleteMap(String),
    /// The config leaves out this map, and the guest's loader creates them all.
    MapLeftOut(String),
    /// The object does not load whole, and no program loads without those in a program array.
    ArrayPrograms,
    /// The application has to bring the kernel's BTF for CO-RE.
    ExternalBtf,
    /// libbpf reads `CONFIG_` externs from the kernel's config, which is not among its files.
    NoConfig,
    Cilium(CiliumDifference),
    ModuleFailed {
        module: String,
        reason: String,
    },
    /// What the kernel did not find may be in a module that is not among its files.
    ModulesMissing,
    OutOfMemory,
    LoaderCrashed(String),
}

/// A feature of an object that cilium/ebpf treats differently from libbpf.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum CiliumDifference {
    /// A section, function, map, external symbol or attach target.
    Item(String),
    /// A CO-RE relocation of this path.
    Relocation(String),
}

impl BootFault {
    pub(super) fn code(&self) -> Code {
        match self {
            Self::VerifierRefused { .. } => Code::VerifierRefused,
            Self::LoadRefused { .. } => Code::LoadRefused,
            Self::AttachRefused { .. } => Code::AttachRefused,
            Self::RefusedTogether(_) => Code::ObjectRefused,
            Self::NearComplexityLimit(_) => Code::ComplexityHigh,
            Self::TimedOut { .. } => Code::LoadTimeout,
            Self::Panicked { .. } => Code::KernelPanic,
            Self::NotLoaded(_) => Code::LoadUntried,
        }
    }

    pub(super) fn subject(&self) -> Option<&str> {
        match self {
            Self::VerifierRefused { reason, .. }
            | Self::LoadRefused { reason, .. }
            | Self::RefusedTogether(reason) => Some(reason),
            Self::AttachRefused { target, .. } => Some(target),
            _ => None,
        }
    }
}
