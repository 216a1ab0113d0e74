//! Asks kcompat about each program twice: predicted, and booted.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use rayon::prelude::*;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::debian::KernelPackages;
use crate::{cache, files};

/// One program on one kernel.
pub(super) struct Row {
    pub kernel: String,
    pub object: String,
    pub program: String,
    /// Whether the booted kernel loaded and attached it. `None` if it was not asked, or hung, or if
    /// what is predicted to fail is an attachment that it did not try.
    pub has_loaded: Option<bool>,
    pub predicted: Answer,
    pub booted: Answer,
}

impl Row {
    pub(super) fn name(&self) -> (&str, &str) {
        (&self.object, &self.program)
    }
}

pub(super) struct Answer {
    pub verdict: Verdict,
    /// The first finding that has that verdict.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(super) enum Verdict {
    Ok,
    Warn,
    Fail,
    Unknown,
    Skipped,
}

#[derive(Deserialize)]
struct Report {
    results: Vec<CheckResult>,
}

#[derive(Deserialize)]
struct CheckResult {
    subject: String,
    program: String,
    verdict: Verdict,
    basis: String,
    load: Option<IgnoredAny>,
    findings: Vec<Finding>,
}

#[derive(Deserialize)]
struct Finding {
    code: String,
    verdict: Verdict,
    message: String,
}

impl CheckResult {
    fn has_loaded(&self) -> Option<bool> {
        let is_untried = self.load.is_some() && self.verdict == Verdict::Fail;
        (self.basis == "loaded" && !is_untried).then_some(self.load.is_some())
    }

    fn answer(&self) -> Answer {
        let finding = self.findings.iter().find(|it| it.verdict == self.verdict);
        Answer {
            verdict: self.verdict,
            reason: finding.map_or_else(String::new, |it| format!("{}: {}", it.code, it.message)),
        }
    }
}

/// Returns the folder in which kcompat remembers the guests' answers, so that a second run after a
/// change to the prediction boots little.
pub(super) fn kcompat_cache() -> Result<PathBuf> {
    Ok(cache::root()?.join("selftests/kcompat-cache"))
}

/// Returns the rows of each kernel, for the objects that it is paired with.
pub(super) fn ask_all(
    kcompat: &Path,
    kernels: &[(KernelPackages, Vec<PathBuf>)],
) -> Result<Vec<Vec<Row>>> {
    let rows = |(kernel, objects): &(KernelPackages, Vec<PathBuf>)| {
        eprintln!(
            "xtask: checking {} objects on {}",
            objects.len(),
            kernel.release
        );
        let predicted = check(kcompat, kernel, objects, "--no-boot")?;
        let booted = check(kcompat, kernel, objects, "--boot")?;
        let row = |(name, booted): ((String, String), CheckResult)| {
            let predicted = predicted
                .get(&name)
                .with_context(|| format!("{} of {} has no predicted result", name.1, name.0))?;
            Ok(Row {
                kernel: kernel.release.clone(),
                object: name.0,
                program: name.1,
                has_loaded: booted.has_loaded(),
                predicted: predicted.answer(),
                booted: booted.answer(),
            })
        };
        booted.into_iter().map(row).collect()
    };
    kernels.par_iter().with_max_len(1).map(rows).collect()
}

/// Returns the results by the names of their object and program.
fn check(
    kcompat: &Path,
    kernel: &KernelPackages,
    objects: &[PathBuf],
    mode: &str,
) -> Result<BTreeMap<(String, String), CheckResult>> {
    // The exit status only sums up the verdicts.
    let output = Command::new(kcompat)
        .args(["check", "--no-config", "--format=json", mode])
        .args((kernel.files.iter()).flat_map(|package| [Path::new("-k"), package]))
        .args(objects)
        .env("KCOMPAT_CACHE", kcompat_cache()?)
        .output()?;
    let report: Report = serde_json::from_slice(&output.stdout).with_context(|| {
        let stderr = String::from_utf8_lossy(&output.stderr);
        format!(
            "`check {mode}` gave no report on {}:\n{stderr}",
            kernel.release
        )
    })?;
    let named = report.results.into_iter().map(|result| {
        let object = files::name(Path::new(&result.subject))?.to_owned();
        Ok(((object, result.program.clone()), result))
    });
    named.collect()
}
