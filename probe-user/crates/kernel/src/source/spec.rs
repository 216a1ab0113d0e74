//! What a `-k` value means.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, bail, ensure};

use super::{
    Identity, VersionRange,
    bundled::{self, Bundled},
};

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
    /// Reads a path, a glob, `host`, `bundled`, parts of a bundled label or a range of versions,
    /// with or without `LABEL=` in front. An existing path wins.
    pub fn parse(value: &OsStr) -> Result<Self> {
        let text = value.to_string_lossy();
        if exists(Path::new(value)) {
            return Ok(Self::unlabelled(&text, Target::Paths(vec![value.into()])));
        }
        match Self::split_label(&text) {
            Some((label, rest)) => {
                ensure!(
                    !label.is_empty() && !rest.is_empty(),
                    "{text}: write LABEL=PATH, with both"
                );
                Ok(Self {
                    label: Some(label.to_owned()),
                    ..Self::unlabelled(rest, target(rest)?)
                })
            }
            None => Ok(Self::unlabelled(&text, target(&text)?)),
        }
    }

    /// The same, where `value` may also be a list with commas: `6.1,6.12`.
    pub fn parse_list(value: &OsStr) -> Result<Vec<Self>> {
        let error = match Self::parse(value) {
            Ok(spec) => return Ok(vec![spec]),
            Err(error) => error,
        };
        // In a range a comma means "and", so a list of ranges would be ambiguous.
        let list = value
            .to_str()
            .filter(|text| text.contains(',') && !VersionRange::is_meant(text));
        let items = list
            .into_iter()
            .flat_map(|list| list.split(','))
            .map(str::trim);
        let specs = items
            .filter(|item| !item.is_empty())
            .map(|item| Self::parse(item.as_ref()));
        match specs.collect::<Result<Vec<_>>>()? {
            none if none.is_empty() => Err(error),
            specs => Ok(specs),
        }
    }

    /// The two sides of `LABEL=SOURCE`. The `=` of a comparison, or in a path or a glob, is none.
    pub fn split_label(text: &str) -> Option<(&str, &str)> {
        let (label, source) = text.split_once('=')?;
        let is_comparison = label.ends_with(['<', '>', '!'])
            || label.starts_with(['<', '>'])
            || (label.is_empty()
                && source.starts_with(|next: char| next.is_ascii_digit() || "=<>".contains(next)));
        (!is_comparison && !label.contains(['/', '*', '?', '['])).then_some((label, source))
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
        _ if VersionRange::is_meant(text) => in_range(text).with_context(|| text.to_owned())?,
        _ => by_label(text),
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
    let is_range = text.starts_with(|first: char| first.is_ascii_digit())
        && (text.contains("..")
            || text.ends_with('+')
            || text.matches('.').count() == 2
                && text.split('-').all(|end| end.contains('.'))
                && text.contains('-'));
    let hint = if is_range {
        ". Write a range as '>=5.10 <=6.12'".to_owned()
    } else if is_name {
        format!(". To see a type, give it without -k: `kcompat show {text}`")
    } else {
        String::new()
    };
    bail!(
        "{text}: no such file, and no bundled kernel matches; give a path, `host`, `bundled` or a part of {}{hint}",
        labels.join(", ")
    )
}

fn by_label(text: &str) -> Vec<Bundled> {
    let select = |query: &str| -> Vec<_> {
        Bundled::all()
            .filter(|kernel| bundled::label_matches(query, kernel.label()))
            .collect()
    };
    let exact = select(text);
    if !exact.is_empty() {
        return exact;
    }
    // Ubuntu, RHEL and `make kernelversion` write the series 6.12 as 6.12.0.
    let words = text.split('-').map(|word| {
        word.strip_suffix(".0")
            .filter(|series| series.contains('.'))
            .unwrap_or(word)
    });
    select(&words.collect::<Vec<_>>().join("-"))
}

fn in_range(text: &str) -> Result<Vec<Bundled>> {
    let range = VersionRange::parse(text)?;
    let is_inside = |kernel: &Bundled| {
        let release = Identity::from_name(kernel.label()).release;
        range.contains(kernel.label(), release.as_deref()) == Some(true)
    };
    Ok(Bundled::all().filter(is_inside).collect())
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
