//! Parses a kernel's `.config`.

use anyhow::{Result, ensure};
use kcompat_btf::blob::Blob;

use super::lines::{self, Lines, Syntax};
use crate::{cache::Cache, identity::Version};

/// The start of the line that has the version.
const TITLE: &str = "# Linux/";
const SYNTAX: Syntax = Syntax {
    name: "config",
    check,
    index: |text| lines::index_by(text, key),
};

/// The options that a kernel was built with.
#[derive(Debug)]
pub struct Config {
    lines: Lines,
    version: Option<Version>,
}

/// Returns the option that `line` sets, which is empty if it sets none, or else [`TITLE`].
fn key(line: &[u8]) -> &[u8] {
    if line.starts_with(TITLE.as_bytes()) {
        return TITLE.as_bytes();
    }
    let name = line
        .strip_prefix(b"CONFIG_")
        .unwrap_or_default()
        .trim_ascii_start();
    name.split(|&byte| byte == b'=' || byte.is_ascii_whitespace())
        .next()
        .unwrap_or(name)
}

fn setting(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.strip_prefix("CONFIG_")?.split_once('=')?;
    // Hand-edited files have comments after the value, and quotes around it.
    let value = if value.trim_start().starts_with('"') {
        value
    } else {
        value.split('#').next()?
    };
    Some((name.trim(), value.trim().trim_matches('"')))
}

fn check(text: &[u8]) -> Result<()> {
    let mut sets_any = false;
    lines::validate(text, "CONFIG_NAME=VALUE or a comment", |line| {
        let is_setting = line.starts_with("CONFIG_") && line.contains('=');
        sets_any |= is_setting;
        is_setting || line.starts_with('#')
    })?;
    ensure!(sets_any, "it sets no option; save it again, or remove it");
    Ok(())
}

impl Config {
    pub fn parse(bytes: Blob, cache: &Cache) -> Result<Self> {
        let lines = Lines::open(bytes, SYNTAX, cache)?;
        let titles = lines.candidates(TITLE);
        let title = titles.filter_map(|line| line.strip_prefix(TITLE)).last();
        let version = title.and_then(|title| Version::parse(title.split_whitespace().nth(1)?));
        Ok(Self { lines, version })
    }

    /// Returns the value of `CONFIG_{option}`, if it is set.
    pub fn value(&self, option: &str) -> Option<&str> {
        let settings = self.lines.candidates(option).filter_map(setting);
        Some(settings.filter(|&(name, _)| name == option).last()?.1)
    }

    /// Whether `CONFIG_{option}` is built in or a module.
    pub fn is_enabled(&self, option: &str) -> bool {
        matches!(self.value(option), Some("y" | "m"))
    }

    /// Returns the upstream version in the file's title.
    pub fn version(&self) -> Option<&Version> {
        self.version.as_ref()
    }
}
