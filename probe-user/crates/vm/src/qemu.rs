//! Finds QEMU's binary for an architecture, and asks it for its version.

use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{env, fmt, thread};

const VERSION_TIME_LIMIT: Duration = Duration::from_secs(30);

/// A guest's architecture. It need not be the host's.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Arch {
    /// x86-64.
    Amd64,
    /// Little-endian AArch64.
    Arm64,
}

impl Arch {
    /// Returns the name of QEMU's binary for guests of this architecture.
    pub fn qemu_program(self) -> &'static str {
        match self {
            Self::Amd64 => "qemu-system-x86_64",
            Self::Arm64 => "qemu-system-aarch64",
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        })
    }
}

/// An installed QEMU system emulator, of version 6.2 or later.
#[derive(Clone, Debug)]
pub struct Qemu {
    arch: Arch,
    program: PathBuf,
    version: Arc<OnceLock<Version>>,
}

impl Qemu {
    /// Looks on `PATH` for the emulator of `arch`, without running it.
    pub fn find(arch: Arch) -> Option<Self> {
        env::split_paths(&env::var_os("PATH")?)
            .filter(|folder| folder.is_absolute())
            .map(|folder| folder.join(arch.qemu_program()))
            .find(|program| program.is_file())
            .map(|program| Self::at(arch, program))
    }

    /// Uses `program` as the emulator of `arch`.
    pub fn at(arch: Arch, program: impl Into<PathBuf>) -> Self {
        Self {
            arch,
            program: program.into(),
            version: Arc::default(),
        }
    }

    /// Returns the architecture of its guests.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// Returns the path of its binary.
    pub fn program(&self) -> &Path {
        &self.program
    }

    /// Returns its version. Only the first call among its clones runs it.
    pub(crate) fn version(&self) -> io::Result<&Version> {
        if let Some(version) = self.version.get() {
            return Ok(version);
        }
        let version = Version::parse(&self.print_version()?)
            .ok_or_else(|| io::Error::other("it does not print a QEMU version"))?;
        Ok(self.version.get_or_init(|| version))
    }

    fn print_version(&self) -> io::Result<String> {
        // A file, because a wrapper script's child could hold a pipe open past the time limit.
        let mut stdout = tempfile::tempfile()?;
        let mut child = Command::new(&self.program)
            .arg("--version")
            .stdin(Stdio::null())
            .stdout(stdout.try_clone()?)
            .stderr(Stdio::null())
            .spawn()?;
        let start = Instant::now();
        while child.try_wait()?.is_none() {
            if start.elapsed() > VERSION_TIME_LIMIT {
                child.kill()?;
                child.wait()?;
                return Err(io::ErrorKind::TimedOut.into());
            }
            thread::sleep(Duration::from_millis(2));
        }
        stdout.rewind()?;
        io::read_to_string(stdout.take(4096))
    }
}

/// What `--version` says.
#[derive(Debug)]
pub(crate) struct Version {
    /// The major, minor and micro numbers.
    pub release: (u32, u32, u32),
    /// The whole line, which also names the distribution's build.
    pub line: String,
}

impl Version {
    fn parse(text: &str) -> Option<Self> {
        let line = text.lines().next()?;
        let (_, rest) = line.split_once("emulator version ")?;
        let mut numbers = rest.split(|c: char| !c.is_ascii_digit());
        let mut next = || numbers.next()?.parse().ok();
        Some(Self {
            release: (next()?, next()?, next()?),
            line: line.to_owned(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_release_is_read_from_the_first_line() {
        let release = |text| Version::parse(text).map(|version| version.release);
        let debian = "QEMU emulator version 7.2.19 (Debian 1:7.2+dfsg-7)\nCopyright (c) 2003-2022";
        assert_eq!(release(debian), Some((7, 2, 19)));
        assert_eq!(
            release("QEMU emulator version 10.0.0(qemu-10)"),
            Some((10, 0, 0))
        );
        assert_eq!(release("true (GNU coreutils) 9.1"), None);
        assert_eq!(release(""), None);
    }
}
