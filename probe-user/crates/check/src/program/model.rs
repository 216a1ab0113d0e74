//! A parsed eBPF object: its programs, subprograms, maps, externs and data.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::OnceLock,
};

use anyhow::Result;
use kcompat_btf::{Btf, TypeId, blob::Blob};
use kcompat_report::Location;

use super::{
    budget::TooLarge,
    compiled::{self, CompiledTypes},
    core_relo::Relocation,
    defect::{CoreDefect, Defect, DefectKind, DefectScope},
    insn::Insn,
    line_info::LineInfo,
    map_definition::MapDefinition,
    maps::Map,
    section::Section,
};
use crate::loader::{Loader, Scope};

/// An eBPF object.
pub struct Object {
    /// The object's path, as the user gave it. An archive or a binary that holds it counts as a folder.
    pub name: String,
    /// `name` without what changes from build to build: the name of an archive around it, whose
    /// top is then `/`, and a shared library's version.
    pub stable_name: String,
    pub is_big_endian: bool,
    /// rustc emits no CO-RE relocations, so such an object holds one kernel's offsets.
    pub is_built_by_rustc: bool,
    /// The library that is expected to load the object.
    pub loader: Loader,
    /// The licence that the loader passes to the kernel.
    pub license: String,
    pub(super) stated_license: Option<String>,
    pub btf: Option<Btf>,
    pub programs: Vec<Program>,
    /// The instructions of all code sections.
    pub code: Vec<Insn>,
    /// The reference of each instruction in `code`.
    pub references: Vec<Reference>,
    /// The programs' entry functions and the subprograms, sorted by their first instruction.
    pub functions: Vec<Function>,
    /// The distinct CO-RE relocations. Several instructions can refer to one.
    pub relocations: Vec<Relocation>,
    pub maps: Vec<Map>,
    /// In the order of `maps`.
    pub map_definitions: Vec<MapDefinition>,
    pub externs: Vec<Extern>,
    pub data: Vec<DataSection>,
    pub globals: Vec<Global>,
    pub struct_ops: Vec<StructOps>,
    /// Set if parsing was abandoned. The object then has no programs, maps or types.
    pub too_large: Option<TooLarge>,
    /// The first defect of each scope, in each function and outside functions.
    pub(super) defects: BTreeMap<(Option<usize>, DefectScope), Defect>,
    /// Sorted by instruction.
    pub(super) lines: Vec<LineInfo>,
    pub(super) bytes: Blob,
    pub(super) compiled: OnceLock<Result<CompiledTypes>>,
}

/// A program that can be loaded.
pub struct Program {
    pub name: String,
    pub section: Section,
    /// The index of the entry [`Function`].
    pub function: usize,
    /// Whether its symbol is local.
    pub is_static: bool,
}

/// A program's entry function, or a subprogram.
pub struct Function {
    pub name: String,
    pub code: Range<usize>,
    /// Whether this is a program's entry function.
    pub is_program: bool,
    /// Whether the kernel is told that it is global, and so verifies it apart from its callers.
    pub is_global: bool,
    pub linkage: Linkage,
}

/// A function's linkage in the object, which a loader may change.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Linkage {
    Static,
    /// Global in the BTF, with hidden or internal visibility in ELF.
    Hidden,
    Global,
}

/// The item that a loader patches into an instruction, by its index in the [`Object`].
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
    /// A `__kconfig` value: a kernel config option, or a value that the loader supplies.
    Kconfig(TypeId),
    Kfunc(TypeId),
    /// A typed ksym, which is resolved in the kernel's BTF.
    Variable(TypeId),
    /// A typeless ksym, which is resolved in kallsyms.
    Address,
    /// The object's BTF does not declare the symbol.
    Undeclared,
}

/// A section of global data.
pub struct DataSection {
    pub name: String,
    pub is_read_only: bool,
    /// Empty if the section is all zeros, as `.bss` is.
    pub bytes: Blob,
    pub size: u64,
    /// The name and the offset of each variable.
    pub variables: Vec<(String, u64)>,
}

/// A read-only variable that a loader can set.
pub struct Global {
    pub name: String,
    pub section: usize,
    pub bytes: Range<usize>,
}

/// A variable in `.struct_ops`: a table of callbacks that the object registers with the kernel.
#[derive(Debug)]
pub struct StructOps {
    /// The variable's name, which is also its map's.
    pub name: String,
    /// The name of the kernel's struct, such as `tcp_congestion_ops`.
    pub kind: String,
    /// The object's own definition of that struct.
    pub ty: TypeId,
    pub section: String,
    /// Whether the section's name starts with `?`, so that libbpf creates the map only on request.
    pub is_optional: bool,
    /// Whether the table is attached through a BPF link.
    pub uses_link: bool,
    /// Each member that is not zero, with the index of its function if it is a callback.
    pub members: Vec<(String, Option<usize>)>,
}

impl StructOps {
    pub fn has_member(&self, program: &Program) -> bool {
        (self.members.iter()).any(|&(_, function)| function == Some(program.function))
    }
}

impl Object {
    /// The program name in the result for an object that has no programs.
    pub const NO_PROGRAM: &str = "(object)";

    /// Returns the ELF file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Returns the program name of each result for this object.
    pub fn row_names(&self) -> impl Iterator<Item = &str> {
        let names = self.programs.iter().map(|program| program.name.as_str());
        names.chain(self.programs.is_empty().then_some(Self::NO_PROGRAM))
    }

    /// Returns the index of the last function that starts at or before the instruction `at`.
    pub fn function_at(&self, at: usize) -> usize {
        let after = self
            .functions
            .partition_point(|function| function.code.start <= at);
        after.saturating_sub(1)
    }

    /// Returns the functions that are loaded with `program`, whether or not they are reachable.
    pub fn functions_of(&self, program: &Program) -> Vec<&Function> {
        let indices = self.linked_functions(program).into_iter();
        indices.map(|index| &self.functions[index]).collect()
    }

    /// Returns the indices of [`Self::functions_of`].
    pub(super) fn linked_functions(&self, program: &Program) -> BTreeSet<usize> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![program.function]);
        while let Some(index) = pending.pop() {
            if found.insert(index) {
                let references = self.references[self.functions[index].code.clone()].iter();
                pending.extend(references.filter_map(|reference| match reference {
                    Reference::Function(callee) => Some(callee),
                    _ => None,
                }));
            }
        }
        found
    }

    /// Returns the references of the code that is loaded with `program`, each with its instruction.
    pub fn references_of(
        &self,
        program: &Program,
    ) -> impl Iterator<Item = (usize, Reference)> + use<'_> {
        let functions = self.functions_of(program).into_iter();
        let code = functions.flat_map(|function| function.code.clone());
        code.map(|at| (at, self.references[at]))
    }

    /// Returns the struct_ops maps that are created to load `program`: those that have it and are
    /// created by default, or else the first optional one that has it.
    pub fn struct_ops_of(&self, program: &Program) -> Vec<&StructOps> {
        let (optional, mut maps): (Vec<_>, Vec<_>) = (self.struct_ops.iter())
            .filter(|ops| ops.has_member(program))
            .partition(|ops| ops.is_optional);
        if maps.is_empty() {
            maps.extend(optional.first());
        }
        maps
    }

    /// Returns the source line of the instruction `at`.
    pub fn location(&self, at: usize) -> Option<Location> {
        let start = self.functions.get(self.function_at(at))?.code.start;
        let before = &self.lines[..self.lines.partition_point(|line| line.at() <= at)];
        let mut own = before.iter().rev().take_while(|line| line.at() >= start);
        own.find_map(|line| line.location(self.btf.as_ref()?))
    }

    /// Like [`Self::location`], but prefers one of the next few lines if that has `word` in it. A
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

    /// Returns the structs that the object was compiled with, which are read on first use.
    pub fn compiled(&self) -> Result<&CompiledTypes, &anyhow::Error> {
        let read = || compiled::read(&self.bytes, self.btf.as_ref());
        self.compiled.get_or_init(read).as_ref()
    }

    /// Returns the defects in the functions that are loaded with `program`.
    pub fn defects_of(&self, program: &Program) -> impl Iterator<Item = &Defect> + use<'_> {
        let functions = self.linked_functions(program).into_iter();
        functions.flat_map(|function| self.defects_in(function))
    }

    /// Returns the defects in the function with this index.
    pub(super) fn defects_in(&self, function: usize) -> impl Iterator<Item = &Defect> {
        let keys = (Some(function), DefectScope::Function)..=(Some(function), DefectScope::Open);
        self.defects.range(keys).map(|(_, defect)| defect)
    }

    /// Returns the first of the widest defects, if it keeps every program from loading.
    pub fn fatal_defect(&self) -> Option<&Defect> {
        let widest = self
            .defects
            .values()
            .rev()
            .max_by_key(|defect| self.scope_of(defect));
        widest.filter(|defect| self.scope_of(defect) > DefectScope::Function)
    }

    /// Returns what `defect` breaks with the object's loader.
    pub fn scope_of(&self, defect: &Defect) -> DefectScope {
        let rules = self.loader.rules();
        let scope = match (&defect.cause, defect.at) {
            (DefectKind::Core(CoreDefect::Misaligned), _) => return defect.scope,
            (DefectKind::Core(_), Some(at)) => {
                rules.relocation_scope(self.functions[self.function_at(at)].is_program)
            }
            (DefectKind::CalleeUndeclared(_), _) => rules.extern_scope,
            _ => return defect.scope,
        };
        match scope {
            Scope::Users => DefectScope::Function,
            Scope::Object => defect.scope,
        }
    }

    /// Records a defect, unless it is in code that belongs to no function and so is never loaded.
    pub(super) fn add_defect(&mut self, at: Option<usize>, scope: DefectScope, cause: DefectKind) {
        let function = at.and_then(|at| self.function_containing(at));
        if at.is_none() || function.is_some() {
            let defect = Defect { cause, at, scope };
            self.defects.entry((function, scope)).or_insert(defect);
        }
    }

    pub(super) fn function_containing(&self, at: usize) -> Option<usize> {
        let index = self.function_at(at);
        (self.functions.get(index)?.code.contains(&at)).then_some(index)
    }
}
