//! The verdicts for a terminal: each finding as a compiler would put it, then the matrix.

use anstyle::Style;

use super::{
    View,
    group::{self, Group},
    hook_list,
    matrix::Matrix,
    offset_list,
};
use crate::{
    BUILTIN, CheckResult, Location, Verdict,
    text::{BAD, CAUTION, Cell, FAINT, GOOD, PLAIN, STRONG, Text},
};

/// The room for the matrix's titles.
const WIDTH: usize = 84;

pub fn style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Skipped => FAINT,
        Verdict::Ok => GOOD,
        Verdict::Warn | Verdict::Unknown => CAUTION,
        Verdict::Fail => BAD,
    }
}

pub fn render(view: View<'_>, colour: bool) -> String {
    let mut text = Text::new(colour);
    for result in view.results {
        if result.subject == BUILTIN {
            probe(&mut text, result);
        } else if !result.relocations.is_empty() {
            relocations(&mut text, result);
        }
    }
    for group in group::groups(view.results) {
        text.gap();
        diagnostic(&mut text, &group);
    }
    text.gap();
    matrix(
        &mut text,
        Matrix::new(view.results.iter().filter(|one| one.subject != BUILTIN)),
    );
    text.gap();
    text.line(STRONG, &view.totals());
    text.finish()
}

fn detail(name: &str, value: String) -> Vec<Cell> {
    vec![(FAINT, name.to_owned()), (PLAIN, value)]
}

fn probe(text: &mut Text, result: &CheckResult) {
    let verdict = (
        style(result.verdict),
        format!("{:7}", result.verdict.name()),
    );
    text.table(
        0,
        &[vec![
            verdict,
            (STRONG, format!("{} on {}", result.program, result.kernel)),
        ]],
    );
    let codes: Vec<_> = result
        .findings
        .iter()
        .map(|finding| finding.code.name())
        .collect();
    let details = [
        ("hooks", hook_list(result)),
        ("offsets", offset_list(result)),
        ("because", codes.join(", ")),
    ];
    let details = details.into_iter().filter(|(_, value)| !value.is_empty());
    text.table(
        9,
        &details
            .map(|(name, value)| detail(name, value))
            .collect::<Vec<_>>(),
    );
}

fn relocations(text: &mut Text, result: &CheckResult) {
    text.line(
        STRONG,
        &format!(
            "{} of {} on {}",
            result.program, result.subject, result.kernel
        ),
    );
    let rows = result.relocations.iter().map(|one| {
        let value = one.value.map_or((CAUTION, "invalid".to_owned()), |value| {
            (PLAIN, value.to_string())
        });
        vec![
            (FAINT, one.kind.to_owned()),
            (PLAIN, one.path.clone()),
            value,
        ]
    });
    text.table(2, &rows.collect::<Vec<_>>());
}

fn diagnostic(text: &mut Text, group: &Group<'_>) {
    let finding = group.finding;
    text.table(
        0,
        &[vec![
            (style(finding.verdict), group.title()),
            (STRONG, finding.message.clone()),
        ]],
    );
    if let Some((location, name)) = finding.location.as_ref().zip(group::source_line(finding)) {
        text.line(FAINT, &format!("  --> {name}"));
        snippet(text, location);
    }
    let notes = group.notes().map(|note| detail("note", note));
    let places = group.places().map(|place| detail("in", place));
    text.table(
        2,
        &notes
            .chain(places)
            .chain([detail("help", finding.help.clone())])
            .collect::<Vec<_>>(),
    );
}

fn snippet(text: &mut Text, location: &Location) {
    let line = location.text.trim().replace('\t', " ");
    if line.is_empty() {
        return;
    }
    let number = location.line.to_string();
    text.line(PLAIN, &format!("  {number} | {line}"));
    let indent = location.text.len() - location.text.trim_start().len();
    if let Some(column) = (location.column as usize)
        .checked_sub(indent + 1)
        .filter(|&column| column < line.len())
    {
        text.line(
            CAUTION,
            &format!("  {:width$} | {:column$}^", "", "", width = number.len()),
        );
    }
}

fn matrix(text: &mut Text, mut matrix: Matrix<'_>) {
    let legend = matrix.fit(WIDTH).into_iter();
    text.table(
        0,
        &legend
            .map(|(title, kernels)| vec![(STRONG, title), (PLAIN, kernels)])
            .collect::<Vec<_>>(),
    );
    let indices: Vec<_> = (0..matrix.rows.len()).collect();
    for rows in indices.chunk_by(|&one, &next| matrix.rows[one].0 == matrix.rows[next].0) {
        text.gap();
        let titles = matrix
            .columns
            .iter()
            .map(|column| (STRONG, column.title.clone()));
        let mut table = vec![
            std::iter::once((STRONG, matrix.rows[rows[0]].0.to_owned()))
                .chain(titles)
                .collect(),
        ];
        for &row in rows {
            let cells = matrix.verdicts(row).map(|verdict| {
                verdict.map_or((PLAIN, String::new()), |one| {
                    (style(one), one.name().to_owned())
                })
            });
            table.push(
                std::iter::once((PLAIN, format!("  {}", matrix.rows[row].1)))
                    .chain(cells)
                    .collect(),
            );
        }
        text.table(0, &table);
    }
}
