//! Counts how the predictions compare with the booted kernels' answers.

use std::collections::BTreeSet;

use super::answers::{Row, Verdict};

/// The programs that some kernel loaded, by their object's name and their own.
type Works<'a> = BTreeSet<(&'a str, &'a str)>;

/// What the booted kernels showed of a row.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Truth {
    Loads,
    /// This kernel refuses the program, and another loads it.
    FailsHere,
    FailsEverywhere,
}

impl Truth {
    fn of(row: &Row, works: &Works<'_>) -> Option<Self> {
        Some(match row.has_loaded? {
            true => Self::Loads,
            false if works.contains(&row.name()) => Self::FailsHere,
            false => Self::FailsEverywhere,
        })
    }
}

/// The predictions for the rows of one [`Truth`].
#[derive(Default)]
struct Counts {
    passed: usize,
    failed: usize,
    unknown: usize,
}

impl Counts {
    fn total(&self) -> usize {
        self.passed + self.failed + self.unknown
    }

    fn percent(&self, count: usize) -> f64 {
        100.0 * count as f64 / self.total().max(1) as f64
    }

    fn cell(&self, count: usize) -> String {
        format!("{count} ({:.1}%)", self.percent(count))
    }
}

#[derive(Default)]
pub(super) struct Score {
    loads: Counts,
    fails_here: Counts,
    fails_everywhere: Counts,
    not_asked: usize,
}

impl Score {
    pub(super) const HEADER: &str = "\
| Kernel | Load | Called `fail` | `unknown` | Fail on this kernel | Caught | Passed | Fail on all | Passed | Not compared |
|---|---|---|---|---|---|---|---|---|---|";

    pub(super) fn of<'a>(rows: impl IntoIterator<Item = &'a Row>, works: &Works<'_>) -> Self {
        let mut score = Self::default();
        for row in rows {
            let counts = match Truth::of(row, works) {
                Some(Truth::Loads) => &mut score.loads,
                Some(Truth::FailsHere) => &mut score.fails_here,
                Some(Truth::FailsEverywhere) => &mut score.fails_everywhere,
                None => {
                    score.not_asked += 1;
                    continue;
                }
            };
            match row.predicted.verdict {
                Verdict::Fail => counts.failed += 1,
                Verdict::Unknown => counts.unknown += 1,
                Verdict::Ok | Verdict::Warn | Verdict::Skipped => counts.passed += 1,
            }
        }
        score
    }

    /// Returns the score as a row under [`Self::HEADER`].
    pub(super) fn line(&self, label: &str) -> String {
        let (loads, here, everywhere) = (&self.loads, &self.fails_here, &self.fails_everywhere);
        let cells = [
            label.to_owned(),
            loads.total().to_string(),
            loads.failed.to_string(),
            loads.cell(loads.unknown),
            here.total().to_string(),
            here.cell(here.failed),
            here.cell(here.passed),
            everywhere.total().to_string(),
            everywhere.cell(everywhere.passed),
            self.not_asked.to_string(),
        ];
        format!("| {} |", cells.join(" | "))
    }

    pub(super) fn missed_marks(&self) -> Vec<&'static str> {
        let (loads, here, everywhere) = (&self.loads, &self.fails_here, &self.fails_everywhere);
        let marks = [
            (loads.total() > 0, "some program loads"),
            (loads.failed == 0, "no false alarm"),
            (
                loads.percent(loads.unknown) <= 10.0,
                "at most 10% of what loads is unknown",
            ),
            (
                here.total() == 0 || here.percent(here.failed) >= 92.0,
                "92% of the failures that depend on the kernel are caught",
            ),
            (
                here.percent(here.passed) <= 2.0,
                "at most 2% of the failures that depend on the kernel pass",
            ),
            (
                everywhere.percent(everywhere.passed) <= 20.0,
                "at most 20% of what loads nowhere passes",
            ),
        ];
        let missed = marks.into_iter().filter(|(is_met, _)| !is_met);
        missed.map(|(_, mark)| mark).collect()
    }
}

/// Returns the rows whose prediction is wrong or `unknown`, as tab-separated values.
pub(super) fn disagreements<'a>(rows: impl Iterator<Item = &'a Row>, works: &Works<'_>) -> String {
    let line = |row: &Row| {
        let (truth, verdict) = (Truth::of(row, works)?, row.predicted.verdict);
        let is_right =
            verdict != Verdict::Unknown && (verdict == Verdict::Fail) != (truth == Truth::Loads);
        let (predicted, booted) = (&row.predicted.reason, &row.booted.reason);
        (!is_right).then(|| {
            let names = [&*row.kernel, &row.object, &row.program].join("\t");
            format!("{names}\t{truth:?}\t{verdict:?}\t{predicted:?}\t{booted:?}\n")
        })
    };
    let header = "kernel\tobject\tprogram\ttruth\tprediction\tpredicted reason\tbooted reason\n";
    [header.to_owned()]
        .into_iter()
        .chain(rows.filter_map(line))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::super::answers::Answer;
    use super::*;

    fn row(program: &str, has_loaded: Option<bool>, verdict: Verdict) -> Row {
        let answer = || Answer {
            verdict,
            reason: String::new(),
        };
        Row {
            kernel: "6.1".into(),
            object: "a.o".into(),
            program: program.into(),
            has_loaded,
            predicted: answer(),
            booted: answer(),
        }
    }

    #[test]
    fn a_refusal_counts_by_whether_another_kernel_loads_the_program() {
        let rows = [
            row("new", Some(true), Verdict::Warn),
            row("new", Some(false), Verdict::Fail),
            row("invalid", Some(false), Verdict::Unknown),
            row("untried", None, Verdict::Ok),
        ];
        let works = [("a.o", "new")].into();
        let score = Score::of(&rows, &works);
        assert_eq!(
            score.line("6.1"),
            "| 6.1 | 1 | 0 | 0 (0.0%) | 1 | 1 (100.0%) | 0 (0.0%) | 1 | 0 (0.0%) | 1 |"
        );
        assert!(score.missed_marks().is_empty());
        assert_eq!(disagreements(rows.iter(), &works).lines().count(), 2);
    }

    #[test]
    fn a_false_alarm_and_a_skipped_failure_miss_their_marks() {
        let rows = [
            row("new", Some(true), Verdict::Fail),
            row("new", Some(false), Verdict::Skipped),
        ];
        let missed = Score::of(&rows, &[("a.o", "new")].into()).missed_marks();
        assert_eq!(missed.len(), 3, "{missed:?}");
        assert_eq!(missed[0], "no false alarm");
    }
}
