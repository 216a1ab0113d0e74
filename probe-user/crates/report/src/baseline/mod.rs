//! A baseline: the findings that a project has already, so that only new ones fail its gate.
//!
//! `key` says what makes two findings the same, and `file` has the format.

mod file;
mod key;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use anyhow::{Context as _, Result};
use foldhash::HashMap;
use kcompat_kernel::{Kernel, text};

pub use self::file::is_baseline;
use self::key::{Key, Kind};
use crate::{
    finding::{Finding, Verdict},
    result::{CheckResult, ObjectResult},
    words::join_limited,
};

/// The known findings, each with its worst verdict.
#[derive(Default)]
pub struct Baseline(BTreeMap<Key, Verdict>);

/// The objects and kernels of one run, by the names that a baseline has for them.
pub struct Run<'a> {
    objects: HashMap<&'a str, String>,
    kernels: HashMap<&'a str, String>,
    /// The names of its objects, if it has only some of the project's.
    only_objects: Option<BTreeSet<String>>,
    /// The names of its kernels, if it has only some of the project's.
    only_kernels: Option<BTreeSet<String>>,
}

impl<'a> Run<'a> {
    /// Paths are taken from `folder`, the baseline's. `inputs` are the subjects of all results.
    pub fn new(
        folder: &Path,
        kernels: &'a [Kernel],
        objects: &'a [ObjectResult],
        inputs: impl Iterator<Item = &'a str>,
    ) -> Self {
        let mut names: HashMap<_, _> = inputs.map(|input| (input, input)).collect();
        names.extend(objects.iter().map(|it| (&*it.subject, &*it.name)));
        Self {
            objects: (names.into_iter())
                .map(|(subject, name)| (subject, key::object(name, folder)))
                .collect(),
            kernels: (kernels.iter())
                .map(|kernel| (kernel.label(), key::kernel(kernel)))
                .collect(),
            only_objects: None,
            only_kernels: None,
        }
    }

    /// Says that the project has other `objects`, or other `kernels`, whose entries are still needed.
    pub fn leaving_out(self, objects: bool, kernels: bool) -> Self {
        Self {
            only_objects: objects.then(|| self.objects.values().cloned().collect()),
            only_kernels: kernels.then(|| self.kernels.values().cloned().collect()),
            ..self
        }
    }

    fn covers(&self, key: &Key) -> bool {
        let has = |only: &Option<BTreeSet<String>>, name: &str| {
            only.as_ref().is_none_or(|names| names.contains(name))
        };
        has(&self.only_objects, &key.kind.object) && has(&self.only_kernels, &key.kernel)
    }

    fn key(&self, result: &CheckResult, finding: &Finding) -> Option<Key> {
        (finding.verdict > Verdict::Ok).then_some(())?;
        Some(Key {
            kind: Kind::new(self.objects.get(&*result.subject)?, finding),
            program: result.program.clone(),
            kernel: self.kernels.get(&*result.kernel)?.clone(),
        })
    }
}

impl Baseline {
    /// Reads the file at `path`.
    pub fn open(path: &Path) -> Result<Self> {
        let read = || Self::parse(&std::fs::read(path)?);
        read().with_context(|| path.display().to_string())
    }

    /// Reads a file's content.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        file::parse(&text::decode(bytes)?).map(Self)
    }

    /// Returns the file's text.
    pub fn to_text(&self) -> Result<String> {
        file::write(&self.0)
    }

    /// Returns how many findings it has, counting each program on each kernel.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// Replaces what it has of `run` with the findings of `results`.
    pub fn update(&mut self, run: &Run<'_>, results: &[CheckResult]) {
        self.0.retain(|key, _| !run.covers(key));
        for result in results {
            for finding in &result.findings {
                if let Some(key) = run.key(result, finding) {
                    let verdict = self.0.entry(key).or_insert(finding.verdict);
                    *verdict = finding.verdict.max(*verdict);
                }
            }
        }
    }

    /// Marks the findings that it has. Returns a sentence for each entry that is no longer needed.
    pub fn apply(&self, run: &Run<'_>, results: &mut [CheckResult]) -> Vec<String> {
        let mut used = BTreeSet::new();
        for result in results {
            for index in 0..result.findings.len() {
                let key = run.key(result, &result.findings[index]);
                if let Some((key, &worst)) = key.and_then(|key| self.0.get_key_value(&key)) {
                    let finding = &mut result.findings[index];
                    finding.baselined = finding.verdict <= worst;
                    used.insert(key);
                }
            }
        }
        let mut stale = BTreeMap::<_, [BTreeSet<_>; 2]>::new();
        for key in self
            .0
            .keys()
            .filter(|it| !used.contains(it) && run.covers(it))
        {
            let [programs, kernels] = stale.entry(&key.kind).or_default();
            programs.insert(key.program.clone());
            kernels.insert(key.kernel.clone());
        }
        let sentence = |(kind, names): (&Kind, [BTreeSet<String>; 2])| {
            let [programs, kernels] = names.map(|it| join_limited(&Vec::from_iter(it), 3));
            format!(
                "{kind} is no longer needed for {programs} on {kernels}; drop it with --write-baseline"
            )
        };
        stale.into_iter().map(sentence).collect()
    }
}
