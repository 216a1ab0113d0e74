//! A kernel's build configuration.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};

use super::text;
use crate::source::Version;

/// The options that a kernel was built with.
#[derive(Debug)]
pub struct Config {
    values: HashMap<String, String>,
    unset: HashSet<String>,
    version: Option<Version>,
}

impl Config {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut config = Self {
            values: HashMap::new(),
            unset: HashSet::new(),
            version: None,
        };
        text::for_each_line(
            text::decode(bytes)?,
            "CONFIG_NAME=VALUE or a comment",
            |line| {
                if let Some(title) = line.strip_prefix("# Linux/") {
                    config.version = title.split_whitespace().nth(1).and_then(Version::parse);
                } else if let Some(name) = line
                    .strip_prefix("# CONFIG_")
                    .and_then(|rest| rest.strip_suffix(" is not set"))
                {
                    config.unset.insert(name.to_owned());
                } else if let Some((name, value)) = line.split_once('=')
                    && let Some(name) = name.strip_prefix("CONFIG_")
                {
                    // Hand-edited files have comments after the value, and quotes around it.
                    let value = if value.trim_start().starts_with('"') {
                        value
                    } else {
                        value.split('#').next().unwrap_or(value)
                    };
                    config.values.insert(
                        name.trim().to_owned(),
                        value.trim().trim_matches('"').to_owned(),
                    );
                } else {
                    return line.starts_with('#');
                }
                true
            },
        )?;
        ensure!(
            !config.values.is_empty(),
            "it sets no option; save it again, or remove it"
        );
        Ok(config)
    }

    /// The value of `CONFIG_{option}`, if it is set.
    pub fn value(&self, option: &str) -> Option<&str> {
        self.values.get(option).map(String::as_str)
    }

    /// Whether `CONFIG_{option}` is built in or a module.
    pub fn is_enabled(&self, option: &str) -> bool {
        matches!(self.value(option), Some("y" | "m"))
    }

    /// Whether the file says that `CONFIG_{option}` is not set. One that it does not name may be
    /// newer than the kernel.
    pub fn is_off(&self, option: &str) -> bool {
        self.unset.contains(option)
    }

    /// The upstream version in the file's title.
    pub fn version(&self) -> Option<&Version> {
        self.version.as_ref()
    }
}
