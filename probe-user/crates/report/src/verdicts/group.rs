//! Each finding once, with all the programs and kernels that have it.

use std::cmp::Reverse;

use foldhash::HashMap;

use crate::{BUILTIN, CheckResult, Code, Finding};

pub struct Group<'a> {
    pub subject: &'a str,
    pub finding: &'a Finding,
    /// Programs, and the kernels on which each of those has it.
    pub cases: Vec<(Vec<&'a str>, Vec<&'a str>)>,
}

/// The worst come first.
pub fn groups(results: &[CheckResult]) -> Vec<Group<'_>> {
    let (mut groups, mut indices) = (Vec::<Group<'_>>::new(), HashMap::default());
    for result in results {
        // An alternative that is not needed fails as it was meant to.
        let is_spare = result
            .findings
            .first()
            .is_some_and(|first| first.code == Code::AlternativeUnneeded);
        for finding in result
            .findings
            .iter()
            .take(if is_spare { 1 } else { usize::MAX })
        {
            let index = *indices
                .entry((&result.subject, finding))
                .or_insert(groups.len());
            if index == groups.len() {
                groups.push(Group {
                    subject: &result.subject,
                    finding,
                    cases: Vec::new(),
                });
            }
            let cases = &mut groups[index].cases;
            match cases
                .iter_mut()
                .find(|(programs, _)| programs[0] == result.program)
            {
                Some((_, kernels)) => kernels.push(&result.kernel),
                None => cases.push((vec![&result.program], vec![&result.kernel])),
            }
        }
    }
    for group in &mut groups {
        for (programs, kernels) in std::mem::take(&mut group.cases) {
            match group.cases.iter_mut().find(|(_, known)| *known == kernels) {
                Some((known, _)) => known.extend(programs),
                None => group.cases.push((programs, kernels)),
            }
        }
    }
    groups.sort_by_key(|group| Reverse(group.finding.verdict));
    groups
}

impl Group<'_> {
    /// Such as `fail[field-missing]`.
    pub fn title(&self) -> String {
        let word = if self.finding.accepted.is_some() {
            "accepted"
        } else {
            self.finding.verdict.name()
        };
        format!("{word}[{}]", self.finding.code.name())
    }

    /// A line for each case.
    pub fn places(&self) -> impl Iterator<Item = String> {
        let of = if self.subject == BUILTIN {
            String::new()
        } else {
            format!(" of {}", self.subject)
        };
        (self.cases.iter()).map(move |(programs, kernels)| {
            format!("{}{of} on {}", programs.join(", "), kernels.join(", "))
        })
    }

    /// Its notes, and the config's reason for accepting it.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let accepted = self
            .finding
            .accepted
            .iter()
            .map(|reason| format!("accepted: {reason}"));
        self.finding.notes.iter().cloned().chain(accepted)
    }
}

/// Such as `probe.bpf.c:12:5`.
pub fn source_line(finding: &Finding) -> Option<String> {
    let place = finding.location.as_ref()?;
    let column = if place.column == 0 {
        String::new()
    } else {
        format!(":{}", place.column)
    };
    Some(format!("{}:{}{column}", place.file, place.line))
}
