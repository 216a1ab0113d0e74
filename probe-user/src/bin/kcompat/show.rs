//! `kcompat show`.

use std::{cell::RefCell, ffi::OsStr, path::Path};

use anyhow::Result;
use kcompat_compare::{
    show::{Batches, NameResult},
    view::show::{ShowStream, ShowView},
};
use kcompat_kernel::{
    KernelSet,
    lookup::{Presence, Query},
};
use kcompat_report::View as _;

use crate::{
    args::{Format, Show},
    console,
    output::{self, RenderFormat as _},
    sources::{self, DefaultKernels},
    status::Status,
};

pub fn run(args: &Show) -> Result<Status> {
    let queries = queries(&args.names)?.into_iter().map(Query::with_partial);
    let queries: Vec<_> = queries.collect();
    let set = sources::open(&args.sources, DefaultKernels::BundledAndHost)?;
    output::refuse_to_overwrite(&args.output, &sources::paths(&set))?;
    let (mut batches, mut items) = (Batches::new(&set.kernels, &queries), Vec::new());
    // Until a name is found, there may be no result.
    while !items.iter().any(is_found)
        && let Some(batch) = batches.next()
    {
        items.extend(batch);
    }
    let (status, missing) = match Vec::from_iter(args.output.targets())[..] {
        [(format, path)] if batches.has_more() && format != Format::Html => {
            stream(args, &set, (format, path), batches, items)?
        }
        _ => deliver(args, &set, batches, items),
    };
    for (name, message) in missing.iter().filter(|_| !set.kernels.is_empty()) {
        console::error(message);
        // A file name can also be a member path or an event, so this is only a hint.
        let typed = args.names.iter().zip(&queries);
        for (name, _) in typed.filter(|(_, query)| query.text == *name) {
            if Path::new(name).exists()
                || matches!(name.as_str(), "host" | "bundled")
                || (name.contains('/') && !name.contains(':'))
            {
                console::note(&format!("if {name} is a kernel, write `-k {name}`"));
            }
        }
    }
    let is_complete = missing.is_empty() || set.kernels.is_empty();
    sources::leave_open(set);
    Ok(status.max(if is_complete {
        Status::Success
    } else {
        Status::Failure
    }))
}

/// Each name that no kernel has, with its error message.
type Missing = Vec<(String, String)>;

fn is_found(item: &NameResult) -> bool {
    item.kind.is_some()
}

fn missing(items: &[NameResult]) -> Missing {
    let absent = items.iter().filter(|item| !is_found(item));
    absent
        .map(|item| (item.name.clone(), not_found(item)))
        .collect()
}

/// Writes `items` and the remaining `batches` in every format, once all are known.
fn deliver(
    args: &Show,
    set: &KernelSet,
    batches: Batches<'_>,
    items: Vec<NameResult>,
) -> (Status, Missing) {
    let page = batches.finish(items);
    let errors = sources::report_problems(set, &page.problems);
    let view = ShowView {
        kernels: &set.kernels,
        groups: &page.groups,
        items: &page.items,
        errors: &errors,
        all_changes: args.all_changes,
    };
    // If no name was found, the result is printed but does not replace a file.
    let writes_files = args.output.targets().any(|(_, path)| path.is_some());
    let has_result = !set.kernels.is_empty() && (!writes_files || page.items.iter().any(is_found));
    let status = output::deliver(&args.output, has_result, &errors, |format| {
        view.render(format)
    });
    (status, missing(&page.items))
}

/// Writes `items`, and then each of `batches` as soon as it is known.
fn stream(
    args: &Show,
    set: &KernelSet,
    (format, path): (Format, Option<&Path>),
    batches: Batches<'_>,
    items: Vec<NameResult>,
) -> Result<(Status, Missing)> {
    let groups = batches.groups().to_vec();
    let state = RefCell::new((Some(items), batches, Missing::new(), Status::Success));
    let next = || {
        let (first, batches, absent, _) = &mut *state.borrow_mut();
        let batch = first.take().or_else(|| batches.next())?;
        absent.extend(missing(&batch));
        Some(batch)
    };
    let errors = || {
        let (_, batches, _, status) = &mut *state.borrow_mut();
        let errors = sources::report_problems(set, &batches.take_problems());
        if !errors.is_empty() {
            *status = Status::Error;
        }
        errors
    };
    let stream = ShowStream {
        kernels: &set.kernels,
        groups: &groups,
        next: &next,
        errors: &errors,
        all_changes: args.all_changes,
    };
    if let Some(format) = kcompat_report::Format::from_flag(format, output::wants_colour(path))
        && !output::stream(path, |output| stream.write(format, output))?
    {
        // The reader has gone, but the exit status still says whether each name exists.
        loop {
            state.borrow_mut().1.skip_matched();
            if next().is_none() {
                break;
            }
        }
        errors();
    }
    let (.., absent, status) = state.into_inner();
    Ok((status, absent))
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
