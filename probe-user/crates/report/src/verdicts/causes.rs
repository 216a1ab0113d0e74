//! Condenses the findings, so that one cause is told once and a large project fits a screen or two.

use std::{cmp::Reverse, collections::BTreeSet, hash::Hash};

use foldhash::HashMap;

use crate::{
    document::{Block, Cell, Diagnostic, Explanation, Table, TextLayout, Tone},
    finding::Verdict,
    result::BUILTIN,
    words::{count, join_limited},
};

/// How many programs, objects, kernels or subjects one list names.
const MAX_NAMED: usize = 3;
/// The lines of an explanation, less its notes and its log.
const EXPLANATION_LINES: usize = 9;
/// However little room is left, this many causes are explained.
const MIN_EXPLAINED: usize = 2;

/// Diagnostics that are told as one. The first stands for all.
struct Cause<'a, 'b>(Vec<&'b Diagnostic<'a>>);

/// Returns an explanation of each diagnostic.
pub fn in_full<'a>(diagnostics: &[Diagnostic<'a>]) -> Vec<Block<'a>> {
    let explain = |diagnostic: &Diagnostic<'a>| {
        Block::Explanation(Explanation {
            places: diagnostic.places().collect(),
            diagnostic: diagnostic.clone(),
        })
    };
    diagnostics.iter().map(explain).collect()
}

/// Explains the worst causes in about `room` lines, and sums up the others by their code.
/// `is_abridged` says whether the matrix lacks rows.
pub fn in_brief<'a>(
    diagnostics: &[Diagnostic<'a>],
    mut room: usize,
    is_abridged: bool,
) -> Vec<Block<'a>> {
    let new = || diagnostics.iter().filter(|it| !it.finding.baselined);
    let mut causes = Cause::group(new(), |it| {
        let finding = it.finding;
        let place = (finding.subject.is_none()).then_some((&finding.message, &finding.location));
        (it.title(), finding.subject.as_ref(), place)
    });
    let lines = |causes: &[Cause<'_, '_>]| causes.iter().map(Cause::lines).sum::<usize>();
    if lines(&causes) > room {
        // Each failure takes a fix of its own, where one file or one boot settles many unknowns.
        causes = Cause::group(new(), |it| {
            let is_failure = it.finding.verdict == Verdict::Fail;
            (
                it.title(),
                it.finding.subject.as_ref().filter(|_| is_failure),
            )
        });
        room = room.saturating_sub(2 * Cause::group(new(), Diagnostic::title).len());
    }
    let failures = causes.partition_point(|it| it.0[0].finding.verdict == Verdict::Fail);
    if lines(&causes[..failures]) > room {
        causes = Cause::group(new(), |it| (it.title(), &it.finding.help));
    }
    let explained = (causes.iter().enumerate()).take_while(|(index, cause)| {
        let fits = cause.lines() <= room || *index < MIN_EXPLAINED;
        room = room.saturating_sub(cause.lines());
        fits
    });
    let (explained, rest) = causes.split_at(explained.count());

    let mut blocks: Vec<_> = explained.iter().map(Cause::explain).collect();
    let rest = rest.iter().flat_map(|cause| cause.0.iter().copied());
    let rows: Vec<_> = (Cause::group(rest, Diagnostic::title).iter())
        .map(Cause::row)
        .collect();
    let is_whole = rows.is_empty() && explained.len() == diagnostics.len();
    if !rows.is_empty() {
        let header = ["Also found", "Programs", "Kernels", "About"];
        blocks.push(Block::Table(Table::new(TextLayout::Header, &header, rows)));
    }
    if is_abridged || !is_whole {
        let hint = "This is a summary. --all lists every program and finding.";
        blocks.push(Block::Paragraph(Tone::Faint.span(hint)));
    }
    blocks
}

impl<'a, 'b> Cause<'a, 'b> {
    /// Returns the worst first, and among those the ones that the most results have.
    fn group<K: Eq + Hash>(
        diagnostics: impl Iterator<Item = &'b Diagnostic<'a>>,
        key: impl Fn(&'b Diagnostic<'a>) -> K,
    ) -> Vec<Self> {
        let (mut causes, mut indices) = (Vec::<Self>::new(), HashMap::default());
        for diagnostic in diagnostics {
            let index = *indices.entry(key(diagnostic)).or_insert(causes.len());
            match causes.get_mut(index) {
                Some(cause) => cause.0.push(diagnostic),
                None => causes.push(Self(vec![diagnostic])),
            }
        }
        causes.sort_by_cached_key(|it| Reverse((it.0[0].finding.verdict, it.results().len())));
        causes
    }

    fn lines(&self) -> usize {
        let finding = self.0[0].finding;
        EXPLANATION_LINES + finding.notes.len() + finding.log.len()
    }

    /// Returns the input, program and kernel of each result that has the cause.
    fn results(&self) -> BTreeSet<[&'a str; 3]> {
        let mut all = BTreeSet::new();
        for diagnostic in &self.0 {
            for occurrence in &diagnostic.occurrences {
                for program in &occurrence.programs {
                    let kernels = occurrence.kernels.iter();
                    all.extend(kernels.map(|kernel| [diagnostic.input, program, kernel]));
                }
            }
        }
        all
    }

    /// Returns the numbers of programs and of kernels.
    fn counts(&self) -> (usize, usize) {
        let results = self.results();
        let programs: BTreeSet<_> = results.iter().map(|it| &it[..2]).collect();
        let kernels: BTreeSet<_> = results.iter().map(|it| it[2]).collect();
        (programs.len(), kernels.len())
    }

    fn subjects(&self) -> Vec<String> {
        distinct(self.0.iter().filter_map(|it| it.finding.subject.as_deref()))
    }

    fn explain(&self) -> Block<'a> {
        let (first, (programs, kernels)) = (self.0[0], self.counts());
        let places = if self.0.len() == 1 && programs <= MAX_NAMED && kernels <= 2 * MAX_NAMED {
            first.places().collect()
        } else {
            self.summed_up_places(programs)
        };
        Block::Explanation(Explanation {
            diagnostic: first.clone(),
            places,
        })
    }

    fn summed_up_places(&self, programs: usize) -> Vec<String> {
        let occurrences = || self.0.iter().flat_map(|it| &it.occurrences);
        let list = |names: &[String]| join_limited(names, MAX_NAMED);
        let names = list(&distinct(occurrences().flat_map(|it| it.programs.clone())));
        let kernels = list(&distinct(occurrences().flat_map(|it| it.kernels.clone())));
        let of_input = match &distinct(self.0.iter().map(|it| it.input))[..] {
            [input] if input == BUILTIN => String::new(),
            [input] => format!(" of {input}"),
            inputs => format!(" of {}", count(inputs.len(), "object")),
        };
        let programs = count(programs, "program");
        let mut places = vec![format!("{programs}{of_input} ({names}) on {kernels}")];
        let subjects = self.subjects();
        if subjects.len() > 1 {
            places.push(format!("likewise for {}", list(&subjects[1..])));
        }
        places
    }

    fn row(&self) -> [Cell; 4] {
        let (first, (programs, kernels)) = (self.0[0], self.counts());
        [
            Tone::from(first.finding.verdict).span(first.title()).into(),
            programs.to_string().into(),
            kernels.to_string().into(),
            join_limited(&self.subjects(), MAX_NAMED).into(),
        ]
    }
}

/// Returns each of `names` once, in their order.
fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let firsts = names.filter(|&name| seen.insert(name));
    firsts.map(str::to_owned).collect()
}
