//! Reads the documentation's pages, and extracts their code blocks and commands.

use std::{fs, path::PathBuf};

pub fn pages() -> Vec<(PathBuf, String)> {
    let folder = glob::Pattern::escape(&super::root().to_string_lossy());
    let paths = ["README.md", "CHANGELOG.md", "docs/**/*.md"]
        .iter()
        .flat_map(|pattern| {
            let found = glob::glob(&format!("{folder}/{pattern}")).unwrap();
            let paths: Vec<_> = found.map(Result::unwrap).collect();
            assert!(!paths.is_empty(), "no page matches {pattern}");
            paths
        });
    paths
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

pub fn blocks<'a>(text: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = text.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

/// Returns the commands in `sh` blocks, after prompts in `console` blocks, and in YAML CI steps.
pub fn commands(text: &str) -> Vec<String> {
    let lines = |language| {
        blocks(text, language)
            .into_iter()
            .flat_map(str::lines)
            .map(str::trim)
    };
    let prompts = lines("console").filter_map(|line| line.strip_prefix("$ "));
    let steps =
        lines("yaml").filter_map(|line| Some(line.strip_prefix("- ")?.trim_start_matches("run: ")));
    lines("sh")
        .chain(prompts)
        .chain(steps)
        .map(str::to_owned)
        .collect()
}
