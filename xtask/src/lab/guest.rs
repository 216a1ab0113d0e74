//! What to boot, and how.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::arch::Arch;
use super::image::Image;
use super::job::{Job, Outcome};
use super::qemu::Machine;
use super::{device, reader, source};
use crate::debian::{self, KernelPackages};
use crate::{cache, files};

/// A kernel and the settings to boot it with. Each run is a fresh boot.
#[derive(Clone, Debug)]
pub struct Guest {
    kernel: KernelPackages,
    image: Image,
    machine: Machine,
    programs: Vec<PathBuf>,
    load_device: bool,
}

impl Guest {
    /// Debian's kernel of a series such as `6.12`, `newest` or `6.12-arm64`, downloaded on first use.
    pub fn new(series: &str) -> Result<Self> {
        let (series, arch) = Arch::split(series);
        arch.require_packages()?;
        let kernel = debian::kernel_for(series, arch.name(), arch.name())?;
        Ok(Self {
            image: Image::prepare(&kernel, arch)?,
            kernel,
            machine: Machine::default(),
            programs: Vec::new(),
            load_device: true,
        })
    }

    /// What `uname -r` prints in the guest.
    pub fn release(&self) -> &str {
        &self.kernel.release
    }

    /// How long a run may take, its boot included. The default is five minutes.
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.machine.time_limit = limit;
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

    /// How many processors the guest has. The default is two.
    pub fn cpus(mut self, count: u32) -> Self {
        self.machine.cpus = count;
        self
    }

    /// Adds to the kernel's command line.
    pub fn kernel_arg(mut self, argument: impl Into<String>) -> Self {
        self.machine.kernel_args.push(argument.into());
        self
    }

    /// Boots, and runs a bash script as root in the current folder.
    ///
    /// A script that fails is an [`Outcome`] with its status. A guest that panics, logs a bug or
    /// a warning, runs out of time or does not give exactly one verdict is an error.
    pub fn run(&self, script: &str) -> Result<Outcome> {
        self.job(script)?.run(&self.machine)
    }

    /// As [`run`](Self::run), and passes the script's output on to ours as it comes.
    pub fn stream(&self, script: &str) -> Result<Outcome> {
        self.job(script)?.echo().run(&self.machine)
    }

    /// Builds all that a run needs, which the first run otherwise does.
    pub fn prepare(&self) -> Result<()> {
        self.job("").map(drop)
    }

    /// The folder `debian-RELEASE` that `save-kernel` makes of this kernel, with the stock RDMA
    /// modules loaded and without the test device. Only the first call boots.
    pub fn kernel_folder(&self) -> Result<PathBuf> {
        let release = self.release();
        let key = cache::key(&[source("bin/save-kernel")])?;
        cache::entry(&format!("kernels/{key}/debian-{release}"), |folder| {
            eprintln!("xtask: booting {release} to save its BTF and symbols");
            // The caller's settings must not leak into a folder that everyone shares.
            let job = Job::new(&self.image, r#"save-kernel "$OUT""#)?;
            let outcome = job
                .run(&Machine::default())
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
