//! Measures how time and space grow with the number of kernels.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde_json::Value;

use super::answers::json;
use super::measure::{self, median, time};
use crate::process::{LONG, Run, SHORT};
use crate::{cache, debian, files, programs};

const FLEET_SIZES: [usize; 3] = [30, 300, 1000];
const BUILDS: usize = 10;
const RDMA_MODULES: &str = "--modules=ib_*,rdma_*,iw_cm,mlx5_ib";
const MIB: f64 = (1 << 20) as f64;

struct Bench<'a> {
    kcompat: &'a Path,
    scratch: &'a Path,
    output: &'a mut dyn Write,
}

pub(super) fn run(kcompat: &Path, output: &mut dyn Write) -> Result<()> {
    let scratch = cache::scratch()?;
    let mut bench = Bench {
        kcompat,
        scratch: scratch.path(),
        output,
    };
    bench.every_name()?;
    bench.many_fixtures()?;
    bench.consecutive_builds()
}

impl Bench<'_> {
    /// Returns a command with default settings, but for the cache's folder.
    fn kcompat(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.kcompat);
        command
            .args(arguments)
            .current_dir(self.scratch)
            .env("KCOMPAT_CACHE", self.scratch.join("cache"))
            .env_remove("KCOMPAT_CACHE_MIB");
        command
    }

    /// Returns the median time of warm runs, and the peak heap.
    fn warm(command: Command, rounds: usize) -> Result<(f64, f64)> {
        let mut command = [command];
        let times = (0..=rounds).map(|_| time(&mut command));
        let times = times.collect::<Result<Vec<_>>>()?;
        Ok((median(&times[1..]), measure::peak_heap(&mut command[0])?))
    }

    fn every_name(&mut self) -> Result<()> {
        writeln!(
            self.output,
            "| `show '*'`, bundled kernels | s | s a kernel | MiB of heap |\n|---|---|---|---|"
        )?;
        let all = json(self.kcompat(&["kernels", "-k", "bundled"]))?;
        let labels = all["kernels"].as_array().into_iter().flatten();
        let labels: Vec<_> = labels
            .filter_map(|kernel| kernel["label"].as_str())
            .collect();
        for count in [1, 3, 6, labels.len()] {
            let mut command = self.kcompat(&["show", "*"]);
            command.args(labels[..count].iter().flat_map(|label| ["-k", label]));
            let (ms, heap) = Self::warm(command, 1)?;
            let seconds = ms / 1e3;
            writeln!(
                self.output,
                "| {count} | {seconds:.1} | {:.2} | {heap:.0} |",
                seconds / count as f64
            )?;
        }
        Ok(writeln!(self.output)?)
    }

    fn many_fixtures(&mut self) -> Result<()> {
        writeln!(
            self.output,
            "| Fixtures | `show`, ms a kernel | MiB of heap | `check`, ms a kernel | MiB of heap | Cache, MiB a kernel |\n|---|---|---|---|---|---|"
        )?;
        let original = self
            .kcompat(&["import", "6.1", "--into", "original"])
            .capture(SHORT)?;
        let (original, folder) = (
            self.scratch.join(original.trim()),
            self.scratch.join("fleet"),
        );
        let object = programs::objects("bpfel")?.join("probe.o");
        files::create_dir(&folder)?;
        files::remove_dir(&self.scratch.join("cache"))?;
        let mut made = 0;
        for count in FLEET_SIZES {
            let copy = |index| distinct_fixture(&original, &folder, index);
            (made..count).into_par_iter().try_for_each(copy)?;
            made = count;
            let show = || self.kcompat(&["show", "task_struct", "-k", "fleet"]);
            let mut check = self.kcompat(&["check", "--no-config", "-k", "fleet"]);
            check.arg(&object);
            let kernels = json(show())?["kernels"].as_array().map_or(0, Vec::len);
            ensure!(
                kernels == count,
                "{kernels} of {count} fixtures were opened"
            );
            let ((show, show_heap), (check, check_heap)) =
                (Self::warm(show(), 5)?, Self::warm(check, 5)?);
            let [show, check, cache] =
                [show, check, size(&self.scratch.join("cache"))?].map(|all| all / count as f64);
            writeln!(
                self.output,
                "| {count} | {show:.2} | {show_heap:.0} | {check:.2} | {check_heap:.0} | {cache:.1} |"
            )?;
        }
        files::remove_dir(&folder)?;
        Ok(writeln!(self.output)?)
    }

    fn consecutive_builds(&mut self) -> Result<()> {
        let packages = debian::latest_images("bookworm", "6.1", BUILDS)?;
        writeln!(
            self.output,
            "| {BUILDS} builds of 6.1, imported with | First commit, MiB | Each later one | In all | Cache, MiB |\n|---|---|---|---|---|"
        )?;
        files::remove_dir(&self.scratch.join("cache"))?;
        for modules in [&[][..], &[RDMA_MODULES]] {
            let plain = self.commit_each(&packages, modules)?;
            let shared = self.commit_each(&packages, &[modules, &["--shared"]].concat())?;
            ensure!(
                plain == shared,
                "shared fixtures answer otherwise than plain ones"
            );
        }
        Ok(writeln!(self.output)?)
    }

    /// Commits a fixture of each package in turn, writes a table row, and returns what the fixtures show.
    fn commit_each(&mut self, packages: &[PathBuf], flags: &[&str]) -> Result<Value> {
        let (repository, own_cache) = (
            self.scratch.join("repository"),
            self.scratch.join("own-cache"),
        );
        files::remove_dir(&repository)?;
        files::remove_dir(&own_cache)?;
        files::create_dir(&repository)?;
        let git = |arguments: &[&str]| {
            let identity = [
                "-c",
                "user.name=kcompat",
                "-c",
                "user.email=kcompat@localhost",
            ];
            Command::new("git")
                .args(identity)
                .args(arguments)
                .current_dir(&repository)
                .capture(LONG)
        };
        git(&["init"])?;
        let mut sizes = Vec::new();
        for (index, package) in packages.iter().enumerate() {
            self.kcompat(&["import", "--into", "repository"])
                .args(flags)
                .arg(package)
                .capture(LONG)?;
            git(&["add", "."])?;
            git(&["commit", "-m", "Add a kernel"])?;
            if index == 0 || index + 1 == packages.len() {
                git(&["gc"])?;
                sizes.push(size(&repository.join(".git/objects"))?);
            }
        }
        let mut show = self.kcompat(&["show", "rdma_*", "-k", "repository"]);
        show.env("KCOMPAT_CACHE", &own_cache);
        let shown = json(show)?;
        let [first, all] = sizes[..].try_into().context("there are too few builds")?;
        let later = (all - first) / (packages.len() - 1) as f64;
        let flags = match flags {
            [] => "no flag".to_owned(),
            _ => format!("`{}`", flags.join(" ")),
        };
        writeln!(
            self.output,
            "| {flags} | {first:.1} | {later:.2} | {all:.1} | {:.0} |",
            size(&own_cache)?
        )?;
        Ok(shown)
    }
}

/// Writes a copy of the fixture `original` that has a label and a vmlinux of its own.
fn distinct_fixture(original: &Path, folder: &Path, index: usize) -> Result<()> {
    let unpacked = cache::scratch()?;
    let tar = || {
        let mut command = Command::new("tar");
        command.arg("-C").arg(unpacked.path());
        command
    };
    let members = tar().arg("-xvf").arg(original).capture(SHORT)?;
    let [manifest, vmlinux] =
        ["kcompat-fixture.json", "vmlinux"].map(|name| unpacked.path().join(name));
    let mut fields: Value = serde_json::from_slice(&files::read(&manifest)?)?;
    fields["label"] = format!("kernel{index:04}").into();
    files::write(&manifest, serde_json::to_vec_pretty(&fields)?)?;
    files::write(
        &vmlinux,
        super::offline::made_distinct(files::read(&vmlinux)?, index),
    )?;
    let fixture = folder.join(format!("kernel{index:04}.kcompat.tar.zst"));
    tar()
        .args(["-I", "zstd -1", "-cf"])
        .arg(fixture)
        .args(members.lines())
        .capture(SHORT)
        .map(drop)
}

/// Returns the size of the files in `folder`, in MiB.
fn size(folder: &Path) -> Result<f64> {
    let lengths = files::walk(folder)?
        .into_iter()
        .map(|file| Ok(file.metadata()?.len()));
    Ok(lengths.sum::<Result<u64>>()? as f64 / MIB)
}
