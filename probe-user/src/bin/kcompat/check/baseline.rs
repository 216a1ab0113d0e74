//! `--baseline` and `--write-baseline`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use kcompat_kernel::Kernel;
use kcompat_report::{
    CheckResult, ObjectResult,
    baseline::{Baseline, Run},
    words::count,
};

use crate::{
    args::Check,
    config::Config,
    console,
    output::{self, Protected},
};

/// The baseline that a run reads or writes.
pub struct BaselineFile {
    path: PathBuf,
    known: Baseline,
    is_written: bool,
    /// Whether flags replace the config's objects, and its kernels.
    leaves_out: (bool, bool),
}

impl BaselineFile {
    /// Returns `None` if the run has no baseline.
    pub fn open(args: &Check, config: &Config) -> Result<Option<Self>> {
        let paths = [&args.write_baseline, &args.baseline, &config.baseline];
        let Some(path) = paths.into_iter().flatten().next() else {
            return Ok(None);
        };
        let is_written = args.write_baseline.is_some();
        let lists_inputs = !config.objects.is_empty() || config.lock.is_some() || config.builtin;
        let leaves_out = (
            lists_inputs && super::replaces_config(args),
            !config.kernels.is_empty() && !args.sources.kernels.is_empty(),
        );
        ensure!(
            !args.output.targets().any(|(_, file)| file == Some(path)),
            "{} is named for the baseline and for a report; give each its own file",
            path.display()
        );
        if is_written {
            output::ensure_replaceable(path, &[], Some(Protected::Baseline))?;
        }
        // A run of everything replaces the file unread, which also mends one after a bad merge.
        let is_read = !is_written || (leaves_out != (false, false) && path.exists());
        Ok(Some(Self {
            known: is_read
                .then(|| Baseline::open(path))
                .transpose()?
                .unwrap_or_default(),
            path: path.clone(),
            is_written,
            leaves_out,
        }))
    }

    /// Writes the file if that was asked for, and marks its findings in `results`. Returns a warning
    /// for each entry that is no longer needed. A run that is not complete does neither.
    pub fn apply(
        mut self,
        kernels: &[Kernel],
        results: &mut [CheckResult],
        objects: &[ObjectResult],
        is_complete: bool,
    ) -> Result<Vec<String>> {
        let (name, folder) = (self.path.display(), self.path.parent());
        let mut inputs: Vec<_> = results.iter().map(|it| it.subject.clone()).collect();
        inputs.dedup();
        let inputs = inputs.iter().map(String::as_str);
        let run = Run::new(folder.unwrap_or(Path::new("")), kernels, objects, inputs)
            .leaving_out(self.leaves_out.0, self.leaves_out.1);
        if self.is_written && is_complete {
            self.known.update(&run, results);
            output::save(&self.path, self.known.to_text()?.as_bytes())?;
            let findings = count(self.known.size(), "finding");
            console::status(&format!("wrote {findings} to {name}"));
        } else if self.is_written {
            console::note(&format!("an input was not read, so {name} is not written"));
        }
        let stale = self.known.apply(&run, results).into_iter();
        let warnings = stale.map(|entry| format!("{name}: {entry}"));
        Ok(warnings.filter(|_| is_complete).collect())
    }
}
