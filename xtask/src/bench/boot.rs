//! Benchmarks `check` on a kernel that boots: afresh, from a saved guest, and from remembered answers.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::measure::{median, ratio, time};
use crate::{cache, debian, files, system};

const SERIES: &str = "6.12";
/// Tools of Debian's libbpf-tools, with tracepoints, kprobes and BTF tracepoints.
const TOOLS: [&str; 3] = ["opensnoop", "tcpconnect", "runqlat"];
const ROUNDS: usize = 5;
/// The folder of saved guests in kcompat's cache.
const SNAPSHOTS: &str = "guests";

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
        "| `check` on {SERIES} | Booted afresh, ms | Changed object, ms | Times faster | Unchanged object, ms |"
    )?;
    writeln!(output, "|---|---|---|---|---|")?;
    for tool in TOOLS {
        let binary = files::read(&tools.join(tool))?;
        let object = embedded_object(&binary).with_context(|| format!("{tool} has no object"))?;
        let [afresh, changed, unchanged] = bench.measure(object)?;
        writeln!(
            output,
            "| {tool} | {:.0} | {:.0} | {} | {:.0} |",
            median(&afresh),
            median(&changed),
            ratio(&afresh, &changed),
            median(&unchanged)
        )?;
    }
    Ok(writeln!(output)?)
}

impl Bench<'_> {
    /// Returns the times afresh, with a changed object, and with an unchanged one. The kernel's
    /// package is unpacked in the cache for all three.
    fn measure(&self, object: &[u8]) -> Result<[Vec<f64>; 3]> {
        // A file in the folder's place keeps a guest from being saved, which would add to the time.
        files::create_dir(&self.scratch.join("afresh"))?;
        files::write(&self.scratch.join("afresh").join(SNAPSHOTS), "")?;
        let mut times = [const { Vec::new() }; 3];
        for round in 0..=ROUNDS {
            // Loaders ignore what follows the ELF file's last table.
            let changed = [object, &round.to_le_bytes()].concat();
            files::write(&self.scratch.join("object.o"), changed)?;
            for (times, cache) in times.iter_mut().zip(["afresh", "saved", "saved"]) {
                let elapsed = time(&mut [self.check(cache)])?;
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
        Ok(times)
    }

    fn check(&self, cache: &str) -> Command {
        let mut command = Command::new(self.kcompat);
        command
            .args(["check", "--boot", "--no-config", "object.o"])
            .args((self.packages.iter()).flat_map(|package| [Path::new("-k"), package]))
            .current_dir(self.scratch)
            .env("KCOMPAT_CACHE", self.scratch.join(cache));
        command
    }

    /// Returns each program's verdict, which must come from the booted kernel.
    fn results(&self, cache: &str) -> Result<Vec<Value>> {
        let output = self.check(cache).arg("--format=json").output()?;
        let report: Value = serde_json::from_slice(&output.stdout)?;
        let results = report["results"]
            .as_array()
            .context("there are no results")?;
        ensure!(
            !results.is_empty() && results.iter().all(|result| result["basis"] == "loaded"),
            "not every program was loaded: {report}"
        );
        Ok(results
            .iter()
            .map(|result| result["verdict"].clone())
            .collect())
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
