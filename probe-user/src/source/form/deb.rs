//! Debian packages.

use std::io::Read;

use anyhow::{Context as _, Result, bail};

use super::{decompressed, tar};
use crate::source::{
    Version, names,
    part::{Content, Installed, Part},
};

const DAMAGED: &str = "the package is cut short or damaged; fetch it again";

pub fn has_magic(start: &[u8]) -> bool {
    start.starts_with(b"!<arch>\ndebian-binary")
}

pub fn unpack(input: &mut dyn Read, depth: usize) -> Result<Vec<Part>> {
    let mut archive = ar::Archive::new(input);
    let mut control = Control(String::new());
    while let Some(entry) = archive.next_entry() {
        let mut entry = entry.context(DAMAGED)?;
        let name = String::from_utf8_lossy(entry.header().identifier()).into_owned();
        if name.starts_with("control.tar") {
            let keep = |_, text: Vec<u8>| control.0 = String::from_utf8_lossy(&text).into_owned();
            tar::for_each_file(
                &mut decompressed(&mut entry)?,
                |path| path == "control",
                keep,
            )
            .context(name)?;
        } else if name.starts_with("data.tar") {
            let wanted = |path: &str| release_of(path).is_some();
            let parts = tar::unpack(&mut decompressed(&mut entry)?, depth, wanted).context(name)?;
            return Ok(if parts.is_empty() {
                vec![control.without_kernel()]
            } else {
                parts
                    .into_iter()
                    .map(|part| control.install(part))
                    .collect()
            });
        }
    }
    bail!(DAMAGED)
}

/// The release that a package's file belongs to, if it is an image, a config or a module.
fn release_of(path: &str) -> Option<&str> {
    let path = path.strip_prefix("usr/lib/debug/").unwrap_or(path);
    if let Some(name) = path.strip_prefix("boot/") {
        return ["vmlinuz-", "vmlinux-", "config-"]
            .iter()
            .find_map(|start| name.strip_prefix(start));
    }
    let path = path.strip_prefix("usr/").unwrap_or(path);
    let (release, rest) = path.strip_prefix("lib/modules/")?.split_once('/')?;
    let is_module = names::unpacked(rest).ends_with(".ko");
    (is_module || matches!(rest, "vmlinuz" | "vmlinuz.unsigned" | "config")).then_some(release)
}

/// The text of a package's `control` file.
struct Control(String);

impl Control {
    fn field(&self, name: &str) -> &str {
        let value = self
            .0
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap_or_default().trim()
    }

    fn installed(&self, release: &str) -> Installed {
        Installed {
            release: release.to_owned(),
            package_version: self.field("Version").to_owned(),
            package_arch: self.field("Architecture").to_owned(),
        }
    }

    fn install(&self, mut part: Part) -> Part {
        part.installed = release_of(&part.member).map(|release| self.installed(release));
        if let Content::Other { what } = part.content {
            part.content = Content::Unreadable { why: what };
        }
        part
    }

    fn without_kernel(&self) -> Part {
        let name = self.field("Package");
        let needs: Vec<_> = (self.field("Depends").split(','))
            .filter_map(|dependency| dependency.split_whitespace().next())
            .filter(|needed| needed.starts_with("linux-") && needed.contains('.'))
            .map(str::to_owned)
            .collect();
        match name.strip_prefix("linux-image-") {
            Some(release) if Version::parse(release).is_some() && !needs.is_empty() => Part {
                installed: Some(self.installed(release)),
                ..Part::bare(Content::EmptyPackage { needs })
            },
            Some(_) if !needs.is_empty() => Part::other(format!(
                "the package {name} holds no kernel; it only depends on {}",
                needs.join(", ")
            )),
            _ => Part::other(format!("the package {name} holds no kernel")),
        }
    }
}
