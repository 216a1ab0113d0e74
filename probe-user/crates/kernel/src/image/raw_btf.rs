//! Raw BTF, as in `/sys/kernel/btf`, and the empty BTF that stands in for a kernel that has none.

use anyhow::Result;
use kcompat_btf::{Header, blob::Blob, file_header};

use crate::{
    arch::Arch,
    artifact::{ExtractedFile, FileKind, file_name},
};

/// Classifies the BTF of the file `name` as a module's or a vmlinux's. `release` is the one in the
/// banner of the image that the BTF came from.
pub fn extract(btf: Blob, name: &str, release: Option<String>) -> Result<ExtractedFile> {
    let kind = if Header::of(&btf)?.is_split() {
        FileKind::Module {
            name: file_name::module_name(name),
            out_of_tree: false,
            built_for: None,
        }
    } else {
        FileKind::Vmlinux {
            release,
            lacks_btf: false,
            arch: None,
        }
    };
    Ok(ExtractedFile::new(kind, btf))
}

/// Returns the file for an image that was built without BTF.
pub fn missing(release: String, arch: Option<Arch>, big_endian: bool) -> ExtractedFile {
    let kind = FileKind::Vmlinux {
        release: Some(release),
        lacks_btf: true,
        arch,
    };
    ExtractedFile::new(kind, empty(big_endian))
}

/// Returns a vmlinux BTF with no types, and only the empty string.
pub fn empty(big_endian: bool) -> Vec<u8> {
    [&file_header(big_endian, 0, 1)[..], &[0]].concat()
}
