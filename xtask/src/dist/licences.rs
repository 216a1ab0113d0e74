//! Collects the licences of everything that is linked into the binary.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;

use crate::process::{LONG, Run};
use crate::{files, workspace};

const PREAMBLE: &str =
    "kcompat is under MIT or Apache-2.0, at your choice: see LICENSE-MIT and LICENSE-APACHE.
The binary also holds the crates below and the GNU C Library, which is under LGPL-2.1-or-later, and
type and symbol information from Debian's Linux packages, which are under GPL-2.0.
The programs that it runs in guests hold musl (MIT), the GNU C Library, libbpf (BSD-2-Clause),
elfutils' libelf (LGPL-3.0-or-later), zlib (Zlib), and the crates in probe-user/guest/*/Cargo.lock.
README.md says what that asks of those who pass it on.\n";

/// Returns the copyright file: each crate with its licence's name, then each distinct licence text.
pub(super) fn text() -> Result<String> {
    let tree = workspace::cargo()
        .args([
            "tree",
            "--locked",
            "--package=kcompat",
            "--edges=normal,no-proc-macro",
            "--prefix=none",
            "--format={p}",
        ])
        .capture(LONG)?;
    let linked: BTreeSet<_> = tree
        .lines()
        .filter_map(|line| line.split(" (").next())
        .collect();
    let (mut text, mut crates_by_licence) = (format!("{PREAMBLE}\n"), BTreeMap::<_, Vec<_>>::new());
    for package in workspace::metadata()?
        .packages
        .iter()
        .filter(|package| package.source.is_some())
    {
        let title = format!("{} v{}", package.name, package.version);
        if !linked.contains(title.as_str()) {
            continue;
        }
        text += &format!(
            "{title}: {}\n",
            package.license.as_deref().unwrap_or("see below")
        );
        for file in files::walk(package.folder())? {
            let name = files::name(&file)?.to_uppercase();
            if ["LICENSE", "LICENCE", "COPYING", "NOTICE"]
                .iter()
                .any(|start| name.starts_with(start))
            {
                crates_by_licence
                    .entry(files::read_text(&file)?)
                    .or_default()
                    .push(title.clone());
            }
        }
    }
    for name in ["LGPL-2.1", "LGPL-3", "GPL-2", "GPL-3"] {
        crates_by_licence
            .entry(files::read_text(
                &Path::new("/usr/share/common-licenses").join(name),
            )?)
            .or_default()
            .push(name.to_owned());
    }
    text.extend(
        crates_by_licence
            .iter()
            .map(|(licence, names)| format!("\n==== {}\n\n{licence}", names.join(", "))),
    );
    Ok(text)
}
