//! What a `-k` value means.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, bail, ensure};

use super::bundled::{self, Bundled};

/// Where to get kernels from.
#[derive(Debug)]
pub struct Spec {
    /// As the user wrote it, less the label.
    pub(super) text: String,
    pub(super) label: Option<String>,
    pub(super) target: Target,
}

#[derive(Debug)]
pub(super) enum Target {
    Paths(Vec<PathBuf>),
    Bundled(Vec<Bundled>),
    Host,
}

impl Spec {
    /// Reads a path, a glob, `host`, `bundled` or parts of a bundled label, with or without
    /// `LABEL=` in front. An existing path wins.
    pub fn parse(value: &OsStr) -> Result<Self> {
        let text = value.to_string_lossy();
        if exists(Path::new(value)) {
            return Ok(Self::unlabelled(&text, Target::Paths(vec![value.into()])));
        }
        match text.split_once('=') {
            Some((label, rest)) if !label.contains(['/', '*', '?', '[']) => {
                ensure!(
                    !label.is_empty() && !rest.is_empty(),
                    "{text}: write LABEL=PATH, with both"
                );
                Ok(Self {
                    label: Some(label.to_owned()),
                    ..Self::unlabelled(rest, target(rest)?)
                })
            }
            _ => Ok(Self::unlabelled(&text, target(&text)?)),
        }
    }

    /// The running kernel, even if there is a file called `host`.
    pub fn host() -> Self {
        Self::unlabelled("host", Target::Host)
    }

    /// Every bundled kernel, even if there is a file called `bundled`.
    pub fn bundled() -> Self {
        Self::unlabelled("bundled", Target::Bundled(Bundled::all().collect()))
    }

    fn unlabelled(text: &str, target: Target) -> Self {
        Self {
            text: text.to_owned(),
            label: None,
            target,
        }
    }
}

/// A dangling link counts, so that the error is about the link.
fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn target(text: &str) -> Result<Target> {
    // A shell leaves the `~` of `LABEL=~/path` and of a quoted glob alone.
    let home = text.strip_prefix("~/").zip(std::env::home_dir());
    let expanded = home.map(|(rest, home)| home.join(rest).display().to_string());
    let path = expanded.as_deref().unwrap_or(text);
    if exists(Path::new(path)) {
        return Ok(Target::Paths(vec![path.into()]));
    }
    if text.contains(['*', '?', '[']) {
        return expand(path).with_context(|| text.to_owned());
    }
    let selected: Vec<_> = match text {
        "host" => return Ok(Target::Host),
        "bundled" => Bundled::all().collect(),
        _ => Bundled::all()
            .filter(|kernel| bundled::selects(text, kernel.label()))
            .collect(),
    };
    if !selected.is_empty() {
        return Ok(Target::Bundled(selected));
    }
    if text.contains('/') {
        let error = Path::new(path)
            .symlink_metadata()
            .err()
            .map(|error| error.to_string());
        bail!("{text}: {}; check the path", error.unwrap_or_default());
    }
    let labels: Vec<_> = Bundled::all().map(Bundled::label).collect();
    let is_name = text.contains('_')
        && text
            .chars()
            .all(|letter| letter.is_alphanumeric() || "_.".contains(letter));
    let hint = if is_name {
        format!(". To see a type, give it without -k: `kcompat show {text}`")
    } else {
        String::new()
    };
    bail!(
        "{text}: no such file, and no bundled kernel matches; give a path, `host`, `bundled` or a part of {}{hint}",
        labels.join(", ")
    )
}

fn expand(pattern: &str) -> Result<Target> {
    let options = glob::MatchOptions {
        require_literal_leading_dot: true,
        ..glob::MatchOptions::new()
    };
    let paths = glob::glob_with(pattern, options)?.collect::<Result<Vec<_>, _>>()?;
    ensure!(
        !paths.is_empty(),
        "no file matches this pattern; check it against the current folder"
    );
    Ok(Target::Paths(paths))
}
