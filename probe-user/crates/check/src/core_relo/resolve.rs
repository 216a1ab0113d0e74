//! Chooses the kernel type for each CO-RE relocation as libbpf does, and evaluates the relocation.

use anyhow::Result;
use kcompat_btf::{Btf, TypeId, essential_name};
use kcompat_kernel::Unit;

use crate::{
    diagnostic::MissingEvidence,
    kernel::KernelFacts,
    program::{
        Object,
        core_relo::{Mismatch, Relocation, RelocationKind, RelocationResult},
    },
};

/// The resolutions of an object's relocations on a kernel.
pub struct Relocations<'a> {
    pub(super) facts: &'a KernelFacts<'a>,
    pub(super) object: &'a Object,
    /// In the order of [`Object::relocations`].
    pub resolutions: Vec<Resolution<'a>>,
}

pub enum Resolution<'k> {
    Found {
        result: RelocationResult,
        module: Option<&'k str>,
    },
    /// The kernel has types of that name, and this is why the first does not match.
    Mismatch(&'k Btf, Mismatch),
    /// No BTF has a type of that name.
    NoType(Option<MissingEvidence>),
    /// The kernel's own definition is missing, so any result is possible.
    Unknown(MissingEvidence),
    /// Several types match, with different results.
    Ambiguous,
    /// Evaluating the relocation gave this error.
    Invalid(String),
}

impl Resolution<'_> {
    /// Returns the evidence that could change the result.
    pub fn missing_evidence(&self) -> Option<&MissingEvidence> {
        match self {
            Self::NoType(missing) => missing.as_ref(),
            Self::Unknown(missing) => Some(missing),
            _ => None,
        }
    }
}

impl<'a> Relocations<'a> {
    pub fn resolve(facts: &'a KernelFacts<'a>, object: &'a Object) -> Self {
        let resolutions = object.btf.as_ref().map_or_else(Vec::new, |local| {
            let mut candidates = Candidates::default();
            let each = object.relocations.iter().map(|relocation| {
                resolve(facts, local, relocation, &mut candidates)
                    .unwrap_or_else(|error| Resolution::Invalid(format!("{error:#}")))
            });
            each.collect()
        });
        Self {
            facts,
            object,
            resolutions,
        }
    }

    /// Returns the value that the relocation `index` gives the instruction `at`; `None` if the
    /// instruction is poisoned, or the value is not known.
    pub fn patched_value(&self, at: usize, index: usize) -> Option<u64> {
        let relocation = &self.object.relocations[index];
        match &self.resolutions[index] {
            Resolution::Found { result, .. } => {
                let operands = relocation.local.operand.zip(result.operand);
                let is_bad_resize = operands.is_some_and(|(local, kernel)| {
                    local.size != kernel.size && !local.can_resize_to(kernel)
                });
                (!(is_bad_resize && self.object.code[at].is_memory())).then_some(result.value)
            }
            Resolution::Ambiguous | Resolution::Invalid(_) => Some(relocation.local.value),
            Resolution::Unknown(_) => None,
            Resolution::Mismatch(..) | Resolution::NoType(_) => {
                relocation.kind.defaults_to_zero().then_some(0)
            }
        }
    }
}

/// The kernel's candidate types, by the object's type.
type Candidates<'k> = foldhash::HashMap<TypeId, Vec<(Unit<'k>, TypeId)>>;

fn resolve<'k>(
    facts: &KernelFacts<'k>,
    local: &Btf,
    relocation: &Relocation,
    candidates: &mut Candidates<'k>,
) -> Result<Resolution<'k>> {
    if relocation.kind == RelocationKind::LocalTypeId {
        return Ok(Resolution::Found {
            result: relocation.local,
            module: None,
        });
    }
    relocation.ensure_named(local)?;
    let name = essential_name(local.name_of(relocation.root));
    if let Some(missing) = facts.layout_gap(name) {
        return Ok(Resolution::Unknown(missing));
    }
    let candidates = candidates
        .entry(relocation.root)
        .or_insert_with(|| find_candidates(facts, local, relocation.root));

    let (mut found, mut first_mismatch) = (None, None);
    for &mut (unit, id) in candidates {
        match relocation.evaluate(local, unit.btf, id)? {
            Ok(result) => {
                let (first, _) = *found.get_or_insert((result, unit.module));
                let agrees = (result.value, result.bit_offset) == (first.value, first.bit_offset);
                // libbpf does not see a module that is not loaded.
                if !agrees && facts.is_loaded(unit.module) {
                    return Ok(Resolution::Ambiguous);
                }
            }
            Err(mismatch) => _ = first_mismatch.get_or_insert((unit.btf, mismatch)),
        }
    }
    Ok(match (found, facts.vmlinux_gap(), first_mismatch) {
        (Some((result, module)), ..) => Resolution::Found { result, module },
        (None, Some(missing), _) => Resolution::Unknown(missing),
        (None, None, Some((btf, mismatch))) => Resolution::Mismatch(btf, mismatch),
        (None, None, None) => Resolution::NoType(facts.type_gap(name)),
    })
}

/// libbpf searches the modules only if vmlinux has no type of the name.
fn find_candidates<'k>(
    facts: &KernelFacts<'k>,
    local: &Btf,
    root: TypeId,
) -> Vec<(Unit<'k>, TypeId)> {
    let in_unit = |unit: Unit<'k>| {
        let ids = unit.btf.core_candidates(local, root).into_iter();
        ids.map(move |id| (unit, id))
    };
    let mut found: Vec<_> = in_unit(facts.kernel.vmlinux()).collect();
    if found.is_empty() {
        found.extend(facts.modules().flat_map(in_unit));
        found.sort_by_key(|(unit, _)| !facts.is_loaded(unit.module));
    }
    found
}
