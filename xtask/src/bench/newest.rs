//! Runs programs of Debian's newest suite on this machine, with that suite's own libraries.

use std::process::Command;

use anyhow::{Context, Result};

use crate::debian;

const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";

/// Returns a command that runs `program` of `package`, which is downloaded on first use.
///
/// The command is the suite's dynamic linker, so no wrapper adds to the time that it takes.
pub(super) fn command(package: &str, program: &str) -> Result<Command> {
    let root = debian::newest_system(package)?;
    let path = ["usr/bin", "usr/sbin"]
        .map(|folder| root.join(folder).join(program))
        .into_iter()
        .find(|path| path.is_file())
        .with_context(|| format!("Debian's newest {package} has no {program}"))?;
    let libraries = root.join(LIBRARIES);
    let mut command = Command::new(libraries.join("ld-linux-x86-64.so.2"));
    command.arg("--library-path").args([libraries, path]);
    Ok(command)
}
