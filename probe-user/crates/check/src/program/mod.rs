//! An eBPF object, read for what its programs need from a kernel.
//!
//! All code lies in one list, and an instruction is known by its index there. `relocate` works out
//! what CO-RE makes of it on a kernel, and `flow` which of it can then run.

mod budget;
pub mod compiled;
mod complexity;
pub mod core_relo;
mod defect;
mod elf;
mod ext;
pub mod flow;
pub mod insn;
mod link;
mod maps;
pub mod section;
mod struct_ops;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    path::Path,
    sync::OnceLock,
};

use anyhow::{Context as _, Result};
use kcompat_btf::{Btf, TypeId, blob::Blob};
use kcompat_report::Location;

pub use self::{
    budget::TooLarge,
    defect::{Defect, DefectScope},
    maps::Map,
    struct_ops::StructOps,
};
use self::{compiled::CompiledTypes, core_relo::Relocation, insn::Insn, section::Section};

/// An eBPF object.
pub struct Object {
    /// Its path, as the user gave it.
    pub name: String,
    pub is_big_endian: bool,
    pub is_rust: bool,
    pub license: String,
    pub btf: Option<Btf>,
    pub programs: Vec<Program>,
    pub code: Vec<Insn>,
    /// What each instruction refers to.
    pub references: Vec<Reference>,
    /// In the order of their code.
    pub functions: Vec<Function>,
    pub relocations: Vec<Relocation>,
    pub maps: Vec<Map>,
    pub externs: Vec<Extern>,
    pub data: Vec<DataSection>,
    pub globals: Vec<Global>,
    pub struct_ops: Vec<StructOps>,
    /// Set if it was not read, and so has no programs, maps or types.
    pub too_large: Option<TooLarge>,
    /// By the index of their function, if they are in one.
    defects: BTreeMap<(Option<usize>, DefectScope), Defect>,
    lines: Vec<ext::Line>,
    bytes: Blob,
    compiled: OnceLock<Result<CompiledTypes>>,
}

/// A program that can be loaded.
pub struct Program {
    pub name: String,
    pub section: Section,
    /// The index of its [`Function`].
    pub function: usize,
}

pub struct Function {
    pub name: String,
    pub code: Range<usize>,
    /// Whether it is a program's entry, and not a subprogram.
    pub is_program: bool,
    /// Whether the verifier takes it by itself, knowing nothing of its arguments.
    pub is_global: bool,
}

/// What a loader has to fill in at an instruction. Each number is an index into the [`Object`].
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Reference {
    None,
    Relocation(usize),
    Map(usize),
    Data {
        section: usize,
        offset: i32,
    },
    Extern(usize),
    /// A call of a subprogram, or its address.
    Function(usize),
}

/// A symbol that the kernel has to provide.
pub struct Extern {
    pub name: String,
    pub is_weak: bool,
    pub kind: ExternKind,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum ExternKind {
    /// A build option, or a value that the loader knows.
    Kconfig(TypeId),
    Kfunc(TypeId),
    /// A variable that is found in the kernel's BTF.
    Variable(TypeId),
    /// A symbol that is found in kallsyms.
    Address,
    /// The object does not say what it is.
    Undeclared,
}

/// A section of global data.
pub struct DataSection {
    pub is_read_only: bool,
    pub bytes: Blob,
}

/// A read-only variable that a loader can set.
pub struct Global {
    pub name: String,
    pub section: usize,
    pub bytes: Range<usize>,
}

impl Object {
    /// What stands for a program's name in the result for an object that has none.
    pub const NO_PROGRAM: &str = "(object)";

    /// The program of each result for this object.
    pub fn row_names(&self) -> impl Iterator<Item = &str> {
        let names = self.programs.iter().map(|program| program.name.as_str());
        names.chain(self.programs.is_empty().then_some(Self::NO_PROGRAM))
    }

    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let read = || {
            anyhow::ensure!(
                !path.is_dir(),
                "it is a folder; if it holds kernels, put -k before it"
            );
            Self::parse(name.clone(), Blob::open(path)?)
        };
        read().with_context(|| name.clone())
    }

    pub fn parse(name: String, bytes: Blob) -> Result<Self> {
        elf::parse(name, bytes)
    }

    /// The index of the function that has the instruction `at`.
    pub fn function_at(&self, at: usize) -> usize {
        let after = self.functions.partition_point(|one| one.code.start <= at);
        after.saturating_sub(1)
    }

    /// The functions that are loaded with `program`, whether or not they can run.
    pub fn functions_of(&self, program: &Program) -> Vec<&Function> {
        let indices = self.linked_functions(program).into_iter();
        indices.map(|index| &self.functions[index]).collect()
    }

    /// The indices of [`Self::functions_of`].
    pub fn linked_functions(&self, program: &Program) -> BTreeSet<usize> {
        let (mut found, mut open) = (BTreeSet::new(), vec![program.function]);
        while let Some(index) = open.pop() {
            if found.insert(index) {
                let links = self.references[self.functions[index].code.clone()].iter();
                open.extend(links.filter_map(|link| match link {
                    Reference::Function(callee) => Some(callee),
                    _ => None,
                }));
            }
        }
        found
    }

    /// Where the instruction `at` comes from.
    pub fn location(&self, at: usize) -> Option<Location> {
        let start = self.functions.get(self.function_at(at))?.code.start;
        let before = &self.lines[..self.lines.partition_point(|line| line.at() <= at)];
        let mut own = before.iter().rev().take_while(|line| line.at() >= start);
        own.find_map(|line| line.location(self.btf.as_ref()?))
    }

    /// As [`Self::location`], but a line that names `word` is preferred if one comes soon after. A
    /// compiler often gives no line of its own to the instruction that holds an offset.
    pub fn location_of(&self, at: usize, word: &str) -> Option<Location> {
        let end = self.functions.get(self.function_at(at))?.code.end;
        let after = &self.lines[self.lines.partition_point(|line| line.at() <= at)..];
        let next = after
            .iter()
            .take_while(|line| line.at() < end)
            .take(3)
            .filter_map(|line| line.location(self.btf.as_ref()?));
        let own = self.location(at);
        own.clone()
            .into_iter()
            .chain(next)
            .find(|line| line.text.contains(word))
            .or(own)
    }

    /// The structs that it was compiled with.
    pub fn compiled(&self) -> Result<&CompiledTypes, &anyhow::Error> {
        let read = || CompiledTypes::read(&self.bytes, self.btf.as_ref());
        self.compiled.get_or_init(read).as_ref()
    }
}
