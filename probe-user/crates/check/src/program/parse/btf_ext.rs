//! Parses the line info and the CO-RE relocations in `.BTF.ext`. See `Documentation/bpf/btf.rst` in
//! the kernel.

use std::{collections::hash_map::Entry, sync::Arc};

use anyhow::{Context as _, Result, ensure};
use kcompat_btf::{Btf, TypeId};
use object::{Object as _, ObjectSection as _};

use super::reader::Reader;
use crate::program::{
    CoreDefect, DefectKind, DefectScope, Reference, TooLarge, core_relo::Relocation, insn::Insn,
    line_info::LineInfo,
};

const DAMAGED: &str = "it is cut short or damaged; build or copy the object again";
/// The position of `line_info_off` in the header. The table's length follows it.
const LINE_INFO: usize = 16;
/// The position of `core_relo_off` in the header. The table's length follows it.
const CORE_RELO: usize = 24;

/// A record of either table.
#[derive(Clone, Copy)]
struct Record {
    at: usize,
    /// Whether the record points to the start of its instruction.
    is_aligned: bool,
    /// The three words after the instruction's offset.
    words: [u32; 3],
}

pub fn read(reader: &mut Reader<'_>, btf: &Btf, bytes: &[u8]) -> Result<()> {
    ensure!(kcompat_btf::has_magic(bytes), DAMAGED);
    for_each_record(reader, btf, bytes, LINE_INFO, |reader, record| {
        let [file_name_offset, line_offset, line_and_column] = record.words;
        reader.object.lines.push(LineInfo {
            insn: record.at.try_into()?,
            file_name_offset,
            line_offset,
            line_and_column,
        });
        Ok(reader.budget.spend(size_of::<LineInfo>())?)
    })?;
    reader.object.lines.sort_by_key(LineInfo::at);

    // Many instructions share one spec, which is parsed once.
    let mut parsed = foldhash::HashMap::default();
    for_each_record(reader, btf, bytes, CORE_RELO, |reader, record| {
        let relocation = match parsed.entry(record.words) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(add_relocation(reader, btf, record.words)?),
        };
        bind(reader, record, relocation);
        Ok(())
    })
}

/// Parses a `struct bpf_core_relo`, and returns the new relocation's index or why it is invalid.
fn add_relocation(
    reader: &mut Reader<'_>,
    btf: &Btf,
    [root, access, kind]: [u32; 3],
) -> Result<Result<usize, Arc<str>>, TooLarge> {
    let access = btf
        .str_at(access)
        .context("its access string does not exist");
    match access.and_then(|access| Relocation::parse(btf, TypeId::new(root), access, kind)) {
        Ok(relocation) => {
            reader.budget.spend(relocation.memory())?;
            reader.object.relocations.push(relocation);
            Ok(Ok(reader.object.relocations.len() - 1))
        }
        Err(error) => {
            let error = format!("{error:#}");
            reader.budget.spend_on(&error)?;
            Ok(Err(error.into()))
        }
    }
}

/// Binds `relocation` to the instruction of `record`, or records a defect there.
fn bind(
    reader: &mut Reader<'_>,
    Record { at, is_aligned, .. }: Record,
    relocation: &Result<usize, Arc<str>>,
) {
    let object = &mut reader.object;
    let insn = object.code[at];
    let defect = match *relocation {
        _ if !is_aligned => CoreDefect::Misaligned,
        _ if !is_patchable(insn) => CoreDefect::NotPatchable,
        Err(ref error) => CoreDefect::InvalidSpec(Arc::clone(error)),
        Ok(index) if !object.relocations[index].has_local_value(insn) => {
            CoreDefect::UnexpectedValue
        }
        Ok(index) => {
            object.references[at] = Reference::Relocation(index);
            return;
        }
    };
    object.add_defect(Some(at), DefectScope::Load, DefectKind::Core(defect));
}

/// Mirrors `bpf_core_patch_insn` in relo_core.c.
fn is_patchable(insn: Insn) -> bool {
    insn.is_memory() || insn.is_ld_imm64() || (insn.is_arithmetic() && !insn.uses_src())
}

/// Visits the records of the table that the header describes at the position `table`.
fn for_each_record(
    reader: &mut Reader<'_>,
    btf: &Btf,
    bytes: &[u8],
    table: usize,
    mut visit: impl FnMut(&mut Reader<'_>, Record) -> Result<()>,
) -> Result<()> {
    let is_big_endian = bytes[0] == 0xeb;
    let word = |position: usize| -> Result<u32> {
        let word = *bytes
            .get(position..)
            .and_then(<[u8]>::first_chunk)
            .context(DAMAGED)?;
        Ok(if is_big_endian {
            u32::from_be_bytes(word)
        } else {
            u32::from_le_bytes(word)
        })
    };
    let header_len = word(4)? as usize;
    if header_len < table + 8 || word(table + 4)? == 0 {
        return Ok(());
    }
    let start = header_len + word(table)? as usize;
    let (end, record_size) = (start + word(table + 4)? as usize, word(start)? as usize);
    ensure!(record_size >= 16, DAMAGED);
    (reader.budget).spend(end.min(bytes.len()).saturating_sub(start))?;
    let mut position = start + 4;
    while position < end {
        let section = btf.str_at(word(position)?).context(DAMAGED)?;
        let section = reader.elf.section_by_name(section);
        let code = section.and_then(|section| reader.code.get(&section.index()).cloned());
        let count = word(position + 4)?;
        position += 8;
        for _ in 0..count {
            let offset = word(position)? as usize;
            let words = [
                word(position + 4)?,
                word(position + 8)?,
                word(position + 12)?,
            ];
            // A linker leaves the records of the code that it drops.
            if let Some(at) = code.clone().and_then(|mut code| code.nth(offset / 8)) {
                let is_aligned = offset.is_multiple_of(8);
                visit(
                    reader,
                    Record {
                        at,
                        is_aligned,
                        words,
                    },
                )?;
            }
            position += record_size;
        }
    }
    Ok(())
}
