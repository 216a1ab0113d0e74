//! Which predicted problems a successful load or attachment disproves.

use kcompat_releases::config;
use kcompat_report::Verdict;

use crate::{
    diagnostic::{
        ArgumentFault, Certainty, Diagnostic, FeatureUser, FunctionFault, HelperFault, LoaderFault,
        MissingEvidence, ObjectFault, Problem, ProgramFault, SectionFault, TracepointFault,
        TypeFault,
    },
    loader::Construct,
    program::section::{Hook, Section},
};

/// How far a program got.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Milestone {
    Loaded,
    Attached,
}

/// Returns the milestone that a program in `section` cannot reach if it has the problem; `None` if
/// the program may run regardless.
pub fn blocks(diagnostic: &Diagnostic, section: &Section) -> Option<Milestone> {
    use Milestone::{Attached, Loaded};

    // libbpf relocates against the stock definition without complaint, and the program misreads.
    let is_replaced = |missing: &MissingEvidence| {
        matches!(
            missing,
            MissingEvidence::ReplacedType { .. } | MissingEvidence::ForeignType(_)
        )
    };
    if diagnostic.verdict <= Verdict::Warn
        || matches!(&diagnostic.certainty, Certainty::Uncertain(all) if all.iter().any(is_replaced))
    {
        return None;
    }
    match &diagnostic.problem {
        Problem::Object(ObjectFault::UapiUnlisted | ObjectFault::ByteOrderUnknown)
        | Problem::Program(
            ProgramFault::NotInStructOps
            | ProgramFault::ModifiedContext
            | ProgramFault::ClobberedPointer
            | ProgramFault::ScalarDereference
            | ProgramFault::RecordHeaderRead
            | ProgramFault::RecordMisaligned { .. },
        )
        | Problem::Section(SectionFault::Unknown(_) | SectionFault::ProgramTypeMissing(_))
        | Problem::Argument(_, ArgumentFault::NotAStructPointer { .. }) => Some(Loaded),

        Problem::Section(
            SectionFault::MalformedTarget(_) | SectionFault::AttachTypeMissing { .. },
        )
        | Problem::Tracepoint(
            _,
            TracepointFault::Missing
            | TracepointFault::NoBtf
            | TracepointFault::Unlisted
            | TracepointFault::ReadPastEnd { .. },
        )
        | Problem::Helper(_, HelperFault::NeedsErrorInjection)
        | Problem::Feature(_, FeatureUser::Trampoline(_)) => Some(Attached),

        // The hook goes on the first of the namesakes, which may be the wrong one.
        Problem::Function(
            _,
            FunctionFault::Ambiguous {
                is_refused: false, ..
            },
        ) => None,
        Problem::Function(..) => Some(Attached),
        // A raw tracepoint's arguments are counted only when the program is attached.
        Problem::Argument(_, ArgumentFault::Missing { .. }) => Some(match section.hook() {
            Hook::RawTracepoint => Attached,
            _ => Loaded,
        }),
        Problem::OptionOff(option) | Problem::OptionUnknown(option) => {
            let of_type = section.program_type().and_then(|kind| kind.config_option());
            let to_load = [
                Some(config::BPF_SYSCALL),
                Some(config::DEBUG_INFO_BTF),
                of_type,
            ];
            Some(if to_load.contains(&Some(*option)) {
                Loaded
            } else {
                Attached
            })
        }
        Problem::Type(
            _,
            TypeFault::TypeMissing {
                is_relocated: false,
            }
            | TypeFault::CopyResized { .. }
            | TypeFault::CastUnchecked { .. }
            | TypeFault::EnumUnchecked
            | TypeFault::Moved,
        ) => None,

        // The guest calls `allow_unsupported_maps`, which the application may not.
        Problem::Loader(LoaderFault::Refuses(_, Construct::MapType(..))) => None,
        Problem::Loader(LoaderFault::Refuses(_, Construct::KprobeModulePrefix { .. })) => {
            Some(Attached)
        }

        Problem::Type(..)
        | Problem::Loader(_)
        | Problem::Verifier(_)
        | Problem::Hook(..)
        | Problem::Extern(..)
        | Problem::Helper(..)
        | Problem::HelperNumber(_)
        | Problem::Map(..)
        | Problem::Feature(..)
        | Problem::Defect { .. } => Some(Loaded),

        Problem::Object(_)
        | Problem::Program(_)
        | Problem::Section(_)
        | Problem::Tracepoint(..)
        | Problem::Argument(..)
        | Problem::LsmInactive
        | Problem::LsmUnknown
        | Problem::ModuleNotLoaded { .. }
        | Problem::UnattributedRead { .. }
        | Problem::WithOtherGlobals(..)
        | Problem::Boot(_) => None,
    }
}

/// Whether the diagnostic is uncertain because some of the kernel's modules are not available. The
/// guest then lacks them too, so a refusal proves nothing.
pub fn hinges_on_missing_module(diagnostic: &Diagnostic) -> bool {
    use MissingEvidence::*;
    let Certainty::Uncertain(missing) = &diagnostic.certainty else {
        return false;
    };
    missing.iter().any(|evidence| {
        matches!(
            evidence,
            ModuleBtf(_)
                | ModuleFiles(_)
                | UnloadedModule(_)
                | UnseenModules(_)
                | LeftOutName(_)
                | LeftOutMatch
                | ForeignType(_)
        )
    })
}
