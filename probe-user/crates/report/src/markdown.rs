//! Markdown in which names stay text.

use crate::text::escape_controls;

/// A document that is being written.
#[derive(Default)]
pub struct Markdown {
    blocks: Vec<String>,
}

impl Markdown {
    pub fn heading(&mut self, level: usize, text: &str) {
        self.blocks
            .push(format!("{} {}\n", "#".repeat(level), escape(text)));
    }

    pub fn paragraph(&mut self, text: &str) {
        self.blocks.push(format!("{}\n", escape(text)));
    }

    pub fn list(&mut self, items: impl IntoIterator<Item = String>) {
        let lines = items
            .into_iter()
            .map(|item| format!("- {}\n", escape(&item)));
        self.blocks.push(lines.collect());
    }

    pub fn table(&mut self, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let mut table = line(header.iter().map(|title| escape(title)).collect());
        table += &line(vec!["---".to_owned(); header.len()]);
        for row in rows {
            table += &line(row.iter().map(|cell| escape(cell)).collect());
        }
        self.blocks.push(table);
    }

    pub fn code(&mut self, language: &str, lines: &[String]) {
        let body: String = lines
            .iter()
            .map(|line| format!("{}\n", escape_controls(line)))
            .collect();
        let longest_run = body
            .split(|letter| letter != '`')
            .map(str::len)
            .max()
            .unwrap_or(0);
        let fence = "`".repeat(longest_run.max(2) + 1);
        self.blocks
            .push(format!("{fence}{language}\n{body}{fence}\n"));
    }

    /// A summary is read apart from the log, so it says itself what it leaves out.
    pub fn problems(&mut self, errors: &[String]) {
        if !errors.is_empty() {
            self.table(
                &["Could not be read"],
                errors.iter().map(|error| vec![error.clone()]),
            );
        }
    }

    pub fn finish(self) -> String {
        self.blocks.join("\n")
    }
}

fn escape(text: &str) -> String {
    let letters: Vec<_> = escape_controls(text).chars().collect();
    let is_word = |at: Option<usize>| {
        at.and_then(|at| letters.get(at))
            .is_some_and(|letter| letter.is_alphanumeric())
    };
    let mut escaped = String::new();
    for (at, &letter) in letters.iter().enumerate() {
        // An underscore inside a word is no emphasis, and C names are full of them.
        let is_markup = match letter {
            '_' => !(is_word(at.checked_sub(1)) && is_word(Some(at + 1))),
            '>' => at == 0,
            _ => "\\`*[]<|&#~$".contains(letter),
        };
        if is_markup {
            escaped.push('\\');
        }
        escaped.push(letter);
    }
    escaped
}
