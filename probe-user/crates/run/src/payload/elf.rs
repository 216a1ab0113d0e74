//! Reads what the kernel and the dynamic linker read of an ELF file.

use std::{fs::File, path::Path};

use kcompat_kernel::Arch;
use object::{
    LittleEndian as LE, Object as _, ReadCache, ReadRef,
    elf::{self, FileHeader64},
    read::{
        StringTable,
        elf::{Dyn as _, FileHeader as _, ProgramHeader as _},
    },
};

use super::error::PayloadError;

pub const MAGIC: &[u8] = b"\x7fELF";

/// An amd64 or arm64 program or shared library.
#[derive(Debug)]
pub struct Elf {
    pub arch: Arch,
    /// `PT_INTERP`, the dynamic linker.
    pub interpreter: Option<String>,
    /// `DT_NEEDED`.
    pub needed: Vec<String>,
    /// `DT_RPATH`, which applies to the libraries' own libraries too.
    pub rpath: Option<String>,
    /// `DT_RUNPATH`, which overrides `rpath`.
    pub runpath: Option<String>,
}

impl Elf {
    pub fn read(path: &Path) -> Result<Self, PayloadError> {
        let file = ReadCache::new(File::open(path).map_err(PayloadError::unreadable(path))?);
        let damaged = || PayloadError::DamagedElf(path.to_owned());
        let header = FileHeader64::<LE>::parse(&file).ok();
        let machine = header
            .filter(|header| header.is_little_endian())
            .map(|header| header.e_machine(LE));
        let arch = match machine {
            Some(elf::EM_X86_64) => Arch::Amd64,
            Some(elf::EM_AARCH64) => Arch::Arm64,
            _ => {
                let other = object::File::parse(&file).map_err(|_| damaged())?;
                return Err(PayloadError::UnsupportedMachine {
                    path: path.to_owned(),
                    machine: format!("{:?}", other.architecture()).to_lowercase(),
                });
            }
        };
        Self::parse(&file, arch).ok_or_else(damaged)
    }

    /// Uses only the program headers, since a stripped file need not have sections.
    fn parse<'a>(data: impl ReadRef<'a>, arch: Arch) -> Option<Self> {
        let header = FileHeader64::<LE>::parse(data).ok()?;
        let segments = header.program_headers(LE, data).ok()?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (mut interpreter, mut dynamic) = (None, &[][..]);
        for segment in segments {
            interpreter = interpreter.or(segment.interpreter(LE, data).ok()?.map(text));
            dynamic = segment.dynamic(LE, data).ok()?.unwrap_or(dynamic);
        }
        let values = |tag| {
            let entries = dynamic
                .iter()
                .take_while(|entry| entry.tag(LE) != elf::DT_NULL);
            let tagged = entries.filter(move |entry| entry.tag(LE) == tag);
            tagged.map(|entry| entry.d_val(LE))
        };
        let string_table = || {
            let address = values(elf::DT_STRTAB).next()?;
            let start = segments.iter().find_map(|segment| {
                let offset = address.checked_sub(segment.p_vaddr(LE))?;
                (segment.p_type(LE) == elf::PT_LOAD && offset < segment.p_filesz(LE))
                    .then(|| segment.p_offset(LE).checked_add(offset))?
            })?;
            let end = start.checked_add(values(elf::DT_STRSZ).next()?)?;
            Some(StringTable::new(data, start, end))
        };
        let table = string_table();
        let strings = |tag| -> Option<Vec<_>> {
            values(tag)
                .map(|offset| table?.get(offset.try_into().ok()?).ok().map(text))
                .collect()
        };
        Some(Self {
            arch,
            interpreter,
            needed: strings(elf::DT_NEEDED)?,
            rpath: strings(elf::DT_RPATH)?.pop(),
            runpath: strings(elf::DT_RUNPATH)?.pop(),
        })
    }
}
