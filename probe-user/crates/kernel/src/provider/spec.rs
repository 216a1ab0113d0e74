//! Parses a `-k` value.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, anyhow, ensure};

use super::bundled::Bundled;
use crate::identity::VersionRange;

/// A parsed `-k` value, which says where to get kernels from.
#[derive(Debug)]
pub struct Spec {
    /// The value as the user wrote it, without the label.
    pub(super) text: String,
    pub(super) label: Option<String>,
    pub(super) provider: Provider,
}

#[derive(Debug)]
pub(super) enum Provider {
    Paths(Vec<PathBuf>),
    Bundled(Vec<Bundled>),
    Host,
    /// The text is a distribution's name for kernels, such as `ubuntu:22.04`.
    Name,
}

impl Spec {
    /// Parses a path, a glob, `host`, `bundled`, parts of a bundled label, a range of versions or
    /// a distribution's name, with or without `LABEL=` in front. An existing path wins.
    pub fn parse(value: &OsStr) -> Result<Self> {
        let text = value.to_string_lossy();
        if exists(Path::new(value)) {
            return Ok(Self::unlabelled(&text, Provider::Paths(vec![value.into()])));
        }
        let Some((label, rest)) = Self::split_label(&text) else {
            return Ok(Self::unlabelled(&text, Provider::parse(&text)?));
        };
        ensure!(
            !label.is_empty() && !rest.is_empty(),
            "{text}: write LABEL=PATH, with both"
        );
        Ok(Self {
            label: Some(label.to_owned()),
            ..Self::unlabelled(rest, Provider::parse(rest)?)
        })
    }

    /// Like [`Self::parse`], but `value` may also be a list with commas: `6.1,6.12`.
    pub fn parse_list(value: &OsStr) -> Result<Vec<Self>> {
        let error = match Self::parse(value) {
            Ok(spec) => return Ok(vec![spec]),
            Err(error) => error,
        };
        // In a range a comma means "and", so a list of ranges would be ambiguous.
        let list = value
            .to_str()
            .filter(|text| text.contains(',') && !VersionRange::is_range(text));
        let specs = list
            .unwrap_or_default()
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .map(|item| Self::parse(item.as_ref()))
            .collect::<Result<Vec<_>>>()?;
        if specs.is_empty() {
            Err(error)
        } else {
            Ok(specs)
        }
    }

    /// Splits `LABEL=SOURCE`. An `=` in a comparison, a path or a glob does not end a label.
    pub fn split_label(text: &str) -> Option<(&str, &str)> {
        let (label, source) = text.split_once('=')?;
        let is_comparison = label.ends_with(['<', '>', '!'])
            || label.starts_with(['<', '>'])
            || (label.is_empty()
                && source.starts_with(|next: char| next.is_ascii_digit() || "=<>".contains(next)));
        (!is_comparison && !label.contains(['/', '*', '?', '['])).then_some((label, source))
    }

    /// Whether `text` has the form `DISTRO:...`, and is not a list or a glob that matches in `folder`.
    pub fn is_name(text: &str, folder: &Path) -> bool {
        let is_word = |word: &str| {
            word.len() > 1
                && word.starts_with(|first: char| first.is_ascii_alphabetic())
                && (word.chars()).all(|letter| letter.is_ascii_alphanumeric() || letter == '-')
        };
        text.split_once(':').is_some_and(|(word, _)| is_word(word))
            && !text.contains(',')
            && expand_glob(&folder.join(text).to_string_lossy()).is_err()
    }

    /// Returns the distribution's name for kernels, if that is what this is.
    pub fn name(&self) -> Option<&str> {
        matches!(self.provider, Provider::Name).then_some(&self.text)
    }

    /// Names the running kernel, even if there is a file called `host`.
    pub fn host() -> Self {
        Self::unlabelled("host", Provider::Host)
    }

    /// Names every bundled kernel, even if there is a file called `bundled`.
    pub fn bundled() -> Self {
        Self::unlabelled("bundled", Provider::Bundled(Bundled::all().collect()))
    }

    fn unlabelled(text: &str, provider: Provider) -> Self {
        Self {
            text: text.to_owned(),
            label: None,
            provider,
        }
    }
}

impl Provider {
    fn parse(text: &str) -> Result<Self> {
        // A shell leaves the `~` of `LABEL=~/path` and of a quoted glob alone.
        let path = match text.strip_prefix("~/").zip(std::env::home_dir()) {
            Some((rest, home)) => home.join(rest),
            None => PathBuf::from(text),
        };
        if exists(&path) {
            return Ok(Self::Paths(vec![path]));
        }
        if Spec::is_name(text, Path::new("")) {
            return Ok(Self::Name);
        }
        if text.contains(['*', '?', '[']) {
            return expand_glob(&path.to_string_lossy())
                .map(Self::Paths)
                .with_context(|| text.to_owned());
        }
        let fixtures = match text {
            "host" => return Ok(Self::Host),
            "bundled" => Bundled::all().collect(),
            _ if VersionRange::is_range(text) => {
                Bundled::in_range(text).with_context(|| text.to_owned())?
            }
            _ => Bundled::matching(text),
        };
        if fixtures.is_empty() {
            return Err(not_found(text, &path));
        }
        Ok(Self::Bundled(fixtures))
    }
}

/// A dangling link counts as existing, so that the error is about the link.
fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn expand_glob(pattern: &str) -> Result<Vec<PathBuf>> {
    let options = glob::MatchOptions {
        require_literal_leading_dot: true,
        ..glob::MatchOptions::new()
    };
    let paths = glob::glob_with(pattern, options)?.collect::<Result<Vec<_>, _>>()?;
    ensure!(
        !paths.is_empty(),
        "no file matches this pattern; check it against the current folder"
    );
    Ok(paths)
}

/// Returns the error for a value that names no kernel, with advice for the likeliest mistake.
fn not_found(text: &str, path: &Path) -> anyhow::Error {
    if text.contains('/')
        && let Err(error) = path.symlink_metadata()
    {
        return anyhow!("{text}: {error}; check the path");
    }
    if !cfg!(feature = "bundled") {
        return anyhow!(
            "{text}: no such file, and this build has no bundled kernels; \
             give a path or `host`, or enable kcompat's feature `bundled`"
        );
    }
    let is_type_name = text.contains('_')
        && text
            .chars()
            .all(|letter| letter.is_alphanumeric() || "_.".contains(letter));
    let is_hyphenated_range = text.contains('-')
        && text.matches('.').count() == 2
        && text.split('-').all(|version| version.contains('.'));
    let is_miswritten_range = text.starts_with(|first: char| first.is_ascii_digit())
        && (text.contains("..") || text.ends_with('+') || is_hyphenated_range);
    let hint = if is_miswritten_range {
        ". Write a range as '>=5.10 <=6.12'".to_owned()
    } else if is_type_name {
        format!(". To see a type, give it without -k: `kcompat show {text}`")
    } else {
        String::new()
    };
    let labels: Vec<_> = Bundled::all().map(|fixture| fixture.label).collect();
    anyhow!(
        "{text}: no such file, and no bundled kernel matches; give a path, a name such as ubuntu:24.04, `host`, `bundled` or a part of {}{hint}",
        labels.join(", ")
    )
}
