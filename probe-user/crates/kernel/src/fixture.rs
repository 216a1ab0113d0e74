//! The fixture format: one kernel in one small file. `docs/formats.md` describes it.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Read},
    mem,
    path::PathBuf,
};

use anyhow::{Context as _, Result, ensure};
use kcompat_btf::blob::Blob;
use serde::{Deserialize, Serialize};

use crate::{
    archive::decompress,
    content_id::ContentId,
    evidence::Evidence,
    identity::Identity,
    kernel::{
        boot_index::{BootIndex, Location, ModuleFile},
        files::{BtfOrigin, Extent, KernelFiles},
        module_names::ModuleNames,
        name_filter::NameFilter,
    },
    remote::Provenance,
};

/// The suffix of a fixture's file name.
pub const SUFFIX: &str = ".kcompat.tar.zst";
pub(crate) const MANIFEST: &str = "kcompat-fixture.json";
pub(crate) const LEFT_OUT: &str = "kcompat-left-out.bin";
/// The folder of the image and the `.ko` files. The manifest describes them, so opening a fixture
/// skips them.
pub(crate) const BOOT_FOLDER: &str = "kcompat-boot";

/// Version 2 added `btf_origin` and `event_formats`, and version 3 `boot` and `bpf_rules`.
const VERSION: u32 = 3;
/// A fixture with neither is written as this version, so that an older kcompat reads it.
const PLAIN_VERSION: u32 = 2;
/// Above this many bytes, the strongest compression would take minutes to save a tenth.
const MAX_LEVEL_19_BYTES: usize = 32 << 20;

#[derive(Deserialize, PartialEq, Serialize)]
struct Manifest {
    schema: u32,
    label: String,
    #[serde(flatten)]
    identity: Identity,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    origin: Option<Provenance>,
    extent: Extent,
    #[serde(default)]
    btf_origin: BtfOrigin,
    evidence: BTreeSet<Evidence>,
    modules: BTreeSet<String>,
    modules_without_btf: ModuleNames,
    modules_left_out: ModuleNames,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    modules_out_of_tree: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    excerpt: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    boot: Option<BootManifest>,
}

/// Describes the files in [`BOOT_FOLDER`].
#[derive(Deserialize, PartialEq, Serialize)]
struct BootManifest {
    image: ContentId,
    modules: BTreeMap<String, ModuleManifest>,
    /// The lines of `modules.builtin`.
    builtin: Vec<String>,
}

#[derive(Deserialize, PartialEq, Serialize)]
struct ModuleManifest {
    id: ContentId,
    modinfo: Vec<String>,
}

/// The files that let a fixture boot.
pub(crate) struct BootContents<'a> {
    pub image: Vec<u8>,
    pub modules: BTreeMap<String, ModuleContents>,
    /// The text of `modules.builtin`.
    pub builtin: &'a str,
}

pub(crate) struct ModuleContents {
    pub bytes: Blob,
    pub modinfo: Blob,
}

impl BootManifest {
    fn of(contents: &BootContents<'_>) -> Self {
        let lines = |text: &str| text.lines().map(str::to_owned).collect();
        let modules = contents.modules.iter().map(|(name, module)| {
            let id = ContentId::of(&module.bytes);
            let modinfo = lines(&String::from_utf8_lossy(&module.modinfo));
            (name.clone(), ModuleManifest { id, modinfo })
        });
        Self {
            image: ContentId::of(&contents.image),
            modules: modules.collect(),
            builtin: lines(contents.builtin),
        }
    }

    fn into_index(self, locate: impl Fn(&str, ContentId) -> Location) -> BootIndex {
        let text = |lines: Vec<String>| Blob::from(lines.join("\n").into_bytes());
        // A name is part of a path, which must stay in the fixture.
        let modules = self
            .modules
            .into_iter()
            .filter(|(name, _)| !name.contains(['/', '\\']));
        let modules = modules.map(|(name, module)| {
            let location = locate(&module_path(&name), module.id);
            let modinfo = text(module.modinfo);
            (name, Some(ModuleFile { location, modinfo }))
        });
        BootIndex {
            image: Some(locate(&image_path(), self.image)),
            modules: modules.collect(),
            builtin: Some(text(self.builtin)),
            ..BootIndex::default()
        }
    }
}

fn image_path() -> String {
    format!("{BOOT_FOLDER}/vmlinuz")
}

fn module_path(name: &str) -> String {
    format!("{BOOT_FOLDER}/{name}.ko")
}

/// Whether an archive's member `path` is in a fixture's [`BOOT_FOLDER`].
pub(crate) fn is_boot_file(path: &str) -> bool {
    path.rsplit('/').nth(1) == Some(BOOT_FOLDER)
}

/// Returns the fixture of `files`, under `label`. The same files give the same bytes.
pub(crate) fn encode(
    files: &KernelFiles,
    label: &str,
    boot: Option<&BootContents<'_>>,
) -> Result<Vec<u8>> {
    let manifest = Manifest {
        schema: if boot.is_some() || files.has(Evidence::BpfRules) {
            VERSION
        } else {
            PLAIN_VERSION
        },
        label: label.to_owned(),
        identity: files.identity.clone(),
        origin: files.provenance.clone(),
        extent: files.extent,
        btf_origin: files.btf_origin,
        evidence: files.evidence.keys().copied().collect(),
        modules: files.modules.keys().cloned().collect(),
        modules_without_btf: files.modules_without_btf.clone(),
        modules_left_out: files.left_out.modules.clone(),
        modules_out_of_tree: files.out_of_tree.clone(),
        excerpt: files.left_out.is_excerpt,
        boot: boot.map(BootManifest::of),
    };
    let mut archive = tar::Builder::new(Vec::new());
    let mut add = |name: &str, bytes: &[u8]| {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        archive.append_data(&mut header, name, bytes)
    };
    add(MANIFEST, &serde_json::to_vec_pretty(&manifest)?)?;
    add("vmlinux", &files.vmlinux)?;
    for (name, data) in &files.modules {
        add(&format!("{name}.btf"), &data.load()?)?;
    }
    for (evidence, data) in &files.evidence {
        add(evidence.file_name(), &data.load()?)?;
    }
    if files.left_out.is_excerpt
        || !files.left_out.modules.is_empty()
        || !files.left_out.names.is_empty()
    {
        add(LEFT_OUT, files.left_out.names.as_bytes())?;
    }
    if let Some(boot) = boot {
        add(&image_path(), &boot.image)?;
        for (name, module) in &boot.modules {
            add(&module_path(name), &module.bytes)?;
        }
    }
    let archive = archive.into_inner()?;

    let mut compressor = zstd::bulk::Compressor::new(if archive.len() <= MAX_LEVEL_19_BYTES {
        19
    } else {
        12
    })?;
    compressor.include_checksum(true)?;
    // The symbol lists repeat the BTF's names, which lie megabytes earlier.
    compressor.window_log(25)?;
    Ok(compressor.compress(&archive)?)
}

/// Whether `file` begins as a fixture of any version does.
pub fn is_fixture(file: impl Read) -> bool {
    let first_member = || {
        let mut archive = tar::Archive::new(decompress(file).ok()?);
        let first = archive.entries().ok()?.next()?.ok()?;
        Some(first.path_bytes().into_owned())
    };
    first_member().is_some_and(|name| name == MANIFEST.as_bytes())
}

/// Whether the fixture `old`, of any readable version, has the same content as `new`.
pub fn has_same_content(old: impl Read, new: &[u8]) -> bool {
    content(old).is_some_and(|old| Some(old) == content(new))
}

/// Returns a fixture's manifest, upgraded to the current version, and a hash of each other member.
fn content(fixture: impl Read) -> Option<(Manifest, BTreeMap<PathBuf, blake3::Hash>)> {
    let mut archive = tar::Archive::new(decompress(fixture).ok()?);
    let mut entries = archive.entries().ok()?;
    let manifest = io::read_to_string(entries.next()?.ok()?).ok()?;
    let mut manifest: Manifest = serde_json::from_str(&manifest).ok()?;
    manifest.schema = manifest.schema.max(VERSION);
    // The same files are the same kernel, whether they were downloaded or given.
    manifest.origin = None;
    let mut members = BTreeMap::new();
    for entry in entries {
        let entry = entry.ok()?;
        let name = entry.path().ok()?.into_owned();
        members.insert(
            name,
            blake3::Hasher::new().update_reader(entry).ok()?.finalize(),
        );
    }
    // The checksum is verified at the end of the stream.
    io::copy(&mut archive.into_inner(), &mut io::sink()).ok()?;
    Some((manifest, members))
}

/// Completes `files`, which were assembled as from any kernel folder, from the fixture's manifest.
/// `locate` gives the location of the fixture's member at a path.
pub(crate) fn apply_manifest(
    files: &mut KernelFiles,
    manifest: &[u8],
    left_out: Option<&Blob>,
    locate: impl Fn(&str, ContentId) -> Location,
) -> Result<()> {
    #[derive(Deserialize)]
    struct Versioned {
        schema: u32,
    }
    const DAMAGED: &str = "the fixture's manifest is damaged; import the kernel again";
    let parsed = serde_json::from_slice::<Manifest>(manifest);
    let schema = match &parsed {
        Ok(manifest) => manifest.schema,
        Err(_) => (serde_json::from_slice::<Versioned>(manifest).context(DAMAGED)?).schema,
    };
    ensure!(
        (1..=VERSION).contains(&schema),
        "the fixture has format version {schema}, and this kcompat reads up to version {VERSION}; upgrade kcompat"
    );
    let manifest = parsed.context(DAMAGED)?;
    let needs_left_out = manifest.excerpt || !manifest.modules_left_out.is_empty();
    ensure!(
        manifest
            .modules
            .iter()
            .all(|name| files.modules.contains_key(name))
            && manifest
                .evidence
                .iter()
                .all(|&evidence| files.has(evidence))
            && (left_out.is_some() || !needs_left_out),
        "the fixture lacks files that its manifest lists; import the kernel again"
    );
    if let Some(boot) = manifest.boot {
        // Any `.ko` files that were put beside an unpacked fixture win over its own.
        let loose = mem::replace(&mut files.boot, boot.into_index(locate)).modules;
        files
            .boot
            .modules
            .extend(loose.into_iter().filter(|(_, file)| file.is_some()));
    }
    files.label = Some(manifest.label);
    files.identity = manifest.identity;
    files.provenance = manifest.origin;
    files.extent = manifest.extent;
    files.btf_origin = manifest.btf_origin;
    files.modules_without_btf = manifest.modules_without_btf;
    files.out_of_tree = manifest.modules_out_of_tree;
    files.left_out.is_excerpt = manifest.excerpt;
    files.left_out.modules = manifest.modules_left_out;
    files.left_out.names = NameFilter::open(left_out.cloned().unwrap_or_default(), &files.cache)?;
    Ok(())
}
