//! Finds a command on `PATH`, and tells an ELF program from a script.

use std::{
    env,
    fs::{self, File, Metadata},
    io::Read as _,
    path::{Path, PathBuf},
};

use super::{
    elf::{self, Elf},
    error::PayloadError,
};

/// The kernel's `BINPRM_BUF_SIZE`, which limits a `#!` line.
const MAX_SHEBANG_LEN: u64 = 256;

pub enum Program {
    Elf(Elf),
    /// The commands that run it: its interpreter, and the one that `/usr/bin/env` starts.
    Script(Vec<String>),
}

impl Program {
    /// Returns `None` if the regular file at `path` is of neither kind.
    pub fn read(path: &Path) -> Result<Option<Self>, PayloadError> {
        let mut start = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_SHEBANG_LEN).read_to_end(&mut start))
            .map_err(PayloadError::unreadable(path))?;
        if start.starts_with(elf::MAGIC) {
            return Ok(Some(Self::Elf(Elf::read(path)?)));
        }
        let commands = interpreters(&String::from_utf8_lossy(&start));
        Ok((!commands.is_empty()).then_some(Self::Script(commands)))
    }
}

fn interpreters(script: &str) -> Vec<String> {
    let line = script
        .strip_prefix("#!")
        .unwrap_or_default()
        .split('\n')
        .next();
    // As for the kernel, a carriage return is part of the last word.
    let words = line.unwrap_or_default().split([' ', '\t']);
    let mut words = words.filter(|word| !word.is_empty());
    let interpreter = words.next();
    let after_env = interpreter
        .filter(|path| path.ends_with("/env"))
        .and_then(|_| words.find(|word| !word.starts_with('-') && !word.contains('=')));
    let commands = interpreter.into_iter().chain(after_env);
    commands.map(str::to_owned).collect()
}

/// Returns the file that a shell with this `PATH` would run for `command`.
pub fn find(command: &str, search_path: &str) -> Option<PathBuf> {
    if command.contains('/') {
        return Some(command.into());
    }
    env::split_paths(search_path)
        .map(|folder| folder.join(command))
        .find(|path| fs::metadata(path).is_ok_and(|file| is_executable(&file)))
}

pub fn is_executable(file: &Metadata) -> bool {
    file.is_file() && mode(file) & 0o111 != 0
}

/// Returns the permission bits.
#[cfg(unix)]
pub fn mode(file: &Metadata) -> u32 {
    std::os::unix::fs::MetadataExt::mode(file) & 0o777
}

#[cfg(not(unix))]
pub fn mode(_: &Metadata) -> u32 {
    0o755
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_needs_its_interpreter_and_what_env_starts() {
        for (script, expected) in [
            ("#!/bin/sh -e\nls", "/bin/sh"),
            ("#! /usr/bin/env bash", "/usr/bin/env bash"),
            ("#!/bin/env -S A=b python3 -u\n", "/bin/env python3"),
            ("#!/bin/sh\r\n", "/bin/sh\r"),
            ("#!\n/bin/sh", ""),
            ("ls", ""),
        ] {
            assert_eq!(interpreters(script).join(" "), expected, "{script}");
        }
    }
}
