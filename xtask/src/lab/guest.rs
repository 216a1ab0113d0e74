//! `Guest`, the builder that configures a virtual machine and runs scripts in it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::arch::Arch;
use super::image::Image;
use super::job::{Job, Outcome};
use super::machine::Settings;
use super::{device, reader, vendor};
use crate::debian::{self, KernelPackages};
use crate::workspace::guest_source;
use crate::{cache, files};

/// A kernel and the settings to boot it with. Each run is a fresh boot.
#[derive(Clone, Debug)]
pub struct Guest {
    kernel: KernelPackages,
    image: Image,
    settings: Settings,
    programs: Vec<PathBuf>,
    load_device: bool,
}

impl Guest {
    /// Creates a guest with Debian's kernel of a series, such as `6.12`, `newest` or `6.12-arm64`.
    /// The kernel is downloaded on first use.
    pub fn new(series: &str) -> Result<Self> {
        let (series, arch) = Arch::split(series);
        arch.require_packages()?;
        let kernel = debian::kernel_for(series, arch.name(), arch.name())?;
        Ok(Self {
            image: Image::prepare(&kernel, arch)?,
            kernel,
            settings: Settings::default(),
            programs: Vec::new(),
            load_device: true,
        })
    }

    /// Returns the kernel release, as `uname -r` prints it in the guest.
    pub fn release(&self) -> &str {
        &self.kernel.release
    }

    /// Returns the kernel's files, for a caller that boots them itself.
    pub fn image(&self) -> &Image {
        &self.image
    }

    /// Sets the time limit of a run, including its boot. The default is five minutes.
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.settings.time_limit = limit;
        self
    }

    /// Puts a program of the host on the guest's `PATH`, under its file name.
    pub fn program(mut self, path: impl Into<PathBuf>) -> Self {
        self.programs.push(path.into());
        self
    }

    /// Builds `kcompat` for the guest's architecture, and puts it on the guest's `PATH`.
    pub fn with_kcompat(self) -> Result<Self> {
        let kcompat = self.image.arch.build_kcompat()?;
        Ok(self.program(kcompat))
    }

    /// Leaves every RDMA module unloaded, until the script runs `load-test-device`.
    pub fn no_device(mut self) -> Self {
        self.load_device = false;
        self
    }

    /// Sets the number of CPUs. The default is two.
    pub fn cpus(mut self, count: u32) -> Self {
        self.settings.cpus = count;
        self
    }

    /// Gives the guest one CPU, and a clock that advances by a nanosecond for each instruction. What
    /// it times then does not depend on the host's load.
    pub fn count_instructions(mut self) -> Self {
        self.settings.counts_instructions = true;
        self.cpus(1)
    }

    /// Adds to the kernel's command line.
    pub fn kernel_arg(mut self, argument: impl Into<String>) -> Self {
        self.settings.kernel_args.push(argument.into());
        self
    }

    /// Returns a folder with `ib_core`, `ib_uverbs`, `ib_umad` and the test device, built as a vendor
    /// would build them: out of tree, without BTF, and with structs that are laid out differently.
    pub fn vendor_modules(&self) -> Result<PathBuf> {
        vendor::build(&self.kernel, self.image.arch)
    }

    /// Boots, and runs a bash script as root in the current folder.
    ///
    /// A script that fails still returns an [`Outcome`], with its status. It is an error if the
    /// guest panics, logs a bug or a warning, times out, or shuts down.
    pub fn run(&self, script: &str) -> Result<Outcome> {
        self.job(script)?.run(&self.settings)
    }

    /// Like [`run`](Self::run), but also forwards the script's output as it is written.
    pub fn stream(&self, script: &str) -> Result<Outcome> {
        self.job(script)?.echo().run(&self.settings)
    }

    /// Builds everything that a run needs, which the first run would otherwise do.
    pub fn prepare(&self) -> Result<()> {
        self.job("").map(drop)
    }

    /// Returns the kernel folder `debian-RELEASE` that `save-kernel` writes, with the stock RDMA
    /// modules loaded and without the test device. Only the first call boots a guest.
    pub fn kernel_folder(&self) -> Result<PathBuf> {
        let release = self.release();
        let key = cache::key(&[guest_source("bin/save-kernel")])?;
        cache::entry(&format!("kernels/{key}/debian-{release}"), |folder| {
            eprintln!("xtask: booting {release} to save its BTF and symbols");
            // The caller's settings must not leak into a folder that everyone shares.
            let job = Job::new(&self.image, r#"save-kernel "$OUT""#)?;
            let outcome = job
                .run(&Settings::default())
                .with_context(|| format!("cannot save the kernel {release}"))?;
            ensure!(outcome.status == 0, "save-kernel: {}", outcome.stderr);
            move_files(&outcome.out, folder)
        })
    }

    fn job(&self, script: &str) -> Result<Job<'_>> {
        let job = Job::new(&self.image, script)?;
        for program in reader::build(self.image.arch)?.iter().chain(&self.programs) {
            job.add_program(program)?;
        }
        let kernel_folder = self.kernel_folder()?;
        if self.kernel.headers.is_empty() {
            eprintln!(
                "xtask: warning: no test device, as Debian no longer has the headers of {}",
                self.release()
            );
        } else {
            job.add_device(
                &device::build(&self.kernel, self.image.arch, &kernel_folder)?,
                self.load_device,
            )?;
        }
        Ok(job)
    }
}

fn move_files(from: &Path, to: &Path) -> Result<()> {
    for file in files::list(from)? {
        files::rename(&file, &to.join(files::name(&file)?))?;
    }
    Ok(())
}
