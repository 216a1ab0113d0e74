//! The verdicts as a page: a matrix whose rows open to their findings.

use super::{
    View,
    group::{self, Group},
    hook_list,
    matrix::Matrix,
};
use crate::{CheckResult, Verdict, html::Html, words::count};

/// With more kernels than this, those that have the same findings share a column.
const MOST_COLUMNS: usize = 12;

fn sign(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Ok => "✓",
        Verdict::Warn => "!",
        Verdict::Fail => "✕",
        Verdict::Unknown => "?",
        Verdict::Skipped => "–",
    }
}

pub fn render(view: View<'_>) -> String {
    let mut page = Html::new("kcompat check", &view.totals());
    page.filter("Filter by object, program, finding or verdict");
    page.problems(view.errors);
    for warning in view.warnings {
        page.open("p", "card")
            .element("b", "warn", "! ")
            .text(warning)
            .close();
    }
    let mut matrix = Matrix::new(view.results.iter());
    if matrix.columns.len() > MOST_COLUMNS {
        matrix.fold(|one, other| one.verdict == other.verdict && one.findings == other.findings);
        page.open("details", "card").element(
            "summary",
            "",
            &format!(
                "{} in {}",
                count(view.kernels.len(), "kernel"),
                count(matrix.columns.len(), "column")
            ),
        );
        page.table(
            &["Column", "Kernels"],
            matrix
                .columns
                .iter()
                .map(|column| vec![column.title.clone(), column.kernels.join(", ")]),
        );
        page.close();
    }
    let groups = group::groups(view.results);
    page.open("div", "scroll")
        .open("table", "matrix")
        .open("thead", "")
        .open("tr", "")
        .element("th", "", "Program");
    for column in &matrix.columns {
        let more = if column.title == column.kernels[0] {
            String::new()
        } else {
            format!(" ({})", column.kernels.len())
        };
        page.open_with("th", &[("title", &column.kernels.join(", "))])
            .text(&format!("{}{more}", column.title))
            .close();
    }
    page.close().close();
    for (index, &(subject, program)) in matrix.rows.iter().enumerate() {
        page.open("tbody", "item")
            .open("tr", "")
            .open("th", "")
            .element("code", "", program)
            .element("small", "", subject)
            .close();
        for column in &matrix.columns {
            cell(&mut page, column.cells[index]);
        }
        page.close().open("tr", "more").open_with(
            "td",
            &[("colspan", &(matrix.columns.len() + 1).to_string())],
        );
        let is_own = |group: &&Group<'_>| {
            group.subject == subject
                && group
                    .cases
                    .iter()
                    .any(|(programs, _)| programs.contains(&program))
        };
        for group in groups.iter().filter(is_own) {
            finding(&mut page, group, program);
        }
        page.close().close().close();
    }
    page.finish()
}

fn cell(page: &mut Html, result: Option<&CheckResult>) {
    let Some(result) = result else {
        page.element("td", "", "");
        return;
    };
    let (verdict, hooks) = (result.verdict, hook_list(result));
    let words = format!("{} {}", sign(verdict), verdict.name());
    page.open_with("td", &[("class", verdict.name()), ("title", &hooks)]);
    page.element(
        if result.findings.is_empty() {
            "span"
        } else {
            "button"
        },
        "",
        &words,
    )
    .close();
}

fn finding(page: &mut Html, group: &Group<'_>, program: &str) {
    let finding = group.finding;
    page.open("div", "finding")
        .open("p", "")
        .element("b", finding.verdict.name(), &group.title())
        .text(" ")
        .text(&finding.message)
        .close();
    if let Some((location, name)) = finding.location.as_ref().zip(group::source_line(finding)) {
        page.open("pre", "")
            .element("small", "", &name)
            .text(&location.text.trim().replace('\t', " "))
            .close();
    }
    for note in group.notes() {
        page.element("p", "", &note);
    }
    for (_, kernels) in group
        .cases
        .iter()
        .filter(|(programs, _)| programs.contains(&program))
    {
        page.element("p", "faint", &format!("On {}", kernels.join(", ")));
    }
    page.open("p", "")
        .element("b", "", "Help: ")
        .text(&finding.help)
        .close()
        .close();
}
