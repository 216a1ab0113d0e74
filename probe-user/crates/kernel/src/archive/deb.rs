//! Walks Debian packages.

use std::io::Read;

use anyhow::{Context as _, Result, bail};

use super::{
    compression::decompress,
    entry::{Entry, Select, Visit},
    limit::Limit,
    tar,
};

const DAMAGED: &str = "the package is cut short or damaged; fetch it again";
const CONTROL_LIMIT: Limit = Limit::mib(1, "a package's control file");

pub fn has_magic(start: &[u8]) -> bool {
    start.starts_with(b"!<arch>\ndebian-binary")
}

/// Visits the selected files that the package installs, and returns its `control` file.
pub fn walk(input: &mut dyn Read, select: Select<'_>, visit: Visit<'_>) -> Result<Control> {
    let mut archive = ar::Archive::new(input);
    let mut control = Control::default();
    while let Some(member) = archive.next_entry() {
        let member = member.context(DAMAGED)?;
        let name = String::from_utf8_lossy(member.header().identifier()).into_owned();
        if name.starts_with("control.tar") {
            control = Control::read(&mut decompress(member)?).context(name)?;
        } else if name.starts_with("data.tar") {
            tar::walk(&mut decompress(member)?, select, visit).context(name)?;
            return Ok(control);
        }
    }
    bail!(DAMAGED)
}

/// A package's `control` file.
#[derive(Default)]
pub struct Control(String);

impl Control {
    fn read(control_tar: &mut dyn Read) -> Result<Self> {
        let mut text = String::new();
        let select = |path: &str| (path == "control").then_some(CONTROL_LIMIT);
        tar::walk(control_tar, &select, &mut |_, entry| {
            if let Entry::File(bytes) = entry {
                text = String::from_utf8_lossy(&bytes).into_owned();
            }
            Ok(())
        })?;
        Ok(Self(text))
    }

    /// Returns the value of the field `name`, which is empty if the field is missing.
    pub fn field(&self, name: &str) -> &str {
        control_field(&self.0, name)
    }

    /// Returns the names of the packages in `Depends`.
    pub fn dependencies(&self) -> impl Iterator<Item = &str> {
        self.field("Depends")
            .split(',')
            .filter_map(|dependency| dependency.split_whitespace().next())
    }
}

/// Returns a field of a control file or an apt index, with its continuation lines. It is empty if it is missing.
pub fn control_field<'a>(stanza: &'a str, name: &str) -> &'a str {
    let line_starts = stanza.match_indices('\n').map(|(at, _)| at + 1);
    let mut line_starts = [0].into_iter().chain(line_starts);
    let rest = line_starts.find_map(|at| stanza[at..].strip_prefix(name)?.strip_prefix(':'));
    let rest = rest.unwrap_or_default();
    let mut line_ends = rest.match_indices('\n').map(|(at, _)| at);
    let end = line_ends.find(|&at| !rest[at + 1..].starts_with([' ', '\t']));
    rest[..end.unwrap_or(rest.len())].trim()
}
