//! The verdicts as JUnit XML: a suite for each subject, and a case for each program on each kernel.

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{View, group};
use crate::{CheckResult, Finding, Verdict, escape_controls};

/// XML cannot hold these two at all, nor most control characters.
fn text(words: &str) -> String {
    escape_controls(words).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

pub fn render(view: View<'_>) -> Result<String> {
    let mut suites = Vec::<(&str, TestSuite)>::new();
    for result in view.results {
        let index = suites
            .iter()
            .position(|(subject, _)| *subject == result.subject)
            .unwrap_or_else(|| {
                suites.push((&result.subject, TestSuite::new(text(&result.subject))));
                suites.len() - 1
            });
        suites[index].1.add_test_case(case(view, result));
    }
    let mut report = Report::new("kcompat");
    report.add_test_suites(suites.into_iter().map(|(_, suite)| suite));
    if !view.errors.is_empty() {
        let mut suite = TestSuite::new("inputs");
        for (error, number) in view.errors.iter().zip(1..) {
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
            status.set_message(text(error));
            suite.add_test_case(TestCase::new(format!("unreadable input {number}"), status));
        }
        report.add_test_suite(suite);
    }
    if !view.warnings.is_empty() {
        let mut suite = TestSuite::new("config");
        for (warning, number) in view.warnings.iter().zip(1..) {
            let mut status = if view.denies_warnings {
                TestCaseStatus::non_success(NonSuccessKind::Failure)
            } else {
                TestCaseStatus::skipped()
            };
            status.set_message(text(warning));
            suite.add_test_case(TestCase::new(format!("unmatched entry {number}"), status));
        }
        report.add_test_suite(suite);
    }
    Ok(report.to_string()?)
}

fn case(view: View<'_>, result: &CheckResult) -> TestCase {
    let has_warning = result
        .findings
        .iter()
        .any(|finding| finding.verdict == Verdict::Warn);
    let mut status = match result.verdict {
        Verdict::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
        _ if has_warning && view.denies_warnings => {
            TestCaseStatus::non_success(NonSuccessKind::Failure)
        }
        Verdict::Unknown if !view.allows_unknown => {
            TestCaseStatus::non_success(NonSuccessKind::Error)
        }
        Verdict::Unknown | Verdict::Skipped => TestCaseStatus::skipped(),
        Verdict::Ok | Verdict::Warn => TestCaseStatus::success(),
    };
    let details: String = result
        .findings
        .iter()
        .flat_map(lines)
        .map(|line| text(&line) + "\n")
        .collect();
    if let Some(worst) = result
        .findings
        .iter()
        .rev()
        .max_by_key(|finding| finding.verdict)
    {
        status
            .set_message(text(&worst.message))
            .set_type(worst.code.name())
            .set_description(details.clone());
    }
    let mut case = TestCase::new(
        text(&format!("{} on {}", result.program, result.kernel)),
        status,
    );
    case.set_classname(text(&result.subject));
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
    let place = group::source_line(finding).map(|line| format!("  --> {line}"));
    let notes = finding.notes.iter().map(|note| format!("  note: {note}"));
    [title]
        .into_iter()
        .chain(place)
        .chain(notes)
        .chain([format!("  help: {}", finding.help)])
}
