//! Builds the programs that read counters in a guest.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::arch::Arch;
use crate::process::{Run, SHORT};
use crate::workspace::guest_source;
use crate::{cache, files};

/// Builds each `NAME-reader.c`, with the files that they share.
pub(super) fn build(arch: Arch) -> Result<Vec<PathBuf>> {
    let sources = files::list(&guest_source("readers"))?;
    let name = format!("readers/{}-{}", arch.name(), cache::key(&sources)?);
    let folder = cache::entry(&name, |folder| {
        let (readers, shared): (Vec<_>, Vec<_>) = (sources.iter())
            .filter(|file| files::has_extension(file, "c"))
            .partition(|file| file.to_string_lossy().ends_with("-reader.c"));
        readers.into_iter().try_for_each(|reader| {
            Command::new(format!("{}gcc", arch.tool_prefix()))
                .args(["-O2", "-g", "-Wall", "-Wextra", "-Werror", "-pthread", "-o"])
                .arg(folder.join(files::name(reader)?.trim_end_matches(".c")))
                .arg(reader)
                .args(&shared)
                .capture(SHORT)
                .map(drop)
        })
    })?;
    files::list(&folder)
}
