//! An object and its programs as a loader prepares them for one kernel. The rules take these.

use crate::{
    attach::{self, Context},
    core_relo::Relocations,
    diagnostic::{Diagnostic, LoaderFault, Problem},
    externs::{self, ResolvedExtern},
    kernel::KernelFacts,
    policy::Policy,
    program::{Object, Program, section::Section},
    target::{self, Target},
};

/// An object with its relocations, externs and globals resolved for a kernel.
pub struct ObjectLoad<'a> {
    pub facts: &'a KernelFacts<'a>,
    pub object: &'a Object,
    pub relocations: Relocations<'a>,
    /// In the order of [`Object::externs`].
    pub externs: Vec<ResolvedExtern<'a>>,
    /// The bytes that the config gives each of [`Object::globals`], if any.
    pub globals: Vec<Option<Vec<u8>>>,
    /// The config's reason for each of [`Object::maps`] that is not created.
    pub left_out_maps: Vec<Option<String>>,
}

/// A program of that object, with one attach target.
pub struct ProgramLoad<'a> {
    pub facts: &'a KernelFacts<'a>,
    pub object: &'a Object,
    pub resolved: &'a ObjectLoad<'a>,
    pub program: &'a Program,
    /// The program's section, with the attach target as the kernel is given it.
    pub section: Section,
    /// False if the config says that the program is only loaded.
    pub is_attached: bool,
    pub context: Context<'a>,
    /// The problems of the attach target.
    pub attach_diagnostics: Vec<Diagnostic>,
}

impl<'a> ObjectLoad<'a> {
    pub fn new(facts: &'a KernelFacts<'a>, object: &'a Object, policy: &Policy) -> Self {
        let externs = object.externs.iter();
        let globals = object.globals.iter();
        Self {
            facts,
            object,
            relocations: Relocations::resolve(facts, object),
            externs: externs
                .map(|symbol| externs::resolve(facts, object, symbol))
                .collect(),
            globals: globals
                .map(|global| policy.value_of(object, global))
                .collect(),
            left_out_maps: (object.maps.iter())
                .map(|map| policy.why_left_out(facts.kernel, &object.name, &map.name))
                .collect(),
        }
    }

    /// Returns the object as it is resolved for `program`, if that differs.
    pub fn for_program(&self, program: &Program) -> Option<Self> {
        Some(Self {
            relocations: self.relocations.for_program(program)?,
            externs: self.externs.clone(),
            globals: self.globals.clone(),
            left_out_maps: self.left_out_maps.clone(),
            ..*self
        })
    }

    /// Returns a load of `program` for each of its attach targets; at least one.
    pub fn attach(&'a self, program: &'a Program, policy: &Policy) -> Vec<ProgramLoad<'a>> {
        let (facts, object) = (self.facts, self.object);
        let load = |target: Target| {
            let (context, found) = attach::check(facts, object, program, &target.section);
            let mut attach_diagnostics = target.revise(facts, object.loader, found);
            for diagnostic in &mut attach_diagnostics {
                let entry = || object.location(object.functions[program.function].code.start);
                diagnostic.location = diagnostic.location.take().or_else(entry);
            }
            ProgramLoad {
                facts,
                object,
                resolved: self,
                program,
                section: target.section,
                is_attached: target.is_attached,
                context,
                attach_diagnostics,
            }
        };
        let targets = target::all(facts, object, program, policy);
        targets.into_iter().map(load).collect()
    }

    /// Returns what follows if the verifier reaches a reference to the map `index`.
    pub fn check_map_reference(&self, index: usize) -> Option<Diagnostic> {
        let fault = LoaderFault::MapLeftOut {
            reason: self.left_out_maps[index].clone()?,
            map: self.object.maps[index].name.clone(),
        };
        Some(Problem::Loader(fault).fail())
    }
}
