//! Records where the image of a group's kernel is.

use super::group::Group;
use crate::{
    artifact::{Artifact, BinaryKind, ExtractedFile, folders::BUILD_TREE_IMAGES},
    kernel::boot_index::BootIndex,
};

/// Chooses among the group's images. A boot image wins over an ELF vmlinux, as it is what machines
/// boot, and `anchor` wins among equals.
pub fn add_image<'a>(index: &mut BootIndex, group: &Group<'a>, anchor: Artifact<'a>) {
    let rank = |image: &Artifact<'_>| {
        let kind = image.file.binary.as_ref().map(|binary| &binary.kind);
        let is_boot_image = matches!(kind, Some(BinaryKind::BootImage));
        (kind.is_some(), is_boot_image, image.id() == anchor.id())
    };
    let images = || group.images.iter().copied();
    index.image = images().max_by_key(rank).and_then(Artifact::boot_location);
    if index.image.is_some() {
        return;
    }
    // Only an image has a banner, so these are not bare BTF.
    for elf in images().filter(|image| image.file.banner_release().is_some()) {
        index.has_unbootable_elf = true;
        if elf.is_untagged_image() {
            add_build_tree_image(index, elf);
        }
    }
}

/// Looks for the boot image that was made from `vmlinux`, in case that is the top of a build tree.
fn add_build_tree_image(index: &mut BootIndex, vmlinux: Artifact<'_>) {
    let paths = BUILD_TREE_IMAGES.map(|image| vmlinux.folder().join(image));
    if vmlinux.file.member.is_empty() {
        index.image_candidates.extend(paths);
        return;
    }
    // An archive has been read whole already.
    let is_same_build =
        |file: &ExtractedFile| file.is_image_of(vmlinux.file.banner_release(), &vmlinux.file.bytes);
    index.image = Artifact::all_in(vmlinux.input)
        .filter(|image| is_same_build(image.file) && paths.contains(&image.path()))
        .find_map(Artifact::boot_location);
}
