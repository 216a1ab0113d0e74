//! The matrix of verdicts: a row for each program and a column for each kernel.

use foldhash::HashMap;

use super::diagnostic::Diagnostic;
use crate::{
    finding::Verdict,
    result::{Basis, CheckResult},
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

/// One program's results.
pub struct Row<'a> {
    /// The object's path, the lock file, or [`BUILTIN`](crate::BUILTIN).
    pub input: &'a str,
    pub program: &'a str,
    /// Whether another block has these verdicts. Only a page then shows the row, since its
    /// diagnostics open from there.
    pub is_repeated: bool,
    /// One for each kernel.
    results: Vec<Option<&'a CheckResult>>,
}

/// One kernel, or several that have the same results.
pub struct Column<'a> {
    pub title: String,
    pub kernels: Vec<&'a str>,
    /// The index of the first of `kernels` in the matrix.
    index: usize,
}

impl<'a> Row<'a> {
    pub fn result(&self, column: &Column<'_>) -> Option<&'a CheckResult> {
        self.results[column.index]
    }
}

impl<'a> Matrix<'a> {
    /// Arranges `results`, in which those of one kernel are adjacent.
    pub(crate) fn new(results: &'a [CheckResult], is_repeated: fn(&CheckResult) -> bool) -> Self {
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
                        program,
                        is_repeated: is_repeated(result),
                        results: vec![None; by_kernel.len()],
                    });
                    rows.len() - 1
                });
                rows[row].results[column] = Some(result);
            }
        }
        rows.sort_by_key(|row| input_order[row.input]);
        Self {
            kernels: by_kernel.iter().map(|all| all[0].kernel.as_str()).collect(),
            rows,
            diagnostics: Diagnostic::group(results),
            has_loaded_results: results.iter().any(|result| result.basis == Basis::Loaded),
        }
    }

    /// Returns a cell's text: the verdict, marked if it is predicted while others are not.
    pub(crate) fn cell_text(&self, result: &CheckResult) -> String {
        let name = result.verdict.name();
        match result.basis {
            Basis::Predicted if self.has_loaded_results && result.verdict != Verdict::Skipped => {
                format!("{name} ({})", result.basis)
            }
            _ => name.to_owned(),
        }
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
        key: impl Fn(&'a CheckResult) -> K,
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
                self.merged_columns(|result| (result.verdict, result.basis)),
                true,
            )
        }
    }
}
