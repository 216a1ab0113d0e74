//! Turns a [`Diagnostic`] into a [`Finding`]. Every message, help and note is worded here.

mod attach;
mod boot;
mod evidence;
mod load;
mod loader;
mod notes;
mod refusal;
mod text;
mod types;
mod verifier;

use kcompat_report::Finding;

use self::text::{Mood, Text, text};
use crate::diagnostic::{Certainty, Culprit, Diagnostic, LoaderNote, Problem};

pub fn finding(diagnostic: Diagnostic) -> Finding {
    let problem = &diagnostic.problem;
    let mut loader_notes = diagnostic.loader_notes.iter();
    let is_assumed = loader_notes.any(|note| matches!(note, LoaderNote::TargetAssumed(_)));
    let (mood, missing) = match &diagnostic.certainty {
        Certainty::Certain if is_assumed => (Mood::ASSUMED, &[][..]),
        Certainty::Certain => (Mood::CERTAIN, &[][..]),
        Certainty::Uncertain(missing) => (Mood::UNCERTAIN, &missing[..]),
    };
    let Text { message, mut help } = describe(problem, mood);
    let mut notes: Vec<_> = diagnostic.notes.iter().map(notes::note).collect();
    loader::apply_notes(&diagnostic.loader_notes, &mut notes, &mut help);
    for evidence in missing.iter().map(evidence::missing) {
        notes.push(evidence.message);
        help = evidence.help;
    }
    notes.extend(notes::attach_targets(&diagnostic.attach_targets));
    Finding {
        subject: problem.subject(),
        notes,
        log: diagnostic.log,
        location: diagnostic.location,
        ..Finding::new(diagnostic.verdict, problem.code(), message, help)
    }
}

fn describe(problem: &Problem, mood: Mood) -> Text {
    match problem {
        Problem::Object(fault) => load::object(fault),
        Problem::Program(fault) => load::program(fault),
        Problem::Section(fault) => load::section(fault, mood),
        Problem::OptionOff(option) => load::option_off(*option),
        Problem::OptionUnknown(option) => load::option_unknown(*option),
        Problem::Defect {
            place,
            cause,
            scope,
            loader,
        } => load::defect(place.as_ref(), cause, *scope, *loader),
        Problem::Function(name, fault) => attach::function(name, fault, mood),
        Problem::Hook(name, fault) => attach::hook(name, fault, mood),
        Problem::Tracepoint(name, fault) => attach::tracepoint(name, fault, mood),
        Problem::LsmInactive | Problem::LsmUnknown => attach::lsm_inactive(mood),
        Problem::ModuleNotLoaded { item, module } => attach::module_not_loaded(item, module),
        Problem::Argument(function, fault) => types::argument(function, fault),
        Problem::Type(path, fault) => types::kernel_type(path, fault, mood),
        Problem::Extern(name, fault) => types::external(name, fault, mood),
        Problem::UnattributedRead {
            within,
            offset,
            loader,
            has_dwarf,
        } => types::unattributed_read(within.as_deref(), *offset, *loader, *has_dwarf),
        Problem::Helper(helper, fault) => verifier::helper(*helper, fault, mood),
        Problem::HelperNumber(number) => {
            verifier::missing_helper(format_args!("number {number}"), mood)
        }
        Problem::Map(name, fault) => verifier::map(name, fault, mood),
        Problem::Feature(feature, user) => verifier::feature(*feature, user, mood),
        Problem::Loader(fault) => loader::fault(fault, mood),
        Problem::Verifier(fault) => refusal::fault(fault, mood),
        Problem::Boot(fault) => boot::fault(fault),
        Problem::WithOtherGlobals(culprit, failure) => with_other_globals(culprit, failure, mood),
    }
}

fn with_other_globals(culprit: &Culprit, failure: &Problem, mood: Mood) -> Text {
    let values = match culprit {
        Culprit::AnyOf(names) => format!("another value of {}", names.join(" or ")),
        Culprit::Several => "other values of several globals".to_owned(),
        Culprit::Unidentified => "other values of its globals".to_owned(),
    };
    let (would, failure) = (mood.choose("would", "may"), describe(failure, mood).message);
    text(
        format!("with {values} it {would} not load: {failure}"),
        "set the values that your loader uses under [globals] in kcompat.toml",
    )
}

#[cfg(test)]
mod tests {
    use kcompat_releases::feature;
    use kcompat_report::{Code, Verdict};

    use super::*;
    use crate::diagnostic::{FeatureUser, FunctionFault, MissingEvidence};

    #[test]
    fn an_uncertain_problem_is_hedged_and_asks_for_the_evidence() {
        let problem = Problem::Function("vfs_read".into(), FunctionFault::NotInBtf);
        let certain = finding(problem.clone().fail());
        let uncertain = finding(problem.uncertain(MissingEvidence::VmlinuxBtf));
        assert_eq!(
            [certain.message, uncertain.message],
            [
                "the kernel has no function vfs_read in its BTF",
                "the kernel may have no function vfs_read in its BTF",
            ]
        );
        assert_eq!(uncertain.verdict, Verdict::Unknown);
        assert_eq!(uncertain.notes, ["no BTF of the kernel is available"]);
        assert_eq!(uncertain.help, text::GIVE_WHOLE_BTF);
        assert_eq!(uncertain.subject.as_deref(), Some("vfs_read"));
    }

    #[test]
    fn a_failure_behind_a_global_keeps_its_subject() {
        let failure = Problem::Feature(feature::SIGNED_MOVE, FeatureUser::Instruction);
        let culprit = Culprit::AnyOf(vec!["verbose".into()]);
        let finding = finding(Problem::WithOtherGlobals(culprit, failure.into()).warn());
        assert_eq!(finding.code, Code::GlobalFails);
        assert_eq!(finding.subject.as_deref(), Some("signed-move"));
    }
}
