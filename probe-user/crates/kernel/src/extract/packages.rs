//! Ties the files of a package or an archive to the kernels that they are installed for.

use crate::{
    archive::deb::Control,
    artifact::{ExtractedFile, FileKind, Installed, Origin, installed},
    identity::Version,
};

pub fn from_deb(files: Vec<ExtractedFile>, control: &Control) -> Vec<ExtractedFile> {
    let origin = Origin::Deb {
        version: without_rebuild(control.field("Version")).to_owned(),
        arch: control.field("Architecture").to_owned(),
    };
    if files.is_empty() {
        return vec![deb_without_kernel(control, origin)];
    }
    installed::mark_all(files, &origin)
}

/// Ubuntu signs an image again without rebuilding its modules, and adds `+1` to its version alone.
/// Debian's `~bpo13+1` counts whole builds.
fn without_rebuild(version: &str) -> &str {
    let parts = version.rsplit_once('+');
    parts
        .filter(|(built, count)| count.parse::<u32>().is_ok() && !built.contains("~bpo"))
        .map_or(version, |(built, _)| built)
}

/// Describes a package with no kernel files, which may be a metapackage.
fn deb_without_kernel(control: &Control, origin: Origin) -> ExtractedFile {
    let name = control.field("Package");
    let dependencies: Vec<_> = control
        .dependencies()
        .filter(|package| package.starts_with("linux-") && package.contains('.'))
        .map(str::to_owned)
        .collect();
    match name
        .strip_prefix("linux-image-")
        .filter(|_| !dependencies.is_empty())
    {
        Some(release) if Version::parse(release).is_some() => ExtractedFile {
            installed: Some(Installed {
                release: release.to_owned(),
                origin,
            }),
            ..ExtractedFile::empty(FileKind::EmptyPackage { dependencies })
        },
        Some(_) => ExtractedFile::unrelated(format!(
            "the package {name} holds no kernel; it only depends on {}",
            dependencies.join(", ")
        )),
        None => ExtractedFile::unrelated(format!("the package {name} holds no kernel")),
    }
}

pub fn from_rpm(files: Vec<ExtractedFile>) -> Vec<ExtractedFile> {
    if files.is_empty() {
        let reason = "the package holds no kernel; give kernel-core and kernel-modules";
        return vec![ExtractedFile::unrelated(reason)];
    }
    installed::mark_all(files, &Origin::Rpm)
}

/// A tar or a zip may wrap one vmlinux, or hold root file systems.
pub fn from_plain_archive(mut files: Vec<ExtractedFile>) -> Vec<ExtractedFile> {
    if let [only] = &mut files[..] {
        only.is_wrapped |= only.is_vmlinux_with_btf() && !only.member.contains('/');
    }
    installed::mark_in_roots(files)
}
