//! Reads the running kernel's symbol lists. The kernel is slow to produce them, so they are cached
//! for as long as the same modules stay loaded.

use std::{
    fs::{self, Metadata},
    path::PathBuf,
};

use anyhow::{Context as _, Result};

use crate::{
    artifact::{ExtractedFile, FileKind},
    cache::Cache,
    evidence::{Deferred, Evidence, FileData},
};

pub const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

/// `/proc/kallsyms` or `available_filter_functions`.
#[derive(Debug)]
pub struct HostSymbols {
    pub path: PathBuf,
    pub evidence: Evidence,
    pub cache: Cache,
}

impl Deferred for HostSymbols {
    fn resolve(&self) -> Result<FileData> {
        let read = || fs::read(&self.path).with_context(|| self.path.display().to_string());
        let Some(state) = module_state() else {
            return Ok(FileData::Generated(vec![read()?.into()]));
        };
        // If a module came or went during the read, the list is used but not cached.
        let mut uncached = None;
        let key = format!("{:?} {state}", self.evidence);
        let mut cached = self.cache.get_or_extract(key.as_bytes(), || {
            let text = match self.evidence {
                Evidence::Kallsyms => without_addresses(&read()?),
                _ => read()?,
            };
            let file = ExtractedFile::new(FileKind::Evidence(self.evidence), text);
            if module_state().as_ref() == Some(&state) {
                return Ok(vec![file]);
            }
            uncached = Some(file);
            Ok(Vec::new())
        })?;
        let file = cached.pop().or(uncached).context("the list is empty")?;
        Ok(match file.index {
            Some(_) => file.data(),
            None => FileData::Generated(vec![file.bytes]),
        })
    }
}

/// Returns a text that changes with each boot and each load of a module, or `None` while a module
/// is being loaded or unloaded.
fn module_state() -> Option<String> {
    let mut state = fs::read_to_string(BOOT_ID).ok()?;
    for line in fs::read_to_string("/proc/modules").ok()?.lines() {
        let name = line.split(' ').next().filter(|_| line.contains(" Live "))?;
        // Each load of a module makes this file anew.
        let status = fs::metadata(format!("/sys/module/{name}/initstate")).ok()?;
        state += &format!("{name} {}\n", inode(&status));
    }
    Some(state)
}

#[cfg(unix)]
fn inode(file: &Metadata) -> u64 {
    std::os::unix::fs::MetadataExt::ino(file)
}

#[cfg(not(unix))]
fn inode(_: &Metadata) -> u64 {
    0
}

/// Zeroes the addresses, which are not needed and would give away the machine's KASLR offset.
fn without_addresses(kallsyms: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(kallsyms.len());
    for (line, _) in kcompat_btf::index::lines(kallsyms) {
        if let Some(space) = memchr::memchr(b' ', line) {
            text.push(b'0');
            text.extend(&line[space..]);
            text.push(b'\n');
        }
    }
    text
}
