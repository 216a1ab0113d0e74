//! Debian packages.

use std::io::Read;

use anyhow::{Context as _, Result, bail};

use super::{Limit, decompress, tar};
use crate::source::{
    Version,
    installed::{self, Installed, Origin},
    part::{Content, Part},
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
            let keep = |path: &str, entry: tar::Entry<'_>| {
                if let ("control", tar::Entry::File(file, len)) = (path, entry) {
                    control.0 = String::from_utf8_lossy(&Limit::CONTROL.read(file, Some(len))?)
                        .into_owned();
                }
                Ok(())
            };
            tar::for_each_entry(&mut decompress(&mut entry)?, keep).context(name)?;
        } else if name.starts_with("data.tar") {
            let wanted = |path: &str| installed::split(path).is_some();
            let parts = tar::unpack(&mut decompress(&mut entry)?, depth, wanted).context(name)?;
            return Ok(if parts.is_empty() {
                vec![control.without_kernel()]
            } else {
                installed::place_all(parts, &control.origin())
            });
        }
    }
    bail!(DAMAGED)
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

    fn origin(&self) -> Origin {
        Origin::Deb {
            version: self.field("Version").to_owned(),
            arch: self.field("Architecture").to_owned(),
        }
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
                installed: Some(Installed {
                    release: release.to_owned(),
                    origin: self.origin(),
                }),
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
