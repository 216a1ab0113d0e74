//! Programs by kernels.

use foldhash::HashMap;

use crate::{CheckResult, Verdict, text::letter};

pub struct Matrix<'a> {
    /// The subject and the program.
    pub rows: Vec<(&'a str, &'a str)>,
    pub columns: Vec<Column<'a>>,
}

pub struct Column<'a> {
    pub title: String,
    pub kernels: Vec<&'a str>,
    /// One for each row.
    pub cells: Vec<Option<&'a CheckResult>>,
}

impl<'a> Matrix<'a> {
    pub fn new(results: impl Iterator<Item = &'a CheckResult> + Clone) -> Self {
        let (mut rows, mut subjects) = (Vec::new(), HashMap::default());
        let mut indices = HashMap::default();
        for result in results.clone() {
            let (row, next) = (
                (result.subject.as_str(), result.program.as_str()),
                subjects.len(),
            );
            subjects.entry(row.0).or_insert(next);
            if indices.insert(row, 0).is_none() {
                rows.push(row);
            }
        }
        rows.sort_by_key(|(subject, _)| subjects[subject]);
        indices.extend(rows.iter().copied().zip(0..));
        let mut columns = Vec::<Column<'a>>::new();
        for result in results {
            if columns
                .last()
                .is_none_or(|last| last.title != result.kernel)
            {
                columns.push(Column {
                    title: result.kernel.clone(),
                    kernels: vec![&result.kernel],
                    cells: vec![None; rows.len()],
                });
            }
            if let Some(column) = columns.last_mut() {
                column.cells[indices[&(result.subject.as_str(), result.program.as_str())]] =
                    Some(result);
            }
        }
        Self { rows, columns }
    }

    /// Joins the columns that `is_same` cannot tell apart, and gives each a letter for a title.
    pub fn fold(&mut self, is_same: impl Fn(&CheckResult, &CheckResult) -> bool) {
        let is_equal = |pair: (&Option<&CheckResult>, &Option<&CheckResult>)| match pair {
            (Some(one), Some(other)) => is_same(one, other),
            (one, other) => one.is_none() && other.is_none(),
        };
        for column in std::mem::take(&mut self.columns) {
            match self
                .columns
                .iter_mut()
                .find(|known| known.cells.iter().zip(&column.cells).all(is_equal))
            {
                Some(known) => known.kernels.extend(column.kernels),
                None => self.columns.push(Column {
                    title: letter(self.columns.len()),
                    ..column
                }),
            }
        }
    }

    /// Folds it if its titles take more than `width`, and gives a legend if so.
    pub fn fit(&mut self, width: usize) -> Vec<(String, String)> {
        if self
            .columns
            .iter()
            .map(|column| column.title.len() + 2)
            .sum::<usize>()
            <= width
        {
            return Vec::new();
        }
        self.fold(|one, other| one.verdict == other.verdict);
        self.columns
            .iter()
            .map(|column| (column.title.clone(), column.kernels.join(", ")))
            .collect()
    }

    pub fn verdicts(&self, row: usize) -> impl Iterator<Item = Option<Verdict>> {
        self.columns
            .iter()
            .map(move |column| Some(column.cells[row]?.verdict))
    }
}
