//! Runs apt with private sources, lists and status, leaving the system's untouched.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::index::Index;
use super::suites::SUITES;
use crate::process::{LONG, Run, SHORT};
use crate::{cache, files, system};

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// The signed package lists of some suites, for one architecture.
pub(super) struct Apt {
    state: TempDir,
}

impl Apt {
    /// Downloads the lists and checks their signatures.
    pub(super) fn open(suites: &[&str], arch: &str) -> Result<Self> {
        system::require(&["debian-archive-keyring"])?;
        let mirror = mirror()?;
        let state = cache::scratch()?;
        let folder = state.path();
        for name in ["lists/partial", "archives/partial", "empty"] {
            files::create_dir(&folder.join(name))?;
        }
        let sources: Vec<_> = suites
            .iter()
            .map(|suite| {
                let archive = match suite.ends_with("-security") {
                    true => &format!("{}-security", mirror.trim_end_matches('/')),
                    false => &mirror,
                };
                format!("deb [signed-by={KEYRING} target=Packages] {archive} {suite} main\n")
            })
            .collect();
        files::write(&folder.join("sources.list"), sources.concat())?;
        files::write(&folder.join("status"), "")?;
        files::write(&folder.join("apt.conf"), settings(folder, arch))?;

        let apt = Self { state };
        let update = apt.command("apt-get").arg("update").capture(SHORT);
        update.with_context(|| {
            format!(
                "cannot get the package list of {}; check the network, or set DEBIAN_MIRROR",
                suites.join(" and ")
            )
        })?;
        Ok(apt)
    }

    pub(super) fn index(&self) -> Result<Index> {
        let stanzas = self.command("apt-cache").arg("dumpavail").capture(SHORT)?;
        Ok(Index::parse(&stanzas))
    }

    /// Copies the lists of the only suite into `dists`, its folder in a mirror.
    pub(super) fn save_lists(&self, dists: &Path) -> Result<()> {
        let binary = dists.join("main/binary-amd64");
        files::create_dir(&binary)?;
        for list in files::list(&self.state.path().join("lists"))? {
            let name = files::name(&list)?;
            if name.ends_with("_InRelease") {
                files::copy(&list, &dists.join("InRelease"))?;
            } else if name.contains("_Packages") {
                // apt may keep the list under a compression of its own.
                let mut cat = Command::new("/usr/lib/apt/apt-helper");
                let text = cat.arg("cat-file").arg(&list).capture(SHORT)?;
                files::write(&binary.join("Packages"), text)?;
            }
        }
        Ok(())
    }

    /// Downloads one package into `folder`, and returns its file.
    pub(super) fn download(&self, name: &str, folder: &Path) -> Result<PathBuf> {
        self.command("apt-get")
            .args(["download", name])
            .current_dir(folder)
            .capture(LONG)?;
        let prefix = format!("{name}_");
        files::list(folder)?
            .into_iter()
            .find(|file| files::name(file).is_ok_and(|file| file.starts_with(&prefix)))
            .with_context(|| format!("apt-get left no file for {name}"))
    }

    /// Downloads packages and their transitive dependencies into `folder`.
    pub(super) fn download_closure(&self, names: &[String], folder: &Path) -> Result<()> {
        self.command("apt-get")
            .args(["install", "--download-only", "--yes"])
            .args(names)
            .capture(LONG)?;
        for file in files::list(&self.state.path().join("archives"))? {
            if files::has_extension(&file, "deb") {
                files::rename(&file, &folder.join(files::name(&file)?))?;
            }
        }
        Ok(())
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.arg("--quiet").arg("--config-file");
        command.arg(self.state.path().join("apt.conf"));
        command
    }
}

/// Returns the apt configuration. apt reads it after the system's, so a proxy still applies but no
/// hook runs.
fn settings(folder: &Path, arch: &str) -> String {
    let folder = folder.display();
    format!(
        r#"
#clear APT::Update;
#clear APT::Architectures;
#clear APT::Default-Release;
#clear DPkg;
Dir::State "{folder}";
Dir::State::status "{folder}/status";
Dir::Cache "{folder}";
Dir::Cache::pkgcache "pkgcache.bin";
Dir::Log "{folder}";
Dir::Etc::SourceList "{folder}/sources.list";
Dir::Etc::SourceParts "{folder}/empty";
Dir::Etc::Preferences "{folder}/empty/preferences";
Dir::Etc::PreferencesParts "{folder}/empty";
APT::Architecture "{arch}";
APT::Architectures {{ "{arch}"; }};
APT::Install-Recommends "false";
APT::Update::Error-Mode "any";
APT::Sandbox::User "root";
Acquire::Retries "3";
Debug::NoLocking "true";
"#
    )
}

fn mirror() -> Result<String> {
    if let Some(mirror) = env::var("DEBIAN_MIRROR").ok().filter(|url| !url.is_empty()) {
        return Ok(mirror);
    }
    // Without release information this works before the machine's first `apt-get update`.
    let sources = Command::new("apt-get")
        .args(["indextargets", "--no-release-info"])
        .args(["--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)"])
        .capture(SHORT)?;
    debian_source(&sources)
        .map(str::to_owned)
        .context("apt's sources name no Debian mirror; set DEBIAN_MIRROR to the URL of one")
}

/// Picks Debian's archive from lines of URL, suite and component.
fn debian_source(sources: &str) -> Option<&str> {
    let is_debian = |suite: &str| {
        ["oldstable", "stable", "testing", "unstable", "sid"].contains(&suite)
            || SUITES.iter().any(|known| known.name == suite)
    };
    sources
        .lines()
        .filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
            [url, suite, "main"] if is_debian(suite) => Some(url),
            _ => None,
        })
        // Vendors' repositories often reuse Debian's suite names, but rarely its `/debian/` path.
        .min_by_key(|url| !url.ends_with("/debian/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mirror_is_not_a_vendor_or_the_security_archive() {
        let sources = "file:/vendor/ stable main\n\
                       file:/debian-security/ bookworm-security main\n\
                       file:/debian/ bookworm main\n";
        assert_eq!(debian_source(sources), Some("file:/debian/"));
        assert_eq!(debian_source("file:/ubuntu/ noble main\n"), None);
    }
}
