//! Parses an ELF file into an [`Object`]. See `Documentation/bpf/llvm_reloc.rst` in the kernel.
//!
//! Parsing takes whatever any loader would. Only `adopt`, the last step, knows which one is meant.

mod adopt;
mod btf_ext;
mod program_arrays;
mod reader;
mod references;
mod struct_ops;
mod symbols;
mod validate;

use std::{collections::BTreeMap, sync::OnceLock};

use anyhow::{Context as _, Result, ensure};
use kcompat_btf::{Btf, blob::Blob};
use object::{
    Architecture, File, Object as _, ObjectSection as _, ObjectSymbol as _, Symbol, SymbolKind,
};

use self::reader::{DAMAGED, Reader};
use super::{Object, Reference, TooLarge};
use crate::loader::Loader;

/// libbpf keeps no more of the license than this.
const MAX_LICENSE: usize = 63;

/// The error for an object that has nothing to load.
#[derive(Debug, thiserror::Error)]
#[error(
    "the object holds no program, map or external symbol; give each program a section, as SEC(\"kprobe/vfs_read\") does"
)]
pub struct EmptyObject;

impl Object {
    /// Parses the ELF file `bytes`. Malformed code is not an error, but a [`Defect`](super::Defect).
    pub fn parse(name: String, bytes: Blob) -> Result<Self> {
        let elf = File::parse(&*bytes).context(DAMAGED)?;
        ensure!(
            elf.architecture() == Architecture::Bpf,
            "it is not an eBPF object"
        );
        let empty = || Self {
            name: name.clone(),
            stable_name: name.clone(),
            is_big_endian: !elf.is_little_endian(),
            is_built_by_rustc: false,
            loader: Loader::Libbpf,
            license: String::new(),
            stated_license: None,
            btf: None,
            programs: Vec::new(),
            code: Vec::new(),
            references: Vec::new(),
            functions: Vec::new(),
            relocations: Vec::new(),
            maps: Vec::new(),
            map_definitions: Vec::new(),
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
        let mut object = match read(&elf, empty()) {
            Ok(object) => object,
            Err(error) => Self {
                too_large: Some(error.downcast::<TooLarge>()?),
                ..empty()
            },
        };
        // The names of a large object can add up to more than its size.
        object.is_built_by_rustc =
            object.too_large.is_none() && elf.symbols().any(|each| is_of_rust(&each));
        object.set_loader(Loader::default_for(&name, object.is_built_by_rustc));
        Ok(object)
    }
}

fn read<'a>(elf: &'a File<'a>, object: Object) -> Result<Object> {
    let section = |reader: &Reader<'_>, name| {
        let found = elf.section_by_name(name);
        found.map(|found| reader.contents(&found)).transpose()
    };
    let mut reader = Reader::new(elf, object);
    for symbol in elf.symbols() {
        // Compilers emit a label for each branch target. Nothing is built from those.
        let is_label = symbol.kind() == SymbolKind::Unknown && symbol.is_local();
        let name = symbol.name().unwrap_or_default();
        reader.budget.spend(24 + name.len())?;
        if !is_label {
            reader.budget.spend_on(name)?;
        }
    }
    reader.object.stated_license = section(&reader, "license")?.map(|bytes| {
        let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
        String::from_utf8_lossy(&text[..text.len().min(MAX_LICENSE)]).into_owned()
    });
    let btf = section(&reader, ".BTF")?;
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
        "the object has maps and no BTF, so no loader can open it; build it with -g"
    );
    read_sections(&mut reader, btf.as_ref()).context(DAMAGED)?;
    if let Some((btf, extension)) = btf.as_ref().zip(section(&reader, ".BTF.ext")?) {
        btf_ext::read(&mut reader, btf, &extension).context(".BTF.ext")?;
    }
    let object = reader.object;
    ensure!(
        !(object.programs.is_empty()
            && object.maps.is_empty()
            && object.externs.is_empty()
            && object.struct_ops.is_empty()
            && object.fatal_defect().is_none()),
        EmptyObject
    );
    Ok(Object { btf, ..object })
}

fn read_sections(reader: &mut Reader<'_>, btf: Option<&Btf>) -> Result<()> {
    let entries = btf.map(Btf::datasec_entries).unwrap_or_default();
    symbols::read(reader, btf, &entries)?;
    reader.object.references = vec![Reference::None; reader.object.code.len()];
    for section in reader.elf.sections() {
        if let Some(code) = reader.code.get(&section.index()).cloned() {
            reader.budget.spend(16 * section.relocations().count())?;
            references::resolve(reader, &section, code);
        }
    }
    program_arrays::read(reader)?;
    validate::check_code(&mut reader.object);
    if let Some(btf) = btf {
        reader.object.struct_ops = struct_ops::read(reader, btf, &entries)?;
    }
    Ok(())
}

/// Whether `symbol` shows that the object was built from Rust: bpf-linker's name for the source
/// file, or, in a stripped object, a mangled name or a memory function that bpf-linker adds.
fn is_of_rust(symbol: &Symbol<'_, '_>) -> bool {
    let name = symbol.name().unwrap_or_default();
    let has_hash = |end: &str| end.len() == 16 && end.bytes().all(|byte| byte.is_ascii_hexdigit());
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
