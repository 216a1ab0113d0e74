//! What file names are used for. Forms are told by content; a name only says which role a file
//! has in a kernel folder, what to call it, and whether junk under it deserves an error.

use super::fixture;

const PACKING: &[&str] = &[".bz2", ".gz", ".lz4", ".lzma", ".xz", ".zst"];
const CONTAINERS: &[&str] = &[
    ".btf", ".deb", ".efi", ".pkg", ".rpm", ".debug", ".elf", ".kcompat", ".ko", ".tar", ".tgz",
    ".vmlinux",
];

/// `name` without the endings of compressors.
pub fn unpacked(name: &str) -> &str {
    strip_endings(name, &[PACKING])
}

/// `name` without the endings of compressors, archives and BTF files.
pub fn stem(name: &str) -> &str {
    strip_endings(name, &[PACKING, CONTAINERS])
}

fn strip_endings<'a>(mut name: &'a str, endings: &[&[&str]]) -> &'a str {
    while let Some(rest) = (endings.iter().copied().flatten())
        .find_map(|ending| name.strip_suffix(ending).filter(|rest| !rest.is_empty()))
    {
        name = rest;
    }
    name
}

/// The last component of a path inside an archive.
pub fn base(member: &str) -> &str {
    member.rsplit('/').next().unwrap_or(member)
}

/// Whether a kernel of this name makes the folder that it is in a kernel folder.
pub fn is_main_image(name: &str) -> bool {
    matches!(
        stem(name),
        "vmlinux" | "vmlinuz" | "bzImage" | "zImage" | "Image"
    )
}

/// Whether a file of this name was meant as a kernel, so that passing over it would hide one.
pub fn promises_kernel(name: &str) -> bool {
    let plain = unpacked(name);
    let is_note = [
        ".asc", ".json", ".md", ".md5", ".sha1", ".sha256", ".sha512", ".sig", ".txt", ".h",
    ]
    .iter()
    .any(|ending| plain.ends_with(ending));
    let starts = ["vmlinuz-", "vmlinux-", "Image-", "bzImage-", "zImage-"];
    let is_image = is_main_image(name) || starts.iter().any(|start| plain.starts_with(start));
    let is_package = plain.ends_with(".deb") || plain.ends_with(".rpm");
    // Arch names the kernel's package `linux`, and a version follows.
    let is_arch_package = plain.ends_with(".pkg.tar")
        && name
            .strip_prefix("linux-")
            .is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()));
    is_arch_package
        || (is_image && !is_note)
        || (is_package
            && ["linux-image-", "linux-binary-", "linux-modules-", "kernel-"]
                .iter()
                .any(|start| name.starts_with(start)))
        || [".btf", ".btf.tar", ".ko"]
            .iter()
            .any(|ending| plain.ends_with(ending))
        || name.ends_with(fixture::SUFFIX)
}
