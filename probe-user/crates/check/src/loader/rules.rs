//! The points on which loaders differ.

use super::construct::Construct;
use crate::program::section::Section;

/// One library's behaviour.
pub struct Rules {
    pub library: &'static str,
    /// Reads the name of a program's section.
    pub section: fn(&str) -> Section,
    pub refuses: fn(&Construct) -> bool,
    /// The licence of an object that states none.
    pub default_license: &'static str,
    /// Whether a global function, given by its name and whether it is hidden, is made static.
    pub makes_static: fn(&str, bool) -> bool,

    /// Whether one call loads all programs, so that one failure fails them all.
    pub loads_together: bool,
    /// Whether a program is loaded unless the application says otherwise.
    pub loads_by_default: fn(&Section) -> bool,
    /// What fails if an external symbol cannot be resolved.
    pub extern_scope: Scope,
    /// What fails if a program in a program array's initialiser does.
    pub program_array_scope: Scope,

    /// Whether the library itself attaches kprobes and tracepoints, by their sections' names.
    pub attaches_by_section: bool,
    /// Whether a kprobe on a missing function is tried again with the architecture's prefix for
    /// system calls.
    pub retries_syscall_prefix: bool,

    /// What fails if a CO-RE relocation in a program's entry function is invalid.
    pub entry_relocation_scope: Scope,
    /// The same for a subprogram.
    pub subprogram_relocation_scope: Scope,
    pub module_types: ModuleTypes,
    /// Whether all of a program's relocations of one type take the candidate that satisfies most of
    /// them. Otherwise each takes any candidate that matches.
    pub picks_best_candidate: bool,
    pub missing_type: MissingType,
    pub resized_load: ResizedLoad,
    /// Whether the compiled offsets are loaded where the kernel has no BTF and the application
    /// gives none.
    pub skips_core_without_btf: bool,
}

/// What a failure keeps from loading.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Scope {
    /// The programs that use the item.
    Users,
    Object,
}

/// When CO-RE looks for a type in the modules' BTF.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum ModuleTypes {
    Never,
    /// If vmlinux has no type of the name.
    AsFallback,
    /// Together with vmlinux. Such a type has no usable id.
    Always,
}

/// The size or the id of a type that the kernel lacks.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum MissingType {
    Zero,
    Poisoned,
    /// The relocation fails, even if its instruction is unreachable.
    Fatal,
}

/// A direct load or store of a field that has another size in the kernel.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum ResizedLoad {
    /// It is resized for pointers and unsigned integers, and otherwise poisoned.
    ResizedOrPoisoned,
    /// The same, but the relocation fails even if its instruction is unreachable.
    ResizedOrFatal,
    /// Only its offset changes.
    KeepsWidth,
}

impl Rules {
    /// Returns what fails for an invalid relocation in a program's entry or in a subprogram.
    pub fn relocation_scope(&self, is_program: bool) -> Scope {
        if is_program {
            self.entry_relocation_scope
        } else {
            self.subprogram_relocation_scope
        }
    }
}
