//! Computes the value of a relocation, once its field, type or enumerator has been found.

use anyhow::{Result, bail, ensure};
use kcompat_btf::{Btf, MAX_DEPTH, Type, TypeId};

use super::{kind::RelocationKind, spec::Field};

/// The result of a relocation for one type.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct RelocationResult {
    pub value: u64,
    /// The field's offset. All candidates must agree on it, whatever the relocation's kind.
    pub bit_offset: u64,
    /// The field's size and class, for the offset of a field that is not a bitfield.
    pub operand: Option<Operand>,
}

/// The operand of a load or a store, which libbpf resizes to fit the kernel's field.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Operand {
    /// For an array, the size of an element.
    pub size: u64,
    pub class: OperandClass,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum OperandClass {
    Pointer,
    Unsigned,
    Signed,
    Other,
}

impl Operand {
    /// Whether a load of `self` keeps its meaning once it is resized to `other`.
    pub fn can_resize_to(self, other: Self) -> bool {
        self.class == other.class
            && matches!(self.class, OperandClass::Pointer | OperandClass::Unsigned)
    }
}

/// Mirrors `bpf_core_calc_field_relo`.
pub(super) fn of_field(btf: &Btf, kind: RelocationKind, field: &Field) -> Result<RelocationResult> {
    let bit_offset = field.offset.0;
    let mut result = RelocationResult {
        value: 1,
        bit_offset,
        operand: None,
    };
    if kind == RelocationKind::FieldExists {
        return Ok(result);
    }
    ensure!(
        field.is_member
            || matches!(
                kind,
                RelocationKind::FieldOffset | RelocationKind::FieldSize
            ),
        "an array's element has no sign or shift"
    );
    ensure!(
        bit_offset <= u64::from(u32::MAX),
        "a field lies beyond any type"
    );
    let mut size = btf.size_of(field.ty)?.0;
    let (mut start, width) = (
        bit_offset / 8,
        field.width.map_or(size * 8, |width| width.0),
    );
    if field.width.is_some() {
        // The smallest aligned load that holds all of the bitfield.
        ensure!(size > 0, "a bitfield's type has no size");
        start = bit_offset / 8 / size * size;
        while bit_offset + width > (start + size) * 8 {
            ensure!(size < 8, "no load of 8 bytes holds the bitfield");
            size *= 2;
            start = bit_offset / 8 / size * size;
        }
    }
    let shift = bit_offset - start * 8;
    result.value = match kind {
        RelocationKind::FieldOffset => start,
        RelocationKind::FieldSize => size,
        RelocationKind::FieldSigned => btf.encoding(field.ty).is_signed.into(),
        RelocationKind::FieldLeftShift if btf.is_big_endian() => {
            (64 + shift).wrapping_sub(size * 8)
        }
        RelocationKind::FieldLeftShift => 64u64.wrapping_sub(shift + width),
        _ => 64u64.wrapping_sub(width),
    };
    if kind == RelocationKind::FieldOffset && field.width.is_none() {
        result.operand = Some(operand(btf, field.ty)?);
    }
    Ok(result)
}

fn operand(btf: &Btf, field: TypeId) -> Result<Operand> {
    let mut ty = field;
    for _ in 0..MAX_DEPTH {
        let class = match btf.get_shallow(ty)? {
            Type::Array { element, .. } => {
                ty = btf.resolve(element)?;
                continue;
            }
            _ if ty != field => OperandClass::Other,
            Type::Pointer(_) => OperandClass::Pointer,
            Type::Int { .. } if btf.encoding(ty).is_signed => OperandClass::Signed,
            Type::Int { .. } => OperandClass::Unsigned,
            _ => OperandClass::Other,
        };
        return Ok(Operand {
            size: btf.size_of(ty)?.0,
            class,
        });
    }
    bail!("the BTF is damaged: an array contains itself")
}

pub(super) fn of_enumerator(
    btf: &Btf,
    kind: RelocationKind,
    within: TypeId,
    value: i128,
) -> RelocationResult {
    let value = match kind {
        RelocationKind::EnumValueExists => 1,
        _ if btf.encoding(within).is_enum64 => value as u64,
        // libbpf takes a 32-bit value as signed, whatever the enum says.
        _ => value as i32 as u64,
    };
    RelocationResult {
        value,
        ..RelocationResult::default()
    }
}

pub(super) fn of_type(btf: &Btf, kind: RelocationKind, id: TypeId) -> Result<RelocationResult> {
    let value = match kind {
        RelocationKind::LocalTypeId | RelocationKind::TargetTypeId => id.number().into(),
        RelocationKind::TypeSize => btf.size_of(id)?.0,
        _ => 1,
    };
    Ok(RelocationResult {
        value,
        ..RelocationResult::default()
    })
}
