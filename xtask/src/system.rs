//! Installs and finds the Debian packages and programs that the tasks need.

use std::env;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::cache;
use crate::process::{LONG, Run, SHORT};

/// Makes sure that these Debian packages are installed.
///
/// Installs the missing ones as root, or through `sudo` if it asks for no password. Otherwise the
/// error holds the one command that installs them all.
pub fn require(packages: &[&str]) -> Result<()> {
    if missing(packages)?.is_empty() {
        return Ok(());
    }
    let _lock = cache::lock("system-packages")?;
    let missing = missing(packages)?;
    if missing.is_empty() {
        return Ok(());
    }

    let names = missing.join(" ");
    let advice = format!(
        "some packages are missing; install them with:\n\n    \
         sudo sh -c 'apt-get update && apt-get install --no-install-recommends {names}'\n"
    );
    if !is_root()
        && Command::new("sudo")
            .args(["-n", "true"])
            .capture(SHORT)
            .is_err()
    {
        bail!(advice);
    }
    eprintln!("xtask: installing {names}");
    // An unrelated apt source can fail the update, so only a failed install is an error.
    if let Err(error) = apt_get().arg("update").capture(SHORT) {
        eprintln!("xtask: warning: {error}");
    }
    apt_get()
        .args(["install", "--yes", "--no-install-recommends"])
        .args(&missing)
        .capture(LONG)
        .context(advice)?;
    Ok(())
}

/// Installs Rust's standard library for `target`, unless it is there.
pub(crate) fn require_rust_target(target: &str) -> Result<()> {
    let _lock = cache::lock("rustup")?;
    let libraries = Command::new("rustc")
        .args(["--print", "target-libdir", "--target", target])
        .capture(SHORT)?;
    if !Path::new(libraries.trim_end()).is_dir() {
        eprintln!("xtask: installing Rust's target {target}");
        Command::new("rustup")
            .args(["target", "add", target])
            .capture(SHORT)?;
    }
    Ok(())
}

/// Finds a program on `PATH`, or in the `sbin` folders that Debian omits from a user's `PATH`.
pub fn program(name: &str) -> Result<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .chain(["/usr/sbin".into(), "/sbin".into()])
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
        .with_context(|| format!("cannot find {name}; install it, or add its folder to PATH"))
}

fn missing<'a>(packages: &[&'a str]) -> Result<Vec<&'a str>> {
    let known = Command::new("dpkg-query")
        .args(["--show", "--showformat=${db:Status-Status} ${Package}\n"])
        .capture(SHORT)
        .context("this needs Debian or a system derived from it; a container will do")?;
    let installed: Vec<_> = known
        .lines()
        .filter_map(|line| line.strip_prefix("installed "))
        .collect();
    let mut missing = packages.to_vec();
    missing.retain(|package| !installed.contains(package));
    missing.sort_unstable();
    missing.dedup();
    Ok(missing)
}

fn is_root() -> bool {
    std::fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0)
}

fn apt_get() -> Command {
    let mut command = Command::new(if is_root() { "env" } else { "sudo" });
    if !is_root() {
        command.args(["-n", "env"]);
    }
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet"]);
    command.args(["-o", "DPkg::Lock::Timeout=300"]);
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_lists_each_absent_package_once() {
        let missing = missing(&["kcompat-absent", "dpkg", "kcompat-absent"]).unwrap();
        assert_eq!(missing, ["kcompat-absent"]);
    }
}
