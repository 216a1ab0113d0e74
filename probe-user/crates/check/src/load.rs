//! An object and its programs as a loader prepares them for one kernel. The rules take these.

use crate::{
    attach::{self, Context},
    core_relo::Relocations,
    diagnostic::Diagnostic,
    externs::{self, ResolvedExtern},
    kernel::KernelFacts,
    policy::Policy,
    program::{Object, Program, section::Section},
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
}

/// A program of that object, with one attach target.
pub struct ProgramLoad<'a> {
    pub facts: &'a KernelFacts<'a>,
    pub object: &'a Object,
    pub resolved: &'a ObjectLoad<'a>,
    pub program: &'a Program,
    /// The program's section, with the config's attach target if that gives one.
    pub section: Section,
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
        }
    }

    /// Returns a load of `program` for each of its attach targets; at least one.
    pub fn attach(&'a self, program: &'a Program, policy: &Policy) -> Vec<ProgramLoad<'a>> {
        let load = |target: Option<&str>| {
            let section = Section {
                target: target.map(str::to_owned),
                ..program.section.clone()
            };
            let (context, attach_diagnostics) =
                attach::check(self.facts, self.object, program, &section);
            ProgramLoad {
                facts: self.facts,
                object: self.object,
                resolved: self,
                program,
                section,
                context,
                attach_diagnostics,
            }
        };
        match &policy.targets_of(&self.object.name, &program.name)[..] {
            [] => vec![load(program.section.target.as_deref())],
            targets => targets.iter().map(|target| load(Some(target))).collect(),
        }
    }
}
