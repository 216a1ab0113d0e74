//! One boot of a guest, and the folder that the host shares with `guest/run-job`.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail};
use tempfile::TempDir;

use super::image::Image;
use super::qemu::Machine;
use super::{console, device};
use crate::process::{Running, tail};
use crate::workspace::guest_source;
use crate::{cache, files};

/// The result of a script, in a guest whose kernel logged no failure.
#[derive(Debug)]
pub struct Outcome {
    /// The script's exit status, or 128 plus the number of the signal that killed it.
    pub status: i32,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    /// The kernel's console log: warnings and worse.
    pub console: String,
    /// The folder with the files that the script wrote to `$OUT`. It is removed on drop.
    pub out: PathBuf,
    _folder: TempDir,
}

pub(super) struct Job<'a> {
    image: &'a Image,
    folder: TempDir,
    echo: bool,
}

impl<'a> Job<'a> {
    pub(super) fn new(image: &'a Image, script: &str) -> Result<Self> {
        let job = Self {
            image,
            folder: cache::scratch()?,
            echo: false,
        };
        files::create_dir(&job.path("out"))?;
        files::create_dir(&job.path("bin"))?;
        files::write(&job.path("script"), script)?;
        for name in ["stdout", "stderr", "console"] {
            files::write(&job.path(name), "")?;
        }
        // The guest sees the host's files at the host's paths, so links are enough.
        files::symlink(&env::current_dir()?, &job.path("cwd"))?;
        files::symlink(&image.root, &job.path("kernel"))?;
        files::symlink(&guest_source("run-job"), &job.path("run-job"))?;
        for program in files::list(&guest_source("bin"))? {
            job.add_program(&program)?;
        }
        Ok(job)
    }

    pub(super) fn add_program(&self, program: &Path) -> Result<()> {
        let target = fs::canonicalize(program)
            .with_context(|| format!("cannot put {} on the guest's PATH", program.display()))?;
        files::symlink(&target, &self.path("bin").join(files::name(program)?))
    }

    pub(super) fn add_device(&self, module: &Path, load: bool) -> Result<()> {
        if load {
            files::write(&self.path("load-device"), "")?;
        }
        files::symlink(module, &self.path(device::MODULE))
    }

    /// Forwards the script's stdout and stderr as they are written.
    pub(super) fn echo(mut self) -> Self {
        self.echo = true;
        self
    }

    pub(super) fn run(self, machine: &Machine) -> Result<Outcome> {
        let qemu_status = self.boot(machine)?;
        let console = files::read_text(&self.path("console"))?;
        let stdout = files::read_text(&self.path("stdout"))?;
        let stderr = files::read_text(&self.path("stderr"))?;

        let exit_status = console::check_health(&console).and_then(|()| match qemu_status {
            None => bail!("it did not finish in {:?}", machine.time_limit),
            Some(status) if status.success() => console::exit_status(&console),
            Some(status) => {
                let log = files::read_text(&self.path("qemu.log"))?;
                bail!("QEMU ended with {status}\n{}", tail(&log))
            }
        });
        let status = exit_status.map_err(|cause| {
            let mut report = format!("the {} guest failed: {cause}", self.image.release);
            if !self.echo && !stderr.is_empty() {
                report += &format!("\nits standard error ends:\n{}", tail(&stderr));
            }
            anyhow!("{report}\nits console ends:\n{}", tail(&console))
        })?;
        Ok(Outcome {
            status,
            stdout,
            stderr,
            console,
            out: self.path("out"),
            _folder: self.folder,
        })
    }

    /// Runs QEMU until it exits. Returns `None` on a timeout.
    fn boot(&self, machine: &Machine) -> Result<Option<ExitStatus>> {
        let log = File::create(self.path("qemu.log"))?;
        let mut qemu = machine.command(self.image, self.folder.path(), &self.path("console"))?;
        qemu.stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);

        let mut stdout = File::open(self.path("stdout"))?;
        let mut stderr = File::open(self.path("stderr"))?;
        Running::spawn(&mut qemu)?.wait(machine.time_limit, || {
            if self.echo {
                forward(&mut stdout, io::stdout())?;
                forward(&mut stderr, io::stderr())?;
            }
            Ok(())
        })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

/// Copies what the guest has added to a file since the last call.
fn forward(from: &mut File, mut to: impl Write) -> Result<()> {
    io::copy(from, &mut to)
        .and_then(|_| to.flush())
        .context("cannot pass on the guest's output")
}
