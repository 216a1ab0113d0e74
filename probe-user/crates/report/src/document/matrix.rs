//! The matrix of verdicts: a row for each program and a column for each kernel.

use std::borrow::Cow;

use foldhash::HashMap;

use super::diagnostic::Diagnostic;
use crate::{
    finding::{Finding, Verdict},
    result::{Basis, CheckResult, ObjectResult},
    words::letter,
};

/// Results by program and kernel, and their findings.
pub struct Matrix<'a> {
    kernels: Vec<&'a str>,
    /// The rows of one input are adjacent.
    pub(crate) rows: Vec<Row<'a>>,
    pub(crate) diagnostics: Vec<Diagnostic<'a>>,
    has_loaded_results: bool,
}

/// The results of one program, or of an object as a whole.
pub struct Row<'a> {
    /// The object's path, the lock file, or [`BUILTIN`](crate::BUILTIN).
    pub input: &'a str,
    pub program: Cow<'a, str>,
    /// Whether another block has these verdicts. Only a page then shows the row, since its
    /// diagnostics open from there.
    pub is_repeated: bool,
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
    pub findings: &'a [Finding],
}

impl<'a> From<&'a CheckResult> for Outcome<'a> {
    fn from(result: &'a CheckResult) -> Self {
        Self {
            verdict: result.verdict,
            basis: result.basis,
            only_loads: result.verdict == Verdict::Unknown && result.loads == Some(true),
            findings: &result.findings,
        }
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
}

impl<'a> Matrix<'a> {
    /// Arranges `results`, in which those of one kernel are adjacent. Each of `objects` that has
    /// several programs gets a row after theirs.
    pub(crate) fn new(
        results: &'a [CheckResult],
        objects: &'a [ObjectResult],
        is_repeated: fn(&CheckResult) -> bool,
    ) -> Self {
        let by_kernel: Vec<_> = results.chunk_by(|a, b| a.kernel == b.kernel).collect();
        let mut rows = Vec::new();
        let mut row_indices = HashMap::default();
        let mut input_order = HashMap::default();
        for (column, &results) in by_kernel.iter().enumerate() {
            for result in results {
                let (input, program) = (result.subject.as_str(), result.program.as_str());
                input_order.entry(input).or_insert(rows.len());
                let row = *row_indices.entry((input, program)).or_insert_with(|| {
                    rows.push(Row {
                        input,
                        program: program.into(),
                        is_repeated: is_repeated(result),
                        results: vec![None; by_kernel.len()],
                    });
                    rows.len() - 1
                });
                rows[row].results[column] = Some(result.into());
            }
        }
        let kernels: Vec<_> = by_kernel.iter().map(|all| all[0].kernel.as_str()).collect();
        rows.extend(whole_objects(&rows, objects, &kernels));
        rows.sort_by_key(|row| input_order[row.input]);
        Self {
            kernels,
            rows,
            diagnostics: Diagnostic::group(results),
            has_loaded_results: results.iter().any(|result| result.basis == Basis::Loaded),
        }
    }

    /// Returns a cell's text: the verdict, marked if the program loads regardless, and if it is
    /// predicted while others are not.
    pub(crate) fn cell_text(&self, result: Outcome<'_>) -> String {
        let is_marked = result.basis == Basis::Predicted
            && self.has_loaded_results
            && result.verdict != Verdict::Skipped;
        let marks = match (result.only_loads, is_marked) {
            (true, true) => " (loads, predicted)",
            (true, false) => " (loads)",
            (false, true) => " (predicted)",
            (false, false) => "",
        };
        format!("{}{marks}", result.verdict.name())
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

    /// Drops the repeated rows, and returns the columns and whether they need a legend. They do if
    /// the kernels' labels exceed `width`, as kernels with the same verdicts are then merged.
    pub(crate) fn compact(&mut self, width: usize) -> (Vec<Column<'a>>, bool) {
        self.rows.retain(|row| !row.is_repeated);
        let needed: usize = self.kernels.iter().map(|label| label.len() + 2).sum();
        if needed <= width || self.rows.is_empty() {
            (self.columns(), false)
        } else {
            (
                self.merged_columns(|result| (result.verdict, result.basis, result.only_loads)),
                true,
            )
        }
    }
}

/// Returns a row for each object that has several of `programs`.
fn whole_objects<'a>(
    programs: &[Row<'_>],
    objects: &'a [ObjectResult],
    kernels: &[&str],
) -> Vec<Row<'a>> {
    let mut counts = HashMap::<_, usize>::default();
    for row in programs.iter().filter(|row| row.program != "*") {
        *counts.entry(row.input).or_default() += 1;
    }
    let columns: HashMap<_, _> = kernels.iter().copied().zip(0..).collect();
    let mut rows = HashMap::default();
    for object in objects {
        let input = object.subject.as_str();
        if counts.get(input) > Some(&1)
            && let Some(&column) = columns.get(&*object.kernel)
        {
            let row = rows.entry(input).or_insert_with(|| Row {
                input,
                program: format!("(whole, {})", object.loader).into(),
                is_repeated: false,
                results: vec![None; kernels.len()],
            });
            row.results[column] = Some(Outcome {
                verdict: object.verdict,
                basis: object.basis,
                only_loads: false,
                findings: &[],
            });
        }
    }
    rows.into_values().collect()
}
