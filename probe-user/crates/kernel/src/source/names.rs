//! What file names are used for. Forms are told by content; a name only says which role a file
//! has in a kernel folder, what to call it, and whether junk under it deserves an error.

use super::{Identity, Version, fixture};

const PACKING: &[&str] = &[".bz2", ".gz", ".lz4", ".lzma", ".xz", ".zst"];
const CONTAINERS: &[&str] = &[
    ".btf", ".deb", ".efi", ".pkg", ".rpm", ".debug", ".elf", ".kcompat", ".ko", ".tar", ".tgz",
    ".vmlinux", ".txz", ".tzst", ".zip",
];
/// Archives, and compressors that are not read.
const ARCHIVES: &[&str] = &[
    ".7z",
    ".cab",
    ".lz",
    ".lzo",
    ".rar",
    ".squashfs",
    ".tar",
    ".tbz2",
    ".tgz",
    ".txz",
    ".tzst",
    ".Z",
    ".zip",
];
const MAIN_IMAGES: [&str; 5] = ["vmlinux", "vmlinuz", "bzImage", "zImage", "Image"];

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

/// An archive's path, without `./` or `/` in front.
pub fn tidy(path: &str) -> &str {
    path.trim_start_matches("./").trim_start_matches('/')
}

/// Whether a file of this name is passed over, as macOS's `._NAME` is.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with('.') && unpacked(name) != ".config"
}

/// Whether this is what /boot or a modules folder has beside a kernel, and is no part of one.
pub fn is_boot_neighbour(name: &str) -> bool {
    let starts = ["initrd", "initramfs", "symvers", "dtb"];
    let names = [
        "build",
        "source",
        "efi",
        "grub",
        "grub2",
        "loader",
        "lost+found",
    ];
    starts.iter().any(|start| name.starts_with(start)) || names.contains(&name)
}

/// Whether `text` holds a release of Linux, and not just any version.
pub fn is_release(text: &str) -> bool {
    let version = (Identity::from_name(text).release).and_then(|one| Version::parse(&one));
    version.is_some_and(|version| ((2, 6)..(20, 0)).contains(&version.series()))
}

/// Whether this is the name of a checksum, a signature or a document.
pub fn is_note(name: &str) -> bool {
    let endings = [
        ".asc", ".json", ".md", ".md5", ".sha1", ".sha256", ".sha512", ".sig", ".txt", ".h",
        ".hmac",
    ];
    endings.iter().any(|ending| name.ends_with(ending))
}

/// Whether a kernel of this name makes the folder that it is in a kernel folder.
pub fn is_main_image(name: &str) -> bool {
    MAIN_IMAGES.contains(&stem(name))
}

/// What tells an image from others: `RELEASE` in `vmlinuz-RELEASE` and in `RELEASE.btf`.
pub fn image_tag(name: &str) -> Option<&str> {
    let stem = stem(name);
    let after = |start: &&str| stem.strip_prefix(*start)?.strip_prefix(['-', '_', '.']);
    (!is_main_image(name)).then(|| MAIN_IMAGES.iter().find_map(after).unwrap_or(stem))
}

/// Whether this is the name of a kernel's image or BTF.
pub fn is_image(name: &str) -> bool {
    let plain = unpacked(name);
    let begins = |start: &&str| {
        plain
            .strip_prefix(*start)
            .is_some_and(|rest| rest.starts_with('-'))
    };
    let is_btf = [".btf", ".btf.tar"].iter().any(|one| plain.ends_with(one));
    is_btf || (!is_note(plain) && (is_main_image(name) || MAIN_IMAGES.iter().any(begins)))
}

/// Whether this is the name of an archive that speaks of a kernel or has a release in it.
fn is_kernel_archive(name: &str) -> bool {
    let plain = unpacked(name);
    let stem = ARCHIVES.iter().find_map(|one| plain.strip_suffix(one));
    let is_kernel_word = |word: &str| {
        ["boot", "btf", "kernel", "kernels", "linux"].contains(&word) || MAIN_IMAGES.contains(&word)
    };
    stem.is_some_and(|stem| is_release(stem) || stem.split(['-', '_', '.']).any(is_kernel_word))
        && !is_boot_neighbour(name)
}

/// Whether a file of this name was meant as a kernel, so that passing over it would hide one.
pub fn promises_kernel(name: &str) -> bool {
    let plain = unpacked(name);
    let is_package = plain.ends_with(".deb") || plain.ends_with(".rpm");
    // Arch names the kernel's package `linux`, and a version follows.
    let is_arch_package = plain.ends_with(".pkg.tar")
        && name
            .strip_prefix("linux-")
            .is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()));
    is_arch_package
        || is_image(name)
        || is_kernel_archive(name)
        || (is_package
            && ["linux-image-", "linux-binary-", "linux-modules-", "kernel-"]
                .iter()
                .any(|start| name.starts_with(start)))
        || plain.ends_with(".ko")
        || name.ends_with(fixture::SUFFIX)
}
