//! When a problem shows: on loading a program, on attaching it, or only when it runs.

use kcompat_releases::config;
use kcompat_report::Verdict;

use crate::{
    diagnostic::{
        ArgumentFault, BootFault, Diagnostic, FunctionFault, HelperFault, LoaderFault, ObjectFault,
        Problem, ProgramFault, SectionFault, TypeFault,
    },
    loader::Construct,
    program::section::Section,
};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Stage {
    /// Also for a problem that may show at any stage.
    Load,
    Attach,
    Run,
}

/// Returns the earliest stage at which a program in `section` can show `problem`.
pub fn of(problem: &Problem, section: &Section) -> Stage {
    let is_bound = section.is_bound_at_load();
    match problem {
        Problem::Object(ObjectFault::StructsUnreadable(_))
        | Problem::Program(
            ProgramFault::FixedRegisterOffsets(_)
            | ProgramFault::UntrackedRegisters
            | ProgramFault::LayoutsUnchecked,
        )
        | Problem::Type(
            _,
            TypeFault::TypeMissing {
                is_relocated: false,
            }
            | TypeFault::CopyResized { .. }
            | TypeFault::CastUnchecked { .. }
            | TypeFault::Moved,
        )
        | Problem::Argument(_, ArgumentFault::Miscast { .. })
        | Problem::UnattributedRead { .. }
        | Problem::WithOtherGlobals(..) => Stage::Run,

        Problem::Function(..) | Problem::Tracepoint(..) | Problem::Argument(..) if !is_bound => {
            Stage::Attach
        }
        Problem::Function(
            _,
            FunctionFault::Notrace
            | FunctionFault::TraceabilityUnknown
            | FunctionFault::SymbolUnchecked
            | FunctionFault::Ambiguous { .. },
        )
        | Problem::Section(
            SectionFault::MalformedTarget(_)
            | SectionFault::AttachTypeMissing {
                still_loads: true, ..
            },
        )
        | Problem::Helper(_, HelperFault::NeedsErrorInjection)
        | Problem::LsmInactive
        | Problem::LsmUnknown
        | Problem::Loader(LoaderFault::Refuses(_, Construct::KprobeModulePrefix { .. }))
        | Problem::Boot(
            BootFault::AttachRefused { .. }
            | BootFault::TimedOut {
                is_attaching: true, ..
            }
            | BootFault::Panicked { is_attaching: true },
        ) => Stage::Attach,
        Problem::OptionOff(option) | Problem::OptionUnknown(option) => {
            let to_attach = [
                config::DYNAMIC_FTRACE_WITH_DIRECT_CALLS,
                config::FPROBE,
                config::KPROBE_EVENTS,
                config::KRETPROBES,
                config::NETKIT,
                config::NET_XGRESS,
                config::UPROBE_EVENTS,
            ];
            match to_attach.contains(option) {
                true => Stage::Attach,
                false => Stage::Load,
            }
        }
        _ => Stage::Load,
    }
}

/// Returns the first of the worst diagnostics that keep, or may keep, the program from loading.
pub fn load_obstacle<'a>(all: &'a [Diagnostic], section: &Section) -> Option<&'a Diagnostic> {
    let obstacles = (all.iter().rev())
        .filter(|each| each.verdict > Verdict::Warn && of(&each.problem, section) == Stage::Load);
    obstacles.max_by_key(|each| each.verdict)
}
