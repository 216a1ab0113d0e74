//! Chooses the kernel type for each CO-RE relocation as the loader does, and evaluates the relocation.

use anyhow::Result;
use kcompat_btf::{Btf, TypeId, essential_name};
use kcompat_kernel::Unit;

use crate::{
    diagnostic::MissingEvidence,
    kernel::KernelFacts,
    loader::{MissingType, ModuleTypes, ResizedLoad},
    program::{
        Object,
        core_relo::{Mismatch, Relocation, RelocationKind, RelocationResult},
    },
};

/// The resolutions of an object's relocations on a kernel.
#[derive(Clone)]
pub struct Relocations<'a> {
    pub(super) facts: &'a KernelFacts<'a>,
    pub(super) object: &'a Object,
    /// In the order of [`Object::relocations`].
    pub resolutions: Vec<Resolution<'a>>,
    /// The types with several candidates, where the loader chooses one for each program.
    pub(super) rivals: Candidates<'a>,
}

#[derive(Clone)]
pub enum Resolution<'k> {
    Found {
        result: RelocationResult,
        module: Option<&'k str>,
    },
    /// The kernel has types of that name, and this is why the first does not match.
    Mismatch(&'k Btf, Mismatch),
    /// No BTF that the loader uses for this has a type of that name.
    NoType(Option<MissingEvidence>),
    /// The kernel's own definition is missing, so any result is possible.
    Unknown(MissingEvidence),
    /// Several types match, with different results.
    Ambiguous,
    /// Evaluating the relocation gave this error.
    Invalid(String),
}

impl<'k> Resolution<'k> {
    /// Evaluates `relocation` for one candidate.
    pub(super) fn of(
        object: &Object,
        local: &Btf,
        relocation: &Relocation,
        (unit, id): (Unit<'k>, TypeId),
    ) -> Result<Self> {
        let has_no_id = relocation.kind == RelocationKind::TargetTypeId
            && unit.module.is_some()
            && object.loader.rules().module_types == ModuleTypes::Always;
        Ok(match relocation.evaluate(local, unit.btf, id)? {
            Ok(_) if has_no_id => Self::NoType(None),
            Ok(result) => Self::Found {
                result,
                module: unit.module,
            },
            Err(mismatch) => Self::Mismatch(unit.btf, mismatch),
        })
    }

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
        let mut candidates = Candidates::default();
        let resolutions = object.btf.as_ref().map_or_else(Vec::new, |local| {
            let each = object.relocations.iter().map(|relocation| {
                resolve(facts, object, local, relocation, &mut candidates)
                    .unwrap_or_else(|error| Resolution::Invalid(format!("{error:#}")))
            });
            each.collect()
        });
        candidates.retain(|_, all| {
            all.retain(|(unit, _)| facts.is_loaded(unit.module));
            all.len() > 1 && object.loader.rules().picks_best_candidate
        });
        Self {
            facts,
            object,
            resolutions,
            rivals: candidates,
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
                let is_poisoned = is_bad_resize
                    && self.object.code[at].is_memory()
                    && self.object.loader.rules().resized_load != ResizedLoad::KeepsWidth;
                (!is_poisoned).then_some(result.value)
            }
            Resolution::Ambiguous | Resolution::Invalid(_) => Some(relocation.local.value),
            Resolution::Unknown(_) => None,
            Resolution::Mismatch(..) | Resolution::NoType(_) => {
                self.defaults_to_zero(relocation.kind).then_some(0)
            }
        }
    }

    /// Whether the loader makes a relocation of this kind 0 if no candidate matches.
    pub(super) fn defaults_to_zero(&self, kind: RelocationKind) -> bool {
        match kind.is_size_or_id() {
            true => self.object.loader.rules().missing_type == MissingType::Zero,
            false => kind.defaults_to_zero(),
        }
    }
}

/// The kernel's candidate types, by the object's type.
pub(super) type Candidates<'k> = foldhash::HashMap<TypeId, Vec<(Unit<'k>, TypeId)>>;

fn resolve<'k>(
    facts: &KernelFacts<'k>,
    object: &Object,
    local: &Btf,
    relocation: &Relocation,
    candidates: &mut Candidates<'k>,
) -> Result<Resolution<'k>> {
    if !relocation.kind.needs_candidate() {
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
    let module_types = object.loader.rules().module_types;
    let candidates = candidates
        .entry(relocation.root)
        .or_insert_with(|| find_candidates(facts, module_types, local, relocation.root));

    let (mut found, mut first_mismatch) = (None, None);
    for &mut candidate in candidates {
        match Resolution::of(object, local, relocation, candidate)? {
            Resolution::Found { result, module } => {
                let (first, _) = *found.get_or_insert((result, module));
                let agrees = (result.value, result.bit_offset) == (first.value, first.bit_offset);
                // A loader does not see a module that is not loaded.
                if !agrees && facts.is_loaded(module) {
                    return Ok(Resolution::Ambiguous);
                }
            }
            mismatch => _ = first_mismatch.get_or_insert(mismatch),
        }
    }
    Ok(match (found, facts.vmlinux_gap(), first_mismatch) {
        (Some((result, module)), ..) => Resolution::Found { result, module },
        (None, Some(missing), _) => Resolution::Unknown(missing),
        (None, None, Some(mismatch)) => mismatch,
        (None, None, None) if module_types == ModuleTypes::Never => Resolution::NoType(None),
        (None, None, None) => Resolution::NoType(facts.type_gap(name)),
    })
}

/// Returns vmlinux's candidates, then those of the loaded modules, and then the others.
pub(super) fn find_candidates<'k>(
    facts: &KernelFacts<'k>,
    module_types: ModuleTypes,
    local: &Btf,
    root: TypeId,
) -> Vec<(Unit<'k>, TypeId)> {
    let in_unit = |unit: Unit<'k>| {
        let ids = unit.btf.core_candidates(local, root).into_iter();
        ids.map(move |id| (unit, id))
    };
    let mut found: Vec<_> = in_unit(facts.kernel.vmlinux()).collect();
    let modules = || {
        facts
            .kernel
            .modules_defining(local.name_of(root).as_bytes())
    };
    match module_types {
        ModuleTypes::AsFallback | ModuleTypes::Always if found.is_empty() => {
            found.extend(modules().flat_map(in_unit));
            found.sort_by_key(|(unit, _)| !facts.is_loaded(unit.module));
        }
        ModuleTypes::Always => {
            let loaded = modules().filter(|unit| facts.is_loaded(unit.module));
            found.extend(loaded.flat_map(in_unit));
        }
        ModuleTypes::AsFallback | ModuleTypes::Never => {}
    }
    found
}
