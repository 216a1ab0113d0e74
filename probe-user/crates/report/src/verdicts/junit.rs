//! The results of `check` as JUnit XML: a suite for each input, and a case for each program on each
//! kernel. A suite's properties have its object's verdicts as a whole.

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::view::CheckView;
use crate::{
    escape::escape_controls,
    exit::{Conclusion, ExitPolicy, clashing_objects},
    finding::{Finding, Verdict},
    result::{CheckResult, ObjectResult},
};

/// Returns `text` without what XML cannot hold: most control characters, U+FFFE and U+FFFF.
fn xml_text(text: &str) -> String {
    escape_controls(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

pub fn render(view: &CheckView<'_>) -> Result<String> {
    let mut suites = Vec::<(&str, TestSuite)>::new();
    for result in view.results {
        let index = suites
            .iter()
            .position(|(subject, _)| *subject == result.subject)
            .unwrap_or_else(|| {
                suites.push((&result.subject, TestSuite::new(xml_text(&result.subject))));
                suites.len() - 1
            });
        suites[index].1.add_test_case(case(view.policy, result));
    }
    for object in view.objects {
        if let Some(suite) = suite_of(&mut suites, object) {
            suite.add_property((whole_name(object).as_str(), object.verdict.name()));
        }
    }
    // Any other failure of an object has a case already.
    for object in clashing_objects(view.results, view.objects) {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_message("its programs do not load together");
        let mut case = TestCase::new(whole_name(object), status);
        case.set_classname(xml_text(&object.subject));
        if let Some(suite) = suite_of(&mut suites, object) {
            suite.add_test_case(case);
        }
    }
    let mut report = Report::new("kcompat");
    report.add_test_suites(suites.into_iter().map(|(_, suite)| suite));
    if !view.errors.is_empty() {
        let mut suite = TestSuite::new("inputs");
        for (error, number) in view.errors.iter().zip(1..) {
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
            status.set_message(xml_text(error));
            suite.add_test_case(TestCase::new(format!("unreadable input {number}"), status));
        }
        report.add_test_suite(suite);
    }
    if !view.warnings.is_empty() {
        let mut suite = TestSuite::new("config");
        for (warning, number) in view.warnings.iter().zip(1..) {
            let mut status = status(view.policy.for_verdict(Verdict::Warn), false);
            status.set_message(xml_text(warning));
            suite.add_test_case(TestCase::new(format!("unmatched entry {number}"), status));
        }
        report.add_test_suite(suite);
    }
    Ok(report.to_string()?)
}

fn suite_of<'a>(
    suites: &'a mut [(&str, TestSuite)],
    object: &ObjectResult,
) -> Option<&'a mut TestSuite> {
    let (_, suite) = suites
        .iter_mut()
        .find(|(subject, _)| *subject == object.subject)?;
    Some(suite)
}

fn whole_name(object: &ObjectResult) -> String {
    xml_text(&format!("(whole, {}) on {}", object.loader, object.kernel))
}

/// Returns the status of a test case, which is skipped if it passes without being known to work.
fn status(conclusion: Conclusion, works: bool) -> TestCaseStatus {
    match conclusion {
        Conclusion::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Conclusion::Inconclusive => TestCaseStatus::non_success(NonSuccessKind::Error),
        Conclusion::Pass if works => TestCaseStatus::success(),
        Conclusion::Pass => TestCaseStatus::skipped(),
    }
}

fn case(policy: ExitPolicy, result: &CheckResult) -> TestCase {
    let works = matches!(result.verdict, Verdict::Ok | Verdict::Warn);
    let mut status = status(policy.for_result(result), works);
    let details: String = result
        .findings
        .iter()
        .flat_map(lines)
        .map(|line| xml_text(&line) + "\n")
        .collect();
    if let Some(worst) = result
        .findings
        .iter()
        .rev()
        .max_by_key(|finding| finding.verdict)
    {
        status
            .set_message(xml_text(&worst.message))
            .set_type(worst.code.name())
            .set_description(details.clone());
    }
    let mut case = TestCase::new(
        xml_text(&format!("{} on {}", result.program, result.kernel)),
        status,
    );
    case.set_classname(xml_text(&result.subject));
    case.add_property(("basis", result.basis.to_string().as_str()));
    if result.verdict == Verdict::Warn {
        case.set_system_out(details);
    }
    case
}

fn lines(finding: &Finding) -> impl Iterator<Item = String> {
    let title = format!(
        "{}[{}] {}",
        finding.verdict.name(),
        finding.code.name(),
        finding.message
    );
    let place = finding
        .location
        .iter()
        .map(|location| format!("  --> {location}"));
    let notes = finding.notes.iter().map(|note| format!("  note: {note}"));
    [title]
        .into_iter()
        .chain(place)
        .chain(notes)
        .chain(finding.log.iter().map(|line| format!("  log: {line}")))
        .chain([format!("  help: {}", finding.help)])
}
