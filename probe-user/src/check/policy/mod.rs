//! What a team says about its programs, beyond what the objects do.

use anyhow::{Context as _, Result, bail, ensure};
use glob::Pattern;

use super::{Code, Finding, Judgement, Verdict};
use crate::{
    btf::Type,
    kernel::Kernel,
    program::{Global, Object, Program},
    source::{Version, selects},
};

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
    /// The code and the reason.
    pub accepted: Vec<Rule<(Code, String)>>,
    /// Whether each judgement lists the results of the program's relocations.
    pub lists_relocations: bool,
}

/// One entry, and what it applies to. An empty list stands for all.
#[derive(Debug)]
pub struct Rule<T> {
    /// Where it was written, for messages.
    pub place: String,
    pub objects: Vec<Pattern>,
    pub programs: Vec<Pattern>,
    pub kernels: Vec<KernelFilter>,
    pub what: T,
}

#[derive(Clone, Debug)]
pub enum Setting {
    Number(i128),
    Text(String),
}

/// A glob or a part of a label, or a comparison with a series such as `<5.15`.
#[derive(Debug)]
pub enum KernelFilter {
    Label(Pattern),
    Before((u64, u64)),
    From((u64, u64)),
}

impl KernelFilter {
    pub fn parse(text: &str) -> Result<Self> {
        let series = text.trim_start_matches(['<', '>', '=', ' ']);
        let sign = text[..text.len() - series.len()].trim();
        if sign.is_empty() {
            return Ok(Self::Label(Pattern::new(text)?));
        }
        let (major, minor) = Version::parse(series)
            .context("write a series after the sign, as in <5.15")?
            .series();
        ensure!(
            series.matches('.').count() == 1,
            "write a series such as {major}.{minor}; an update is not compared, so name its kernel by its label"
        );
        Ok(match sign {
            "<" => Self::Before((major, minor)),
            "<=" => Self::Before((major, minor.saturating_add(1))),
            ">=" => Self::From((major, minor)),
            ">" => Self::From((major, minor.saturating_add(1))),
            _ => bail!("{sign} is no comparison; write <, <=, >= or >"),
        })
    }

    fn matches(&self, kernel: &Kernel) -> bool {
        let series = || kernel.version().map(|version| version.series());
        match self {
            Self::Label(pattern) => {
                pattern.matches(kernel.label()) || selects(pattern.as_str(), kernel.label())
            }
            Self::Before(limit) => series().is_some_and(|series| series < *limit),
            Self::From(limit) => series().is_some_and(|series| series >= *limit),
        }
    }
}

impl<T> Rule<T> {
    /// One that applies to everything.
    pub fn everywhere(place: String, what: T) -> Self {
        Self {
            place,
            objects: Vec::new(),
            programs: Vec::new(),
            kernels: Vec::new(),
            what,
        }
    }

    /// A pattern may leave out the folders that lead to an object.
    fn covers_object(&self, path: &str) -> bool {
        let tails = path
            .match_indices('/')
            .map(|(at, _)| &path[at + 1..])
            .chain([path]);
        self.objects.is_empty()
            || tails
                .into_iter()
                .any(|tail| self.objects.iter().any(|glob| glob.matches(tail)))
    }

    fn covers(&self, object: &str, program: &str) -> bool {
        self.covers_object(object)
            && (self.programs.is_empty() || self.programs.iter().any(|glob| glob.matches(program)))
    }

    fn applies(&self, judgement: &Judgement, kernel: &Kernel) -> bool {
        self.covers(&judgement.subject, &judgement.program)
            && (self.kernels.is_empty() || self.kernels.iter().any(|filter| filter.matches(kernel)))
    }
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
                    let declared = object
                        .btf
                        .as_ref()
                        .and_then(|btf| btf.outline(btf.resolve(btf.variable(name)?).ok()?).ok());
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

    /// Each rule that names something which is in none of `objects`, and so does nothing.
    pub fn strays(&self, objects: &[Object]) -> Vec<(&str, String)> {
        fn has<T>(objects: &[Object], rule: &Rule<T>, name: Option<&str>) -> bool {
            let fits = |object: &Object, program: &Program| {
                rule.covers(&object.name, &program.name)
                    && name.is_none_or(|name| name == program.name)
            };
            objects
                .iter()
                .any(|object| object.programs.iter().any(|program| fits(object, program)))
        }
        let mut strays = Vec::new();
        for rule in &self.globals {
            let mut covered = objects
                .iter()
                .filter(|object| rule.covers_object(&object.name));
            if !covered.any(|object| {
                object
                    .globals
                    .iter()
                    .any(|global| global.name == rule.what.0)
            }) {
                strays.push((
                    rule.place.as_str(),
                    format!("no object has a read-only global {}", rule.what.0),
                ));
            }
        }
        for rule in self.targets.iter().filter(|rule| !has(objects, rule, None)) {
            strays.push((&rule.place, "it matches no program".to_owned()));
        }
        for rule in &self.alternatives {
            let absent = rule
                .what
                .iter()
                .flatten()
                .filter(|name| !has(objects, rule, Some(name)));
            strays.extend(absent.map(|name| {
                (
                    rule.place.as_str(),
                    format!("no object has a program {name}"),
                )
            }));
        }
        strays
    }

    /// Skips, accepts and chooses among all that was judged on `kernel`.
    pub(super) fn apply(&self, kernel: &Kernel, judgements: &mut [Judgement]) {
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
    fn accept(&self, kernel: &Kernel, judgement: &mut Judgement) {
        let rules: Vec<_> = self
            .accepted
            .iter()
            .filter(|rule| rule.applies(judgement, kernel))
            .collect();
        let before = judgement.verdict;
        for finding in &mut judgement.findings {
            if let Some(rule) = rules.iter().find(|rule| rule.what.0 == finding.code) {
                (finding.verdict, finding.accepted) = (Verdict::Skipped, Some(rule.what.1.clone()));
            }
        }
        let worst = Verdict::of(&judgement.findings).max(Verdict::Ok);
        judgement.verdict = if before > Verdict::Warn && worst <= Verdict::Warn {
            Verdict::Skipped
        } else {
            worst
        };
    }
}

/// Keeps the first choice that works or, failing that, the first that may. If none may, all stay.
fn choose(choices: &[Vec<String>], judgements: &mut [&mut Judgement]) {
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
