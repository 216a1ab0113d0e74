//! Building the program that reads counters in a guest.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::source;
use crate::process::{Run, SHORT};
use crate::{cache, files};

const NAME: &str = "uverbs-reader";

/// Builds it for the host, whose libraries the guest shares.
pub(super) fn build() -> Result<PathBuf> {
    let sources = [
        source("uverbs-reader.c"),
        source("uverbs.c"),
        source("uverbs.h"),
    ];
    let key = cache::key(&sources)?;
    let folder = cache::entry(&format!("readers/{key}"), |folder| {
        Command::new("gcc")
            .args(["-O2", "-g", "-Wall", "-Wextra", "-Werror", "-pthread", "-o"])
            .arg(folder.join(NAME))
            .args(
                sources
                    .iter()
                    .filter(|file| files::has_extension(file, "c")),
            )
            .capture(SHORT)
            .map(drop)
    })?;
    Ok(folder.join(NAME))
}
