//! The verdicts as a summary for a pull request.

use super::{View, group, hook_list, matrix::Matrix, offset_list};
use crate::{BUILTIN, CheckResult, Verdict, markdown::Markdown};

const WIDTH: usize = 140;

pub fn render(view: View<'_>) -> String {
    let mut document = Markdown::default();
    let probes: Vec<_> = view
        .results
        .iter()
        .filter(|one| one.subject == BUILTIN)
        .collect();
    let title = if !probes.is_empty() && probes.len() == view.results.len() {
        "kcompat's probes"
    } else {
        "kcompat"
    };
    document.heading(2, &format!("{title}: {}", view.totals()));
    matrix(
        &mut document,
        Matrix::new(view.results.iter().filter(|one| one.subject != BUILTIN)),
    );
    if !probes.is_empty() {
        let row = |result: &CheckResult| {
            let words = [&result.kernel, &result.program, result.verdict.name()].map(str::to_owned);
            words
                .into_iter()
                .chain([hook_list(result), offset_list(result)])
                .collect()
        };
        document.table(
            &["Kernel", "Probe", "Verdict", "Hooks", "Offsets"],
            probes.into_iter().map(row),
        );
    }
    for group in group::groups(view.results) {
        let finding = group.finding;
        document.heading(
            3,
            &format!("{}: {}", finding.verdict.name(), finding.code.name()),
        );
        let found: Vec<_> = std::iter::once(finding.message.clone())
            .chain(group.notes())
            .collect();
        let row = vec![
            found.join("; "),
            group.places().collect::<Vec<_>>().join("; "),
            finding.help.clone(),
        ];
        document.table(&["Found", "On", "What to do"], [row]);
        if let Some((location, name)) = finding.location.as_ref().zip(group::source_line(finding)) {
            document.code("", &[name, location.text.trim().replace('\t', " ")]);
        }
    }
    for warning in view.warnings {
        document.paragraph(&format!("Warning: {warning}"));
    }
    document.problems(view.errors);
    document.finish()
}

fn matrix(document: &mut Markdown, mut matrix: Matrix<'_>) {
    if matrix.rows.is_empty() {
        return;
    }
    let legend = matrix.fit(WIDTH);
    let titles = matrix.columns.iter().map(|column| column.title.as_str());
    let row = |(index, (subject, program)): (usize, &(&str, &str))| {
        let verdicts = matrix
            .verdicts(index)
            .map(|verdict| verdict.map_or("", Verdict::name));
        [*subject, *program]
            .into_iter()
            .chain(verdicts)
            .map(str::to_owned)
            .collect()
    };
    document.table(
        &["Subject", "Program"]
            .into_iter()
            .chain(titles)
            .collect::<Vec<_>>(),
        matrix.rows.iter().enumerate().map(row),
    );
    if !legend.is_empty() {
        document.table(
            &["Column", "Kernels"],
            legend
                .into_iter()
                .map(|(title, kernels)| vec![title, kernels]),
        );
    }
}
