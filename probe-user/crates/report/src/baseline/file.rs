//! The baseline's format, which `docs/ci.md` describes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result, anyhow, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::key::{Key, Kind};
use crate::finding::Verdict;

const VERSION_KEY: &str = "kcompat-baseline";
const VERSION: i64 = 1;
const HEADER: &str = "\
# Findings that `kcompat check` lets pass. Any other fails it.
# `kcompat check --write-baseline` rewrites this file.
";

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct File {
    kcompat_baseline: i64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    finding: Vec<Entry>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    object: String,
    code: String,
    subject: Option<String>,
    verdict: Verdict,
    programs: BTreeSet<String>,
    kernels: BTreeSet<String>,
}

/// Whether `text` is a baseline, even one that a merge has left unreadable.
pub fn is_baseline(text: &str) -> bool {
    let mut lines = text.lines().map(str::trim_start);
    lines.any(|line| line.starts_with(VERSION_KEY))
}

pub fn parse(text: &str) -> Result<BTreeMap<Key, Verdict>> {
    // The version comes first, since a later one may have unknown keys.
    let table: toml::Table = from_toml(text)?;
    let version =
        (table.get(VERSION_KEY)).context("it is not a baseline; make one with --write-baseline")?;
    let version = (version.as_integer())
        .with_context(|| format!("{VERSION_KEY} must be a number, and not {version}"))?;
    ensure!(
        version == VERSION,
        "this kcompat reads baselines of version {VERSION}, and not {version}; upgrade kcompat"
    );
    let mut findings = BTreeMap::new();
    for entry in from_toml::<File>(text)?.finding {
        let kind = Kind {
            object: entry.object,
            code: entry.code,
            subject: entry.subject,
        };
        for program in &entry.programs {
            for kernel in &entry.kernels {
                let (kind, program, kernel) = (kind.clone(), program.clone(), kernel.clone());
                let verdict = findings
                    .entry(Key {
                        kind,
                        program,
                        kernel,
                    })
                    .or_insert(entry.verdict);
                *verdict = entry.verdict.max(*verdict);
            }
        }
    }
    Ok(findings)
}

fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let before = text.get(..error.span().unwrap_or_default().start);
        let line = 1 + before.unwrap_or_default().matches('\n').count();
        anyhow!("line {line}: {}", error.message())
    })
}

/// Programs that have a finding on the same kernels share an entry.
pub fn write(findings: &BTreeMap<Key, Verdict>) -> Result<String> {
    let mut kernels = BTreeMap::<_, BTreeSet<_>>::new();
    for (key, &verdict) in findings {
        (kernels
            .entry((&key.kind, verdict, &key.program))
            .or_default())
        .insert(key.kernel.clone());
    }
    let mut programs = BTreeMap::<_, BTreeSet<_>>::new();
    for ((kind, verdict, program), kernels) in kernels {
        (programs.entry((kind, verdict, kernels)).or_default()).insert(program.clone());
    }
    let entry = |((kind, verdict, kernels), programs): ((&Kind, _, _), _)| Entry {
        object: kind.object.clone(),
        code: kind.code.clone(),
        subject: kind.subject.clone(),
        verdict,
        programs,
        kernels,
    };
    let file = File {
        kcompat_baseline: VERSION,
        finding: programs.into_iter().map(entry).collect(),
    };
    Ok(format!("{HEADER}{}", toml::to_string_pretty(&file)?))
}
