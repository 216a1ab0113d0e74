//! Every problem that a rule can report, with its finding code and its subject.

use kcompat_releases::{config::ConfigOption, feature::Feature, uapi::Helper};
use kcompat_report::Code;

use super::boot::BootFault;
use super::fault::{
    ArgumentFault, ExternFault, FeatureUser, FunctionFault, HelperFault, HookFault, MapFault,
    ObjectFault, ProgramFault, SectionFault, TracepointFault, TypeFault,
};
use super::loader::LoaderFault;
use super::verifier::VerifierFault;
use crate::{
    loader::Loader,
    program::{DefectKind, DefectScope},
};

/// A reason why a program may not work. Most variants are a subject's name and its fault.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Problem {
    Object(ObjectFault),
    Program(ProgramFault),
    Section(SectionFault),
    Function(String, FunctionFault),
    Hook(String, HookFault),
    Tracepoint(String, TracepointFault),
    /// The name is that of the function or the tracepoint.
    Argument(String, ArgumentFault),
    /// The name is a path such as `task_struct.state`, without the CO-RE flavour.
    Type(String, TypeFault),
    Extern(String, ExternFault),
    Helper(Helper, HelperFault),
    /// A call of a helper whose number no kernel has.
    HelperNumber(i32),
    Map(String, MapFault),
    Feature(Feature, FeatureUser),
    OptionOff(ConfigOption),
    OptionUnknown(ConfigOption),
    /// `CONFIG_LSM` does not list `bpf`.
    LsmInactive,
    LsmUnknown,
    /// The function, type or other `item` is in a module that is not known to be loaded.
    ModuleNotLoaded {
        item: String,
        module: String,
    },
    /// Malformed code, which no kernel loads.
    Defect {
        /// The function and the instruction within it, if the defect is in one.
        place: Option<(String, usize)>,
        cause: DefectKind,
        scope: DefectScope,
        loader: Loader,
    },
    /// A read of kernel memory at a fixed offset that matches no member of the object's structs.
    UnattributedRead {
        /// The struct that the pointer is known to point to.
        within: Option<String>,
        offset: i32,
        loader: Loader,
        has_dwarf: bool,
    },
    /// A failure that the program avoids only through the default values of its globals.
    WithOtherGlobals(Culprit, Box<Problem>),
    Loader(LoaderFault),
    Verifier(VerifierFault),
    Boot(BootFault),
}

/// Which globals make a failure reachable.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Culprit {
    /// Changing any one of these is enough.
    AnyOf(Vec<String>),
    /// Several have to change together.
    Several,
    /// There are too many globals to try each.
    Unidentified,
}

impl Problem {
    pub fn code(&self) -> Code {
        match self {
            Self::Object(fault) => fault.code(),
            Self::Program(fault) => fault.code(),
            Self::Section(fault) => fault.code(),
            Self::Function(_, fault) => fault.code(),
            Self::Hook(_, fault) => fault.code(),
            Self::Tracepoint(_, fault) => fault.code(),
            Self::Argument(_, fault) => fault.code(),
            Self::Type(_, fault) => fault.code(),
            Self::Extern(_, fault) => fault.code(),
            Self::Helper(_, fault) => fault.code(),
            Self::HelperNumber(_) => Code::HelperMissing,
            Self::Map(_, fault) => fault.code(),
            Self::Feature(_, user) => user.code(),
            Self::OptionOff(_) => Code::ConfigMissing,
            Self::OptionUnknown(_) | Self::LsmUnknown => Code::ConfigUnknown,
            Self::LsmInactive => Code::LsmInactive,
            Self::ModuleNotLoaded { .. } => Code::ModuleNotLoaded,
            Self::Defect { .. } => Code::ProgramInvalid,
            Self::UnattributedRead { .. } => Code::LayoutUnknown,
            Self::WithOtherGlobals(..) => Code::GlobalFails,
            Self::Loader(fault) => fault.code(),
            Self::Verifier(fault) => fault.code(),
            Self::Boot(fault) => fault.code(),
        }
    }

    /// Returns the name by which `[[accept]]` can single the problem out.
    pub fn subject(&self) -> Option<String> {
        Some(match self {
            Self::Object(_) | Self::Program(_) => return None,
            Self::OptionOff(option)
            | Self::OptionUnknown(option)
            | Self::Helper(_, HelperFault::OptionUnknown(option)) => {
                format!("CONFIG_{}", option.name)
            }
            Self::LsmInactive | Self::LsmUnknown => "CONFIG_LSM".to_owned(),
            Self::Function(name, _)
            | Self::Hook(name, _)
            | Self::Tracepoint(name, _)
            | Self::Argument(name, _)
            | Self::Type(name, _)
            | Self::Extern(name, _)
            | Self::Map(name, _)
            | Self::ModuleNotLoaded { module: name, .. }
            | Self::Section(
                SectionFault::Unknown(name)
                | SectionFault::Legacy { name, .. }
                | SectionFault::MalformedTarget(name),
            )
            | Self::Feature(
                _,
                FeatureUser::MapUse(name)
                | FeatureUser::Argument(name)
                | FeatureUser::Trampoline(name),
            ) => name.clone(),
            Self::Section(SectionFault::ProgramTypeMissing(program_type)) => {
                program_type.to_string()
            }
            Self::Section(SectionFault::AttachTypeMissing { attach_type, .. }) => {
                attach_type.to_string()
            }
            Self::Helper(helper, _) | Self::Feature(_, FeatureUser::Helper(helper)) => {
                helper.to_string()
            }
            Self::HelperNumber(number) => number.to_string(),
            Self::Feature(feature, _) => feature.name.to_ascii_lowercase().replace('_', "-"),
            Self::Defect { place, .. } => place.as_ref()?.0.clone(),
            Self::UnattributedRead { within, .. } => within.clone()?,
            Self::WithOtherGlobals(_, failure) => failure.subject()?,
            Self::Loader(fault) => fault.subject().to_owned(),
            Self::Verifier(fault) => fault.subject()?,
            Self::Boot(fault) => fault.subject()?.to_owned(),
        })
    }
}
