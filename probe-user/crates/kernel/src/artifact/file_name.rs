//! What a file's name suggests.
//!
//! A file's format is recognised by its content. Its name only supplies a label or a tag, and
//! decides whether unrecognised content is an error or is skipped.

use std::{borrow::Cow, path::Path};

use crate::{fixture, identity::contains_linux_release};

const COMPRESSED_SUFFIXES: &[&str] = &[".bz2", ".gz", ".lz4", ".lzma", ".xz", ".zst"];
const CONTAINER_SUFFIXES: &[&str] = &[
    ".btf", ".deb", ".efi", ".pkg", ".rpm", ".debug", ".elf", ".kcompat", ".ko", ".tar", ".tgz",
    ".vmlinux", ".txz", ".tzst", ".zip",
];
/// Archives, and compressors that kcompat does not read.
#[rustfmt::skip]
const ARCHIVE_SUFFIXES: &[&str] = &[
    ".7z", ".cab", ".lz", ".lzo", ".rar", ".squashfs", ".tar", ".tbz2", ".tgz", ".txz", ".tzst",
    ".Z", ".zip",
];
const DOCUMENT_SUFFIXES: &[&str] = &[
    ".asc", ".json", ".md", ".md5", ".sha1", ".sha256", ".sha512", ".sig", ".txt", ".h", ".hmac",
];
const IMAGE_NAMES: [&str; 5] = ["vmlinux", "vmlinuz", "bzImage", "zImage", "Image"];

/// Returns the last component of `path`, which is empty if it has none.
pub fn of(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// Returns `name` without the suffixes of compressors.
pub fn uncompressed(name: &str) -> &str {
    strip_suffixes(name, &[COMPRESSED_SUFFIXES])
}

/// Returns `name` without the suffixes of compressors, archives and BTF files.
pub fn stem(name: &str) -> &str {
    strip_suffixes(name, &[COMPRESSED_SUFFIXES, CONTAINER_SUFFIXES])
}

fn strip_suffixes<'a>(mut name: &'a str, lists: &[&[&str]]) -> &'a str {
    let suffixes = || lists.iter().copied().flatten();
    while let Some(rest) =
        suffixes().find_map(|suffix| name.strip_suffix(suffix).filter(|rest| !rest.is_empty()))
    {
        name = rest;
    }
    name
}

/// Returns the name of the module in the file `name`. The kernel writes `_` for each `-`.
pub fn module_name(name: &str) -> String {
    stem(name).replace('-', "_")
}

/// Whether the file is skipped, as macOS's `._NAME` is.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with('.') && uncompressed(name) != ".config"
}

/// Whether `name` is found beside a kernel in /boot or in its modules' folder, but is no part of it.
pub fn is_boot_clutter(name: &str) -> bool {
    let prefixes = ["initrd", "initramfs", "symvers", "dtb"];
    prefixes.iter().any(|prefix| name.starts_with(prefix))
        || matches!(
            name,
            "build" | "source" | "efi" | "grub" | "grub2" | "loader" | "lost+found"
        )
}

/// Whether `name` is that of a checksum, a signature or a document.
pub fn is_document(name: &str) -> bool {
    DOCUMENT_SUFFIXES
        .iter()
        .any(|suffix| name.ends_with(suffix))
}

/// Whether `name` is a plain `vmlinux` or the like, whose folder then stands for the kernel.
pub fn is_untagged_image(name: &str) -> bool {
    IMAGE_NAMES.contains(&stem(name))
}

/// Returns what tells an image from others: `RELEASE` in `vmlinuz-RELEASE` and in `RELEASE.btf`.
pub fn image_tag(name: &str) -> Option<&str> {
    let stem = stem(name);
    let after = |prefix: &&str| stem.strip_prefix(*prefix)?.strip_prefix(['-', '_', '.']);
    (!is_untagged_image(name)).then(|| IMAGE_NAMES.iter().find_map(after).unwrap_or(stem))
}

/// Whether `name` is that of a kernel's image or BTF.
pub fn is_image(name: &str) -> bool {
    let plain = uncompressed(name);
    let is_tagged = IMAGE_NAMES.iter().any(|prefix| {
        plain
            .strip_prefix(prefix)
            .is_some_and(|rest| rest.starts_with('-'))
    });
    let is_btf = plain.ends_with(".btf") || plain.ends_with(".btf.tar");
    is_btf || (!is_document(plain) && (is_untagged_image(name) || is_tagged))
}

/// Whether `name` is that of an archive, and mentions a kernel or a release.
fn is_kernel_archive(name: &str) -> bool {
    let plain = uncompressed(name);
    let Some(stem) = ARCHIVE_SUFFIXES
        .iter()
        .find_map(|suffix| plain.strip_suffix(suffix))
    else {
        return false;
    };
    let is_kernel_word = |word: &str| {
        ["boot", "btf", "kernel", "kernels", "linux"].contains(&word) || IMAGE_NAMES.contains(&word)
    };
    (contains_linux_release(stem) || stem.split(['-', '_', '.']).any(is_kernel_word))
        && !is_boot_clutter(name)
}

fn is_kernel_package(name: &str) -> bool {
    let plain = uncompressed(name);
    if plain.ends_with(".pkg.tar") {
        // Arch calls the kernel's package `linux`, and a version follows.
        let version = name.strip_prefix("linux-");
        return version.is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()));
    }
    let prefixes = ["linux-image-", "linux-binary-", "linux-modules-", "kernel-"];
    (plain.ends_with(".deb") || plain.ends_with(".rpm"))
        && prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether the file was meant as a kernel or a module, so that skipping it would hide one.
pub fn suggests_kernel(name: &str) -> bool {
    is_image(name)
        || is_kernel_archive(name)
        || is_kernel_package(name)
        || uncompressed(name).ends_with(".ko")
        || name.ends_with(fixture::SUFFIX)
}
