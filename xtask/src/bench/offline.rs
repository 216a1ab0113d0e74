//! Benchmarks `show`, `check` and `diff` against pahole, bpftool and dpkg.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::answers::{self, json};
use super::measure::{self, median, ratio, time};
use super::peers::{self, Release};
use crate::lab::Guest;
use crate::{cache, debian, files, programs, relocations};

const STRUCT: &str = "task_struct";
const SERIES: [&str; 3] = ["5.10", "6.1", "6.12"];
const OBJECTS: [&str; 4] = ["probe", "relocations", "branches", "features"];

struct Bench<'a> {
    kcompat: &'a Path,
    scratch: &'a Path,
    output: &'a mut dyn Write,
}

pub(super) fn run(kcompat: &Path, output: &mut dyn Write) -> Result<()> {
    let folders = SERIES
        .iter()
        .map(|series| Guest::new(series)?.kernel_folder())
        .collect::<Result<Vec<_>>>()?;
    let images: Vec<_> = folders
        .iter()
        .map(|folder| folder.join("vmlinux"))
        .collect();
    let scratch = cache::scratch()?;
    let mut bench = Bench {
        kcompat,
        scratch: scratch.path(),
        output,
    };
    writeln!(
        bench.output,
        "| Work | Installed and newest peer, ms | kcompat warm, ms | Times faster | Cold, ms | Times faster | Peak MiB, peer and kcompat |"
    )?;
    writeln!(bench.output, "|---|---|---|---|---|---|---|")?;
    bench.show("`show`, one kernel", &images[2..], 1)?;
    bench.show("`show`, 24 kernels", &images, 24)?;
    bench.check("`check`, 1 object on 1 kernel", &folders[2..], 1)?;
    bench.check("`check`, 24 objects on 3 kernels", &folders, 24)?;
    bench.diff([&images[1], &images[2]])?;
    bench.package(&images[2])?;
    bench.many_kernels(&images[0])
}

/// Returns `btf` with `index` in its last name. The string section comes last.
pub(super) fn made_distinct(mut btf: Vec<u8>, index: usize) -> Vec<u8> {
    let end = btf.len() - 1;
    btf[end - 4..end].copy_from_slice(format!("{index:04}").as_bytes());
    btf
}

/// Returns each release's pahole for each of `kernels`.
fn paholes(kernels: &[PathBuf]) -> Result<[Vec<Command>; 2]> {
    peers::of_both(|peer| {
        kernels
            .iter()
            .map(|vmlinux| peer.pahole(STRUCT, vmlinux))
            .collect()
    })
}

impl Bench<'_> {
    fn kcompat(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = Command::new(self.kcompat);
        command
            .args(arguments)
            .env("KCOMPAT_CACHE", self.scratch.join("cache"));
        command
    }

    /// Times both peers, kcompat with a cold cache and kcompat with a warm cache in turn, and writes
    /// a table row with the ratios to the faster peer. The first round is a warm-up and is discarded.
    fn time_against_peers(
        &mut self,
        work: &str,
        rounds: usize,
        mut peers: [Vec<Command>; 2],
        ours: Command,
    ) -> Result<()> {
        let (mut times, mut ours) = ([const { Vec::new() }; 4], [ours]);
        for _ in 0..=rounds {
            for (times, peer) in times.iter_mut().zip(&mut peers) {
                files::remove_dir(&self.scratch.join("unpacked"))?;
                times.push(time(peer)?);
            }
            files::remove_dir(&self.scratch.join("cache"))?;
            times[2].push(time(&mut ours)?);
            times[3].push(time(&mut ours)?);
        }
        let [installed, newest, cold, warm] = times.each_ref().map(|all| &all[1..]);
        let faster = usize::from(median(newest) < median(installed));
        let memory = [
            measure::peak_memory(&peers[faster][0])?,
            measure::peak_memory(&ours[0])?,
        ];
        let [warm_ratio, cold_ratio] =
            [warm, cold].map(|ours| ratio([installed, newest][faster], ours));
        let [installed, newest, cold, warm] = [installed, newest, cold, warm].map(median);
        Ok(writeln!(
            self.output,
            "| {work} | {installed:.0}, {newest:.0} | {warm:.1} | {warm_ratio} | {cold:.1} | {cold_ratio} | {:.0}, {:.0} |",
            memory[0], memory[1]
        )?)
    }

    /// Returns a folder of `count` kernels whose contents all differ.
    fn distinct_kernels(&self, images: &[PathBuf], count: usize) -> Result<PathBuf> {
        let folder = self.scratch.join(format!("{count}-kernels"));
        files::create_dir(&folder)?;
        for (index, image) in images.iter().cycle().take(count).enumerate() {
            let bytes = made_distinct(files::read(image)?, index);
            files::write(&folder.join(format!("kernel{index:04}.btf")), bytes)?;
        }
        Ok(folder)
    }

    fn show_command(&self, kernels: &Path) -> Command {
        self.kcompat([
            OsStr::new("show"),
            STRUCT.as_ref(),
            "-k".as_ref(),
            kernels.as_ref(),
        ])
    }

    fn show(&mut self, work: &str, images: &[PathBuf], count: usize) -> Result<()> {
        let folder = self.distinct_kernels(images, count)?;
        let (all, page) = (files::list(&folder)?, json(self.show_command(&folder))?);
        for index in 0..count {
            let source = page["kernels"][index]["source"].as_str();
            let vmlinux = Path::new(source.context("a kernel is missing")?);
            peers::of_both(|peer| answers::ensure_same_layout(&page, index, vmlinux, peer))?;
        }
        self.time_against_peers(
            work,
            if count == 1 { 21 } else { 7 },
            paholes(&all)?,
            self.show_command(&folder),
        )
    }

    fn check(&mut self, work: &str, kernels: &[PathBuf], count: usize) -> Result<()> {
        let (built, mut ours, mut peers) = (
            programs::objects("bpfel")?,
            self.kcompat(["check"]),
            [const { Vec::new() }; 2],
        );
        for (index, name) in OBJECTS.iter().cycle().take(count).enumerate() {
            let object = self.scratch.join(format!("{name}-{index}.o"));
            files::copy(&built.join(format!("{name}.o")), &object)?;
            for kernel in kernels {
                for (commands, peer) in peers.iter_mut().zip(Release::BOTH) {
                    commands.push(relocations::relocating(
                        peer.bpftool()?,
                        &kernel.join("vmlinux"),
                        &object,
                    ));
                }
            }
            ours.arg(object);
        }
        for kernel in kernels {
            let (vmlinux, object) = (kernel.join("vmlinux"), built.join("relocations.o"));
            let report = json(self.kcompat([
                OsStr::new("check"),
                "--relocations".as_ref(),
                object.as_ref(),
                "-k".as_ref(),
                vmlinux.as_ref(),
            ]))?;
            peers::of_both(|peer| {
                relocations::compare_with(
                    relocations::relocating(peer.bpftool()?, &vmlinux, &object),
                    &report,
                )
            })?;
            ours.arg("-k").arg(kernel);
        }
        self.time_against_peers(work, if count == 1 { 21 } else { 7 }, peers, ours)
    }

    fn diff(&mut self, images: [&Path; 2]) -> Result<()> {
        const SCRIPT: &str = r#"cd "$0"; old=$1 new=$2; shift 2
            "$@" btf dump file "$old" format c >old.h && "$@" btf dump file "$new" format c >new.h && diff old.h new.h"#;
        let ours = || self.kcompat([Path::new("diff"), images[0], images[1]]);
        let peers = peers::of_both(|peer| {
            let (bpftool, mut script) = (peer.bpftool()?, vec![Command::new("sh")]);
            script[0]
                .args(["-c", SCRIPT])
                .arg(self.scratch)
                .args(images);
            script[0]
                .arg(bpftool.get_program())
                .args(bpftool.get_args());
            time(&mut script)?;
            let [old, new] =
                ["old.h", "new.h"].map(|name| files::read_text(&self.scratch.join(name)));
            answers::ensure_same_changes(&json(ours())?, [&old?, &new?])?;
            Ok(script)
        })?;
        self.time_against_peers("`diff`, 6.1 and 6.12", 5, peers, ours())
    }

    fn package(&mut self, vmlinux: &Path) -> Result<()> {
        let packages = debian::kernel(SERIES[2])?.files;
        let unpack = |peer: Release, package: &PathBuf| {
            let mut dpkg = peer.command("dpkg", "dpkg-deb")?;
            dpkg.arg("-x")
                .args([package, &self.scratch.join("unpacked")]);
            Ok(dpkg)
        };
        let ours = || {
            let mut command = self.kcompat(["show", STRUCT]);
            command.args(
                packages
                    .iter()
                    .flat_map(|package| [Path::new("-k"), package]),
            );
            command
        };
        answers::ensure_same_layout(&json(ours())?, 0, vmlinux, Release::Installed)?;
        let peers = peers::of_both(|peer| {
            packages
                .iter()
                .map(|package| unpack(peer, package))
                .collect()
        })?;
        self.time_against_peers("`show` from 6.12's `.deb`", 3, peers, ours())
    }

    /// Each peer's loop takes over a minute, and so runs once.
    fn many_kernels(&mut self, image: &Path) -> Result<()> {
        const COUNT: usize = 1000;
        let folder = self.distinct_kernels(&[image.to_owned()], COUNT)?;
        let kernels = files::list(&folder)?;
        let mut ours = [measure::wrapped(
            &["prlimit", "--nofile=1024"],
            &self.show_command(&folder),
        )];
        let cold = time(&mut ours)?;
        let page = json(self.show_command(&folder))?;
        for index in (0..COUNT).step_by(111) {
            peers::of_both(|peer| {
                answers::ensure_same_layout(&page, index, &kernels[index], peer)
            })?;
        }
        let [installed, newest] = paholes(&kernels)?.map(|mut peer| time(&mut peer));
        let (installed, newest) = (installed?, newest?);
        let warm = (0..7)
            .map(|_| time(&mut ours))
            .collect::<Result<Vec<_>>>()?;
        let faster = installed.min(newest);
        Ok(writeln!(
            self.output,
            "| `show`, 1,000 kernels | {installed:.0}, {newest:.0} | {:.0} | {} | {cold:.0} | {:.1} | {:.0} of heap |\n",
            median(&warm),
            ratio(&[faster; 7], &warm),
            faster / cold,
            measure::peak_heap(&mut ours[0])?
        )?)
    }
}
