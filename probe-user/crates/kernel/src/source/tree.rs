//! The folders over which a copy of one system's files is spread, as `cp --parents` leaves them.

use std::path::Path;

/// Where a running system has its kernel's files. Longer paths come before their endings.
const RUNNING: &[&str] = &[
    "sys/kernel/btf",
    "sys/kernel/debug/tracing",
    "sys/kernel/tracing",
    "proc/sys/kernel",
    "proc",
];
/// The same folders when they are copied without their parents, and those of an installed kernel.
const OTHERS: &[&str] = &[
    "kernel/btf",
    "kernel/debug/tracing",
    "kernel/tracing",
    "debug/tracing",
    "btf",
    "tracing",
    "boot",
    "include/config",
];

/// The folder that holds the whole copy, for a file that lies in `folder`.
pub fn top(folder: &Path) -> &Path {
    let mut known = RUNNING.iter().chain(OTHERS);
    (known.find_map(|inner| strip(folder, inner))).unwrap_or(folder)
}

/// Whether the files in `folder` were copied from a running system.
pub fn is_running(folder: &Path) -> bool {
    RUNNING.iter().any(|inner| folder.ends_with(inner))
}

/// The folders of [`is_running`], from the top of the copy.
pub fn running_folders() -> impl Iterator<Item = &'static str> {
    ["sys/kernel", "proc"].into_iter()
}

/// The folder that holds `events`, and the system, if `path` ends in `events/SYSTEM/EVENT/format`.
pub fn event(path: &Path) -> Option<(&Path, &str)> {
    let system = path.ancestors().nth(2)?;
    Some((
        strip(system.parent()?, "events")?,
        system.file_name()?.to_str()?,
    ))
}

/// Whether the file at `path`, from the top of a build tree, belongs to the kernel that was built.
/// The rest are sources, and the steps between the vmlinux and the boot image.
pub fn is_build_output(path: &Path) -> bool {
    let wanted = [
        "vmlinux",
        ".config",
        "System.map",
        "include/config/kernel.release",
    ];
    wanted.iter().any(|one| path == Path::new(one))
        || (path.extension().is_some_and(|ending| ending == "ko") && !path.starts_with("tools"))
}

/// The files that together mark the top of a build tree.
pub const BUILD_TREE: [&str; 4] = ["vmlinux", ".config", "Makefile", "vmlinux.o"];

fn strip<'a>(folder: &'a Path, inner: &str) -> Option<&'a Path> {
    let depth = inner.split('/').count();
    folder
        .ancestors()
        .nth(depth)
        .filter(|_| folder.ends_with(inner))
}
