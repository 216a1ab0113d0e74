//! Benchmarks `check` on a kernel that boots: afresh, from a saved guest, and from remembered answers.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::answers::json;
use super::measure::{median, ratio, time};
use super::newest;
use crate::process::{Run, SHORT};
use crate::{cache, debian, files, system};

const SERIES: &str = "6.12";
/// Tools of Debian's libbpf-tools, with tracepoints, kprobes and BTF tracepoints.
const TOOLS: [&str; 3] = ["opensnoop", "tcpconnect", "runqlat"];
const ROUNDS: usize = 5;
/// The folder of saved guests in kcompat's cache.
const SNAPSHOTS: &str = "guests";

/// The number of instructions that were verified for each program; `None` if it was refused.
type Loads = BTreeMap<String, Option<u64>>;

struct Bench<'a> {
    kcompat: &'a Path,
    scratch: &'a Path,
    packages: Vec<PathBuf>,
}

pub(super) fn run(kcompat: &Path, output: &mut dyn Write) -> Result<()> {
    system::require(&["qemu-system-x86"])?;
    let tools = debian::unpacked("bookworm", "amd64", &["libbpf-tools"])?.join("usr/sbin");
    let scratch = cache::scratch()?;
    let bench = Bench {
        kcompat,
        scratch: scratch.path(),
        packages: debian::kernel(SERIES)?.files,
    };
    writeln!(
        output,
        "| `check` on {SERIES} | Booted afresh, ms | Changed object, ms | Times faster | Unchanged object, ms | veristat in a saved guest, ms | Times faster |"
    )?;
    writeln!(output, "|---|---|---|---|---|---|---|")?;
    for tool in TOOLS {
        let binary = files::read(&tools.join(tool))?;
        let object = embedded_object(&binary).with_context(|| format!("{tool} has no object"))?;
        let [afresh, changed, unchanged, veristat] = bench.measure(object)?;
        writeln!(
            output,
            "| {tool} | {:.0} | {:.0} | {} | {:.0} | {:.0} | {} |",
            median(&afresh),
            median(&changed),
            ratio(&afresh, &changed),
            median(&unchanged),
            median(&veristat),
            ratio(&veristat, &changed)
        )?;
    }
    Ok(writeln!(output)?)
}

impl Bench<'_> {
    /// Returns the times afresh, with a changed object, with an unchanged one, and of veristat. The
    /// kernel's package is unpacked in the cache for all.
    fn measure(&self, object: &[u8]) -> Result<[Vec<f64>; 4]> {
        // A file in the folder's place keeps a guest from being saved, which would add to the time.
        files::create_dir(&self.scratch.join("afresh"))?;
        files::write(&self.scratch.join("afresh").join(SNAPSHOTS), "")?;
        let mut times = [const { Vec::new() }; 4];
        for round in 0..=ROUNDS {
            // Loaders ignore what follows the ELF file's last table.
            let changed = [object, &round.to_le_bytes()].concat();
            files::write(&self.scratch.join("object.o"), changed)?;
            let checks = ["afresh", "saved", "saved"].map(|cache| self.check(cache));
            for (times, command) in times
                .iter_mut()
                .zip(checks.into_iter().chain([self.veristat()?]))
            {
                let elapsed = time(&mut [command])?;
                times.extend((round > 0).then_some(elapsed));
            }
        }
        ensure!(
            self.scratch.join("saved").join(SNAPSHOTS).is_dir(),
            "kcompat saved no guest in {SNAPSHOTS}"
        );
        ensure!(
            self.results("afresh")? == self.results("saved")?,
            "a restored guest answers otherwise than a fresh one"
        );
        let (ours, theirs) = (self.results("saved")?, self.veristat_results()?);
        ensure!(
            ours == theirs,
            "kcompat has {ours:?}, and veristat {theirs:?}"
        );
        Ok(times)
    }

    fn check(&self, cache: &str) -> Command {
        self.kcompat(&["check", "--boot", "--no-config", "object.o"], cache)
    }

    /// veristat needs a running kernel, and gets the quickest to be had: a guest of `kcompat run`.
    /// It only loads the programs, where `check` also attaches and predicts them.
    fn veristat(&self) -> Result<Command> {
        let veristat = newest::command("veristat", "veristat")?;
        let linked = Command::new(veristat.get_program())
            .arg("--list")
            .args(veristat.get_args())
            .capture(SHORT)?;
        let libraries = linked
            .lines()
            .filter_map(|line| line.split_once("=> ")?.1.split(' ').next());
        let mut command = self.kcompat(&["run", "--format=json"], "saved");
        command
            .args(libraries.flat_map(|library| ["--file", library]))
            .arg("--")
            .arg(veristat.get_program())
            .args(veristat.get_args())
            .args([
                "--quiet",
                "--output-format=csv",
                "--emit=prog,verdict,insns",
                "object.o",
            ]);
        Ok(command)
    }

    fn veristat_results(&self) -> Result<Loads> {
        let report: Value = serde_json::from_str(&self.veristat()?.capture(SHORT)?)?;
        let table = report["results"][0]["stdout"]
            .as_str()
            .context("veristat did not run")?;
        let load = |row: &str| match Vec::from_iter(row.split(','))[..] {
            [program, "success", count] => Ok((program.to_owned(), Some(count.parse()?))),
            [program, "failure", _] => Ok((program.to_owned(), None)),
            _ => anyhow::bail!("veristat printed {row}"),
        };
        table.lines().skip(1).map(load).collect()
    }

    fn kcompat(&self, arguments: &[&str], cache: &str) -> Command {
        let mut command = Command::new(self.kcompat);
        command
            .args(arguments)
            .args((self.packages.iter()).flat_map(|package| [Path::new("-k"), package]))
            .current_dir(self.scratch)
            .env("KCOMPAT_CACHE", self.scratch.join(cache));
        command
    }

    /// Returns the result of each program, which must come from the booted kernel.
    fn results(&self, cache: &str) -> Result<Loads> {
        let report = json(self.check(cache))?;
        let results = report["results"]
            .as_array()
            .context("there are no results")?;
        ensure!(
            !results.is_empty() && results.iter().all(|result| result["basis"] == "loaded"),
            "not every program was loaded: {report}"
        );
        let load = |result: &Value| {
            let program = result["program"].as_str().unwrap_or_default().to_owned();
            (program, result["load"]["verified_instructions"].as_u64())
        };
        Ok(results.iter().map(load).collect())
    }
}

/// Returns the eBPF object that a libbpf skeleton has put in `binary`.
fn embedded_object(binary: &[u8]) -> Option<&[u8]> {
    const EM_BPF: [u8; 2] = 247_u16.to_le_bytes();
    let is_header = |bytes: &[u8]| bytes.starts_with(b"\x7fELF") && bytes[18..20] == EM_BPF;
    let elf = &binary[binary.windows(64).position(is_header)?..];
    // The section headers, of 64 bytes each, come last.
    let table = u64::from_le_bytes(*elf[40..].first_chunk()?);
    let sections = u16::from_le_bytes(*elf[60..].first_chunk()?);
    elf.get(..usize::try_from(table).ok()? + 64 * usize::from(sections))
}
