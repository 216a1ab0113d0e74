//! What a team says about its programs, beyond what the objects do.

mod scope;
mod unmatched;

use anyhow::{Context as _, Result, ensure};
use glob::Pattern;
use kcompat_btf::Type;
use kcompat_kernel::Kernel;
use kcompat_report::{CheckResult, Code, Finding, Verdict};

pub use self::{
    scope::{KernelFilter, ObjectFilter, Rule},
    unmatched::{Inputs, Unmatched},
};
use crate::program::{Global, Object, Program};

#[derive(Debug, Default)]
pub struct Policy {
    /// The value of each read-only global. Of several for one name, the last counts.
    pub globals: Vec<Rule<(String, Setting)>>,
    /// What a program is attached to, where its loader chooses that.
    pub targets: Vec<Rule<String>>,
    /// The reason.
    pub skips: Vec<Rule<String>>,
    /// Each choice is the names of the programs that make it up.
    pub alternatives: Vec<Rule<Vec<Vec<String>>>>,
    pub accepted: Vec<Rule<Accept>>,
    /// Whether each judgement lists the results of the program's relocations.
    pub lists_relocations: bool,
}

/// Findings that do not count.
#[derive(Debug)]
pub struct Accept {
    pub code: Code,
    /// Globs of [`Finding::subject`]. None stands for all.
    pub subjects: Vec<Pattern>,
    pub reason: String,
}

impl Accept {
    fn takes(&self, finding: &Finding) -> bool {
        let is_named = |name| self.subjects.iter().any(|glob| Self::names(glob, name));
        finding.code == self.code
            && (self.subjects.is_empty() || finding.subject.as_deref().is_some_and(is_named))
    }

    /// A subject such as `pt_regs.regs[1]` is meant as it stands, though it is a glob too.
    fn names(glob: &Pattern, subject: &str) -> bool {
        glob.as_str() == subject || glob.matches(subject)
    }
}

#[derive(Clone, Debug)]
pub enum Setting {
    Number(i128),
    Text(String),
}

impl Setting {
    fn bytes(&self, size: usize, is_big_endian: bool) -> Result<Vec<u8>> {
        let mut bytes = match self {
            Self::Text(text) => text.clone().into_bytes(),
            &Self::Number(number) => {
                ensure!(
                    (1..=8).contains(&size),
                    "it has {size} bytes, and takes no number"
                );
                let bits = 8 * size;
                ensure!(
                    (-(1 << (bits - 1))..1 << bits).contains(&number),
                    "{number} does not fit in its {bits} bits"
                );
                let little = number.to_le_bytes().into_iter().take(size);
                if is_big_endian {
                    little.rev().collect()
                } else {
                    little.collect()
                }
            }
        };
        ensure!(
            bytes.len() <= size && size <= 1 << 20,
            "the text does not fit in its {size} bytes"
        );
        bytes.resize(size, 0);
        Ok(bytes)
    }
}

impl Policy {
    pub(super) fn value_of(&self, object: &Object, global: &Global) -> Option<Vec<u8>> {
        let rule = self
            .globals
            .iter()
            .rfind(|rule| rule.what.0 == global.name && rule.covers_object(&object.name))?;
        rule.what
            .1
            .bytes(global.bytes.len(), object.is_big_endian)
            .ok()
    }

    pub(super) fn target_of(&self, object: &Object, program: &Program) -> Option<String> {
        let rule = self
            .targets
            .iter()
            .rfind(|rule| rule.covers(&object.name, &program.name))?;
        Some(rule.what.clone())
    }

    /// Refuses a value that a global of `objects` cannot have.
    pub fn ensure_values_fit(&self, objects: &[Object]) -> Result<()> {
        for rule in &self.globals {
            let (name, value) = &rule.what;
            for object in objects
                .iter()
                .filter(|object| rule.covers_object(&object.name))
            {
                for global in object.globals.iter().filter(|global| global.name == *name) {
                    let declared = object.btf.as_ref().and_then(|btf| {
                        btf.get_shallow(btf.resolve(btf.variable(name)?).ok()?).ok()
                    });
                    let is_number = matches!(declared, Some(Type::Int { .. } | Type::Enum { .. }));
                    ensure!(
                        !(is_number && matches!(value, Setting::Text(_))),
                        "{}: {name} in {} takes a number, and not text",
                        rule.place,
                        object.name
                    );
                    let bytes = value.bytes(global.bytes.len(), object.is_big_endian);
                    bytes.with_context(|| format!("{}: {name} in {}", rule.place, object.name))?;
                }
            }
        }
        Ok(())
    }

    /// Skips, accepts and chooses among all that was judged on `kernel`.
    pub fn apply(&self, kernel: &Kernel, judgements: &mut [CheckResult]) {
        for judgement in judgements
            .iter_mut()
            .filter(|one| one.verdict != Verdict::Skipped)
        {
            if let Some(rule) = self
                .skips
                .iter()
                .find(|rule| rule.applies(judgement, kernel))
            {
                judgement.findings.clear();
                judgement.skip(Finding::new(
                    Verdict::Skipped,
                    Code::SkippedByConfig,
                    &rule.what,
                    format!("to check it here, change {}", rule.place),
                ));
            }
        }
        for rule in &self.alternatives {
            let mut named: Vec<_> = (judgements.iter_mut())
                .filter(|one| {
                    rule.covers_object(&one.subject)
                        && one.verdict != Verdict::Skipped
                        && rule.what.iter().flatten().any(|name| *name == one.program)
                })
                .collect();
            // Where every object has all the programs, each chooses for itself.
            let count = rule.what.iter().flatten().count();
            if named.len() > count {
                named
                    .chunk_by_mut(|one, next| one.subject == next.subject)
                    .for_each(|own| choose(&rule.what, own));
            } else {
                choose(&rule.what, &mut named);
            }
        }
        for judgement in judgements
            .iter_mut()
            .filter(|one| one.verdict != Verdict::Skipped)
        {
            self.accept(kernel, judgement);
        }
    }

    /// A failure that is accepted is still no success, so its program counts as skipped.
    fn accept(&self, kernel: &Kernel, judgement: &mut CheckResult) {
        let rules: Vec<_> = self
            .accepted
            .iter()
            .filter(|rule| rule.applies(judgement, kernel))
            .collect();
        let before = judgement.verdict;
        for finding in &mut judgement.findings {
            if let Some(rule) = rules.iter().find(|rule| rule.what.takes(finding)) {
                (finding.verdict, finding.accepted) =
                    (Verdict::Skipped, Some(rule.what.reason.clone()));
            }
        }
        let worst = Verdict::worst(&judgement.findings).max(Verdict::Ok);
        judgement.verdict = if before > Verdict::Warn && worst <= Verdict::Warn {
            Verdict::Skipped
        } else {
            worst
        };
    }
}

/// Keeps the first choice that works or, failing that, the first that may. If none may, all stay.
fn choose(choices: &[Vec<String>], judgements: &mut [&mut CheckResult]) {
    let verdict = |choice: &Vec<String>| {
        let each = choice
            .iter()
            .map(|name| Some(judgements.iter().find(|one| one.program == *name)?.verdict));
        each.collect::<Option<Vec<_>>>()?
            .into_iter()
            .max()
            .map(|worst| worst.max(Verdict::Warn))
    };
    let ranked = choices
        .iter()
        .filter_map(|choice| Some((verdict(choice)?, choice)));
    let Some((_, chosen)) = ranked
        .filter(|(verdict, _)| *verdict < Verdict::Fail)
        .min_by_key(|(verdict, _)| *verdict)
    else {
        return;
    };
    for judgement in judgements
        .iter_mut()
        .filter(|one| !chosen.contains(&one.program))
    {
        let message = format!("{} is used on this kernel", chosen.join(" with "));
        judgement.skip(Finding::new(
            Verdict::Skipped,
            Code::AlternativeUnneeded,
            message,
            "have the loader leave this one out there",
        ));
    }
}
