//! One boot, and the folder through which the host and `guest/run-job` talk.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail};
use tempfile::TempDir;

use super::image::Image;
use super::qemu::Machine;
use super::{console, device, source};
use crate::process::{Running, tail};
use crate::{cache, files};

/// What a script did in a guest that stayed healthy.
#[derive(Debug)]
pub struct Outcome {
    /// The script's exit status; 128 and the signal's number if a signal ended it.
    pub status: i32,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    /// The kernel's console, from the level of warnings up.
    pub console: String,
    /// A folder with what the script wrote in `$OUT`. It goes away with this value.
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
        files::symlink(&source("run-job"), &job.path("run-job"))?;
        for program in files::list(&source("bin"))? {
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

    /// Passes the script's output on to ours as it comes.
    pub(super) fn echo(mut self) -> Self {
        self.echo = true;
        self
    }

    pub(super) fn run(self, machine: &Machine) -> Result<Outcome> {
        let qemu_status = self.boot(machine)?;
        let console = files::read_text(&self.path("console"))?;
        let stdout = files::read_text(&self.path("stdout"))?;
        let stderr = files::read_text(&self.path("stderr"))?;

        let verdict = console::check_health(&console).and_then(|()| match qemu_status {
            None => bail!("it did not finish in {:?}", machine.time_limit),
            Some(status) if status.success() => console::verdict(&console),
            Some(status) => {
                let log = files::read_text(&self.path("qemu.log"))?;
                bail!("QEMU ended with {status}\n{}", tail(&log))
            }
        });
        let status = verdict.map_err(|cause| {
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

    /// Runs QEMU to its end. `None` means that the time ran out.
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
