//! The initramfs: the embedded init, and the console that the kernel opens for it.

use std::io::{self, Write};

use cpio::newc::{Builder, ModeFileType, trailer};

use crate::qemu::Arch;

/// Returns the zstd-compressed binary of `probe-user/guest/init`.
pub(crate) fn compressed_init(arch: Arch) -> &'static [u8] {
    match arch {
        Arch::Amd64 => include_bytes!("../../../guest/bin/init-amd64.zst"),
        Arch::Arm64 => include_bytes!("../../../guest/bin/init-arm64.zst"),
    }
}

/// Returns the archive. It is not compressed, since an emulated CPU would have to undo that.
pub(crate) fn build(arch: Arch) -> io::Result<Vec<u8>> {
    let init = zstd::decode_all(compressed_init(arch))?;
    let entry = |name, mode, kind| Builder::new(name).mode(mode).set_mode_file_type(kind);
    let console = entry("dev/console", 0o600, ModeFileType::Char);
    let entries: [(_, &[u8]); 3] = [
        (entry("dev", 0o755, ModeFileType::Directory), &[]),
        (console.rdev_major(5).rdev_minor(1), &[]),
        (entry("init", 0o755, ModeFileType::Regular), &init),
    ];
    let mut archive = Vec::new();
    for (entry, contents) in entries {
        let mut writer = entry.write(archive, contents.len() as u32);
        writer.write_all(contents)?;
        archive = writer.finish()?;
    }
    trailer(archive)
}
