//! Reading a file into memory, within the limits that `docs/kernels.md` states.

use std::io::{self, Read};

use anyhow::{Result, bail, ensure};

use crate::source::role::Role;

/// The most that may be read of one file.
#[derive(Clone, Copy)]
pub struct Limit {
    bytes: u64,
    /// What it applies to, for the error.
    scope: &'static str,
}

impl Limit {
    /// A vmlinux with debug information is under 1 GiB.
    pub const FILE: Self = Self::mib(2048, "one file");
    /// A kallsyms with every module loaded is under 100 MiB.
    pub const TEXT: Self = Self::mib(256, "one text file");
    pub const CONTROL: Self = Self::mib(1, "a package's control file");

    const fn mib(mib: u64, scope: &'static str) -> Self {
        Self {
            bytes: mib << 20,
            scope,
        }
    }

    /// The limit for an archive's member, before its contents are known.
    pub fn for_name(name: &str) -> Self {
        match Role::of(name) {
            Some(role) if role.fits(b"") => Self::TEXT,
            _ => Self::FILE,
        }
    }

    pub fn bytes(self) -> u64 {
        self.bytes
    }

    pub fn check(self, len: u64) -> Result<()> {
        ensure!(
            len <= self.bytes,
            "it unpacks to more than {} MiB, the limit for {}",
            self.bytes >> 20,
            self.scope
        );
        Ok(())
    }

    /// All of `input`. If its length is `declared`, one past the limit is not read at all.
    pub fn read(self, input: &mut dyn Read, declared: Option<u64>) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.check(declared.unwrap_or(0))?;
        self.read_into(input, &mut bytes)?;
        Ok(bytes)
    }

    /// Reads into `bytes`, which keeps what came before an error. It never grows past the limit.
    pub fn read_into(self, input: &mut dyn Read, bytes: &mut Vec<u8>) -> Result<()> {
        let mut input = input.take(self.bytes + 1);
        loop {
            let step = (bytes.len() as u64).clamp(1 << 16, 1 << 26);
            let step = step.min(input.limit());
            if bytes.try_reserve_exact(step as usize).is_err() {
                // Whether it is past the limit is the more useful thing to know.
                let held = std::mem::take(bytes).len() as u64;
                let len = held + io::copy(&mut input, &mut io::sink())?;
                self.check(len)?;
                bail!("there is not enough memory for its {} MiB", len >> 20);
            }
            let len = input.by_ref().take(step).read_to_end(bytes)?;
            self.check(bytes.len() as u64)?;
            if (len as u64) < step {
                bytes.shrink_to_fit();
                return Ok(());
            }
        }
    }
}
