//! Parses a kernel's `.config`.

use anyhow::{Result, ensure};
use kcompat_btf::blob::Blob;

use super::lines::{self, Lines};
use crate::identity::Version;

/// The options that a kernel was built with.
#[derive(Debug)]
pub struct Config {
    lines: Lines,
    version: Option<Version>,
}

/// Returns the option that `line` sets, which is empty if it sets none.
fn key(line: &[u8]) -> &[u8] {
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

impl Config {
    pub fn parse(bytes: Blob) -> Result<Self> {
        let (mut version, mut sets_any) = (None, false);
        lines::validate(&bytes, "CONFIG_NAME=VALUE or a comment", |line| {
            if let Some(title) = line.strip_prefix("# Linux/") {
                version = title.split_whitespace().nth(1).and_then(Version::parse);
            }
            let is_setting = line.starts_with("CONFIG_") && line.contains('=');
            sets_any |= is_setting;
            is_setting || line.starts_with('#')
        })?;
        ensure!(sets_any, "it sets no option; save it again, or remove it");
        Ok(Self {
            lines: Lines::new(bytes, key),
            version,
        })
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
