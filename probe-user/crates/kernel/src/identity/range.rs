//! Ranges of kernel versions, such as `>=5.4 <6`, for `-k` and the config.

use std::cmp::Ordering;

use anyhow::{Context as _, Result, bail, ensure};

use super::label::label_matches;

/// Bounds on a kernel's release, and words of its label. A kernel must satisfy them all.
#[derive(Debug)]
pub struct VersionRange {
    bounds: Vec<Bound>,
    label_parts: Vec<String>,
}

#[derive(Debug)]
struct Bound {
    /// The orderings of a release against `numbers` that satisfy the bound.
    allowed: &'static [Ordering],
    numbers: Vec<u64>,
}

const OPERATOR_CHARS: [char; 7] = ['<', '>', '=', '!', '^', '≤', '≥'];

impl VersionRange {
    /// Whether `text` is meant as a range, and not as a label.
    pub fn is_range(text: &str) -> bool {
        text.contains(['<', '>', '≤', '≥']) || text.trim_start().starts_with(OPERATOR_CHARS)
    }

    /// Parses comparisons and words of a label, separated by blanks or commas.
    pub fn parse(text: &str) -> Result<Self> {
        use Ordering::{Equal, Greater, Less};

        let is_separator = |letter: char| letter.is_whitespace() || letter == ',';
        let (mut bounds, mut label_parts) = (Vec::new(), Vec::new());
        let mut rest = text.trim_matches(is_separator);
        while !rest.is_empty() {
            let operand = rest.trim_start_matches(OPERATOR_CHARS);
            let (operator, operand) = (&rest[..rest.len() - operand.len()], operand.trim_start());
            let end =
                operand.find(|letter| is_separator(letter) || OPERATOR_CHARS.contains(&letter));
            let (word, after) = operand.split_at(end.unwrap_or(operand.len()));
            rest = after.trim_start_matches(is_separator);
            let allowed: &[_] = match operator {
                "" if word == "&&" || word == "and" => continue,
                "" => {
                    ensure!(
                        word.starts_with(char::is_alphabetic) && word != "or",
                        "{word} has no sign; write a range as `>=5.4 <6`, and two ranges apart"
                    );
                    label_parts.push(word.to_owned());
                    continue;
                }
                "<" => &[Less],
                "<=" | "≤" => &[Less, Equal],
                "=" | "==" => &[Equal],
                "!=" => &[Less, Greater],
                ">=" | "≥" => &[Equal, Greater],
                ">" => &[Greater],
                _ => bail!("{operator} is no comparison; write <, <=, =, !=, >= or >"),
            };
            bounds.push(Bound {
                allowed,
                numbers: parse_bound(word)?,
            });
        }
        Ok(Self {
            bounds,
            label_parts,
        })
    }

    /// Whether the kernel is in the range; `None` if its release is too imprecise to tell.
    pub fn contains(&self, label: &str, release: Option<&str>) -> Option<bool> {
        if !self
            .label_parts
            .iter()
            .all(|part| label_matches(part, label))
        {
            return Some(false);
        }
        let (numbers, _) = leading_numbers(release?);
        let holds: Vec<_> = self
            .bounds
            .iter()
            .map(|bound| bound.holds(&numbers))
            .collect();
        if holds.contains(&Some(false)) {
            return Some(false);
        }
        (!holds.contains(&None)).then_some(true)
    }
}

impl Bound {
    /// Compares only as many numbers as the bound has, so `<=6.1` includes every 6.1.y.
    fn holds(&self, release: &[u64]) -> Option<bool> {
        let shared = release.len().min(self.numbers.len());
        let order = match release[..shared].cmp(&self.numbers[..shared]) {
            Ordering::Equal if self.numbers[shared..].iter().any(|&number| number > 0) => {
                // A name such as `6.8` does not say which update it is.
                (release.len() >= 3).then_some(Ordering::Less)?
            }
            order => order,
        };
        Some(self.allowed.contains(&order))
    }
}

fn parse_bound(word: &str) -> Result<Vec<u64>> {
    let (numbers, rest) = leading_numbers(word.trim_start_matches(['v', 'V']));
    numbers
        .first()
        .context("write a version after each sign, as in <5.15")?;
    ensure!(
        rest.is_empty() || rest == "x" || numbers.len() >= 3,
        "{word} is no version; put a blank before a part of a label, as in `>=6.1 arm64`"
    );
    Ok(numbers)
}

/// Splits off a release's leading numbers: `5.14.0-570.el9` is 5, 14, 0, 570 and `el9`.
fn leading_numbers(mut release: &str) -> (Vec<u64>, &str) {
    let mut numbers = Vec::new();
    loop {
        let rest = release.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let Ok(number) = release[..release.len() - rest.len()].parse() else {
            return (numbers, release);
        };
        numbers.push(number);
        match rest.strip_prefix(['.', '-']) {
            Some(next) => release = next,
            None => return (numbers, rest),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::VersionRange;

    #[test]
    fn every_bound_holds_at_its_own_precision() {
        let rhel = "5.14.0-362.18.1.el9_3.x86_64";
        for (range, release, expected) in [
            (">=5.4 <6", "5.10.0-32-amd64", Some(true)),
            (">=5.4 <6", "6.1.0-50-amd64", Some(false)),
            (">= 5.4, < 6", "4.19.0-27-amd64", Some(false)),
            (">=5.4<6.1", "6.0.19", Some(true)),
            ("<=6.1", "6.1.176", Some(true)),
            (">6.1", "6.1.176", Some(false)),
            (">6.1", "6.12.1", Some(true)),
            ("!=6.1", "6.1.176", Some(false)),
            ("<5.14.0-570", rhel, Some(true)),
            (">=5.14.0-362.18", rhel, Some(true)),
            (">5.14.0-362.8.1.el9_3.aarch64", rhel, Some(true)),
            ("=6.1.0-50-amd64", "6.1.0-50-s390x", Some(true)),
            (">=v6.12.117", "6.12.107+deb13-s390x", Some(false)),
            ("<6.8.0-40", "6.8.0", Some(true)),
            (">=6.8.5", "6.8", None),
            (">=6.8.0", "6.8", Some(true)),
            (">=6.8.5 <6", "6.8", Some(false)),
            (">=6.1 arm64", "6.1.0-50-amd64", Some(false)),
        ] {
            let found = VersionRange::parse(range).unwrap();
            let label = format!("debian-{release}");
            assert_eq!(found.contains(&label, Some(release)), expected, "{range}");
        }
    }

    #[test]
    fn malformed_ranges_are_refused() {
        for text in [
            ">",
            ">=x",
            "=<5",
            "=>5",
            "^6.1",
            ">=5.4 6",
            ">=6.1-arm64",
            "<5 || >6",
        ] {
            assert!(VersionRange::is_range(text), "{text}");
            assert!(VersionRange::parse(text).is_err(), "{text}");
        }
    }
}
