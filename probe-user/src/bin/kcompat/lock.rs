//! `kcompat lock`.

use std::fs;

use anyhow::{Result, bail, ensure};
use kcompat_compare::{lock, show::ShowResult};

use crate::{
    args::Lock,
    config::Config,
    console, output, show,
    sources::{self, DefaultKernels},
    status::Status,
};

pub fn run(args: &Lock) -> Result<Status> {
    let queries = show::queries(&args.names)?;
    let config = Config::find(&args.config)?;
    let sources = config.sources(&args.sources);
    ensure!(
        !sources.kernels.is_empty(),
        "say which kernel's layouts to pin, with -k or in kcompat.toml"
    );
    let set = sources::open(&sources, DefaultKernels::Host)?;
    let page = ShowResult::new(&set.kernels, &queries);
    if !sources::report_problems(&set, &page.problems).is_empty() {
        return Ok(Status::Error);
    }
    if let Some(item) = page.items.iter().find(|item| item.kind.is_none()) {
        bail!("{}", show::not_found(item));
    }
    let text = lock::write(&set.kernels, &page, args.depth)?;

    let path = args
        .output
        .clone()
        .or(config.lock)
        .unwrap_or_else(|| "kcompat.lock".into());
    if path.as_os_str() == "-" {
        return output::print(&text).map(|()| Status::Success);
    }
    output::ensure_replaceable(&path, &sources::paths(&set), Some(output::Protected::Lock))?;
    let name = path.display().to_string();
    if let Some(existing) = path
        .is_file()
        .then(|| fs::read(&path))
        .transpose()?
        .filter(|bytes| !bytes.is_empty() && !args.force)
    {
        let Ok(old) = lock::Lock::parse(&name, &existing) else {
            bail!(
                "{name} exists and is not a lock that this kcompat reads; replace it with --force"
            );
        };
        let dropped = old
            .pins
            .iter()
            .filter(|pin| !page.items.iter().any(|item| item.name == pin.name));
        let dropped: Vec<_> = dropped.map(|pin| pin.name.as_str()).collect();
        ensure!(
            dropped.is_empty(),
            "{name} also pins {}; name those too, or drop them with --force",
            dropped.join(", ")
        );
    }
    output::save(&path, text.as_bytes())?;
    console::status(&format!(
        "pinned {} in {name}",
        kcompat_report::words::count(page.items.len(), "name")
    ));
    Ok(Status::Success)
}
