//! The matrix of verdicts: a row for each object and program, and a column for each kernel.

use foldhash::HashMap;

use super::diagnostic::Diagnostic;
use crate::{
    finding::{Finding, Verdict},
    result::{Basis, CheckResult, ObjectResult},
    words::{join_limited, letter},
};

/// The most rows of an abridged matrix.
const MAX_ROWS: usize = 24;
/// How many kernels an abridged legend names for one column.
const MAX_NAMED: usize = 3;

/// Results by program and kernel, and their findings.
pub struct Matrix<'a> {
    kernels: Vec<&'a str>,
    /// Each input's own row is followed by those of its programs.
    pub(crate) rows: Vec<Row<'a>>,
    /// The folder that all inputs are in, which their titles leave out. It may be empty.
    pub(crate) folder: &'a str,
    pub(crate) diagnostics: Vec<Diagnostic<'a>>,
    has_loaded_results: bool,
    is_abridged: bool,
}

/// The results of one program, or of an input as a whole.
pub struct Row<'a> {
    /// The object's path, the lock file, or [`BUILTIN`](crate::BUILTIN).
    pub input: &'a str,
    /// `None` for the input as a whole.
    pub program: Option<&'a str>,
    pub title: String,
    /// One for each kernel.
    results: Vec<Option<Outcome<'a>>>,
}

/// What one cell shows.
#[derive(Clone, Copy)]
pub struct Outcome<'a> {
    pub verdict: Verdict,
    pub basis: Basis,
    /// Whether the verdict is unknown although the program is known to load.
    pub only_loads: bool,
    /// Whether the baseline has all that is behind a verdict which is worse than `ok`.
    pub is_known: bool,
    pub findings: &'a [Finding],
}

impl<'a> Outcome<'a> {
    fn of(result: &'a CheckResult) -> Self {
        Self {
            findings: &result.findings,
            ..Self::of_all(std::slice::from_ref(result), None)
        }
    }

    /// Sums up one input's results on one kernel.
    fn of_all(results: &[CheckResult], object: Option<&ObjectResult>) -> Self {
        let judged = || results.iter().filter(|it| it.verdict != Verdict::Skipped);
        let worst = judged().map(|result| result.verdict).max();
        let verdict = object.map_or(worst.unwrap_or(Verdict::Skipped), |it| it.verdict);
        let is_loaded = worst.is_some() && judged().all(|it| it.basis == Basis::Loaded);
        let mut findings = judged().flat_map(|result| &result.findings);
        Self {
            verdict,
            basis: match object {
                Some(object) => object.basis,
                None if is_loaded => Basis::Loaded,
                None => Basis::Predicted,
            },
            only_loads: verdict == Verdict::Unknown && judged().all(|it| it.loads == Some(true)),
            is_known: verdict > Verdict::Ok && !findings.any(Finding::is_new),
            findings: &[],
        }
    }

    /// Returns all that a cell's text depends on.
    pub(crate) fn appearance(self) -> (Verdict, Basis, bool, bool) {
        (self.verdict, self.basis, self.only_loads, self.is_known)
    }
}

/// One kernel, or several that have the same results.
pub struct Column<'a> {
    pub title: String,
    pub kernels: Vec<&'a str>,
    /// The index of the first of `kernels` in the matrix.
    index: usize,
}

impl<'a> Row<'a> {
    pub fn result(&self, column: &Column<'_>) -> Option<Outcome<'a>> {
        self.results[column.index]
    }

    fn looks_like(&self, other: &Self) -> bool {
        let cells =
            |row: &Self| Vec::from_iter(row.results.iter().map(|it| it.map(Outcome::appearance)));
        cells(self) == cells(other)
    }

    fn worst(&self) -> Option<Verdict> {
        self.results.iter().flatten().map(|it| it.verdict).max()
    }
}

impl<'a> Matrix<'a> {
    /// Arranges `results`, in which those of one kernel are adjacent, and among them those of one
    /// input.
    pub(crate) fn new(results: &'a [CheckResult], objects: &'a [ObjectResult]) -> Self {
        let by_kernel: Vec<_> = results.chunk_by(|a, b| a.kernel == b.kernel).collect();
        let objects: HashMap<_, _> = (objects.iter())
            .map(|object| ((&object.subject, &object.kernel), object))
            .collect();
        let folder = common_folder(results);
        let (mut rows, mut indices) = (Vec::new(), HashMap::default());
        for (column, results) in by_kernel.iter().enumerate() {
            let mut set = |input: &'a str, program, title: &dyn Fn() -> String, outcome| {
                let row = *indices.entry((input, program)).or_insert_with(|| {
                    rows.push(Row {
                        input,
                        program,
                        title: title(),
                        results: vec![None; by_kernel.len()],
                    });
                    rows.len() - 1
                });
                rows[row].results[column] = Some(outcome);
            };
            for result in *results {
                let (program, title) = (Some(&*result.program), || result.program.clone());
                set(&result.subject, program, &title, Outcome::of(result));
            }
            // The result that no object applies comes apart from its input's others.
            for of_input in results.chunk_by(|a, b| a.subject == b.subject).rev() {
                let (input, kernel) = (&of_input[0].subject, &of_input[0].kernel);
                let object = objects.get(&(input, kernel)).copied();
                let title = || match object {
                    Some(object) => format!("{} ({})", &input[folder.len()..], object.loader),
                    None => input[folder.len()..].to_owned(),
                };
                set(input, None, &title, Outcome::of_all(of_input, object));
            }
        }
        let mut order = HashMap::default();
        for (index, row) in rows.iter().enumerate() {
            order.entry(row.input).or_insert(index);
        }
        rows.sort_by_key(|row| (order[row.input], row.program.is_some()));
        Self {
            kernels: by_kernel.iter().map(|all| &*all[0].kernel).collect(),
            rows,
            folder,
            diagnostics: Diagnostic::group(results),
            has_loaded_results: results.iter().any(|result| result.basis == Basis::Loaded),
            is_abridged: false,
        }
    }

    /// Drops rows until few are left: the programs that work, then all programs, and then the
    /// inputs whose verdicts another has too. Returns whether any went.
    pub(crate) fn abridge(&mut self) -> bool {
        self.is_abridged = true;
        let before = self.rows.len();
        for least in [Some(Verdict::Warn), Some(Verdict::Fail), None] {
            if self.rows.len() > MAX_ROWS {
                let is_kept = |row: &Row<'_>| least.is_some() && row.worst() >= least;
                (self.rows).retain(|row| row.program.is_none() || is_kept(row));
            }
        }
        if self.rows.len() > MAX_ROWS {
            self.merge_rows();
        }
        self.rows.len() < before
    }

    fn merge_rows(&mut self) {
        let mut merged = Vec::<(Row<'a>, usize)>::new();
        for row in std::mem::take(&mut self.rows) {
            match merged.iter_mut().find(|(known, _)| known.looks_like(&row)) {
                Some((_, others)) => *others += 1,
                None => merged.push((row, 0)),
            }
        }
        merged.sort_by_key(|(row, _)| std::cmp::Reverse(row.worst()));
        for (mut row, others) in merged {
            if others > 0 {
                row.title += &format!(" and {others} more");
            }
            self.rows.push(row);
        }
    }

    /// Returns a cell's text: the verdict, marked if the program loads regardless, if the baseline
    /// has it, and if it is predicted while others are not.
    pub(crate) fn cell_text(&self, result: Outcome<'_>) -> String {
        let is_marked = result.basis == Basis::Predicted
            && self.has_loaded_results
            && result.verdict != Verdict::Skipped;
        let marks = [
            result.only_loads.then_some("loads"),
            result.is_known.then_some("known"),
            is_marked.then_some("predicted"),
        ];
        let marks: Vec<_> = marks.into_iter().flatten().collect();
        match result.verdict.name() {
            name if marks.is_empty() => name.to_owned(),
            name => format!("{name} ({})", marks.join(", ")),
        }
    }

    /// Returns the kernels of `column`, for a legend.
    pub(crate) fn legend_text(&self, column: &Column<'_>) -> String {
        let limit = if self.is_abridged {
            MAX_NAMED
        } else {
            usize::MAX
        };
        let labels: Vec<_> = column.kernels.iter().map(|&it| it.to_owned()).collect();
        join_limited(&labels, limit)
    }

    pub(crate) fn kernel_count(&self) -> usize {
        self.kernels.len()
    }

    /// Returns a column for each kernel.
    pub(crate) fn columns(&self) -> Vec<Column<'a>> {
        let column = |(index, &kernel): (usize, &&'a str)| Column {
            title: kernel.to_owned(),
            kernels: vec![kernel],
            index,
        };
        self.kernels.iter().enumerate().map(column).collect()
    }

    /// Returns a lettered column for each set of kernels whose results have the same `key` in
    /// every row.
    pub(crate) fn merged_columns<K: PartialEq>(
        &self,
        key: impl Fn(Outcome<'a>) -> K,
    ) -> Vec<Column<'a>> {
        let mut merged = Vec::<Column<'a>>::new();
        for column in self.columns() {
            let same = merged.iter_mut().find(|known| {
                let mut rows = self.rows.iter();
                rows.all(|row| row.result(known).map(&key) == row.result(&column).map(&key))
            });
            match same {
                Some(known) => known.kernels.extend(column.kernels),
                None => merged.push(Column {
                    title: letter(merged.len()),
                    ..column
                }),
            }
        }
        merged
    }

    /// Returns the columns, and whether they need a legend. They do if the kernels' labels exceed
    /// `width`, as kernels with the same verdicts are then merged.
    pub(crate) fn compact(&self, width: usize) -> (Vec<Column<'a>>, bool) {
        let needed: usize = self.kernels.iter().map(|label| label.len() + 2).sum();
        if needed <= width {
            (self.columns(), false)
        } else {
            (self.merged_columns(Outcome::appearance), true)
        }
    }
}

/// Returns the longest folder, with its last slash, that holds every input; nothing for one input.
fn common_folder(results: &[CheckResult]) -> &str {
    let subjects = || results.iter().map(|result| result.subject.as_str());
    let (Some(first), Some(last)) = (subjects().min(), subjects().max()) else {
        return "";
    };
    let folders = first.rmatch_indices('/').map(|(at, _)| &first[..=at]);
    let mut shared = folders.filter(|folder| first != last && last.starts_with(folder));
    shared.next().unwrap_or_default()
}
