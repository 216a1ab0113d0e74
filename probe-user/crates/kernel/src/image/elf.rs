//! ELF files: a vmlinux, a module, or a wrapper around nothing but BTF.

use anyhow::{Context as _, Result};
use object::{Architecture, File, Object as _, ObjectKind, ObjectSection as _, ObjectSegment as _};

use super::{
    modinfo, raw_btf,
    recover::{self, Image, Lists},
};
use crate::{
    arch::Arch,
    artifact::{BinaryKind, ExtractedFile, FileKind, file_name},
    identity::banner_release,
};

const DAMAGED: &str = "the ELF file is cut short or damaged; fetch or copy it again";

pub fn has_magic(start: &[u8]) -> bool {
    start.starts_with(b"\x7fELF")
}

pub fn extract(bytes: &[u8], name: &str) -> Result<ExtractedFile> {
    let elf = File::parse(bytes).context(DAMAGED)?;
    if elf.architecture() == Architecture::Bpf {
        return Ok(ExtractedFile::unrelated(
            "it is an eBPF object, not a kernel",
        ));
    }
    let is_relocatable = elf.kind() == ObjectKind::Relocatable;
    let btf = section(&elf, ".BTF")?;
    if let Some(modinfo) = section(&elf, ".modinfo")?.filter(|_| is_relocatable) {
        let kind = BinaryKind::Module(modinfo::summarize(modinfo).into());
        return Ok(module(&elf, name, modinfo, btf)?.with_binary(kind, bytes));
    }
    let release = section(&elf, ".rodata")?.and_then(banner_release);
    Ok(match (btf, release) {
        (Some(btf), None) => raw_btf::extract(btf.to_vec().into(), name, None)?,
        (Some(btf), release) => raw_btf::extract(btf.to_vec().into(), name, release)?
            .with_recovered(recover_lists(&elf, bytes, btf.len())),
        (None, Some(release)) if !is_relocatable => {
            raw_btf::missing(release, arch(&elf), !elf.is_little_endian())
                .with_recovered(recover_lists(&elf, bytes, 0))
        }
        (None, _) => ExtractedFile::unrelated("it is an ELF file with no .BTF section"),
    })
}

fn recover_lists(elf: &File<'_>, bytes: &[u8], btf_len: usize) -> Lists {
    let btf_start = elf.section_by_name(".BTF").map_or(0, |btf| btf.address());
    let segments = elf.segments().filter_map(|segment| {
        let (offset, len) = segment.file_range();
        let range = offset.try_into().ok()?..offset.checked_add(len)?.try_into().ok()?;
        Some((segment.address(), range))
    });
    recover::from_image(&Image {
        bytes,
        segments: segments.collect(),
        btf: btf_start..btf_start.wrapping_add(btf_len as u64),
        big_endian: !elf.is_little_endian(),
        arch: arch(elf),
    })
}

fn module(elf: &File<'_>, file: &str, modinfo: &[u8], btf: Option<&[u8]>) -> Result<ExtractedFile> {
    let field = |key: &[u8]| {
        modinfo
            .split(|&byte| byte == 0)
            .find_map(|entry| entry.strip_prefix(key))
    };
    let name = field(b"name=")
        .and_then(|name| String::from_utf8(name.to_vec()).ok())
        .unwrap_or_else(|| file_name::module_name(file));
    let btf = match (btf, section(elf, ".BTF.base")?) {
        (Some(btf), Some(base)) => kcompat_btf::with_distilled_base(btf, base)?,
        _ => btf.unwrap_or_default().to_vec(),
    };
    let lists = recover::from_module(elf, &name, arch(elf));
    let vermagic = field(b"vermagic=").map(String::from_utf8_lossy);
    let kind = FileKind::Module {
        name,
        out_of_tree: field(b"intree=").is_none(),
        built_for: vermagic.and_then(|text| Some(text.split_whitespace().next()?.to_owned())),
    };
    Ok(ExtractedFile::new(kind, btf).with_recovered(lists))
}

/// Returns the contents of the section `name`, unless it is missing or empty.
fn section<'a>(elf: &File<'a>, name: &str) -> Result<Option<&'a [u8]>> {
    let data = elf.section_by_name(name).map(|section| section.data());
    Ok(data
        .transpose()
        .context(DAMAGED)?
        .filter(|data| !data.is_empty()))
}

fn arch(elf: &File<'_>) -> Option<Arch> {
    Some(match (elf.architecture(), elf.is_little_endian()) {
        (Architecture::X86_64, _) => Arch::Amd64,
        (Architecture::I386, _) => Arch::I386,
        (Architecture::Aarch64, true) => Arch::Arm64,
        (Architecture::Arm, true) => Arch::Armhf,
        (Architecture::PowerPc64, true) => Arch::Ppc64el,
        (Architecture::Riscv64, true) => Arch::Riscv64,
        (Architecture::S390x, _) => Arch::S390x,
        _ => return None,
    })
}
