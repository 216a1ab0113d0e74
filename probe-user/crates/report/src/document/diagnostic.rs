//! Findings grouped for display: each once, with all the programs and kernels that have it.

use std::{borrow::Cow, cmp::Reverse, mem};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use foldhash::HashMap;

use crate::{
    code::Code,
    escape::escape_controls,
    finding::Finding,
    result::{BUILTIN, Basis, CheckResult},
};

/// One finding, and everywhere in one input that it occurs.
#[derive(Clone)]
pub struct Diagnostic<'a> {
    /// The object's path, the lock file, or [`BUILTIN`].
    pub input: &'a str,
    /// As it is on the first kernel. Its log may differ on the others.
    pub finding: &'a Finding,
    pub basis: Basis,
    pub occurrences: Vec<Occurrence<'a>>,
}

/// A diagnostic to show, which may stand for others of the same cause.
pub struct Explanation<'a> {
    pub(crate) diagnostic: Diagnostic<'a>,
    /// Where it is found.
    pub(crate) places: Vec<String>,
}

/// Programs that have a finding on the same kernels.
#[derive(Clone)]
pub struct Occurrence<'a> {
    pub programs: Vec<&'a str>,
    pub kernels: Vec<&'a str>,
}

impl<'a> Diagnostic<'a> {
    /// Groups the findings of `results` that differ at most in their logs, the worst first.
    pub fn group(results: &'a [CheckResult]) -> Vec<Self> {
        let mut diagnostics = Vec::new();
        let mut indices = HashMap::default();
        for result in results {
            for finding in reported_findings(result) {
                let index = *indices
                    .entry((&result.subject, result.basis, without_log(finding)))
                    .or_insert_with(|| {
                        diagnostics.push(Self {
                            input: &result.subject,
                            finding,
                            basis: result.basis,
                            occurrences: Vec::new(),
                        });
                        diagnostics.len() - 1
                    });
                diagnostics[index].add(&result.program, &result.kernel);
            }
        }
        diagnostics.iter_mut().for_each(Self::merge_programs);
        diagnostics.sort_by_key(|diagnostic| Reverse(diagnostic.finding.verdict));
        diagnostics
    }

    fn add(&mut self, program: &'a str, kernel: &'a str) {
        let mut occurrences = self.occurrences.iter_mut();
        match occurrences.find(|known| known.programs == [program]) {
            Some(known) => known.kernels.push(kernel),
            None => self.occurrences.push(Occurrence {
                programs: vec![program],
                kernels: vec![kernel],
            }),
        }
    }

    fn merge_programs(&mut self) {
        for occurrence in mem::take(&mut self.occurrences) {
            let mut merged = self.occurrences.iter_mut();
            match merged.find(|known| known.kernels == occurrence.kernels) {
                Some(known) => known.programs.extend(occurrence.programs),
                None => self.occurrences.push(occurrence),
            }
        }
    }

    /// Returns the verdict's name, or `accepted` if the config accepts the finding, or `known` if the
    /// baseline has it.
    pub fn level(&self) -> &'static str {
        match self.finding.accepted {
            Some(_) => "accepted",
            None if self.finding.baselined => "known",
            None => self.finding.verdict.name(),
        }
    }

    /// Returns the level and the code, such as `fail[field-missing]`.
    pub fn title(&self) -> String {
        format!("{}[{}]", self.level(), self.finding.code.name())
    }

    /// Returns the finding's subject unless the message shows it, as `[[accept]]` needs it verbatim.
    pub fn unstated_subject(&self) -> Option<&'a str> {
        let subject = self.finding.subject.as_deref();
        subject.filter(|subject| !self.finding.message.contains(subject))
    }

    /// Returns the finding's notes, and the config's reason for accepting it.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let reason = self.finding.accepted.iter();
        let accepted = reason.map(|reason| format!("accepted: {reason}"));
        self.finding.notes.iter().cloned().chain(accepted)
    }

    /// Returns a line for each occurrence, such as `on_read of probe.o on 6.1`.
    pub fn places(&self) -> impl Iterator<Item = String> {
        let of_input = match self.input {
            BUILTIN => String::new(),
            input => format!(" of {input}"),
        };
        self.occurrences.iter().map(move |occurrence| {
            let programs = occurrence.programs.join(", ");
            format!("{programs}{of_input} on {}", occurrence.kernels.join(", "))
        })
    }

    /// Returns the kernels on which `program` of `input` has the finding, if there are any.
    pub fn kernels_of(&self, input: &str, program: &str) -> Option<&[&'a str]> {
        if self.input != input {
            return None;
        }
        let mut occurrences = self.occurrences.iter();
        let found = occurrences.find(|occurrence| occurrence.programs.contains(&program))?;
        Some(&found.kernels)
    }

    /// Returns the source line with its number, and a caret under the column if that is known.
    /// Control characters in the source are escaped.
    pub fn snippet(&self, renderer: &Renderer) -> Vec<String> {
        let Some(location) = &self.finding.location else {
            return Vec::new();
        };
        let source = location.text.trim().replace('\t', " ");
        if source.is_empty() {
            return Vec::new();
        }
        let indent = location.text.len() - location.text.trim_start().len();
        let caret = (location.column as usize)
            .checked_sub(indent + 1)
            .filter(|&column| column < source.len())
            .and_then(|column| source.get(..column))
            .map(|before| escape_controls(before).len());
        let snippet = Snippet::source(escape_controls(&source))
            .line_start(location.line as usize)
            .fold(false)
            .annotations(caret.map(|at| AnnotationKind::Primary.span(at..at)));
        let rendered = renderer.render(&[Group::with_level(Level::WARNING).element(snippet)]);
        // Leave out the lines of empty gutter above and below.
        let height = if caret.is_some() { 2 } else { 1 };
        rendered
            .lines()
            .skip(1)
            .take(height)
            .map(str::to_owned)
            .collect()
    }
}

fn without_log(finding: &Finding) -> Cow<'_, Finding> {
    let mut finding = Cow::Borrowed(finding);
    if !finding.log.is_empty() {
        finding.to_mut().log.clear();
    }
    finding
}

/// An alternative that is not needed fails by design, so the reasons why are left out.
fn reported_findings(result: &CheckResult) -> &[Finding] {
    match &result.findings[..] {
        [first, ..] if first.code == Code::AlternativeUnneeded => &result.findings[..1],
        all => all,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::Location;

    fn diagnostic(finding: &Finding) -> Diagnostic<'_> {
        Diagnostic {
            input: "a.o",
            finding,
            basis: Basis::Predicted,
            occurrences: Vec::new(),
        }
    }

    fn snippet(text: &str, line: u32, column: u32) -> Vec<String> {
        let finding = Finding::fail(Code::FieldMissing, "", "").at(Some(Location {
            file: "a.c".to_owned(),
            line,
            column,
            text: text.to_owned(),
        }));
        diagnostic(&finding).snippet(&Renderer::plain())
    }

    #[test]
    fn a_subject_is_shown_only_if_the_message_lacks_it() {
        for (message, expected) in [("no file.f_op", None), ("no f_op", Some("file.f_op"))] {
            let finding = Finding::fail(Code::FieldMissing, message, "").about("file.f_op");
            assert_eq!(diagnostic(&finding).unstated_subject(), expected);
        }
    }

    #[test]
    fn the_caret_follows_trimming_and_escaping() {
        assert_eq!(snippet("\ta = b;", 7, 6), ["7 | a = b;", "  |     ^"]);
        assert_eq!(snippet("\x1b b", 7, 3), ["7 | \\u{1b} b", "  |        ^"]);
    }

    #[test]
    fn a_column_that_is_not_at_a_character_gets_no_caret() {
        for column in [0, 2, 4, u32::MAX] {
            assert_eq!(snippet("é;", 7, column), ["7 | é;"]);
        }
    }

    #[test]
    fn extreme_lines_are_shown() {
        let long = "字 \u{301}".repeat(200);
        for line in [0, u32::MAX] {
            for column in 0..1300 {
                let lines = snippet(&long, line, column);
                assert!(lines[0].starts_with(&format!("{line} |")), "{lines:?}");
            }
        }
    }
}
