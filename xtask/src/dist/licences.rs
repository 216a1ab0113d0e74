//! Collects the licences of everything that is linked into the binary, or embedded in it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;

use crate::process::{LONG, Run};
use crate::workspace::Package;
use crate::{files, system, workspace};

const PREAMBLE: &str =
    "kcompat is under MIT or Apache-2.0, at your choice: see LICENSE-MIT and LICENSE-APACHE.
The binary also holds the crates below and the GNU C Library, which is under LGPL-2.1-or-later, and
type and symbol information from Debian's Linux packages, which are under GPL-2.0.
The programs that it runs in guests hold musl (MIT), the GNU C Library, libbpf (LGPL-2.1 or
BSD-2-Clause), libelf (LGPL-3.0-or-later or GPL-2.0-or-later) and zlib (Zlib).
README.md says what that asks of those who pass it on.\n";

/// The folders of the packages whose binaries are shipped.
const SHIPPED: [&str; 3] = [
    "probe-user",
    "probe-user/guest/init",
    "probe-user/guest/loader",
];

/// The texts that no crate ships, each under its title.
const SYSTEM_TEXTS: [(&str, &str); 3] = [
    ("LGPL-2.1", "/usr/share/common-licenses/LGPL-2.1"),
    ("GPL-2", "/usr/share/common-licenses/GPL-2"),
    ("musl", "/usr/share/doc/musl/copyright"),
];

/// Returns the copyright file: each crate with its licence's name, then each distinct licence text.
pub(super) fn text() -> Result<String> {
    system::require(&["musl"])?;
    let mut crates = BTreeMap::new();
    for folder in SHIPPED {
        crates.extend(linked_crates(&workspace::root().join(folder))?);
    }
    let (mut text, mut titles_by_text) = (format!("{PREAMBLE}\n"), BTreeMap::<_, Vec<_>>::new());
    for (title, package) in &crates {
        let name = package.license.as_deref().unwrap_or("see below");
        text += &format!("{title}: {name}\n");
        for file in files::walk(package.folder())? {
            let name = files::name(&file)?.to_uppercase();
            let starts = ["LICENSE", "LICENCE", "COPYING", "NOTICE"];
            if starts.iter().any(|start| name.starts_with(start)) {
                let titles = titles_by_text.entry(files::read_text(&file)?);
                titles.or_default().push(title.as_str());
            }
        }
    }
    for (title, path) in SYSTEM_TEXTS {
        let titles = titles_by_text.entry(files::read_text(Path::new(path))?);
        titles.or_default().push(title);
    }
    for (licence, titles) in titles_by_text {
        text += &format!("\n==== {}\n\n{licence}", titles.join(", "));
    }
    Ok(text)
}

/// Returns the third-party crates that are linked into the package in `folder`, by name and version.
fn linked_crates(folder: &Path) -> Result<BTreeMap<String, Package>> {
    let tree = workspace::cargo()
        .current_dir(folder)
        .args(["tree", "--locked", "--edges=normal,no-proc-macro"])
        .args(["--prefix=none", "--format={p}"])
        .capture(LONG)?;
    let lines = tree.lines().filter_map(|line| line.split(" (").next());
    let linked: BTreeSet<_> = lines.collect();
    let packages = workspace::metadata_of(folder)?.packages.into_iter();
    Ok(packages
        .filter(|package| package.source.is_some())
        .map(|package| (format!("{} v{}", package.name, package.version), package))
        .filter(|(title, _)| linked.contains(title.as_str()))
        .collect())
}
