//! `.BTF.ext`: the source lines and the CO-RE relocations. See `Documentation/bpf/btf.rst`.

use std::collections::hash_map::Entry;

use anyhow::{Context as _, Result, ensure};
use kcompat_btf::{Btf, TypeId};
use kcompat_report::Location;
use object::{Object as _, ObjectSection as _};

use super::{DefectScope, Reference, core_relo::Relocation, elf::Reader, insn::Insn};

const CUT: &str = "it is cut short or damaged; build or copy the object again";
/// Where the header has the offset and the length of each table.
const LINES: usize = 16;
const RELOCATIONS: usize = 24;
/// The bytes of a path or a source line that a finding keeps.
const MAX_TEXT: usize = 1024;

/// The source of the instructions from `at` on.
pub(super) struct Line {
    at: u32,
    file: u32,
    text: u32,
    line_and_column: u32,
}

impl Line {
    pub fn at(&self) -> usize {
        self.at as usize
    }

    pub fn location(&self, btf: &Btf) -> Option<Location> {
        let cut = |text: &str| text[..text.floor_char_boundary(MAX_TEXT)].to_owned();
        let line = self.line_and_column >> 10;
        (line != 0).then_some(Location {
            file: cut(btf.str_at(self.file)?),
            line,
            column: self.line_and_column & 0x3ff,
            text: cut(btf.str_at(self.text).unwrap_or_default()),
        })
    }
}

pub(super) fn read(reader: &mut Reader<'_>, btf: &Btf, bytes: &[u8]) -> Result<()> {
    ensure!(kcompat_btf::has_magic(bytes), CUT);
    for_each_record(
        reader,
        btf,
        bytes,
        LINES,
        |reader, at, _, [file, text, line_and_column]| {
            reader.object.lines.push(Line {
                at: at.try_into()?,
                file,
                text,
                line_and_column,
            });
            Ok(reader.budget.spend(size_of::<Line>())?)
        },
    )?;
    reader.object.lines.sort_by_key(|line| line.at);

    // Most accesses are made many times, and each is worked out once.
    let mut known = foldhash::HashMap::default();
    for_each_record(
        reader,
        btf,
        bytes,
        RELOCATIONS,
        |reader, at, is_aligned, key| {
            let (object, [root, access, kind]) = (&mut reader.object, key);
            // `bpf_object__relocate_core` passes over the programs that are not loaded, but over no
            // subprogram.
            let function = object.function_with(at);
            let is_program = function.is_some_and(|index| object.functions[index].is_program);
            let scope = if is_program && is_aligned {
                DefectScope::Function
            } else {
                DefectScope::Load
            };
            if let Entry::Vacant(entry) = known.entry(key) {
                let access = btf
                    .str_at(access)
                    .context("its access string does not exist");
                let parsed =
                    access.and_then(|text| Relocation::parse(btf, TypeId::new(root), text, kind));
                let parsed = parsed.map_err(|error| format!("{error:#}"));
                match &parsed {
                    Ok(relocation) => reader.budget.spend(relocation.memory())?,
                    Err(cause) => reader.budget.spend_on(cause)?,
                }
                let index = parsed.map(|relocation| {
                    object.relocations.push(relocation);
                    object.relocations.len() - 1
                });
                entry.insert(index);
            }
            let cause = match &known[&key] {
                _ if !is_aligned => "it points inside an instruction",
                _ if !is_patchable(object.code[at]) => "its instruction has no constant to patch",
                Err(cause) => cause,
                &Ok(index) if !object.relocations[index].fits(object.code[at]) => {
                    "its instruction does not hold the offset or the size that the object's types give"
                }
                &Ok(index) => {
                    object.references[at] = Reference::Relocation(index);
                    return Ok(());
                }
            };
            object.add_defect(
                Some(at),
                scope,
                format_args!("a CO-RE relocation is invalid: {cause}"),
            );
            Ok(())
        },
    )
}

/// `bpf_core_patch_insn` in relo_core.c.
fn is_patchable(insn: Insn) -> bool {
    insn.is_memory() || insn.is_ld_imm64() || (insn.is_arithmetic() && !insn.uses_src())
}

/// Gives `visit` the instruction of each record in a table, whether the record points to its start,
/// and the three words that follow.
fn for_each_record(
    reader: &mut Reader<'_>,
    btf: &Btf,
    bytes: &[u8],
    table: usize,
    mut visit: impl FnMut(&mut Reader<'_>, usize, bool, [u32; 3]) -> Result<()>,
) -> Result<()> {
    let word = |at: usize| -> Result<u32> {
        let word = *bytes.get(at..).and_then(<[u8]>::first_chunk).context(CUT)?;
        Ok(if bytes[0] == 0xeb {
            u32::from_be_bytes(word)
        } else {
            u32::from_le_bytes(word)
        })
    };
    let header = word(4)? as usize;
    if header < table + 8 || word(table + 4)? == 0 {
        return Ok(());
    }
    let start = header + word(table)? as usize;
    let (end, size) = (start + word(table + 4)? as usize, word(start)? as usize);
    ensure!(size >= 16, CUT);
    reader
        .budget
        .spend(end.min(bytes.len()).saturating_sub(start))?;
    let mut at = start + 4;
    while at < end {
        let section = btf.str_at(word(at)?).context(CUT)?;
        let section = reader.elf.section_by_name(section);
        let code = section.and_then(|section| reader.code.get(&section.index()).cloned());
        let count = word(at + 4)?;
        at += 8;
        for _ in 0..count {
            let (offset, rest) = (
                word(at)? as usize,
                [word(at + 4)?, word(at + 8)?, word(at + 12)?],
            );
            // A linker leaves the records of the code that it drops.
            if let Some(insn) = code.clone().and_then(|mut code| code.nth(offset / 8)) {
                visit(reader, insn, offset % 8 == 0, rest)?;
            }
            at += size;
        }
    }
    Ok(())
}
