//! What a program's context holds, as its attach target determines.

use kcompat_btf::{Btf, Type, TypeId, layout};

use super::event::Event;
use crate::{
    diagnostic::{MissingEvidence, Note},
    kernel::KernelFacts,
    program::flow::ContextWord,
};

/// What a program's first argument points to.
pub enum Context<'k> {
    /// Nothing is known of it.
    Opaque,
    /// Scalars of unknown meaning.
    Scalars,
    /// The arguments of a function or a tracepoint whose prototype is missing.
    Undescribed {
        name: String,
        missing: MissingEvidence,
    },
    /// The `pt_regs` on entry to a function.
    Registers(Signature<'k>),
    /// A tracepoint's record.
    Record(Event<'k>),
    /// A raw tracepoint's arguments, as scalars.
    RawArguments(Signature<'k>),
    /// Arguments with their BTF types, followed by the return value if `has_return_value`.
    TypedArguments {
        signature: Signature<'k>,
        has_return_value: bool,
    },
}

impl Context<'_> {
    /// `gap` names the BTF that may have the prototype of `name`, if any may.
    pub(super) fn undescribed(
        facts: &KernelFacts<'_>,
        name: &str,
        gap: Option<MissingEvidence>,
    ) -> Self {
        let gap = facts.vmlinux_gap().or(gap);
        Self::Undescribed {
            name: name.into(),
            missing: gap.unwrap_or_else(|| MissingEvidence::Prototype(name.into())),
        }
    }

    /// Returns what the verifier takes the word at `offset` for.
    pub fn word_at(&self, offset: i32) -> ContextWord {
        match self {
            Self::Opaque => ContextWord::Unknown,
            Self::TypedArguments {
                signature,
                has_return_value,
            } => {
                let (words, word) = (signature.words(), (offset / 8) as usize);
                let ty = match words.get(word) {
                    Some(&index) => signature.parameters[index].1,
                    None if *has_return_value && word == words.len() => signature.returns,
                    None => return ContextWord::Unknown,
                };
                match signature.pointee(ty) {
                    Some((_, Type::Record { .. })) => ContextWord::Pointer,
                    _ => ContextWord::Scalar,
                }
            }
            _ => ContextWord::Scalar,
        }
    }
}

/// The prototype of a function or a tracepoint.
pub struct Signature<'k> {
    pub name: String,
    pub btf: &'k Btf,
    pub parameters: Vec<(&'k str, TypeId)>,
    pub returns: TypeId,
    pub is_variadic: bool,
}

impl<'k> Signature<'k> {
    /// Returns `None` unless `ty` is a prototype or a pointer to one.
    pub(super) fn new(name: &str, btf: &'k Btf, ty: TypeId) -> Option<Self> {
        let prototype = match btf.get(btf.resolve(ty).ok()?).ok()? {
            Type::Pointer(function) => btf.get(btf.resolve(function).ok()?).ok()?,
            other => other,
        };
        let Type::Prototype {
            returns,
            parameters,
            variadic,
        } = prototype
        else {
            return None;
        };
        Some(Self {
            name: name.into(),
            btf,
            parameters,
            returns,
            is_variadic: variadic,
        })
    }

    /// Returns the index of the parameter in each 8-byte word. A struct can take two.
    pub fn words(&self) -> Vec<usize> {
        let word_count = |ty| {
            let size = self.btf.size_of(ty);
            size.map_or(1, |size| size.0.div_ceil(8).clamp(1, 2) as usize)
        };
        (self.parameters.iter().enumerate())
            .flat_map(|(index, &(_, ty))| std::iter::repeat_n(index, word_count(ty)))
            .collect()
    }

    /// Returns the type that `ty` points to, without its members; `None` if `ty` is not a pointer.
    pub fn pointee(&self, ty: TypeId) -> Option<(TypeId, Type<'k>)> {
        let Type::Pointer(pointee) = self.btf.get(self.btf.resolve(ty).ok()?).ok()? else {
            return None;
        };
        let pointee = self.btf.resolve(pointee).ok()?;
        Some((pointee, self.btf.get_shallow(pointee).ok()?))
    }

    pub(super) fn returns_value(&self) -> bool {
        (self.btf.resolve(self.returns)).is_ok_and(|id| id.number() != 0)
    }

    /// Returns a note that shows the prototype.
    pub fn note(&self) -> Note {
        let declare = |&(name, ty)| layout::declare(self.btf, ty, name);
        Note::Prototype {
            name: self.name.clone(),
            parameters: self.parameters.iter().map(declare).collect(),
        }
    }
}
