//! The problems that follow from the resolutions of CO-RE relocations.

use kcompat_btf::{Btf, Type, essential_name, layout};

use super::resolve::{Relocations, Resolution};
use crate::{
    diagnostic::{Diagnostic, Note, Problem, TypeFault},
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
            _ => return None,
        };
        Some(about(relocation, fault).fail())
    }

    /// Returns what follows if the verifier reaches the instruction `at` of the relocation `index`.
    pub fn if_reached(&self, at: usize, index: usize) -> Option<Diagnostic> {
        let relocation = &self.object.relocations[index];
        let is_required = !relocation.kind.defaults_to_zero();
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
                Some(about(relocation, fault).fail().with_notes(notes))
            }
            Resolution::NoType(missing) if is_required => {
                let missing = missing.clone().or_else(|| self.facts.foreign_type_gap());
                let fault = TypeFault::TypeMissing { is_relocated: true };
                Some(
                    Problem::Type(root.into(), fault)
                        .fail()
                        .with_missing(missing),
                )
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

/// Returns `fault` as a problem of the relocation's path, less the flavour suffix of its root type.
fn about(relocation: &Relocation, fault: TypeFault) -> Problem {
    let path = &relocation.path;
    let (root, rest) = path.split_at(path.find(['.', '[', ':']).unwrap_or(path.len()));
    Problem::Type(format!("{}{rest}", essential_name(root)), fault)
}
