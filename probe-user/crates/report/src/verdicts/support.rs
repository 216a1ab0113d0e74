//! On which kernels a release works, and what stands in the way on the others.

use std::{cmp::Reverse, collections::BTreeMap};

use foldhash::{HashMap, HashSet};
use kcompat_kernel::Kernel;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    code::Code,
    document::{Block, Cell, Table, TextLayout, Tone},
    finding::{Finding, Verdict},
    result::{Basis, CheckResult, ObjectResult},
    words::{count, join_limited},
};

/// How many obstacles, or kernels, one cell names.
const MAX_NAMED: usize = 3;
/// With more kernels than this, neighbours that have the same answer share a row.
const MAX_ROWS: usize = 40;

/// The kernels of one distribution and architecture.
#[derive(JsonSchema, Serialize)]
pub struct Support<'a> {
    distro: Option<&'a str>,
    arch: Option<&'a str>,
    /// The label of the oldest kernel on which everything is `ok` or `warn`.
    oldest_working: Option<&'a str>,
    /// The oldest first.
    kernels: Vec<KernelVerdict<'a>>,
}

/// All the results of one kernel, taken together.
#[derive(JsonSchema, Serialize)]
struct KernelVerdict<'a> {
    /// The kernel's label.
    kernel: &'a str,
    /// The worst verdict of any program or object. It is `skipped` where a failure is only accepted, or
    /// an object has no build for the kernel's architecture.
    verdict: Verdict,
    /// `loaded` if every result is.
    basis: Basis,
    /// Why it does not work, or is not known to; the most frequent first.
    obstacles: Vec<Obstacle<'a>>,
}

#[derive(Clone, Copy, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
struct Obstacle<'a> {
    #[schemars(with = "String")]
    code: Code,
    subject: Option<&'a str>,
}

impl<'a> Support<'a> {
    /// Groups the kernels that have results. Those of one kernel are adjacent.
    pub(super) fn all(
        kernels: &'a [Kernel],
        results: &'a [CheckResult],
        objects: &'a [ObjectResult],
    ) -> Vec<Self> {
        let results = results.chunk_by(|a, b| a.kernel == b.kernel);
        let results: HashMap<_, _> = results.map(|all| (&*all[0].kernel, all)).collect();
        let objects = objects.chunk_by(|a, b| a.kernel == b.kernel);
        let objects: HashMap<_, _> = objects.map(|all| (&*all[0].kernel, all)).collect();

        let mut sorted: Vec<_> = kernels.iter().collect();
        // A kernel of unknown version cannot be called the oldest.
        sorted.sort_by_cached_key(|kernel| (kernel.version().is_none(), kernel.version()));
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for kernel in sorted {
            let (label, identity) = (kernel.label(), kernel.identity());
            let Some(results) = results.get(label) else {
                continue;
            };
            let objects = objects.get(label).copied().unwrap_or_default();
            let key = (
                identity.distro.as_deref(),
                identity.arch.map(|it| it.name()),
            );
            (groups.entry(key).or_default()).push(KernelVerdict::new(label, results, objects));
        }
        let support = |((distro, arch), kernels): (_, Vec<KernelVerdict<'a>>)| Self {
            distro,
            arch,
            oldest_working: kernels.iter().find(|it| it.works()).map(|it| it.kernel),
            kernels,
        };
        groups.into_iter().map(support).collect()
    }

    /// Returns a table of each distribution's oldest working kernel, and one of every kernel.
    pub(super) fn tables(all: &[Self]) -> Vec<Block<'static>> {
        let total: usize = all.iter().map(|support| support.kernels.len()).sum();
        if total < 2 {
            return Vec::new();
        }
        let header = ["Distribution", "Oldest that works", "In the way"];
        let oldest = Table::new(TextLayout::Header, &header, all.iter().map(Self::row));
        let is_same = |a: &KernelVerdict<'_>, b: &KernelVerdict<'_>| {
            total > MAX_ROWS
                && (a.verdict, a.basis, &a.obstacles) == (b.verdict, b.basis, &b.obstacles)
        };
        let runs = all.iter().flat_map(|it| it.kernels.chunk_by(is_same));
        let header = ["Kernel", "Verdict", "Basis", "In the way"];
        let each = Table::new(TextLayout::Omitted, &header, runs.map(KernelVerdict::row));
        vec![Block::Table(oldest), Block::Table(each)]
    }

    fn row(&self) -> [Cell; 3] {
        let name = [
            self.distro.unwrap_or("other"),
            self.arch.unwrap_or_default(),
        ]
        .join(" ");
        let first = self.kernels.iter().position(KernelVerdict::works);
        let (older, newer) = self.kernels.split_at(first.unwrap_or(self.kernels.len()));
        let reason = |kernel: &KernelVerdict<'_>| {
            let (label, verdict) = (kernel.kernel, kernel.verdict.name());
            format!("{label} ({verdict}): {}", kernel.obstacles_text())
        };
        // What holds back the next older kernel comes first, and then any newer that fails again.
        let again: Vec<_> = newer.iter().filter(|it| !it.works()).collect();
        let mut lines = Vec::from_iter(older.last().map(reason));
        lines.extend(again.first().map(|it| format!("newer {}", reason(it))));
        if again.len() > 1 {
            lines.push(format!(
                "and {}",
                count(again.len() - 1, "other newer kernel")
            ));
        }
        let oldest = match self.oldest_working {
            Some(label) => Tone::Good.span(label),
            None if older.iter().all(|it| it.verdict == Verdict::Fail) => Tone::Bad.span("none"),
            None => Tone::Caution.span("none known"),
        };
        [
            name.trim_end().to_owned().into(),
            oldest.into(),
            Cell::List(lines),
        ]
    }
}

impl<'a> KernelVerdict<'a> {
    fn new(kernel: &'a str, results: &'a [CheckResult], objects: &[ObjectResult]) -> Self {
        let verdicts = (results.iter().map(|result| result.verdict))
            .chain(objects.iter().map(|object| object.verdict));
        let worst = verdicts.max().unwrap_or(Verdict::Skipped);
        let skipped = results.iter().filter(|it| it.verdict == Verdict::Skipped);
        let mut set_aside: Vec<_> = skipped.flat_map(|result| &result.findings).collect();
        set_aside.retain(|finding| finding.accepted.is_some());
        set_aside.extend(not_built_for_kernel(results));

        let findings = results.iter().flat_map(|result| &result.findings);
        let (verdict, obstacles) = if worst > Verdict::Warn {
            let is_obstacle = |it: &&Finding| {
                it.verdict == worst || (it.code == Code::ObjectRefused && it.accepted.is_none())
            };
            (worst, Obstacle::ranked(findings.filter(is_obstacle)))
        } else if set_aside.is_empty() {
            (worst, Vec::new())
        } else {
            (Verdict::Skipped, Obstacle::ranked(set_aside))
        };
        let mut judged = results.iter().filter(|it| it.verdict != Verdict::Skipped);
        let is_loaded = worst != Verdict::Skipped && judged.all(|it| it.basis == Basis::Loaded);
        Self {
            kernel,
            verdict,
            basis: if is_loaded {
                Basis::Loaded
            } else {
                Basis::Predicted
            },
            obstacles,
        }
    }

    fn works(&self) -> bool {
        matches!(self.verdict, Verdict::Ok | Verdict::Warn)
    }

    fn obstacles_text(&self) -> String {
        if self.verdict == Verdict::Skipped && self.obstacles.is_empty() {
            return "nothing is judged".to_owned();
        }
        let name = |obstacle: &Obstacle<'_>| match obstacle.subject {
            Some(subject) => format!("{} {subject}", obstacle.code.name()),
            None => obstacle.code.name().to_owned(),
        };
        let names: Vec<_> = self.obstacles.iter().map(name).collect();
        join_limited(&names, MAX_NAMED)
    }

    fn row(run: &[Self]) -> [Cell; 4] {
        let first = &run[0];
        let name = match run {
            [_, .., last] => {
                let kernels = count(run.len(), "kernel");
                format!("{} to {} ({kernels})", first.kernel, last.kernel)
            }
            _ => first.kernel.to_owned(),
        };
        [
            name.into(),
            Cell::Span(first.verdict.into()),
            first.basis.to_string().into(),
            first.obstacles_text().into(),
        ]
    }
}

/// Returns a finding for each object that is for another architecture, unless it has a counterpart for
/// this one, which is an object with one of its programs' names.
fn not_built_for_kernel(results: &[CheckResult]) -> impl Iterator<Item = &Finding> {
    fn other_arch(result: &CheckResult) -> Option<&Finding> {
        result.findings.iter().find(|it| it.code == Code::ArchOther)
    }
    let applying = results.iter().filter(|it| other_arch(it).is_none());
    let names: HashSet<_> = applying.map(|result| &result.program).collect();
    (results.chunk_by(|a, b| a.subject == b.subject))
        .filter(move |object| !object.iter().any(|it| names.contains(&it.program)))
        .filter_map(|object| other_arch(&object[0]))
}

impl<'a> Obstacle<'a> {
    fn ranked(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<Self> {
        let mut counts = BTreeMap::<_, usize>::new();
        for finding in findings {
            let (code, subject) = (finding.code, finding.subject.as_deref());
            *counts.entry(Self { code, subject }).or_default() += 1;
        }
        let mut ranked: Vec<_> = counts.into_iter().collect();
        ranked.sort_by_key(|&(_, count)| Reverse(count));
        ranked.into_iter().map(|(obstacle, _)| obstacle).collect()
    }
}
