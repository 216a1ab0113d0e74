//! The paths at which packages and root file systems install a kernel's files.

use std::{collections::HashSet, path::Path};

use super::{
    extracted::{ExtractedFile, FileKind, Installed, Origin},
    file_name, folders,
    role::Role,
};
use crate::{
    archive::path::{base_name, resolve_link},
    identity::contains_linux_release,
};

/// A path under `boot/` or `lib/modules/RELEASE/`.
pub struct InstallPath<'a> {
    /// The prefix that stands for `/`.
    pub root: &'a str,
    /// Empty where only the image itself tells the release.
    pub release: &'a str,
}

/// Parses `path`, if it is the usual path of an image, a config, a System.map or a module.
pub fn parse(path: &str) -> Option<InstallPath<'_>> {
    let (root, release) = match split_at_folder(path, "lib/modules/") {
        Some((root, rest)) => (root, release_in_modules(rest)?),
        None => {
            let (root, rest) = split_at_folder(path, "boot/")?;
            (root, release_in_boot(rest)?)
        }
    };
    let root = ["usr/lib/debug/usr/", "usr/lib/debug/", "usr/"]
        .into_iter()
        .find_map(|suffix| root.strip_suffix(suffix))
        .unwrap_or(root);
    Some(InstallPath { root, release })
}

fn split_at_folder<'a>(path: &'a str, folder: &str) -> Option<(&'a str, &'a str)> {
    let mut starts = path.match_indices(folder).map(|(at, _)| at);
    let at = starts.find(|&at| at == 0 || path[..at].ends_with('/'))?;
    Some((&path[..at], &path[at + folder.len()..]))
}

fn release_in_modules(path: &str) -> Option<&str> {
    let (release, rest) = path.split_once('/')?;
    let is_module = file_name::uncompressed(rest.trim_end_matches(".debug")).ends_with(".ko")
        && !rest.starts_with("build/")
        && !rest.starts_with("source/");
    // SUSE has a `vmlinux.xz` beside the image.
    let is_kernel_file = matches!(
        file_name::uncompressed(rest),
        "vmlinuz"
            | "vmlinuz.unsigned"
            | "vmlinuz-virt.efi"
            | "vmlinux"
            | "Image"
            | "image"
            | "zImage"
            | "config"
            | "System.map"
            | "modules.order"
            | "modules.builtin"
    );
    (is_module || is_kernel_file).then_some(release)
}

fn release_in_boot(name: &str) -> Option<&str> {
    if name.contains('/') {
        return None;
    }
    let after = |prefix| file_name::uncompressed(name).strip_prefix(prefix);
    let images = ["vmlinuz-", "vmlinux-", "Image-", "zImage-"];
    (images.into_iter().chain(["config-", "System.map-"]))
        .find_map(after)
        // That is SUSE's name on s390x, and could as well be a boot loader's picture.
        .or_else(|| after("image-").filter(|release| contains_linux_release(release)))
        .or_else(|| file_name::is_untagged_image(name).then_some(""))
}

/// Returns where the symbolic link at the install path `path` leads inside its root.
pub fn resolve_in_root(path: &str, target: &str) -> Option<String> {
    let root = parse(path)?.root;
    let link = &path[root.len()..];
    let target = resolve_link(link, target);
    // With a merged /usr, `/lib` is `/usr/lib`.
    let is_merged = link.starts_with("usr/lib/") && target.starts_with("lib/");
    let usr = if is_merged { "usr/" } else { "" };
    Some(format!("{root}{usr}{target}"))
}

/// Ranks the files of one module by their paths. `modprobe` loads the one with the highest rank.
pub fn module_rank(path: &str) -> usize {
    // A debug package's copy has the same types, if it has any.
    if path.contains("lib/debug/") {
        return 0;
    }
    let folder = path
        .split_once("lib/modules/")
        .and_then(|(_, rest)| rest.split('/').nth(1));
    match folder {
        Some("updates") => 4,
        Some("extra") => 3,
        Some("weak-updates") => 2,
        _ => 1,
    }
}

/// Marks each of `files` that is at an install path as installed by `origin`.
pub fn mark_all(mut files: Vec<ExtractedFile>, origin: &Origin) -> Vec<ExtractedFile> {
    for file in &mut files {
        mark(file, origin);
    }
    files
}

fn mark(file: &mut ExtractedFile, origin: &Origin) {
    let Some(path) = parse(&file.member).filter(|_| file.installed.is_none()) else {
        return;
    };
    let release = match file.banner_release() {
        // Arch calls its image `vmlinuz-linux`.
        Some(release) if file.member.contains("boot/") => release,
        _ => path.release,
    };
    file.installed = (!release.is_empty()).then(|| Installed {
        release: release.to_owned(),
        origin: origin.clone(),
    });
    // An installed image or module has to be readable, but a System.map may be a placeholder.
    if let FileKind::Unrelated { reason } = &file.kind
        && Role::of(base_name(&file.member)).is_none()
    {
        file.kind = FileKind::Unreadable {
            reason: reason.clone(),
        };
    }
}

/// Marks the installed files of each root file system in an archive, and drops the root's files
/// that describe no kernel.
pub fn mark_in_roots(mut files: Vec<ExtractedFile>) -> Vec<ExtractedFile> {
    let roots: HashSet<_> = files
        .iter()
        .filter(|file| file.installed.is_none() && file.member.contains("lib/modules/"))
        .filter_map(|file| Some(parse(&file.member)?.root.to_owned()))
        .collect();
    files.retain_mut(|file| {
        if let Some(path) = parse(&file.member) {
            if let Some(root) = roots.get(path.root) {
                mark(file, &Origin::Root(root.clone()));
            }
            return true;
        }
        let is_link = matches!(file.kind, FileKind::DanglingLink { .. });
        let is_wanted = |path: &str| {
            let folder = Path::new(path).parent().unwrap_or(Path::new(""));
            folders::RUNNING_SYSTEM_TOPS
                .iter()
                .any(|top| folder.starts_with(top))
                || (!path.contains('/') && is_wanted_at_top(path) && !is_link)
        };
        let mut in_roots = roots
            .iter()
            .filter_map(|root| file.member.strip_prefix(root))
            .peekable();
        file.installed.is_some() || in_roots.peek().is_none() || in_roots.any(is_wanted)
    });
    files
}

/// Whether to read the file `name` at the top of a root, where a kernel that was built in place lies.
pub fn is_wanted_at_top(name: &str) -> bool {
    file_name::suggests_kernel(name) || Role::of(name).is_some()
}
