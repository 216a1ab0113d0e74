//! Tests of merging, with logs that real kernels gave for `xtask/programs/booted/verifier.bpf.c`.

use std::{path::Path, time::Duration};

use kcompat_loader_protocol::{Library, Outcome, Refusal, Stage, Trial, errno};
use kcompat_releases::uapi::Helper;
use kcompat_report::{Basis, Finding, Verdict};

use super::{
    Answer, Answers, Experiment, Plan, Row, experiment::Interruption, plan::ProgramPlan,
    verifier_log::VerifierLog,
};
use crate::{
    diagnostic::{Diagnostic, FunctionFault, HelperFault, MissingEvidence, Problem, TypeFault},
    wording,
};

const NULL_CHECK: [&str; 3] = [
    include_str!("logs/null-check-5.10.txt"),
    include_str!("logs/null-check-6.12.txt"),
    include_str!("logs/null-check-7.3.txt"),
];
const POISONED: &str = "\
0: (85) call bpf_get_current_task#35          ; R0_w=scalar()
1: <invalid CO-RE relocation>
failed to resolve CO-RE relocation <byte_off> [5] struct task_struct___old.state (0:0 @ offset 0)
processed 2 insns (limit 1000000) max_states_per_insn 0 total_states 0 peak_states 0 mark_read 0
";

fn refused(stage: Stage, errno: i32, log: &str) -> Answer {
    Answer::Finished(Outcome::Refused(Refusal {
        stage,
        errno: Some(errno),
        program: Some("no_null_check".into()),
        messages: vec!["prog 'no_null_check': failed".into()],
        log: log.into(),
    }))
}

fn loaded(instructions: u32, is_attached: bool) -> Answer {
    Answer::Finished(Outcome::Loaded {
        instructions: Some(instructions),
        is_attached,
    })
}

fn field(path: &str, fault: TypeFault) -> Diagnostic {
    Problem::Type(path.into(), fault).fail()
}

fn missing_function() -> Problem {
    Problem::Function("vfs_read".into(), FunctionFault::NotInBtf)
}

/// Merges `answer` into the prediction for the object's first program, a kprobe.
fn merge(predicted: Vec<Diagnostic>, answer: Answer) -> (Basis, Vec<Finding>) {
    merge_without_modules(predicted, answer, &[])
}

/// Like [`merge`], for a program that needs `modules`, none of which loaded.
fn merge_without_modules(
    predicted: Vec<Diagnostic>,
    answer: Answer,
    modules: &[&str],
) -> (Basis, Vec<Finding>) {
    let modules = || modules.iter().map(|&name| name.to_owned());
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/programs/booted/verifier.o");
    let object = crate::Shipment::open(&path).objects.remove(0);
    let plan = Plan {
        experiment: Experiment {
            object: Vec::new(),
            library: Library::Libbpf,
            trials: vec![Trial {
                program: object.programs[0].name.clone(),
                target: Some("vfs_read".into()),
                attaches: true,
                struct_ops: Vec::new(),
            }],
            map_sizes: Default::default(),
            modules: Default::default(),
        },
        programs: vec![ProgramPlan::Tried {
            trials: 0..1,
            modules: modules().collect(),
        }],
        loads_together: true,
    };
    let answers = Answers {
        trials: vec![answer],
        failed_modules: modules().map(|name| (name, "absent".into())).collect(),
        ..Answers::default()
    };
    let mut rows = [Row::predicted(predicted)];
    plan.merge(&object, &answers, &mut rows);
    let [row] = rows;
    (
        row.basis,
        row.diagnostics.into_iter().map(wording::finding).collect(),
    )
}

/// Returns the basis, and the verdict and the code of each finding.
fn summary(predicted: Vec<Diagnostic>, answer: Answer) -> String {
    let (basis, findings) = merge(predicted, answer);
    let each = findings
        .iter()
        .map(|found| format!(", {} {}", found.verdict.name(), found.code.name()));
    basis.to_string() + &each.collect::<String>()
}

#[test]
fn a_refusal_in_a_subprogram_has_its_line_and_reason_on_every_kernel() {
    for log in NULL_CHECK {
        let (_, findings) = merge(Vec::new(), refused(Stage::Verifier, 13, log));
        let [finding] = &findings[..] else {
            panic!("{findings:?}")
        };
        let reason = "R0 invalid mem access 'map_value_or_null'";
        assert_eq!(finding.subject.as_deref(), Some(reason));
        assert_eq!(
            finding.location.as_ref().unwrap().text.trim(),
            "return *count;"
        );
        assert_eq!(finding.log[2..], ["13: (79) r0 = *(u64 *)(r0 +0)", reason]);
        assert!(
            finding.help.to_lowercase().contains("null"),
            "{}",
            finding.help
        );
    }
}

#[test]
fn only_a_recent_kernel_makes_a_suggestion() {
    let suggestions = NULL_CHECK.map(|log| VerifierLog::parse(log).suggestion.is_some());
    assert_eq!(suggestions, [false, false, true]);
}

#[test]
fn a_log_that_is_cut_anywhere_still_gives_a_failure() {
    let log = NULL_CHECK[2];
    for end in (0..log.len()).step_by(37) {
        for part in [&log[..end], &log[end..]] {
            let answer = refused(Stage::Verifier, 13, part);
            assert_eq!(summary(Vec::new(), answer), "loaded, fail verifier-refused");
        }
    }
}

#[test]
fn the_member_that_the_log_names_explains_a_poisoned_relocation() {
    let predicted = ["inode.i_ctime", "task_struct.state"].map(|path| {
        field(path, TypeFault::FieldMissing).with_missing([MissingEvidence::TrimmedBtf])
    });
    let (_, findings) = merge(predicted.into(), refused(Stage::Verifier, 22, POISONED));
    let verdicts: Vec<_> = findings
        .iter()
        .map(|found| (found.subject.as_deref(), found.verdict))
        .collect();
    assert_eq!(
        verdicts,
        [
            (Some("inode.i_ctime"), Verdict::Unknown),
            (Some("task_struct.state"), Verdict::Fail)
        ]
    );
    assert_eq!(findings[1].log.len(), 3);
}

#[test]
fn a_refusal_that_nothing_predicted_has_the_code_of_its_stage() {
    let summary = |stage| summary(Vec::new(), refused(stage, 22, ""));
    assert_eq!(summary(Stage::Maps), "loaded, fail load-refused");
    assert_eq!(summary(Stage::Attach), "loaded, fail attach-refused");
}

#[test]
fn a_prediction_does_not_hide_a_refusal_for_another_reason() {
    let predicted = vec![field("task_struct.state", TypeFault::FieldMissing)];
    assert_eq!(
        summary(predicted, refused(Stage::Verifier, 13, NULL_CHECK[1])),
        "loaded, fail field-missing, fail verifier-refused"
    );
}

#[test]
fn a_missing_helper_is_dated() {
    let predicted = vec![Problem::Helper(Helper::Loop, HelperFault::Missing).fail()];
    let log = "7: (85) call unknown#181\ninvalid func unknown#181\n";
    let (_, findings) = merge(predicted, refused(Stage::Verifier, 22, log));
    let notes: Vec<_> = findings.iter().map(|found| &found.notes).collect();
    assert_eq!(notes, [&["it came with Linux 5.17"]]);
}

#[test]
fn a_load_disproves_only_what_it_tried() {
    let predicted = vec![
        field("task_struct.state", TypeFault::FieldMissing),
        missing_function().fail(),
        field("file.f_op", TypeFault::Moved),
    ];
    let after = |answer| summary(predicted.clone(), answer);
    assert_eq!(after(loaded(9, true)), "loaded, fail layout-changed");
    assert_eq!(
        after(loaded(9, false)),
        "loaded, fail function-missing, fail layout-changed"
    );
    assert_eq!(
        after(refused(Stage::Attach, 2, "")),
        "loaded, fail layout-changed, fail function-missing"
    );
}

#[test]
fn a_program_near_the_limit_gets_a_warning() {
    assert_eq!(summary(Vec::new(), loaded(799_999, true)), "loaded");
    assert_eq!(
        summary(Vec::new(), loaded(800_000, true)),
        "loaded, warn complexity-high"
    );
}

#[test]
fn the_guests_own_faults_are_never_failures() {
    let untried = "predicted, unknown load-untried";
    assert_eq!(
        summary(Vec::new(), refused(Stage::Maps, errno::ENOMEM, "")),
        untried
    );
    let killed = Answer::Interrupted {
        cause: Interruption::OutOfMemory,
        is_attaching: false,
    };
    assert_eq!(summary(Vec::new(), killed), untried);
    let doubt = missing_function().uncertain(MissingEvidence::LeftOutName("vfs_read".into()));
    assert_eq!(
        summary(vec![doubt], refused(Stage::Attach, 2, "")),
        "predicted, unknown function-missing, ok load-untried"
    );
}

#[test]
fn a_crash_fails_with_the_console_and_a_timeout_is_unknown() {
    let interrupted = |cause| Answer::Interrupted {
        cause,
        is_attaching: true,
    };
    let console = vec!["BUG: TASK stack guard page was hit".to_owned()];
    let crash = interrupted(Interruption::Panicked(console.clone()));
    assert_eq!(
        summary(Vec::new(), crash.clone()),
        "loaded, fail kernel-panic"
    );
    assert_eq!(merge(Vec::new(), crash).1[0].log, console);
    let timeout = interrupted(Interruption::TimedOut(Duration::from_secs(1)));
    assert_eq!(
        summary(Vec::new(), timeout),
        "predicted, unknown load-timeout"
    );
}

#[test]
fn a_missing_module_excuses_only_the_refusals_that_it_can_cause() {
    let basis = |answer| merge_without_modules(Vec::new(), answer, &["dummy"]).0;
    for log in NULL_CHECK {
        assert_eq!(basis(refused(Stage::Verifier, 13, log)), Basis::Loaded);
    }
    assert_eq!(
        basis(refused(Stage::Verifier, 22, POISONED)),
        Basis::Predicted
    );
    assert_eq!(basis(refused(Stage::Attach, 2, "")), Basis::Predicted);
    assert_eq!(basis(loaded(2, true)), Basis::Predicted);
}

#[test]
fn too_many_branches_are_a_refusal_though_the_errno_is_enomem() {
    let log = "5: (05) goto pc-3\nThe sequence of 8193 jumps is too complex.\n";
    assert_eq!(
        summary(Vec::new(), refused(Stage::Verifier, errno::ENOMEM, log)),
        "loaded, fail verifier-refused"
    );
}
