//! The problems that follow from the resolutions of CO-RE relocations.

use kcompat_btf::{Btf, Type, essential_name, layout};

use super::resolve::{Relocations, Resolution, find_candidates};
use crate::{
    diagnostic::{Diagnostic, LoaderFault, LoaderNote, Note, Problem, TypeFault},
    loader::{Loader, MissingType, ModuleTypes, ResizedLoad},
    program::{
        Function, Reference,
        core_relo::{Mismatch, OperandClass, Relocation, RelocationKind, RelocationResult},
    },
};

impl Relocations<'_> {
    /// Returns what makes the loader give up on `function`, whether or not it is reachable.
    pub fn check_function(&self, function: &Function) -> impl Iterator<Item = Diagnostic> {
        function.code.clone().filter_map(|at| {
            let Reference::Relocation(index) = self.object.references[at] else {
                return None;
            };
            Some(self.if_present(at, index)?.at(self.object.location(at)))
        })
    }

    fn if_present(&self, at: usize, index: usize) -> Option<Diagnostic> {
        let relocation = &self.object.relocations[index];
        let fault = match &self.resolutions[index] {
            Resolution::Unknown(missing) => {
                let root = self.root_name(relocation)?.into();
                let problem = Problem::Type(root, TypeFault::RelocationsUnchecked);
                return Some(problem.uncertain(missing.clone()));
            }
            Resolution::Ambiguous => TypeFault::CandidatesDisagree,
            Resolution::Invalid(error) => TypeFault::Unrelocatable(error.clone()),
            Resolution::Found { result, .. }
                if self.object.code[at].is_memory() && result.value > i16::MAX as u64 =>
            {
                TypeFault::OffsetTooLarge
            }
            _ if self.is_fatal_if_poisoned(at, index) => {
                let note = LoaderNote::EvenIfUnreachable(self.object.loader);
                return Some(self.if_reached(at, index)?.with_loader_note(note));
            }
            _ => return None,
        };
        Some(about(relocation, fault).fail())
    }

    /// Whether the loader gives up where another would poison the instruction `at`.
    fn is_fatal_if_poisoned(&self, at: usize, index: usize) -> bool {
        let rules = self.object.loader.rules();
        let is_fatal = match self.resolutions[index] {
            Resolution::Found { .. } => rules.resized_load == ResizedLoad::ResizedOrFatal,
            _ => {
                self.object.relocations[index].kind.is_size_or_id()
                    && rules.missing_type == MissingType::Fatal
            }
        };
        is_fatal && self.patched_value(at, index).is_none()
    }

    /// Returns the loaders that have a result for a relocation which this one finds no match for.
    fn loaders_that_resolve(&self, relocation: &Relocation) -> Vec<Loader> {
        if relocation.kind.is_size_or_id() {
            return Loader::such_that(|rules| rules.missing_type == MissingType::Zero);
        }
        let is_in_module = |local| {
            let all = find_candidates(self.facts, ModuleTypes::AsFallback, local, relocation.root);
            all.iter().any(|&(unit, id)| {
                unit.module.is_some()
                    && matches!(relocation.evaluate(local, unit.btf, id), Ok(Ok(_)))
            })
        };
        let is_hidden = self.object.loader.rules().module_types == ModuleTypes::Never
            && self.object.btf.as_ref().is_some_and(is_in_module);
        Loader::such_that(|rules| is_hidden && rules.module_types != ModuleTypes::Never)
    }

    /// Returns what follows if the verifier reaches the instruction `at` of the relocation `index`.
    pub fn if_reached(&self, at: usize, index: usize) -> Option<Diagnostic> {
        let relocation = &self.object.relocations[index];
        let is_required = !self.defaults_to_zero(relocation.kind);
        let root = self.root_name(relocation)?;
        match &self.resolutions[index] {
            Resolution::Found { result, module } => {
                self.check_size(at, index, result).or_else(|| {
                    self.facts
                        .require_module(root, module.filter(|_| is_required))
                })
            }
            Resolution::Mismatch(btf, mismatch) if is_required => {
                let (fault, notes) = self.explain(btf, mismatch);
                let failure = about(relocation, fault).fail().with_notes(notes);
                Some(failure.accepted_by(self.loaders_that_resolve(relocation)))
            }
            Resolution::NoType(missing) if is_required => {
                let missing = missing.clone().or_else(|| self.facts.foreign_type_gap());
                let fault = TypeFault::TypeMissing { is_relocated: true };
                let failure = Problem::Type(root.into(), fault)
                    .fail()
                    .with_missing(missing);
                Some(failure.accepted_by(self.loaders_that_resolve(relocation)))
            }
            _ => None,
        }
    }

    fn root_name(&self, relocation: &Relocation) -> Option<&str> {
        let local = self.object.btf.as_ref()?;
        Some(essential_name(local.name_of(relocation.root)))
    }

    fn check_size(&self, at: usize, index: usize, result: &RelocationResult) -> Option<Diagnostic> {
        let relocation = &self.object.relocations[index];
        let operand = relocation.local.operand?;
        let (program, kernel) = (operand.size, result.operand?.size);
        if program == kernel {
            return None;
        }
        if self.patched_value(at, index).is_none() {
            return Some(about(relocation, TypeFault::LoadResized { kernel, program }).fail());
        }
        let loader = self.object.loader;
        if self.object.code[at].is_memory()
            && loader.rules().resized_load == ResizedLoad::KeepsWidth
        {
            let path = essential_path(relocation);
            let problem = Problem::Loader(LoaderFault::StaleWidth {
                loader,
                path,
                kernel,
                program,
            });
            // The verifier refuses an access past the end of a member, if it knows the pointer's type.
            return Some(if program > kernel {
                problem.unknown()
            } else {
                problem.warn()
            });
        }
        let is_copied =
            self.object.code[at].is_arithmetic() && operand.class != OperandClass::Other;
        let asks_for_size = |other: &Relocation| {
            other.kind == RelocationKind::FieldSize && other.path == relocation.path
        };
        (is_copied && !self.object.relocations.iter().any(asks_for_size))
            .then(|| about(relocation, TypeFault::CopyResized { kernel, program }).warn())
    }

    /// Returns the fault behind `mismatch`, and notes on what the kernel's `btf` has instead.
    fn explain(&self, btf: &Btf, mismatch: &Mismatch) -> (TypeFault, Vec<Note>) {
        match mismatch {
            Mismatch::Type => (TypeFault::FieldMissing, Vec::new()),
            Mismatch::Member { within, name, own } => {
                let size = (self.object.btf.as_ref()).and_then(|btf| btf.size_of(*own).ok());
                let size = size.map_or(0, |size| size.0);
                let notes = self.facts.similar_members(btf, *within, name, size);
                (TypeFault::FieldMissing, notes)
            }
            Mismatch::Incompatible { name, found } => {
                let note = Note::MemberDeclaration(layout::declare(btf, *found, name));
                (TypeFault::FieldIncompatible, vec![note])
            }
            &Mismatch::Index { index, array } => {
                let array = layout::declare(btf, array, "");
                (
                    TypeFault::FieldMissing,
                    vec![Note::NoElement { array, index }],
                )
            }
            Mismatch::Value { within, name } => {
                let values = match btf.get(*within) {
                    Ok(Type::Enum { values, .. }) => values,
                    _ => Vec::new(),
                };
                let similar = (values.into_iter())
                    .filter(|(other, _)| layout::are_similar_names(name, other))
                    .map(|(name, value)| Note::SimilarEnumerator {
                        name: name.into(),
                        value,
                    });
                (TypeFault::EnumValueMissing, similar.take(2).collect())
            }
        }
    }
}

fn about(relocation: &Relocation, fault: TypeFault) -> Problem {
    Problem::Type(essential_path(relocation), fault)
}

/// Returns the relocation's path, less the flavour suffix of its root type.
fn essential_path(relocation: &Relocation) -> String {
    let path = &relocation.path;
    let (root, rest) = path.split_at(path.find(['.', '[', ':']).unwrap_or(path.len()));
    format!("{}{rest}", essential_name(root))
}
