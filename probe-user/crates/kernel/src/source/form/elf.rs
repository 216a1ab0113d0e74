//! ELF files: a vmlinux, a module, or a wrapper around nothing but BTF.

use anyhow::{Context as _, Result};
use kcompat_btf as btf;
use object::{Architecture, File, Object as _, ObjectKind, ObjectSection as _, ObjectSegment as _};

use super::{image, raw_btf, without_btf};
use crate::source::{
    Arch,
    part::{Content, Part},
    recover::{self, Image},
};

const DAMAGED: &str = "the ELF file is cut short or damaged; fetch or copy it again";

pub fn has_magic(start: &[u8]) -> bool {
    start.starts_with(b"\x7fELF")
}

pub fn unpack(bytes: &[u8], name: &str) -> Result<Part> {
    let elf = File::parse(bytes).context(DAMAGED)?;
    if elf.architecture() == Architecture::Bpf {
        return Ok(Part::other("it is an eBPF object, not a kernel"));
    }
    let types = section(&elf, ".BTF")?;
    if let Some(info) = section(&elf, ".modinfo")?.filter(|_| elf.kind() == ObjectKind::Relocatable)
    {
        return module(&elf, name, info, types);
    }
    let release = section(&elf, ".rodata")?.and_then(image::banner_release);
    let recover = |btf_len: usize| {
        let start = elf.section_by_name(".BTF").map_or(0, |btf| btf.address());
        let segments = elf.segments().filter_map(|segment| {
            let (offset, len) = segment.file_range();
            let range = offset.try_into().ok()?..offset.checked_add(len)?.try_into().ok()?;
            Some((segment.address(), range))
        });
        recover::from_image(&Image {
            bytes,
            segments: segments.collect(),
            btf: start..start.wrapping_add(btf_len as u64),
            big_endian: !elf.is_little_endian(),
            arch: arch(&elf),
        })
    };
    match (types, release) {
        (Some(types), None) => raw_btf(types.to_vec().into(), name, None),
        (Some(types), release) => {
            Ok(raw_btf(types.to_vec().into(), name, release)?.with(recover(types.len())))
        }
        (None, Some(release)) if elf.kind() != ObjectKind::Relocatable => {
            let big_endian = !elf.is_little_endian();
            Ok(without_btf(release, machine(&elf), big_endian, recover(0)))
        }
        (None, _) => Ok(Part::other("it is an ELF file with no .BTF section")),
    }
}

fn section<'a>(elf: &File<'a>, name: &str) -> Result<Option<&'a [u8]>> {
    let data = elf.section_by_name(name).map(|section| section.data());
    Ok((data.transpose().context(DAMAGED)?).filter(|data| !data.is_empty()))
}

/// As far as recovering lists needs it.
fn arch(elf: &File<'_>) -> Option<Arch> {
    machine(elf).filter(|arch| matches!(arch, Arch::Amd64 | Arch::Arm64))
}

fn machine(elf: &File<'_>) -> Option<Arch> {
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

fn module(elf: &File<'_>, file_name: &str, info: &[u8], types: Option<&[u8]>) -> Result<Part> {
    let field = |key: &[u8]| {
        info.split(|&byte| byte == 0)
            .find_map(|entry| entry.strip_prefix(key))
    };
    let stated = field(b"name=").and_then(|name| String::from_utf8(name.to_vec()).ok());
    let name = stated.unwrap_or_else(|| super::module_name(file_name));
    let types = match (types, section(elf, ".BTF.base")?) {
        (Some(types), Some(base)) => btf::with_distilled_base(types, base)?,
        _ => types.unwrap_or_default().to_vec(),
    };
    let lists = recover::from_module(elf, &name, arch(elf));
    let magic = field(b"vermagic=").map(String::from_utf8_lossy);
    let built_for = magic.and_then(|magic| Some(magic.split_whitespace().next()?.to_owned()));
    let out_of_tree = field(b"intree=").is_none();
    Ok(Part::new(
        Content::Module {
            name,
            out_of_tree,
            built_for,
        },
        types,
    )
    .with(lists))
}
