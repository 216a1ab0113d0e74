//! ELF files: a vmlinux, a module, or a wrapper around nothing but BTF.

use anyhow::{Context as _, Result, bail};
use memchr::memmem;
use object::{Architecture, Object as _, ObjectSection as _};

use super::raw_btf;
use crate::source::{
    Version,
    part::{Content, Part},
};

pub fn unpack(bytes: &[u8], name: &str) -> Result<Part> {
    const DAMAGED: &str = "the ELF file is cut short or damaged; fetch or copy it again";
    let elf = object::File::parse(bytes).context(DAMAGED)?;
    if elf.architecture() == Architecture::Bpf {
        return Ok(Part::other("it is an eBPF object, not a kernel"));
    }
    let section = |name| {
        let data = elf.section_by_name(name).map(|section| section.data());
        data.transpose().context(DAMAGED)
    };
    let btf = section(".BTF")?.filter(|btf| !btf.is_empty());

    if let Some(info) =
        section(".modinfo")?.filter(|_| elf.kind() == object::ObjectKind::Relocatable)
    {
        let name = module_name(info).unwrap_or_else(|| super::module_name(name));
        if section(".BTF.base")?.is_some() {
            bail!(
                "its BTF is relative to a distilled base, which kcompat cannot read; \
                 load the module and use /sys/kernel/btf/{name}"
            );
        }
        return Ok(match btf {
            Some(btf) => Part::new(Content::Module { name }, btf.to_vec()),
            None => Part::bare(Content::ModuleWithoutBtf { name }),
        });
    }

    let release = section(".rodata")?.and_then(banner_release);
    match (btf, release) {
        (Some(btf), release) => raw_btf(btf.to_vec().into(), name, release),
        (None, Some(release)) => bail!(
            "Linux {release} was built without BTF; make it from the kernel's debug package with \
             `pahole --btf_encode_detached vmlinux.btf vmlinux`"
        ),
        (None, None) => Ok(Part::other("it is an ELF file with no .BTF section")),
    }
}

fn module_name(info: &[u8]) -> Option<String> {
    let name = info
        .split(|&byte| byte == 0)
        .find_map(|entry| entry.strip_prefix(b"name="))?;
    String::from_utf8(name.to_vec()).ok()
}

/// The release in the banner that `/proc/version` shows.
fn banner_release(rodata: &[u8]) -> Option<String> {
    const BANNER: &[u8] = b"Linux version ";
    memmem::find_iter(rodata, BANNER).find_map(|at| {
        let word = rodata[at + BANNER.len()..]
            .split(|byte| !byte.is_ascii_graphic())
            .next()?;
        let release = str::from_utf8(word).ok()?;
        Version::parse(release).map(|_| release.to_owned())
    })
}
