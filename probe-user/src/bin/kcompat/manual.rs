//! Shell completions and man pages, generated from the clap definitions.

use std::path::Path;

use anyhow::Result;
use clap::CommandFactory as _;
use clap_complete::Shell;

use crate::{args::Cli, output, status::Status};

pub fn completions(shell: Shell) -> Result<Status> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kcompat", &mut script);
    output::print(&String::from_utf8(script)?).map(|()| Status::Success)
}

pub fn pages(folder: &Path) -> Result<Status> {
    let mut top = Cli::command().disable_help_subcommand(true);
    top.build();
    let subcommands = top
        .get_subcommands()
        .filter(|command| !command.is_hide_set());
    for command in subcommands.chain([&top]) {
        let (page, mut text) = (clap_mangen::Man::new(command.clone()), Vec::new());
        page.render(&mut text)?;
        output::save(&folder.join(page.get_filename()), &text)?;
    }
    Ok(Status::Success)
}
