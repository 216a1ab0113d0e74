//! `kcompat show`.

use std::ffi::OsStr;

use anyhow::Result;
use kcompat::{
    layout::{Item, Page, Presence, Query},
    report::show::View,
};

use crate::{
    args::Show,
    console, output,
    sources::{self, Otherwise},
    status::Status,
};

pub fn run(args: &Show) -> Result<Status> {
    let queries = queries(&args.names)?;
    let set = sources::open(&args.sources, Otherwise::BundledAndHost)?;
    output::refuse_to_overwrite(&args.output, &sources::paths(&set))?;
    let page = Page::new(&set.kernels, &queries);

    let errors = sources::report_problems(&set, &page.problems);
    let view = View {
        kernels: &set.kernels,
        page: &page,
        all_changes: args.all_changes,
    };
    let has_kernels = !set.kernels.is_empty();
    let mut status = output::deliver(&args.output, has_kernels, &errors, |format| {
        view.render(&errors, format)
    });
    for item in page
        .items
        .iter()
        .filter(|item| item.kind.is_none() && has_kernels)
    {
        console::error(&not_found(item));
        // A file's name can pass for a member path, so this is a hint and no refusal.
        if std::path::Path::new(&item.name).exists()
            || matches!(item.name.as_str(), "host" | "bundled")
        {
            console::note(&format!("if {0} is a kernel, write `-k {0}`", item.name));
        }
        status = status.max(Status::No);
    }
    Ok(status)
}

pub fn queries(names: &[String]) -> Result<Vec<Query>> {
    sources::refuse_misplaced(names.iter().find(|name| is_kernel(name)).map(OsStr::new))?;
    names.iter().map(|name| Query::parse(name)).collect()
}

/// Whether `name` cannot be a C name or a glob of them, and looks like a kernel.
fn is_kernel(name: &str) -> bool {
    let outside_classes = name.split('[').next().unwrap_or(name);
    outside_classes.contains(['/', '-', '=', '+'])
        || name.starts_with(|first: char| first.is_ascii_digit())
}

pub fn not_found(item: &Item) -> String {
    let mut message = format!("{} is in no kernel", item.name);
    if item
        .presence
        .iter()
        .any(|presence| matches!(presence, Presence::Unknown { .. }))
    {
        message += ", as far as their types are known";
    }
    if let Some(note) = &item.suggestions.note {
        message += &format!("; {note}");
    }
    if !item.suggestions.names.is_empty() {
        message += &format!("; did you mean {}?", item.suggestions.names.join(", "));
    }
    message
}
