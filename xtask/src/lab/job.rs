//! One boot of a guest, and the folder that the host shares with `guest/run-job`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail};
use kcompat_vm::{BootError, Cause, Command, Error, Status, Stream};
use tempfile::TempDir;

use super::device;
use super::image::Image;
use super::machine::Settings;
use crate::process::tail;
use crate::workspace::guest_source;
use crate::{cache, files};

/// The modules that the guest needs to mount the host's files.
const SHARE_MODULES: [&str; 4] = ["virtio_pci", "9pnet_virtio", "9p", "overlay"];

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
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

impl<'a> Job<'a> {
    pub(super) fn new(image: &'a Image, script: &str) -> Result<Self> {
        let job = Self {
            image,
            folder: cache::scratch()?,
            echo: false,
            stdout: Vec::new(),
            stderr: Vec::new(),
        };
        files::create_dir(&job.path("out"))?;
        files::create_dir(&job.path("bin"))?;
        files::write(&job.path("script"), script)?;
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

    pub(super) fn run(mut self, settings: &Settings) -> Result<Outcome> {
        let deadline = Instant::now() + settings.time_limit;
        let mut guest = match settings
            .machine(self.image, self.folder.path())?
            .start(None)
        {
            Ok(guest) => guest,
            Err(BootError::Lost(lost)) => {
                return Err(self.failure(&describe(&lost.cause, settings), &lost.console));
            }
            Err(error) => return Err(error.into()),
        };
        let status = self.run_script(&mut guest, deadline);
        let console = guest.console();
        let status = (self.judge(status, console.first_splat(), settings))
            .map_err(|cause| self.failure(&format!("{cause:#}"), &console.tail()))?;
        Ok(Outcome {
            status,
            stdout: String::from_utf8_lossy(&self.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&self.stderr).into_owned(),
            console: console.text(),
            out: self.path("out"),
            _folder: self.folder,
        })
    }

    fn run_script(&mut self, guest: &mut kcompat_vm::Guest, deadline: Instant) -> Result<Status> {
        for module in self.image.modules(&SHARE_MODULES)? {
            guest.insert_module(&module)?;
        }
        guest.write_file("/bin/busybox", &self.image.busybox()?, 0o755)?;
        guest.write_file(
            "/mount-host",
            &files::read(&guest_source("mount-host"))?,
            0o755,
        )?;

        let limit = deadline.saturating_duration_since(Instant::now());
        let mut forwarded = Ok(());
        let status = guest.stream(&Command::new("/mount-host"), limit, |stream, bytes| {
            let (kept, ours): (_, &mut dyn Write) = match stream {
                Stream::Stdout => (&mut self.stdout, &mut io::stdout()),
                Stream::Stderr => (&mut self.stderr, &mut io::stderr()),
            };
            kept.extend_from_slice(bytes);
            if self.echo && forwarded.is_ok() {
                forwarded = ours.write_all(bytes).and_then(|()| ours.flush());
            }
        })?;
        forwarded.context("cannot pass on its output")?;
        Ok(status)
    }

    /// Returns the script's exit status, or why the run does not count.
    fn judge(
        &self,
        status: Result<Status>,
        splat: Option<&str>,
        settings: &Settings,
    ) -> Result<i32> {
        match (status, splat) {
            (Ok(status), Some(splat)) => {
                bail!("its kernel reported \"{splat}\" (the script: {status})")
            }
            (Err(_), Some(splat)) => bail!("its kernel reported \"{splat}\""),
            (Err(error), None) => match error.downcast_ref() {
                Some(Error::Lost(lost)) => bail!(describe(&lost.cause, settings)),
                _ => Err(error),
            },
            (Ok(Status::TimedOut), None) => {
                bail!(describe(&Cause::TimedOut(settings.time_limit), settings))
            }
            (Ok(status), None) if !self.path("started").exists() => {
                bail!("its set-up failed with {status}")
            }
            (Ok(Status::Exited(status)), None) => Ok(status),
            (Ok(Status::Signaled(signal)), None) => Ok(128 + signal),
        }
    }

    fn failure(&self, cause: &str, console: &str) -> anyhow::Error {
        let mut report = format!("the {} guest failed: {cause}", self.image.release);
        if !self.echo && !self.stderr.is_empty() {
            let stderr = String::from_utf8_lossy(&self.stderr);
            report += &format!("\nits standard error ends:\n{}", tail(&stderr));
        }
        anyhow!("{report}\nits console ends:\n{}", tail(console))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

fn describe(cause: &Cause, settings: &Settings) -> String {
    match cause {
        Cause::TimedOut(_) => format!("it did not finish in {:?}", settings.time_limit),
        Cause::ShutDown => "it stopped without an exit status".to_owned(),
        other => other.to_string(),
    }
}
