//! From an ELF file to an [`Object`]. See `Documentation/bpf/llvm_reloc.rst` in the kernel.

use std::{collections::HashMap, ops::Range, sync::OnceLock};

use anyhow::{Context as _, Result, bail, ensure};
use object::{
    Architecture, File, Object as _, ObjectSection as _, ObjectSymbol as _, RelocationTarget,
    SectionIndex, SectionKind, Symbol, SymbolFlags, SymbolIndex, SymbolKind,
};

use super::{
    Data, Extern, ExternKind, Function, Global, Link, Object, Program, ext,
    insn::{Insn, REGISTERS},
    maps,
    section::Section,
    struct_ops,
};
use crate::{
    blob::Blob,
    btf::{Btf, Declared, Type},
};

const DAMAGED: &str = "the object is cut short or damaged; build or copy it again";
const MAX_INSNS: usize = 1 << 22;

/// An object that is being read.
pub(super) struct Reader<'a> {
    pub elf: &'a File<'a>,
    pub object: Object,
    /// Where each section of code lies in the object's code.
    pub code: HashMap<SectionIndex, Range<usize>>,
    data: HashMap<SectionIndex, usize>,
    maps: HashMap<(SectionIndex, u64), usize>,
    externs: HashMap<SymbolIndex, usize>,
}

pub fn parse(name: String, bytes: Blob) -> Result<Object> {
    ensure!(!bytes.is_empty(), "the file is empty");
    ensure!(
        bytes.starts_with(b"\x7fELF"),
        "it is not an eBPF object; if it is a kernel, put -k before it"
    );
    let elf = File::parse(&*bytes).context(DAMAGED)?;
    ensure!(
        elf.architecture() == Architecture::Bpf,
        "it is an ELF file for {:?}, not an eBPF object; give the .bpf.o, or put -k before a kernel",
        elf.architecture()
    );
    let section = |name| (elf.section_by_name(name)).map(|found| contents(&bytes, &found));
    let btf = section(".BTF").map(|types| Btf::open(types?).context(".BTF"));
    let licence = section("license").transpose()?;
    let licence = licence.as_deref().unwrap_or_default();
    let licence = licence.split(|&byte| byte == 0).next().unwrap_or_default();
    let mut reader = Reader {
        elf: &elf,
        object: Object {
            name,
            is_big_endian: !elf.is_little_endian(),
            is_rust: elf.symbols().any(|symbol| is_of_rust(&symbol)),
            licence: String::from_utf8_lossy(licence).into_owned(),
            btf: None,
            programs: Vec::new(),
            code: Vec::new(),
            links: Vec::new(),
            functions: Vec::new(),
            relocations: Vec::new(),
            maps: Vec::new(),
            externs: Vec::new(),
            data: Vec::new(),
            globals: Vec::new(),
            operations: Vec::new(),
            lines: Vec::new(),
            bytes: bytes.clone(),
            compiled: OnceLock::new(),
        },
        code: HashMap::new(),
        data: HashMap::new(),
        maps: HashMap::new(),
        externs: HashMap::new(),
    };
    let btf = btf.transpose()?;
    ensure!(
        elf.symbols().any(|symbol| symbol.is_definition()),
        "the object has no symbols, which loaders need; strip it only with `llvm-strip -g`"
    );
    ensure!(
        btf.is_some() || elf.section_by_name(".maps").is_none(),
        "the object has maps and no BTF, so libbpf cannot open it; build it with -g"
    );
    reader.read(btf.as_ref()).context(DAMAGED)?;
    if let Some((btf, extension)) = btf.as_ref().zip(section(".BTF.ext")) {
        ext::read(&mut reader, btf, &extension?).context(".BTF.ext")?;
    }
    ensure!(
        !reader.object.programs.is_empty(),
        "the object holds no program; give each one a section, as SEC(\"kprobe/vfs_read\") does"
    );
    Ok(Object {
        btf,
        ..reader.object
    })
}

fn contents(file: &Blob, section: &object::Section<'_, '_>) -> Result<Blob> {
    let (offset, len) = section.file_range().unwrap_or_default();
    (file.slice(offset.try_into()?, len.try_into()?)).context(DAMAGED)
}

/// bpf-linker has its own names for the file. Once that is stripped, Rust's mangled names and the
/// memory functions that come with each of its programs are left.
fn is_of_rust(symbol: &Symbol<'_, '_>) -> bool {
    let name = symbol.name().unwrap_or_default();
    let has_hash = |end: &str| end.len() == 16 && end.bytes().all(|one| one.is_ascii_hexdigit());
    match symbol.kind() {
        SymbolKind::File => {
            name == "linked_module"
                || name.contains("-cgu.")
                || name.rsplit('-').next().is_some_and(has_hash)
        }
        SymbolKind::Text if ["bcmp", "memmove"].contains(&name) => symbol.is_global(),
        _ => {
            name.starts_with("_R") && name.contains("Cs")
                || name
                    .strip_suffix('E')
                    .and_then(|name| name.rsplit_once("17h"))
                    .is_some_and(|(_, end)| has_hash(end))
        }
    }
}

impl Reader<'_> {
    fn read(&mut self, btf: Option<&Btf>) -> Result<()> {
        for section in self.elf.sections() {
            let name = section.name()?;
            if section.kind() == SectionKind::Text {
                self.add_code(&section, btf)?;
            } else if !maps::is_section(name) {
                let is_read_only = name.starts_with(".rodata");
                self.data.insert(section.index(), self.object.data.len());
                let bytes = contents(&self.object.bytes, &section)?;
                self.object.data.push(Data {
                    is_read_only,
                    bytes,
                });
            }
        }
        let declared = btf.map(Btf::declared).unwrap_or_default();
        for symbol in self.elf.symbols() {
            self.add_symbol(&symbol, btf, &declared)?;
        }
        self.object.links = vec![Link::None; self.object.code.len()];
        for section in self.elf.sections() {
            if let Some(code) = self.code.get(&section.index()).cloned() {
                self.link(&section, code)?;
            }
        }
        self.mark_junctions()?;
        if let Some(btf) = btf {
            self.object.operations = struct_ops::read(self, btf, &declared)?;
        }
        Ok(())
    }

    fn add_code(&mut self, section: &object::Section<'_, '_>, btf: Option<&Btf>) -> Result<()> {
        let object = &mut self.object;
        let (slots, rest) = section.data()?.as_chunks();
        let start = object.code.len();
        ensure!(rest.is_empty(), "a section ends inside an instruction");
        ensure!(
            start + slots.len() <= MAX_INSNS,
            "it has more than {MAX_INSNS} instructions"
        );
        let decode = |&slot| Insn::decode(slot, object.is_big_endian);
        object.code.extend(slots.iter().map(decode));
        self.code.insert(section.index(), start..object.code.len());

        // Older compilers give a program's symbol no type and no size.
        let mut symbols: Vec<_> = (self.elf.symbols())
            .filter(|symbol| symbol.section_index() == Some(section.index()))
            .filter(|symbol| symbol.kind() == SymbolKind::Text || symbol.is_global())
            .map(|symbol| {
                (
                    start.saturating_add((symbol.address() / 8) as usize),
                    symbol,
                )
            })
            .filter(|(at, _)| *at < object.code.len())
            .collect();
        symbols.sort_by_key(|(at, symbol)| (*at, !symbol.is_global()));
        symbols.dedup_by_key(|(at, _)| *at);
        let section_name = section.name()?;
        for (index, (at, symbol)) in symbols.iter().enumerate() {
            let end = symbols
                .get(index + 1)
                .map_or(object.code.len(), |next| next.0);
            let name = symbol.name()?;
            let is_program = symbol.is_global() && !section_name.starts_with(".text");
            if is_program {
                object.programs.push(Program {
                    name: name.to_owned(),
                    section: Section::parse(section_name),
                    function: object.functions.len(),
                });
            }
            let is_hidden = matches!(symbol.flags(), SymbolFlags::Elf { st_other, .. } if matches!(st_other & 3, 1 | 2));
            object.functions.push(Function {
                name: name.to_owned(),
                code: *at..end,
                is_program,
                is_global: !is_hidden && btf.is_some_and(|btf| btf.is_global_function(name)),
            });
        }
        Ok(())
    }

    fn add_symbol(
        &mut self,
        symbol: &Symbol<'_, '_>,
        btf: Option<&Btf>,
        declared: &[Declared<'_>],
    ) -> Result<()> {
        let (name, object) = (symbol.name()?, &mut self.object);
        if name.is_empty() || matches!(symbol.kind(), SymbolKind::Section | SymbolKind::File) {
            return Ok(());
        }
        let declaration = || btf.zip(declared.iter().find(|one| one.name == name));
        let Some(index) = symbol.section_index() else {
            if symbol.is_undefined() {
                self.externs.insert(symbol.index(), object.externs.len());
                object.externs.push(Extern {
                    name: name.to_owned(),
                    is_weak: symbol.is_weak(),
                    kind: extern_kind(name, btf, declaration())?,
                });
            }
            return Ok(());
        };
        let section = self.elf.section_by_index(index)?;
        let start = usize::try_from(symbol.address())?;
        if maps::is_section(section.name()?) {
            let map = match declaration().filter(|(_, found)| found.section == ".maps") {
                Some((btf, found)) => maps::from_type(name, btf, found.ty)?,
                None => {
                    let definition = section.data()?.get(start..).unwrap_or_default();
                    maps::from_bytes(name, definition, object.is_big_endian)
                }
            };
            self.maps
                .insert((index, symbol.address()), object.maps.len());
            object.maps.push(map);
        } else if let Some(&section) = self.data.get(&index)
            && object.data[section].is_read_only
            && symbol.is_global()
        {
            object.globals.push(Global {
                name: name.to_owned(),
                section,
                bytes: start..start.saturating_add(symbol.size().try_into()?),
            });
        }
        Ok(())
    }

    fn link(&mut self, section: &object::Section<'_, '_>, code: Range<usize>) -> Result<()> {
        for (offset, relocation) in section.relocations() {
            let at = code.start.saturating_add((offset / 8).try_into()?);
            let RelocationTarget::Symbol(symbol) = relocation.target() else {
                bail!("a relocation has no symbol");
            };
            ensure!(code.contains(&at), "a relocation lies outside its section");
            self.object.links[at] = self.target(self.object.code[at], symbol)?;
        }
        // A call within one section needs no relocation.
        for at in code {
            let insn = self.object.code[at];
            if insn.is_call() && insn.src == 1 && self.object.links[at] == Link::None {
                let callee = self.function((at + 1).wrapping_add_signed(insn.imm as isize))?;
                self.object.links[at] = Link::Function(callee);
            }
        }
        Ok(())
    }

    fn target(&self, insn: Insn, index: SymbolIndex) -> Result<Link> {
        if let Some(&found) = self.externs.get(&index) {
            return Ok(Link::Extern(found));
        }
        let symbol = self.elf.symbol_by_index(index)?;
        let section = symbol
            .section_index()
            .context("a symbol is in no section")?;
        let addend = if insn.is_call() {
            (i64::from(insn.imm) + 1) * 8
        } else {
            insn.imm.into()
        };
        let offset = symbol.address().wrapping_add_signed(addend);
        Ok(if self.code.contains_key(&section) {
            Link::Function(self.function_in(section, offset)?)
        } else if let Some(&section) = self.data.get(&section) {
            Link::Data {
                section,
                offset: offset.try_into()?,
            }
        } else {
            Link::Map(
                *self
                    .maps
                    .get(&(section, offset))
                    .context("a map has no symbol")?,
            )
        })
    }

    /// The function that begins `offset` bytes into `section`.
    pub fn function_in(&self, section: SectionIndex, offset: u64) -> Result<usize> {
        let code = self
            .code
            .get(&section)
            .context("a function is in no section of code")?;
        self.function(code.start.saturating_add((offset / 8).try_into()?))
    }

    fn function(&self, start: usize) -> Result<usize> {
        let found = (self.object.functions).binary_search_by_key(&start, |one| one.code.start);
        found
            .ok()
            .context("a call does not go to the start of a function")
    }

    /// Also makes sure of what later steps rely on: no jump leaves its function.
    fn mark_junctions(&mut self) -> Result<()> {
        let Object {
            code, functions, ..
        } = &mut self.object;
        for function in functions.iter().map(|function| &function.code) {
            let has_table = code[function.clone()]
                .iter()
                .any(|insn| insn.is_indirect_jump());
            for at in function.clone() {
                let insn = code[at];
                ensure!(
                    usize::from(insn.dst.max(insn.src)) < REGISTERS,
                    "an instruction names a register that does not exist"
                );
                ensure!(
                    !insn.is_wide() || at + 1 < function.end,
                    "an instruction is cut in half"
                );
                if let Some(target) = insn.target(at) {
                    ensure!(function.contains(&target), "a jump leaves its function");
                    code[target].is_junction = true;
                }
                code[at].is_junction |= has_table;
            }
        }
        Ok(())
    }
}

fn extern_kind(
    name: &str,
    btf: Option<&Btf>,
    declaration: Option<(&Btf, &Declared<'_>)>,
) -> Result<ExternKind> {
    if let Some(prototype) = btf.and_then(|btf| btf.prototype(name)) {
        return Ok(ExternKind::Kfunc(prototype));
    }
    Ok(match declaration {
        Some((_, found)) if found.section == ".kconfig" => ExternKind::Kconfig(found.ty),
        Some((btf, found)) if found.section == ".ksyms" => {
            let ty = btf.resolve(found.ty)?;
            match btf.get(ty)? {
                Type::Void => ExternKind::Address,
                _ => ExternKind::Variable(ty),
            }
        }
        _ => ExternKind::Undeclared,
    })
}
