//! The folder layouts that spread one kernel's files: a copy of a system's files, as
//! `cp --parents` leaves it, and a build tree.

use std::path::Path;

/// The top-level folders under which a running system has its kernel's files.
pub const RUNNING_SYSTEM_TOPS: [&str; 2] = ["sys/kernel", "proc"];
/// The folders that hold those files. A path comes before any of its suffixes.
const RUNNING_SYSTEM: &[&str] = &[
    "sys/kernel/btf",
    "sys/kernel/debug/tracing",
    "sys/kernel/tracing",
    "proc/sys/kernel",
    "proc",
];
/// The same folders when they are copied without their parents, and those of an installed kernel.
const OTHER_SUBFOLDERS: &[&str] = &[
    "kernel/btf",
    "kernel/debug/tracing",
    "kernel/tracing",
    "debug/tracing",
    "btf",
    "tracing",
    "boot",
    "include/config",
];

/// The files that together mark the top of a build tree.
pub const BUILD_TREE_MARKERS: [&str; 4] = ["vmlinux", ".config", "Makefile", "vmlinux.o"];
/// Where a build tree has its boot image. It is read only to boot a `vmlinux` that QEMU cannot.
pub const BUILD_TREE_IMAGES: [&str; 2] = ["arch/x86/boot/bzImage", "arch/arm64/boot/Image"];

/// Returns the top of the copy that `folder` is part of: `node7` for `node7/sys/kernel/btf`.
pub fn top(folder: &Path) -> &Path {
    RUNNING_SYSTEM
        .iter()
        .chain(OTHER_SUBFOLDERS)
        .find_map(|suffix| strip_suffix(folder, suffix))
        .unwrap_or(folder)
}

/// Whether `folder` is a copy of one in `/proc` or `/sys`.
pub fn is_from_running_system(folder: &Path) -> bool {
    RUNNING_SYSTEM.iter().any(|suffix| folder.ends_with(suffix))
}

/// Returns `TRACEFS` and `SYSTEM`, if `path` is `TRACEFS/events/SYSTEM/EVENT/format`.
pub fn split_event_path(path: &Path) -> Option<(&Path, &str)> {
    let system = path.ancestors().nth(2)?;
    let tracefs = strip_suffix(system.parent()?, "events")?;
    Some((tracefs, system.file_name()?.to_str()?))
}

/// Whether `path`, relative to a build tree, belongs to the kernel that was built. The other files
/// are sources, and the steps between the vmlinux and the boot image.
pub fn is_build_output(path: &Path) -> bool {
    let outputs = [
        "vmlinux",
        ".config",
        "System.map",
        "include/config/kernel.release",
    ];
    outputs.iter().any(|output| path == Path::new(output))
        || (path.extension().is_some_and(|suffix| suffix == "ko") && !path.starts_with("tools"))
}

fn strip_suffix<'a>(folder: &'a Path, suffix: &str) -> Option<&'a Path> {
    let depth = suffix.split('/').count();
    folder
        .ancestors()
        .nth(depth)
        .filter(|_| folder.ends_with(suffix))
}
