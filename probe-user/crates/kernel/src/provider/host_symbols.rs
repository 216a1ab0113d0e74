//! Reads the running kernel's symbol lists. The kernel is slow to produce them, so they are cached
//! for as long as the same modules stay loaded.

use std::{
    fs::{self, Metadata},
    path::PathBuf,
};

use anyhow::{Context as _, Result};
use kcompat_btf::blob::Blob;

use crate::{
    cache::Cache,
    evidence::{Deferred, Evidence, FileData, lines},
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
        let key = format!("{:?} {state}", self.evidence);
        let text = match self.cache.get(key.as_bytes()) {
            Some(text) => text,
            None => {
                let text = Blob::from(match self.evidence {
                    Evidence::Kallsyms => without_addresses(&read()?),
                    _ => read()?,
                });
                // If a module came or went during the read, the list is used but not cached.
                if module_state().as_ref() == Some(&state) {
                    self.cache.put(key.as_bytes(), text.clone());
                }
                self.cache.get(key.as_bytes()).unwrap_or(text)
            }
        };
        Ok(FileData::Generated(vec![text]))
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
    for (line, _) in lines::with_offsets(kallsyms) {
        if let Some(space) = memchr::memchr(b' ', line) {
            text.push(b'0');
            text.extend(&line[space..]);
            text.push(b'\n');
        }
    }
    text
}
