//! From an ELF file to an [`Object`]. See `Documentation/bpf/llvm_reloc.rst` in the kernel.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    sync::OnceLock,
};

use anyhow::{Context as _, Result, ensure};
use kcompat_btf::{Btf, DatasecEntry, Type, blob::Blob};
use object::{
    Architecture, File, Object as _, ObjectSection as _, ObjectSymbol as _, SectionIndex,
    SectionKind, Symbol, SymbolFlags, SymbolIndex, SymbolKind,
};

use super::{
    DataSection, DefectScope, Extern, ExternKind, Function, Global, Object, Program, Reference,
    TooLarge, budget::Budget, ext, insn::Insn, maps, section::Section, struct_ops,
};

const DAMAGED: &str = "the object is cut short or damaged; build or copy it again";

/// An object that is being read.
pub(super) struct Reader<'a> {
    pub elf: &'a File<'a>,
    pub object: Object,
    /// Where each section of code lies in the object's code.
    pub code: HashMap<SectionIndex, Range<usize>>,
    pub data: HashMap<SectionIndex, usize>,
    pub maps: HashMap<(SectionIndex, u64), usize>,
    pub externs: HashMap<SymbolIndex, usize>,
    pub budget: Budget,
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
    let empty = || Object {
        name: name.clone(),
        is_big_endian: !elf.is_little_endian(),
        is_rust: false,
        license: String::new(),
        btf: None,
        programs: Vec::new(),
        code: Vec::new(),
        references: Vec::new(),
        functions: Vec::new(),
        relocations: Vec::new(),
        maps: Vec::new(),
        externs: Vec::new(),
        data: Vec::new(),
        globals: Vec::new(),
        struct_ops: Vec::new(),
        too_large: None,
        defects: BTreeMap::new(),
        lines: Vec::new(),
        bytes: bytes.clone(),
        compiled: OnceLock::new(),
    };
    read(&elf, empty()).or_else(|error| {
        Ok(Object {
            too_large: Some(error.downcast::<TooLarge>()?),
            ..empty()
        })
    })
}

fn read<'a>(elf: &'a File<'a>, object: Object) -> Result<Object> {
    let bytes = object.bytes.clone();
    let section = |name| {
        let found = elf.section_by_name(name);
        found.map(|found| contents(&bytes, &found)).transpose()
    };
    let mut reader = Reader {
        elf,
        object,
        code: HashMap::new(),
        data: HashMap::new(),
        maps: HashMap::new(),
        externs: HashMap::new(),
        budget: Budget::default(),
    };
    for symbol in elf.symbols() {
        // Compilers give each branch target a label, which takes only its entry.
        let is_label = symbol.kind() == SymbolKind::Unknown && symbol.is_local();
        let name = symbol.name().unwrap_or_default();
        reader.budget.spend(24 + name.len())?;
        if !is_label {
            reader.budget.spend_on(name)?;
        }
        reader.object.is_rust |= is_of_rust(&symbol);
    }
    let license = section("license")?;
    let license = license.as_deref().unwrap_or_default().iter();
    // libbpf keeps no more of it.
    let license: Vec<_> = license
        .copied()
        .take(63)
        .take_while(|&byte| byte != 0)
        .collect();
    reader.object.license = String::from_utf8_lossy(&license).into_owned();
    let btf = section(".BTF")?;
    reader
        .budget
        .spend(btf.as_ref().map_or(0, |btf| btf.len().saturating_mul(6)))?;
    let btf = btf.map(Btf::open).transpose().context(".BTF")?;
    ensure!(
        elf.symbols().any(|symbol| symbol.is_definition()),
        "the object has no symbols, which loaders need; strip it only with `llvm-strip -g`"
    );
    ensure!(
        btf.is_some() || elf.section_by_name(".maps").is_none(),
        "the object has maps and no BTF, so libbpf cannot open it; build it with -g"
    );
    reader.read(btf.as_ref()).context(DAMAGED)?;
    if let Some((btf, extension)) = btf.as_ref().zip(section(".BTF.ext")?) {
        ext::read(&mut reader, btf, &extension).context(".BTF.ext")?;
    }
    let object = reader.object;
    ensure!(
        !(object.programs.is_empty()
            && object.maps.is_empty()
            && object.externs.is_empty()
            && object.struct_ops.is_empty()
            && object.fatal_defect().is_none()),
        "the object holds no program, map or external symbol; give each program a section, as SEC(\"kprobe/vfs_read\") does"
    );
    Ok(Object { btf, ..object })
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
        // Older compilers give a program's symbol no type and no size.
        let mut functions = HashMap::<_, Vec<_>>::new();
        for symbol in self.elf.symbols() {
            if symbol.kind() == SymbolKind::Text || symbol.is_global() {
                functions
                    .entry(symbol.section_index())
                    .or_default()
                    .push(symbol);
            }
        }
        for section in self.elf.sections() {
            let name = section.name()?;
            self.budget.spend_on(name)?;
            if section.kind() == SectionKind::Text {
                let symbols = functions.remove(&Some(section.index()));
                self.add_code(&section, symbols.unwrap_or_default(), btf)?;
            } else if !maps::is_section(name) {
                let is_read_only = name.starts_with(".rodata");
                self.data.insert(section.index(), self.object.data.len());
                let bytes = contents(&self.object.bytes, &section)?;
                self.object.data.push(DataSection {
                    is_read_only,
                    bytes,
                });
            }
        }
        let declared = btf.map(Btf::datasec_entries).unwrap_or_default();
        let by_name = declared.iter().rev().map(|one| (one.name, one)).collect();
        for symbol in self.elf.symbols() {
            self.add_symbol(&symbol, btf, &by_name)?;
        }
        self.object.references = vec![Reference::None; self.object.code.len()];
        for section in self.elf.sections() {
            if let Some(code) = self.code.get(&section.index()).cloned() {
                self.budget.spend(16 * section.relocations().count())?;
                self.link(&section, code);
            }
        }
        self.object.check_code();
        if let Some(btf) = btf {
            self.object.struct_ops = struct_ops::read(self, btf, &declared)?;
        }
        Ok(())
    }

    fn add_code(
        &mut self,
        section: &object::Section<'_, '_>,
        symbols: Vec<Symbol<'_, '_>>,
        btf: Option<&Btf>,
    ) -> Result<()> {
        let object = &mut self.object;
        let (slots, rest) = section.data()?.as_chunks();
        let start = object.code.len();
        ensure!(rest.is_empty(), "a section ends inside an instruction");
        self.budget
            .spend(slots.len() * (8 + size_of::<Insn>() + size_of::<Reference>()))?;
        let decode = |&slot| Insn::decode(slot, object.is_big_endian);
        object.code.extend(slots.iter().map(decode));
        self.code.insert(section.index(), start..object.code.len());

        let section_name = section.name()?;
        for symbol in symbols.iter().filter(|one| one.kind() == SymbolKind::Text) {
            // `bpf_object__add_programs` and `bpf_object__init_prog` in libbpf.c.
            let (offset, size) = (symbol.address(), symbol.size());
            let cause = if offset.saturating_add(size) > section.size() {
                "runs past the end of its section"
            } else if (offset | size) % 8 != 0 {
                "starts or ends inside an instruction"
            } else if symbol.is_local() && !section_name.starts_with(".text") && !object.is_rust {
                "is static, and in a program's section"
            } else {
                continue;
            };
            let name = symbol.name()?;
            object.add_defect(
                None,
                DefectScope::Open,
                format_args!("the function {name} {cause}"),
            );
        }
        let mut symbols: Vec<_> = (symbols.into_iter())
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
        for (index, (at, symbol)) in symbols.iter().enumerate() {
            let end = symbols
                .get(index + 1)
                .map_or(object.code.len(), |next| next.0);
            // A linker leaves the code of a weak function that it overrides, without a symbol.
            let end = match (symbol.size() / 8) as usize {
                0 => end,
                len => end.min(at.saturating_add(len)),
            };
            let name = symbol.name()?;
            let is_program = symbol.is_global() && !section_name.starts_with(".text");
            if is_program {
                // Each has a result, with its findings, for every kernel.
                self.budget.spend(8192 + 4 * section_name.len())?;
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
        declared: &HashMap<&str, &DatasecEntry<'_>>,
    ) -> Result<()> {
        let (name, object) = (symbol.name()?, &mut self.object);
        if name.is_empty() || matches!(symbol.kind(), SymbolKind::Section | SymbolKind::File) {
            return Ok(());
        }
        let declaration = || btf.zip(declared.get(name).copied());
        let Some(index) = symbol.section_index() else {
            if symbol.is_undefined() {
                self.externs.insert(symbol.index(), object.externs.len());
                object.externs.push(Extern {
                    name: name.to_owned(),
                    is_weak: symbol.is_weak(),
                    kind: extern_kind(name, btf, declaration(), object.is_rust)?,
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
            self.budget
                .spend(map.special_fields.iter().map(|name| 64 + name.len()).sum())?;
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
}

fn extern_kind(
    name: &str,
    btf: Option<&Btf>,
    declaration: Option<(&Btf, &DatasecEntry<'_>)>,
    is_rust: bool,
) -> Result<ExternKind> {
    // To libbpf, a function is a kfunc only if it is declared in a section.
    if let Some(prototype) = btf.and_then(|btf| btf.prototype(name))
        && (declaration.is_some() || is_rust)
    {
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
