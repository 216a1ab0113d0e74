//! Reads a file into memory, within one of the size limits that `docs/kernels.md` lists.

use std::io::{self, Read};

use anyhow::{Result, bail, ensure};

/// The largest size of a file that may be read.
#[derive(Clone, Copy)]
pub struct Limit {
    bytes: u64,
    /// The kind of file that it applies to, for the error message.
    scope: &'static str,
}

impl Limit {
    /// A vmlinux with debug information is under 1 GiB.
    pub const FILE: Self = Self::mib(2048, "one file");

    pub const fn mib(mib: u64, scope: &'static str) -> Self {
        Self {
            bytes: mib << 20,
            scope,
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

    /// Reads all of `input`, or none of it if its `declared` length exceeds the limit.
    pub fn read(self, input: &mut dyn Read, declared: Option<u64>) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.check(declared.unwrap_or(0))?;
        self.read_into(input, &mut bytes)?;
        Ok(bytes)
    }

    /// Reads into `bytes`, which keeps the data before an error and never outgrows the limit.
    pub fn read_into(self, input: &mut dyn Read, bytes: &mut Vec<u8>) -> Result<()> {
        let mut input = input.take(self.bytes + 1);
        loop {
            let step = (bytes.len() as u64).clamp(1 << 16, 1 << 26);
            let step = step.min(input.limit());
            if bytes.try_reserve_exact(step as usize).is_err() {
                // Exceeding the limit is the more useful error, so the rest is measured first.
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
