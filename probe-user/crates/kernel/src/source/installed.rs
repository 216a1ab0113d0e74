//! Where a kernel's files lie in a package or a root file system.

use std::{collections::HashSet, path::Path};

use serde::{Deserialize, Serialize};

use super::{
    names,
    part::{Content, Part},
    role::Role,
    tree,
};

/// Ties together the files of one installed kernel.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Installed {
    pub release: String,
    pub origin: Origin,
}

#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub enum Origin {
    /// One of the Debian packages that have this version and architecture.
    Deb { version: String, arch: String },
    /// Some RPM package. Their releases tell the build and the architecture.
    Rpm,
    /// The root file system at this path of one file or folder.
    Root(String),
}

/// The root and the release of `path`, if it is an image, a config or a module in its usual place.
/// The release is empty where only the image itself tells it.
pub fn split(path: &str) -> Option<(&str, &str)> {
    let inside = |folder: &str| {
        let mut places = path.match_indices(folder).map(|(at, _)| at);
        let at = places.find(|&at| at == 0 || path[..at].ends_with('/'))?;
        Some((&path[..at], &path[at + folder.len()..]))
    };
    let (root, release) = if let Some((root, rest)) = inside("lib/modules/") {
        let (release, rest) = rest.split_once('/')?;
        let is_module = names::unpacked(rest.trim_end_matches(".debug")).ends_with(".ko");
        let is_other = matches!(
            rest,
            "vmlinuz" | "vmlinuz.unsigned" | "vmlinux" | "config" | "System.map" | ORDER
        );
        let is_built_here = rest.starts_with("build/") || rest.starts_with("source/");
        (
            root,
            ((is_module && !is_built_here) || is_other).then_some(release)?,
        )
    } else {
        let (root, name) = inside("boot/").filter(|(_, name)| !name.contains('/'))?;
        let mut starts = ["vmlinuz-", "vmlinux-", "Image-", "config-", "System.map-"].into_iter();
        let named = starts.find_map(|start| names::unpacked(name).strip_prefix(start));
        (root, named.or(names::is_main_image(name).then_some(""))?)
    };
    let mut inner = ["usr/lib/debug/usr/", "usr/lib/debug/", "usr/"].into_iter();
    Some((
        inner
            .find_map(|inner| root.strip_suffix(inner))
            .unwrap_or(root),
        release,
    ))
}

/// As many links as the kernel follows in one path.
pub const MAX_LINKS: usize = 40;

/// Where the link at `path` leads inside its root, if it lies in such a place.
pub fn follow(path: &str, target: &str) -> Option<String> {
    let root = split(path)?.0;
    let inner = &path[root.len()..];
    let target = resolve(inner, target);
    // A link that lies under `usr/lib` and names `/lib` means the same folder.
    let is_merged = inner.starts_with("usr/lib/") && target.starts_with("lib/");
    Some(format!(
        "{root}{}{target}",
        if is_merged { "usr/" } else { "" }
    ))
}

/// Where the link at `path` leads, with the start of `path` taken as `/`.
pub fn resolve(path: &str, target: &str) -> String {
    let folder = path.rsplit_once('/').filter(|_| !target.starts_with('/'));
    let mut steps = Vec::new();
    for step in folder
        .map_or("", |(folder, _)| folder)
        .split('/')
        .chain(target.split('/'))
    {
        match step {
            "" | "." => {}
            ".." => drop(steps.pop()),
            name => steps.push(name),
        }
    }
    steps.join("/")
}

/// The list of every module that was built with a kernel.
pub const ORDER: &str = "modules.order";

/// Of the files of one module, the one with the highest rank is loaded.
pub fn rank(path: &str) -> usize {
    let folder = path
        .split_once("lib/modules/")
        .and_then(|(_, rest)| rest.split('/').nth(1));
    let rank = ["kernel", "weak-updates", "extra", "updates"]
        .iter()
        .position(|&one| Some(one) == folder);
    // A debug package's copy has the same types, if it has any.
    if path.contains("lib/debug/") {
        0
    } else {
        1 + rank.unwrap_or(0)
    }
}

/// Ties each of a package's `parts` that lies in such a place to its kernel.
pub fn place_all(mut parts: Vec<Part>, origin: &Origin) -> Vec<Part> {
    parts.iter_mut().for_each(|part| place(part, origin));
    parts
}

fn place(part: &mut Part, origin: &Origin) {
    let Some((_, release)) = split(&part.member).filter(|_| part.installed.is_none()) else {
        return;
    };
    let release = match &part.content {
        // Arch calls its image `vmlinuz-linux`.
        Content::Vmlinux {
            release: Some(stated),
            ..
        } if part.member.contains("boot/") => stated,
        _ => release,
    };
    let (release, origin) = (release.to_owned(), origin.clone());
    part.installed = (!release.is_empty()).then_some(Installed { release, origin });
    // A System.map may be a placeholder.
    if let Content::Other { what } = &part.content
        && Role::of(names::base(&part.member)).is_none()
    {
        part.content = Content::Unreadable { why: what.clone() };
    }
}

/// Does the same in each root file system that an archive holds, and leaves out its other files.
pub fn place_in_roots(mut parts: Vec<Part>) -> Vec<Part> {
    let in_modules = (parts.iter())
        .filter(|part| part.installed.is_none() && part.member.contains("lib/modules/"));
    let roots: HashSet<_> = in_modules
        .filter_map(|part| Some(split(&part.member)?.0.to_owned()))
        .collect();
    parts.retain_mut(|part| {
        if let Some((root, _)) = split(&part.member) {
            if let Some(root) = roots.get(root) {
                place(part, &Origin::Root(root.clone()));
            }
            return true;
        }
        let is_kept = |inner: &str| {
            let folder = Path::new(inner).parent().unwrap_or(Path::new(""));
            let is_link = matches!(part.content, Content::DanglingLink { .. });
            tree::running_folders().any(|one| folder.starts_with(one))
                || (!inner.contains('/') && is_wanted_at_top(inner) && !is_link)
        };
        let mut inner = (roots.iter()).filter_map(|root| part.member.strip_prefix(root));
        part.installed.is_some() || inner.clone().next().is_none() || inner.any(is_kept)
    });
    parts
}

/// Whether a file at the top of a root is read. A kernel that was built in place lies there.
pub fn is_wanted_at_top(name: &str) -> bool {
    names::promises_kernel(name) || Role::of(name).is_some()
}
