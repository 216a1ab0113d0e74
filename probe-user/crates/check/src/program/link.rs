//! ELF relocations and calls: what each instruction refers to.
//!
//! libbpf records the relocations of all code when it opens an object, so one bad relocation fails
//! the whole object (`bpf_object__collect_prog_relos`). It resolves calls only for the programs
//! that it loads (`bpf_object__reloc_code`).

use std::ops::Range;

use anyhow::{Context as _, Result, bail, ensure};
use object::{Object as _, ObjectSection as _, ObjectSymbol as _, RelocationTarget, SectionIndex};

use super::{DefectScope, ExternKind, Reference, elf::Reader, insn::Insn};

const NO_CALLEE: &str = "a call or a callback does not go to the start of a function";

impl Reader<'_> {
    pub(super) fn link(&mut self, section: &object::Section<'_, '_>, code: Range<usize>) {
        for (offset, relocation) in section.relocations() {
            let index = usize::try_from(offset / 8).ok().filter(|_| offset % 8 == 0);
            let Some(at) = index.and_then(|index| code.clone().nth(index)) else {
                let name = section.name().unwrap_or_default();
                let cause = format_args!("a relocation of section {name} is at no instruction");
                self.object.add_defect(None, DefectScope::Open, cause);
                continue;
            };
            match self.target(self.object.code[at], relocation.target()) {
                Ok(Some(link)) => self.object.references[at] = link,
                Ok(None) => self
                    .object
                    .add_defect(Some(at), DefectScope::Function, NO_CALLEE),
                Err(cause) => self.object.add_defect(Some(at), DefectScope::Open, cause),
            }
        }
        // A call within one section needs no relocation.
        for at in code.clone() {
            let insn = self.object.code[at];
            if insn.is_call() && insn.src == 1 && self.object.references[at] == Reference::None {
                let start = (at + 1).wrapping_add_signed(insn.imm as isize);
                match self.function(start).filter(|_| code.contains(&start)) {
                    Some(callee) => self.object.references[at] = Reference::Function(callee),
                    None => self
                        .object
                        .add_defect(Some(at), DefectScope::Function, NO_CALLEE),
                }
            }
        }
    }

    /// `None` if it refers to code where no function starts.
    fn target(&self, insn: Insn, target: RelocationTarget) -> Result<Option<Reference>> {
        let RelocationTarget::Symbol(index) = target else {
            bail!("a relocation has no symbol");
        };
        ensure!(
            insn.is_call() || insn.is_ld_imm64(),
            "a relocation is on an instruction that is neither a call nor a 64-bit load"
        );
        if let Some(&found) = self.externs.get(&index) {
            let symbol = &self.object.externs[found];
            ensure!(
                !insn.is_call() || symbol.kind != ExternKind::Undeclared,
                "it calls {}, which the object neither defines nor declares __ksym",
                symbol.name
            );
            return Ok(Some(Reference::Extern(found)));
        }
        let symbol = self.elf.symbol_by_index(index).ok();
        let symbol = symbol.context("a relocation's symbol does not exist")?;
        let section = symbol.section_index();
        let section = section.context("a relocation's symbol is in no section")?;
        let addend = if insn.is_call() {
            (i64::from(insn.imm) + 1) * 8
        } else {
            insn.imm.into()
        };
        let offset = symbol.address().wrapping_add_signed(addend);
        if self.code.contains_key(&section) {
            return Ok(self.function_in(section, offset).map(Reference::Function));
        }
        ensure!(
            !insn.is_call(),
            "a call's symbol is not in a section of code"
        );
        if let Some(&section) = self.data.get(&section) {
            let offset = offset.try_into().ok();
            let offset = offset.context("a relocation points outside its data section")?;
            return Ok(Some(Reference::Data { section, offset }));
        }
        let map = self.maps.get(&(section, offset));
        Ok(Some(Reference::Map(
            *map.context("a relocation points to no map")?,
        )))
    }

    /// The function that begins `offset` bytes into `section`.
    pub(super) fn function_in(&self, section: SectionIndex, offset: u64) -> Option<usize> {
        let mut code = self.code.get(&section)?.clone();
        self.function(code.nth((offset / 8).try_into().ok()?)?)
    }

    fn function(&self, start: usize) -> Option<usize> {
        let functions = &self.object.functions;
        functions
            .binary_search_by_key(&start, |one| one.code.start)
            .ok()
    }
}
