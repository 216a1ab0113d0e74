//! What each CO-RE relocation comes to on a kernel, and what to say where it comes to nothing.

use crate::object::target::Unless as _;
use anyhow::{Result, ensure};
use kcompat_btf::{Btf, Type, TypeId, essential_name, layout};
use kcompat_kernel::Unit;
use kcompat_report::{Code, Finding};

use super::{Load, Target, bounded, target::Doubt};
use crate::program::{
    Function, Object, Reference,
    core_relo::{Mismatch, OperandClass, Relocation, RelocationKind, RelocationResult},
};

const GUARD: &str = "test for it with bpf_core_field_exists or its kin first, and read what this kernel has instead";

pub(super) enum Resolved<'k> {
    Found {
        answer: RelocationResult,
        module: Option<&'k str>,
    },
    /// There are types of that name, and this is why the first does not fit.
    Unfit(&'k Btf, Mismatch),
    /// There is no type of that name, as far as can be seen.
    NoType(Option<Doubt>),
    /// The kernel's own definition is not at hand, so any result is possible.
    Unknown(Doubt),
    Invalid(String),
}

impl Resolved<'_> {
    /// Why the result is not known, if it is not.
    pub fn doubt(&self) -> Option<&Doubt> {
        match self {
            Self::NoType(doubt) => doubt.as_ref(),
            Self::Unknown(doubt) => Some(doubt),
            _ => None,
        }
    }
}

pub(super) fn resolve<'k>(target: &Target<'k>, object: &Object) -> Vec<Resolved<'k>> {
    let Some(local) = &object.btf else {
        return Vec::new();
    };
    let mut known = foldhash::HashMap::default();
    let one = |relocation: &Relocation| {
        if relocation.kind == RelocationKind::LocalTypeId {
            return Ok(Resolved::Found {
                answer: relocation.local,
                module: None,
            });
        }
        relocation.ensure_named(local)?;
        let root = relocation.root;
        if let Some(doubt) = target.replaced_type(essential_name(local.name_of(root))) {
            return Ok(Resolved::Unknown(doubt));
        }
        let found: &Vec<_> = known
            .entry(root)
            .or_insert_with(|| candidates(target, local, root));
        choose(target, local, relocation, found)
    };
    let all = object.relocations.iter().map(one);
    all.map(|result| result.unwrap_or_else(|error| Resolved::Invalid(format!("{error:#}"))))
        .collect()
}

/// libbpf looks into the modules only if vmlinux has no type of the name.
fn candidates<'k>(target: &Target<'k>, local: &Btf, root: TypeId) -> Vec<(Unit<'k>, TypeId)> {
    let of = |unit: Unit<'k>| {
        unit.btf
            .core_candidates(local, root)
            .into_iter()
            .map(move |id| (unit, id))
    };
    let mut found: Vec<_> = of(target.kernel.vmlinux()).collect();
    if found.is_empty() {
        found.extend(target.modules().into_iter().flat_map(of));
        found.sort_by_key(|(unit, _)| !target.is_there(unit.module));
    }
    found
}

fn choose<'k>(
    target: &Target<'k>,
    local: &Btf,
    relocation: &Relocation,
    candidates: &[(Unit<'k>, TypeId)],
) -> Result<Resolved<'k>> {
    let mut chosen = None;
    for &(unit, id) in candidates {
        match (relocation.evaluate(local, unit.btf, id)?, &chosen) {
            // A module that is not loaded has no say.
            (Ok(answer), Some(Resolved::Found { answer: first, .. })) => ensure!(
                (answer.value, answer.bit_offset) == (first.value, first.bit_offset)
                    || !target.is_there(unit.module),
                "the kernel has several types of that name, and they disagree"
            ),
            (Ok(answer), _) => {
                chosen = Some(Resolved::Found {
                    answer,
                    module: unit.module,
                })
            }
            (Err(miss), None) => chosen = Some(Resolved::Unfit(unit.btf, miss)),
            (Err(_), Some(_)) => {}
        }
    }
    let name = essential_name(local.name_of(relocation.root));
    Ok(match (chosen, target.vmlinux_gap()) {
        (Some(found @ Resolved::Found { .. }), _) | (Some(found), None) => found,
        (_, Some(doubt)) => Resolved::Unknown(doubt),
        (None, None) => Resolved::NoType(target.unseen_type(name)),
    })
}

/// The value that the instruction `at` gets, or `None` if it is poisoned or not known.
pub(super) fn patched(load: &Load<'_>, at: usize, index: usize) -> Option<u64> {
    let relocation = &load.object.relocations[index];
    match &load.relocations[index] {
        Resolved::Found { answer, .. } => {
            let change = relocation.local.operand.zip(answer.operand);
            let is_unsafe = change
                .is_some_and(|(own, found)| own.size != found.size && !own.can_resize_to(found));
            (!(is_unsafe && load.object.code[at].is_memory())).then_some(answer.value)
        }
        Resolved::Invalid(_) => Some(relocation.local.value),
        Resolved::Unknown(_) => None,
        _ => relocation.kind.defaults_to_zero().then_some(0),
    }
}

/// What makes the loader give up on `function`, whether or not it is reached.
pub(super) fn errors(load: &Load<'_>, function: &Function) -> Vec<Finding> {
    let object = load.object;
    let error = |at: usize| {
        let Reference::Relocation(index) = object.references[at] else {
            return None;
        };
        let (why, help) = match &load.relocations[index] {
            Resolved::Unknown(doubt) => {
                let root = object.btf.as_ref()?.name_of(object.relocations[index].root);
                let message = format!(
                    "the CO-RE relocations of {} cannot be worked out",
                    essential_name(root)
                );
                return Some(
                    doubt
                        .finding(Code::TypesUnknown, message)
                        .about(essential_name(root))
                        .at(object.location(at)),
                );
            }
            Resolved::Invalid(why) => (
                why.as_str(),
                "ask about a type or a member that only one definition has",
            ),
            Resolved::Found { answer, .. }
                if object.code[at].is_memory() && answer.value > i16::MAX as u64 =>
            {
                (
                    "its offset is too large for a load",
                    "read it with BPF_CORE_READ",
                )
            }
            _ => return None,
        };
        let message = format!(
            "{} cannot be relocated: {why}",
            object.relocations[index].path
        );
        Some(Finding::fail(Code::RelocationInvalid, message, help).at(object.location(at)))
    };
    bounded::distinct(
        function.code.clone().filter_map(error),
        bounded::PER_PROGRAM,
    )
}

/// What follows if the program gets to the relocated instruction `at`.
pub(super) fn if_reached(load: &Load<'_>, at: usize, index: usize) -> Option<Finding> {
    let (relocation, local) = (&load.object.relocations[index], load.object.btf.as_ref()?);
    let (path, root) = (
        &relocation.path,
        essential_name(local.name_of(relocation.root)),
    );
    match &load.relocations[index] {
        Resolved::Found { answer, module } => resized(load, at, index, answer).or_else(|| {
            let is_needed = !relocation.kind.defaults_to_zero();
            load.target.needs_module(root, module.filter(|_| is_needed))
        }),
        Resolved::Invalid(_) | Resolved::Unknown(_) => None,
        _ if relocation.kind.defaults_to_zero() => None,
        Resolved::Unfit(btf, miss) => Some(explain(
            load.target,
            local,
            &without_flavour(path),
            btf,
            miss,
        )),
        Resolved::NoType(doubt) => Some(
            Finding::fail(
                Code::TypeMissing,
                format!("the kernel has no type {root}"),
                "test for it with bpf_core_type_exists first",
            )
            .unless(doubt.clone().or_else(|| load.target.foreign_type())),
        ),
    }
}

fn without_flavour(path: &str) -> String {
    let (root, rest) = path.split_at(path.find(['.', '[', ':']).unwrap_or(path.len()));
    format!("{}{rest}", essential_name(root))
}

fn resized(load: &Load<'_>, at: usize, index: usize, answer: &RelocationResult) -> Option<Finding> {
    let relocation = &load.object.relocations[index];
    let (own, found) = relocation
        .local
        .operand
        .zip(answer.operand)
        .filter(|(own, found)| own.size != found.size)?;
    let path = without_flavour(&relocation.path);
    let message = format!(
        "{path} has {} bytes, and the program takes it to have {}",
        found.size, own.size
    );
    if patched(load, at, index).is_none() {
        return Some(Finding::fail(
            Code::FieldChanged,
            message,
            "read it with BPF_CORE_READ_BITFIELD, which takes any size",
        ));
    }
    let asks_size = |other: &Relocation| {
        other.kind == RelocationKind::FieldSize && other.path == relocation.path
    };
    let is_copied = load.object.code[at].is_arithmetic() && own.class != OperandClass::Other;
    (is_copied && !load.object.relocations.iter().any(asks_size)).then(|| {
        Finding::warn(
            Code::FieldResized,
            message,
            "read it with BPF_CORE_READ_BITFIELD_PROBED, which takes any size",
        )
    })
}

fn explain(target: &Target<'_>, local: &Btf, path: &str, btf: &Btf, miss: &Mismatch) -> Finding {
    let missing = |code| Finding::fail(code, format!("the kernel has no {path}"), GUARD);
    match miss {
        Mismatch::Type => missing(Code::FieldMissing),
        Mismatch::Member { within, name, own } => {
            let size = local.size_of(*own).map_or(0, |size| size.0);
            missing(Code::FieldMissing).notes(target.instead(btf, *within, name, size))
        }
        Mismatch::Incompatible { name, found } => {
            let message = format!("{path} is not of the kind that the program declares");
            Finding::fail(Code::FieldChanged, message, GUARD)
                .note(format!("it has `{}`", layout::declare(btf, *found, name)))
        }
        Mismatch::Index { index, array } => missing(Code::FieldMissing).note(format!(
            "`{}` has no element {index}",
            layout::declare(btf, *array, "")
        )),
        Mismatch::Value { within, name } => {
            let values = match btf.get(*within) {
                Ok(Type::Enum { values, .. }) => values,
                _ => Vec::new(),
            };
            let near = values
                .iter()
                .filter(|(other, _)| layout::are_similar_names(name, other))
                .take(2);
            missing(Code::EnumValueMissing)
                .notes(near.map(|(other, value)| format!("it has {other} = {value}")))
        }
    }
}
