//! Finding the entries and patterns of a config that match nothing, and so do nothing.

use std::{collections::BTreeSet, fmt};

use glob::Pattern;
use kcompat_kernel::Kernel;
use kcompat_report::{CheckResult, Finding};

use super::{Accept, Policy, Rule};
use crate::program::Object;

/// What a config's entries can be about.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub objects: &'a [Object],
    pub kernels: &'a [Kernel],
}

/// An entry, or one of its patterns, that has no effect.
#[derive(Debug)]
pub struct Unmatched {
    /// Where it was written.
    pub place: String,
    why: String,
}

impl fmt::Display for Unmatched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.why)
    }
}

/// An object's or a lock's path, and a program or a pinned name in it.
type Row<'a> = (&'a str, String);

fn unmatched<T>(rule: &Rule<T>, why: impl IntoIterator<Item = String>) -> Vec<Unmatched> {
    let each = why.into_iter().map(|why| Unmatched {
        place: rule.place.clone(),
        why,
    });
    each.collect()
}

/// The object and program patterns of `rule` that match none of `rows`.
fn unmatched_names<T>(rule: &Rule<T>, rows: &BTreeSet<Row<'_>>) -> Vec<String> {
    let objects: Vec<_> = (rule.objects.iter())
        .filter(|filter| !rows.iter().any(|(object, _)| filter.matches(object)))
        .map(|filter| format!("`{}` matches no object", filter.text()))
        .collect();
    if !objects.is_empty() {
        return objects;
    }
    let matches = |glob: &Pattern| {
        rows.iter()
            .any(|(object, program)| glob.matches(program) && rule.covers_object(object))
    };
    (rule.programs.iter())
        .filter(|glob| !matches(glob))
        .map(|glob| format!("`{glob}` matches no program"))
        .collect()
}

fn unmatched_kernels<T>(rule: &Rule<T>, run: &[Kernel], unused: &[Kernel]) -> Vec<String> {
    let mut found = Vec::new();
    for filter in &rule.kernels {
        let text = &filter.text;
        let undecided = run.iter().filter(|one| filter.matches(one).is_none());
        found.extend(undecided.map(|kernel| {
            format!(
                "`{text}` is not applied to {}, whose release is not known; name it by its label",
                kernel.label()
            )
        }));
        if (run.iter().chain(unused)).all(|kernel| filter.matches(kernel) == Some(false)) {
            found.push(format!("`{text}` matches no kernel"));
        }
    }
    found
}

impl Policy {
    /// The globals, targets and alternatives that name something which is in none of `objects`.
    pub fn unmatched_in(&self, objects: &[&Object]) -> Vec<Unmatched> {
        let programs = objects.iter().flat_map(|object| {
            (object.programs.iter()).map(|program| (object.name.as_str(), program.name.clone()))
        });
        let (rows, mut all) = (programs.collect::<BTreeSet<_>>(), Vec::new());
        for rule in &self.globals {
            let (name, _) = &rule.what;
            let has_it = |object: &&Object| {
                rule.covers_object(&object.name)
                    && object.globals.iter().any(|global| global.name == *name)
            };
            if !objects.iter().any(has_it) {
                let why = format!("no object has a read-only global {name}");
                all.extend(unmatched(rule, [why]));
            }
        }
        for rule in &self.targets {
            all.extend(unmatched(rule, unmatched_names(rule, &rows)));
        }
        for rule in &self.alternatives {
            let has = |name: &String| {
                rows.iter()
                    .any(|(object, program)| program == name && rule.covers_object(object))
            };
            let absent = rule.what.iter().flatten().filter(|name| !has(name));
            let absent = absent.map(|name| format!("no object has a program {name}"));
            all.extend(unmatched(rule, unmatched_names(rule, &rows)));
            all.extend(unmatched(rule, absent));
        }
        all
    }

    /// Every entry and pattern that had no effect on `results`, and could have none on `listed`:
    /// the config's own objects and kernels, where flags replaced them for this run. `listed_rows`
    /// are the results that those would give.
    pub fn unmatched(
        &self,
        run: Inputs<'_>,
        results: &[CheckResult],
        listed: Inputs<'_>,
        listed_rows: Vec<Row<'_>>,
    ) -> Vec<Unmatched> {
        let objects: Vec<_> = run.objects.iter().chain(listed.objects).collect();
        let mut all = self.unmatched_in(&objects);

        let judged: BTreeSet<Row<'_>> = (results.iter())
            .map(|one| (one.subject.as_str(), one.program.clone()))
            .collect();
        let unjudged: BTreeSet<_> = listed_rows
            .into_iter()
            .filter(|row| !judged.contains(row))
            .collect();
        let rows = &judged | &unjudged;
        let is_unjudged =
            |kernel: &&Kernel| !run.kernels.iter().any(|one| one.label() == kernel.label());

        for rule in &self.skips {
            all.extend(unmatched(rule, unmatched_names(rule, &rows)));
            all.extend(unmatched(
                rule,
                unmatched_kernels(rule, run.kernels, listed.kernels),
            ));
        }
        for rule in &self.accepted {
            let mut why = unmatched_names(rule, &rows);
            why.extend(unmatched_kernels(rule, run.kernels, listed.kernels));
            let reaches_further = (unjudged.iter()).any(|(object, name)| rule.covers(object, name))
                || (listed.kernels.iter().filter(is_unjudged)).any(|one| rule.covers_kernel(one));
            if why.is_empty() && !reaches_further {
                why = unneeded(rule, run.kernels, results);
            }
            all.extend(unmatched(rule, why));
        }
        all
    }
}

/// Says so if `rule`, or one of its subjects, accepted no finding.
fn unneeded(rule: &Rule<Accept>, kernels: &[Kernel], results: &[CheckResult]) -> Vec<String> {
    let labels: BTreeSet<_> = (kernels.iter())
        .filter(|kernel| rule.covers_kernel(kernel))
        .map(Kernel::label)
        .collect();
    let findings: Vec<&Finding> = (results.iter())
        .filter(|one| labels.contains(&*one.kernel) && rule.covers(&one.subject, &one.program))
        .flat_map(|one| &one.findings)
        .filter(|finding| finding.code == rule.what.code)
        .collect();
    let code = rule.what.code.name();
    if findings.is_empty() {
        return vec![format!(
            "there is no {code} finding to accept; remove the entry"
        )];
    }
    let subjects: BTreeSet<_> = findings
        .iter()
        .filter_map(|one| one.subject.as_deref())
        .collect();
    let hint = match Vec::from_iter(subjects.iter().copied()).join(", ") {
        none if none.is_empty() => "these findings have no subject".to_owned(),
        list => format!("the subjects are {list}"),
    };
    (rule.what.subjects.iter())
        .filter(|glob| !subjects.iter().any(|name| Accept::names(glob, name)))
        .map(|glob| format!("`{glob}` matches no {code} finding; {hint}"))
        .collect()
}
