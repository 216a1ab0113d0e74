//! Resolves ELF relocations and calls to the map, data, extern or subprogram that each refers to.
//!
//! libbpf records the relocations of all code when it opens an object, so one bad relocation fails
//! the whole object (`bpf_object__collect_prog_relos`). It resolves calls only for the programs
//! that it loads (`bpf_object__reloc_code`).

use std::ops::Range;

use object::{Object as _, ObjectSection as _, ObjectSymbol as _, RelocationTarget};

use super::reader::Reader;
use crate::program::{DefectKind, DefectScope, ExternKind, Reference, insn::Insn};

/// Fills in the references of the instructions `code`, which are those of `section`.
pub fn resolve(reader: &mut Reader<'_>, section: &object::Section<'_, '_>, code: Range<usize>) {
    let mut has_stray = false;
    for (offset, relocation) in section.relocations() {
        let index = usize::try_from(offset / 8).ok().filter(|_| offset % 8 == 0);
        match index.and_then(|index| code.clone().nth(index)) {
            Some(at) => {
                let reference = relocated(reader, reader.object.code[at], relocation.target());
                record(reader, at, reference);
            }
            None => has_stray = true,
        }
    }
    if has_stray {
        let cause =
            DefectKind::RelocationOutOfBounds(section.name().unwrap_or_default().to_owned());
        reader.object.add_defect(None, DefectScope::Open, cause);
    }
    // A call within one section needs no relocation.
    for at in code.clone() {
        let insn = reader.object.code[at];
        if insn.is_subprogram_call() && reader.object.references[at] == Reference::None {
            let start = (at + 1).wrapping_add_signed(insn.imm as isize);
            let callee = reader.function_starting_at(start);
            record(
                reader,
                at,
                subprogram(callee.filter(|_| code.contains(&start))),
            );
        }
    }
}

fn record(reader: &mut Reader<'_>, at: usize, reference: Result<Reference, DefectKind>) {
    let object = &mut reader.object;
    match reference {
        Ok(reference) => object.references[at] = reference,
        Err(cause @ DefectKind::CalleeNotFunction) => {
            object.add_defect(Some(at), DefectScope::Function, cause)
        }
        Err(cause) => object.add_defect(Some(at), DefectScope::Open, cause),
    }
}

fn subprogram(function: Option<usize>) -> Result<Reference, DefectKind> {
    function
        .map(Reference::Function)
        .ok_or(DefectKind::CalleeNotFunction)
}

fn relocated(
    reader: &Reader<'_>,
    insn: Insn,
    target: RelocationTarget,
) -> Result<Reference, DefectKind> {
    let RelocationTarget::Symbol(index) = target else {
        return Err(DefectKind::RelocationWithoutSymbol);
    };
    if !insn.is_call() && !insn.is_ld_imm64() {
        return Err(DefectKind::RelocationOnWrongInsn);
    }
    if let Some(&index) = reader.externs.get(&index) {
        let symbol = &reader.object.externs[index];
        if insn.is_call() && symbol.kind == ExternKind::Undeclared {
            return Err(DefectKind::CalleeUndeclared(symbol.name.clone()));
        }
        return Ok(Reference::Extern(index));
    }
    let symbol = (reader.elf.symbol_by_index(index)).map_err(|_| DefectKind::SymbolMissing)?;
    let section = (symbol.section_index()).ok_or(DefectKind::SymbolWithoutSection)?;
    let addend = if insn.is_call() {
        (i64::from(insn.imm) + 1) * 8
    } else {
        insn.imm.into()
    };
    let offset = symbol.address().wrapping_add_signed(addend);
    if reader.code.contains_key(&section) {
        subprogram(reader.function_in(section, offset))
    } else if insn.is_call() {
        Err(DefectKind::CalleeNotCode)
    } else if let Some(&section) = reader.data.get(&section) {
        let offset = offset.try_into().map_err(|_| DefectKind::DataOutOfBounds)?;
        Ok(Reference::Data { section, offset })
    } else {
        let map = reader.maps.get(&(section, offset));
        Ok(Reference::Map(*map.ok_or(DefectKind::MapMissing)?))
    }
}
