//! Benchmarks `show`, `check` and `diff` against pahole, bpftool and dpkg.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::answers::{self, json, pahole};
use super::measure::{self, median, ratio, time};
use crate::lab::Guest;
use crate::{cache, debian, files, programs, relocations, system};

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
        "| Work | Peer, ms | kcompat warm, ms | Times faster | Cold, ms | Times faster | Peak MiB, peer and kcompat |"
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

impl Bench<'_> {
    fn kcompat(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = Command::new(self.kcompat);
        command
            .args(arguments)
            .env("KCOMPAT_CACHE", self.scratch.join("cache"));
        command
    }

    /// Times the peer, kcompat with a cold cache and kcompat with a warm cache in turn, and writes
    /// a table row. The first round is a warm-up and is discarded.
    fn time_against_peer(
        &mut self,
        work: &str,
        rounds: usize,
        mut peer: Vec<Command>,
        ours: Command,
    ) -> Result<()> {
        let (mut times, mut ours) = ([const { Vec::new() }; 3], [ours]);
        for _ in 0..=rounds {
            for folder in ["cache", "unpacked"] {
                files::remove_dir(&self.scratch.join(folder))?;
            }
            times[0].push(time(&mut peer)?);
            times[1].push(time(&mut ours)?);
            times[2].push(time(&mut ours)?);
        }
        let [theirs, cold, warm] = times.each_ref().map(|all| &all[1..]);
        let memory = [
            measure::peak_memory(&peer[0])?,
            measure::peak_memory(&ours[0])?,
        ];
        let (warm_ratio, cold_ratio) = (ratio(theirs, warm), ratio(theirs, cold));
        let [theirs, cold, warm] = [theirs, cold, warm].map(median);
        Ok(writeln!(
            self.output,
            "| {work} | {theirs:.0} | {warm:.1} | {warm_ratio} | {cold:.1} | {cold_ratio} | {:.0}, {:.0} |",
            memory[0], memory[1]
        )?)
    }

    /// Returns a folder of `count` kernels whose contents all differ.
    fn distinct_kernels(&self, images: &[PathBuf], count: usize) -> Result<PathBuf> {
        let folder = self.scratch.join(format!("{count}-kernels"));
        files::create_dir(&folder)?;
        for (index, image) in images.iter().cycle().take(count).enumerate() {
            let mut bytes = files::read(image)?;
            // The string section comes last, so this changes only one name.
            let end = bytes.len() - 1;
            bytes[end - 4..end].copy_from_slice(format!("{index:04}").as_bytes());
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
            answers::ensure_same_layout(
                &page,
                index,
                Path::new(
                    page["kernels"][index]["source"]
                        .as_str()
                        .context("a kernel is missing")?,
                ),
            )?;
        }
        let peer = all.iter().map(|vmlinux| pahole(STRUCT, vmlinux)).collect();
        self.time_against_peer(
            work,
            if count == 1 { 21 } else { 7 },
            peer,
            self.show_command(&folder),
        )
    }

    fn check(&mut self, work: &str, kernels: &[PathBuf], count: usize) -> Result<()> {
        let (built, mut ours, mut peer) = (
            programs::objects("bpfel")?,
            self.kcompat(["check"]),
            Vec::new(),
        );
        for (index, name) in OBJECTS.iter().cycle().take(count).enumerate() {
            let object = self.scratch.join(format!("{name}-{index}.o"));
            files::copy(&built.join(format!("{name}.o")), &object)?;
            for kernel in kernels {
                peer.push(relocations::bpftool(&kernel.join("vmlinux"), &object)?);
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
            relocations::compare(&vmlinux, &object, &report)?;
            ours.arg("-k").arg(kernel);
        }
        self.time_against_peer(work, if count == 1 { 21 } else { 7 }, peer, ours)
    }

    fn diff(&mut self, images: [&Path; 2]) -> Result<()> {
        const SCRIPT: &str = r#"cd "$0"; "$1" btf dump file "$2" format c >old.h && "$1" btf dump file "$3" format c >new.h && diff old.h new.h"#;
        let mut peer = vec![Command::new("sh")];
        peer[0]
            .args(["-c", SCRIPT])
            .arg(self.scratch)
            .arg(system::program("bpftool")?)
            .args(images);
        let ours = || self.kcompat([Path::new("diff"), images[0], images[1]]);
        time(&mut peer)?;
        let [old, new] = ["old.h", "new.h"].map(|name| files::read_text(&self.scratch.join(name)));
        answers::ensure_same_changes(&json(ours())?, [&old?, &new?])?;
        self.time_against_peer("`diff`, 6.1 and 6.12", 5, peer, ours())
    }

    fn package(&mut self, vmlinux: &Path) -> Result<()> {
        let packages = debian::kernel(SERIES[2])?.files;
        let unpack = |package: &PathBuf| {
            let mut dpkg = Command::new("dpkg-deb");
            dpkg.arg("-x")
                .args([package, &self.scratch.join("unpacked")]);
            dpkg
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
        answers::ensure_same_layout(&json(ours())?, 0, vmlinux)?;
        self.time_against_peer(
            "`show` from 6.12's `.deb`",
            3,
            packages.iter().map(unpack).collect(),
            ours(),
        )
    }

    fn many_kernels(&mut self, image: &Path) -> Result<()> {
        let mut commands = Vec::new();
        for count in [100, 1000] {
            let folder = self.distinct_kernels(&[image.to_owned()], count)?;
            answers::ensure_same_layout(&json(self.show_command(&folder))?, count - 1, image)?;
            commands.push([measure::wrapped(
                &["prlimit", "--nofile=1024"],
                &self.show_command(&folder),
            )]);
        }
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..5 {
            for (times, command) in times.iter_mut().zip(&mut commands) {
                times.push(time(command)?);
            }
        }
        let heap = measure::peak_heap(&mut commands[1][0])?;
        let (few, many) = (median(&times[0]), median(&times[1]));
        Ok(writeln!(
            self.output,
            "\n`show` takes {few:.0} ms on 100 kernels and {many:.0} ms on 1,000, which is {} times as long, with {heap:.0} MiB of heap and at most 1,024 open files.\n",
            ratio(&times[1], &times[0])
        )?)
    }
}
