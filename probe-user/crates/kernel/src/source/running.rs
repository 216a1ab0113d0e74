//! The running kernel's lists of symbols. It is slow to write them out, so they are cached for as
//! long as the same modules stay loaded.

use std::{fs, path::PathBuf};

use anyhow::{Context as _, Result};

use super::{
    Cache, Evidence, FileData, file,
    part::{Content, Part},
};

#[derive(Clone, Debug)]
pub struct RunningList {
    pub(super) path: PathBuf,
    pub(super) evidence: Evidence,
    pub(super) cache: Cache,
}

/// Differs after each boot, and each loading of a module. `None` while one comes or goes.
fn state() -> Option<String> {
    let mut state = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    for line in fs::read_to_string("/proc/modules").ok()?.lines() {
        let name = line.split(' ').next().filter(|_| line.contains(" Live "))?;
        let status = fs::metadata(format!("/sys/module/{name}/initstate")).ok()?;
        state += &format!("{name} {}\n", file::identity(&status));
    }
    Some(state)
}

/// The addresses are of no use here, and would give away the machine's layout.
fn without_addresses(kallsyms: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(kallsyms.len());
    for (line, _) in kcompat_btf::index::lines(kallsyms) {
        if let Some(gap) = memchr::memchr(b' ', line) {
            text.push(b'0');
            text.extend(&line[gap..]);
            text.push(b'\n');
        }
    }
    text
}

impl RunningList {
    pub(super) fn read(&self) -> Result<FileData> {
        let read = || fs::read(&self.path).with_context(|| self.path.display().to_string());
        let Some(before) = state() else {
            return Ok(FileData::Joined(vec![read()?.into()]));
        };
        let mut unsettled = None;
        let parts =
            self.cache
                .get_or_unpack(format!("{:?} {before}", self.evidence).as_bytes(), || {
                    let text = if self.evidence == Evidence::Kallsyms {
                        without_addresses(&read()?)
                    } else {
                        read()?
                    };
                    if state().as_ref() != Some(&before) {
                        unsettled = Some(FileData::Joined(vec![text.into()]));
                        return Ok(Vec::new());
                    }
                    Ok(vec![Part::new(Content::Evidence(self.evidence), text)])
                })?;
        let settled = parts.first().map(|part| match part.data() {
            FileData::Ready(text) => FileData::Joined(vec![text]),
            indexed => indexed,
        });
        settled.or(unsettled).context("the list is empty")
    }
}
