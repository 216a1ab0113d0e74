//! Finds the config entries and patterns that match nothing, and so have no effect.

use std::{collections::BTreeSet, fmt};

use glob::Pattern;
use kcompat_kernel::Kernel;
use kcompat_report::{CheckResult, Finding};

use super::{
    entries::{Accept, Policy, matches_subject},
    scope::Rule,
};
use crate::program::Object;

/// The objects and kernels that config entries can match.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub objects: &'a [Object],
    pub kernels: &'a [Kernel],
}

/// An entry, or one of its patterns, that has no effect.
#[derive(Debug)]
pub struct Unmatched {
    /// Where the entry was written.
    pub place: String,
    reason: String,
}

impl fmt::Display for Unmatched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.reason)
    }
}

/// The path of an object or a lock, and a program or a pinned name in it.
type Row<'a> = (&'a str, String);

impl Policy {
    /// Returns the globals, targets, maps and alternatives that name something which none of `objects` has.
    pub fn unmatched_in(&self, objects: &[&Object]) -> Vec<Unmatched> {
        let rows: BTreeSet<Row<'_>> = (objects.iter())
            .flat_map(|object| object.row_names().map(|name| (&*object.name, name.into())))
            .collect();
        let mut all = Vec::new();
        for rule in &self.globals {
            let (name, _) = &rule.value;
            let has_global = |object: &&Object| {
                rule.covers_object(&object.name)
                    && object.globals.iter().any(|global| global.name == *name)
            };
            if !objects.iter().any(has_global) {
                all.extend(rule.unmatched([format!("no object has a read-only global {name}")]));
            }
        }
        for rule in &self.targets {
            all.extend(rule.unmatched(rule.unmatched_names(&rows)));
        }
        for rule in &self.left_out_maps {
            let exists = |glob: &Pattern| {
                let mut covered = objects
                    .iter()
                    .filter(|object| rule.covers_object(&object.name));
                covered.any(|object| object.maps.iter().any(|map| glob.matches(&map.name)))
            };
            let absent = rule.value.maps.iter().filter(|glob| !exists(glob));
            all.extend(rule.unmatched(absent.map(|glob| format!("`{glob}` matches no map"))));
        }
        for rule in &self.alternatives {
            let exists = |name: &String| {
                (rows.iter()).any(|(object, program)| program == name && rule.covers_object(object))
            };
            let absent = rule.value.iter().flatten().filter(|name| !exists(name));
            all.extend(rule.unmatched(rule.unmatched_names(&rows)));
            all.extend(
                rule.unmatched(absent.map(|name| format!("no object has a program {name}"))),
            );
        }
        all
    }

    /// Returns every entry and pattern that had no effect on the `results` of `run`, and could have
    /// none on `listed`: the config's own objects and kernels, where flags replaced them for this run.
    /// `listed_rows` names the results that those would give.
    pub fn unmatched(
        &self,
        run: Inputs<'_>,
        results: &[CheckResult],
        listed: Inputs<'_>,
        listed_rows: Vec<Row<'_>>,
    ) -> Vec<Unmatched> {
        let objects: Vec<_> = run.objects.iter().chain(listed.objects).collect();
        let mut all = self.unmatched_in(&objects);

        let checked: BTreeSet<Row<'_>> = (results.iter())
            .map(|result| (result.subject.as_str(), result.program.clone()))
            .collect();
        let unchecked = &BTreeSet::from_iter(listed_rows) - &checked;
        let rows = &checked | &unchecked;
        let unchecked_kernels: Vec<_> = (listed.kernels.iter())
            .filter(|kernel| !(run.kernels.iter()).any(|other| other.label() == kernel.label()))
            .collect();

        for rule in &self.targets {
            all.extend(rule.unmatched(rule.unmatched_kernels(run.kernels, listed.kernels)));
        }
        for rule in &self.left_out_maps {
            all.extend(rule.unmatched(rule.unmatched_kernels(run.kernels, listed.kernels)));
        }
        for rule in &self.skips {
            all.extend(rule.unmatched(rule.unmatched_names(&rows)));
            all.extend(rule.unmatched(rule.unmatched_kernels(run.kernels, listed.kernels)));
        }
        for rule in &self.accepted {
            let mut reasons = rule.unmatched_names(&rows);
            reasons.extend(rule.unmatched_kernels(run.kernels, listed.kernels));
            let covers_unchecked = (unchecked.iter())
                .any(|(object, name)| rule.covers(object, name))
                || (unchecked_kernels.iter()).any(|kernel| rule.covers_kernel(kernel));
            if reasons.is_empty() && !covers_unchecked {
                reasons = rule.unmatched_findings(run.kernels, results);
            }
            all.extend(rule.unmatched(reasons));
        }
        all
    }
}

impl<T> Rule<T> {
    fn unmatched(
        &self,
        reasons: impl IntoIterator<Item = String>,
    ) -> impl Iterator<Item = Unmatched> {
        reasons.into_iter().map(|reason| Unmatched {
            place: self.place.clone(),
            reason,
        })
    }

    /// Returns a reason for each object pattern, or else each program pattern, that matches no row.
    fn unmatched_names(&self, rows: &BTreeSet<Row<'_>>) -> Vec<String> {
        let objects: Vec<_> = (self.objects.iter())
            .filter(|filter| !rows.iter().any(|(object, _)| filter.matches(object)))
            .map(|filter| format!("`{}` matches no object", filter.text()))
            .collect();
        if !objects.is_empty() {
            return objects;
        }
        let matches = |glob: &Pattern| {
            (rows.iter())
                .any(|(object, program)| glob.matches(program) && self.covers_object(object))
        };
        (self.programs.iter())
            .filter(|glob| !matches(glob))
            .map(|glob| format!("`{glob}` matches no program"))
            .collect()
    }

    /// Returns a reason for each kernel filter that matches nothing or cannot be applied.
    fn unmatched_kernels(&self, run: &[Kernel], listed: &[Kernel]) -> Vec<String> {
        let mut reasons = Vec::new();
        for filter in &self.kernels {
            let text = &filter.text;
            let undecided = run.iter().filter(|kernel| filter.matches(kernel).is_none());
            reasons.extend(undecided.map(|kernel| {
                format!(
                    "`{text}` is not applied to {}, whose release is not known; name it by its label",
                    kernel.label()
                )
            }));
            if (run.iter().chain(listed)).all(|kernel| filter.matches(kernel) == Some(false)) {
                reasons.push(format!("`{text}` matches no kernel"));
            }
        }
        reasons
    }
}

impl Rule<Accept> {
    /// Returns a reason if the entry accepted no finding, or one for each subject that accepted none.
    fn unmatched_findings(&self, kernels: &[Kernel], results: &[CheckResult]) -> Vec<String> {
        let labels: BTreeSet<_> = (kernels.iter())
            .filter(|kernel| self.covers_kernel(kernel))
            .map(Kernel::label)
            .collect();
        let findings: Vec<&Finding> = (results.iter())
            .filter(|result| labels.contains(&*result.kernel))
            .filter(|result| self.covers(&result.subject, &result.program))
            .flat_map(|result| &result.findings)
            .filter(|finding| finding.code == self.value.code)
            .collect();
        let code = self.value.code.name();
        if findings.is_empty() {
            return vec![format!(
                "there is no {code} finding to accept; remove the entry"
            )];
        }
        let subjects: BTreeSet<_> = (findings.iter())
            .filter_map(|finding| finding.subject.as_deref())
            .collect();
        let hint = if subjects.is_empty() {
            "these findings have no subject".to_owned()
        } else {
            let list = Vec::from_iter(subjects.iter().copied()).join(", ");
            format!("the subjects are {list}")
        };
        (self.value.subjects.iter())
            .filter(|glob| {
                !subjects
                    .iter()
                    .any(|subject| matches_subject(glob, subject))
            })
            .map(|glob| format!("`{glob}` matches no {code} finding; {hint}"))
            .collect()
    }
}
