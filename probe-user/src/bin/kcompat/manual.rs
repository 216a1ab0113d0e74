//! Shell completions and man pages, from the flags themselves.

use std::{fs, path::Path};

use anyhow::{Context as _, Result};
use clap::CommandFactory as _;
use clap_complete::Shell;

use crate::{args::Cli, output, status::Status};

pub fn completions(shell: Shell) -> Result<Status> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kcompat", &mut script);
    output::print(&String::from_utf8(script)?).map(|()| Status::Done)
}

pub fn pages(folder: &Path) -> Result<Status> {
    let written =
        fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
    written
        .with_context(|| format!("cannot write to {}", folder.display()))
        .map(|()| Status::Done)
}
