//! The tools that kcompat is timed against, each as this machine's and as Debian's newest.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::newest;
use crate::system;

#[derive(Clone, Copy)]
pub(super) enum Release {
    Installed,
    Newest,
}

impl Release {
    pub const BOTH: [Self; 2] = [Self::Installed, Self::Newest];

    /// Returns a command that runs `program` of `package`.
    pub fn command(self, package: &str, program: &str) -> Result<Command> {
        match self {
            Self::Installed => Ok(Command::new(system::program(program)?)),
            Self::Newest => newest::command(package, program),
        }
    }

    pub fn pahole(self, name: &str, vmlinux: &Path) -> Result<Command> {
        let mut command = self.command("pahole", "pahole")?;
        command.args(["-F", "btf", "-C", name]).arg(vmlinux);
        Ok(command)
    }

    pub fn bpftool(self) -> Result<Command> {
        self.command("bpftool", "bpftool")
    }
}

/// Returns what `make` gives for each release.
pub(super) fn of_both<T>(make: impl Fn(Release) -> Result<T>) -> Result<[T; 2]> {
    let [installed, newest] = Release::BOTH.map(make);
    Ok([installed?, newest?])
}
