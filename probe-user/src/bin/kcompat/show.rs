//! `kcompat show`.

use std::{ffi::OsStr, path::Path};

use anyhow::Result;
use kcompat_compare::{
    show::{NameResult, ShowResult},
    view::show::ShowView,
};
use kcompat_kernel::lookup::{Presence, Query};
use kcompat_report::View as _;

use crate::{
    args::Show,
    console, output,
    sources::{self, DefaultKernels},
    status::Status,
};

pub fn run(args: &Show) -> Result<Status> {
    let queries = queries(&args.names)?.into_iter().map(Query::with_partial);
    let queries: Vec<_> = queries.collect();
    let set = sources::open(&args.sources, DefaultKernels::BundledAndHost)?;
    output::refuse_to_overwrite(&args.output, &sources::paths(&set))?;
    let page = ShowResult::new(&set.kernels, &queries);

    let errors = sources::report_problems(&set, &page.problems);
    let view = ShowView {
        kernels: &set.kernels,
        result: &page,
        errors: &errors,
        all_changes: args.all_changes,
    };
    let has_kernels = !set.kernels.is_empty();
    // If no name was found, the result is printed but does not replace a file.
    let writes_files = args.output.targets().any(|(_, path)| path.is_some());
    let has_result =
        has_kernels && (!writes_files || page.items.iter().any(|item| item.kind.is_some()));
    let mut status = output::deliver(&args.output, has_result, &errors, |format| {
        view.render(format)
    });
    for item in page
        .items
        .iter()
        .filter(|item| item.kind.is_none() && has_kernels)
    {
        console::error(&not_found(item));
        // A file name can also be a member path or an event, so this is only a hint.
        let typed = args.names.iter().zip(&queries);
        for (name, _) in typed.filter(|(_, query)| query.text == item.name) {
            if Path::new(name).exists()
                || matches!(name.as_str(), "host" | "bundled")
                || (name.contains('/') && !name.contains(':'))
            {
                console::note(&format!("if {name} is a kernel, write `-k {name}`"));
            }
        }
        status = status.max(Status::Failure);
    }
    Ok(status)
}

pub fn queries(names: &[String]) -> Result<Vec<Query>> {
    sources::refuse_misplaced(names.iter().find(|name| is_kernel(name)).map(OsStr::new))?;
    names.iter().map(|name| Query::parse(name)).collect()
}

/// Whether `name` looks like a kernel, and cannot be a name or a glob of them.
fn is_kernel(name: &str) -> bool {
    let is_in_tracefs = name.contains("events/");
    if name.contains('/') && !is_in_tracefs && Path::new(name).exists() {
        return true;
    }
    let Ok(Query { text, .. }) = Query::parse(name) else {
        return name.starts_with(['/', '.']) && name.contains('/');
    };
    let outside_classes = text.split('[').next().unwrap_or(&text);
    // Some events begin with a digit, as `9p_client_req` does.
    outside_classes.contains(['-', '=', '+'])
        || (text.starts_with(|first: char| first.is_ascii_digit())
            && (text.contains('.') || !text.contains('_')))
}

pub fn not_found(item: &NameResult) -> String {
    let mut message = format!("{} is in no kernel", item.name);
    let why = item.presence.iter().find_map(|presence| match presence {
        Presence::Unknown { why } => Some(why),
        _ => None,
    });
    if let Some(why) = why.filter(|_| item.suggestions.note.is_none()) {
        message += &format!(", as far as their types are known ({why})");
    }
    if let Some(note) = &item.suggestions.note {
        message += &format!("; {note}");
    }
    if !item.suggestions.names.is_empty() {
        message += &format!("; did you mean {}?", item.suggestions.names.join(", "));
    }
    message
}
