//! The keys of `kcompat.toml`.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, de::IgnoredAny};
use toml::{Spanned, Value};

#[derive(Deserialize)]
pub struct Versioned {
    pub version: Option<Spanned<i64>>,
}

pub type Globals = BTreeMap<Spanned<String>, Value>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct File {
    #[serde(rename = "version")]
    _version: IgnoredAny,
    pub objects: Vec<Spanned<String>>,
    pub kernels: Vec<String>,
    pub lock: Option<PathBuf>,
    pub baseline: Option<PathBuf>,
    pub builtin: bool,
    pub boot: Option<bool>,
    pub loader: Option<Spanned<String>>,
    pub depth: Option<usize>,
    pub deny_warnings: bool,
    pub allow_unknown: bool,
    pub globals: Globals,
    pub target: Vec<Spanned<Target>>,
    pub skip: Vec<Spanned<Skip>>,
    pub alternatives: Vec<Spanned<Alternatives>>,
    pub accept: Vec<Spanned<Accept>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Target {
    #[serde(default)]
    pub object: Names,
    pub program: Names,
    #[serde(default)]
    pub kernels: Names,
    pub attach: Attach,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a target, a list of targets, or false")]
pub enum Attach {
    One(String),
    Many(Vec<String>),
    Flag(bool),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Skip {
    #[serde(default)]
    pub object: Names,
    #[serde(default)]
    pub program: Names,
    #[serde(default)]
    pub map: Names,
    #[serde(default)]
    pub kernels: Names,
    pub reason: Spanned<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Alternatives {
    #[serde(default)]
    pub object: Names,
    pub programs: Vec<Names>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Accept {
    pub code: Spanned<String>,
    #[serde(default)]
    pub subject: Names,
    #[serde(default)]
    pub object: Names,
    #[serde(default)]
    pub program: Names,
    #[serde(default)]
    pub kernels: Names,
    pub reason: Spanned<String>,
}

/// One string, or a list of them.
#[derive(Default, Deserialize)]
#[serde(try_from = "OneOrMany")]
pub struct Names(pub Vec<String>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string, or a list of strings")]
enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl TryFrom<OneOrMany> for Names {
    type Error = &'static str;

    fn try_from(given: OneOrMany) -> Result<Self, Self::Error> {
        match given {
            OneOrMany::One(name) => Ok(Self(vec![name])),
            OneOrMany::Many(names) if names.is_empty() => {
                Err("the list is empty; leave the key out to mean all")
            }
            OneOrMany::Many(names) => Ok(Self(names)),
        }
    }
}
