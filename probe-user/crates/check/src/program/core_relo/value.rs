//! The number that a relocation comes to, once the thing that it asks about is found.

use anyhow::{Result, bail, ensure};
use kcompat_btf::{Btf, MAX_DEPTH, Type, TypeId};

use super::{Operand, OperandClass, RelocationKind, RelocationResult, access::Place};

pub(super) fn of_field(btf: &Btf, ask: RelocationKind, place: &Place) -> Result<RelocationResult> {
    let bit_offset = place.offset.0;
    let mut answer = RelocationResult {
        value: 1,
        bit_offset,
        operand: None,
    };
    if ask == RelocationKind::FieldExists {
        return Ok(answer);
    }
    ensure!(
        place.is_member || matches!(ask, RelocationKind::FieldOffset | RelocationKind::FieldSize),
        "an array's element has no sign or shift"
    );
    ensure!(
        bit_offset <= u64::from(u32::MAX),
        "a field lies beyond any type"
    );
    let mut size = btf.size_of(place.ty)?.0;
    let (mut start, width) = (
        bit_offset / 8,
        place.width.map_or(size * 8, |width| width.0),
    );
    if place.width.is_some() {
        // The smallest aligned load that holds all of the bitfield.
        ensure!(size > 0, "a bitfield's type has no size");
        start = bit_offset / 8 / size * size;
        while bit_offset + width > (start + size) * 8 {
            ensure!(size < 8, "no load of 8 bytes holds the bitfield");
            size *= 2;
            start = bit_offset / 8 / size * size;
        }
    }
    let inside = bit_offset - start * 8;
    answer.value = match ask {
        RelocationKind::FieldOffset => start,
        RelocationKind::FieldSize => size,
        RelocationKind::FieldSigned => btf.encoding(place.ty).is_signed.into(),
        RelocationKind::FieldLeftShift if btf.is_big_endian() => {
            (64 + inside).wrapping_sub(size * 8)
        }
        RelocationKind::FieldLeftShift => 64u64.wrapping_sub(inside + width),
        _ => 64u64.wrapping_sub(width),
    };
    if ask == RelocationKind::FieldOffset && place.width.is_none() {
        answer.operand = Some(operand(btf, place.ty)?);
    }
    Ok(answer)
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
    ask: RelocationKind,
    within: TypeId,
    value: i128,
) -> RelocationResult {
    let value = match ask {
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

pub(super) fn of_type(btf: &Btf, ask: RelocationKind, id: TypeId) -> Result<RelocationResult> {
    let value = match ask {
        RelocationKind::LocalTypeId | RelocationKind::TargetTypeId => id.number().into(),
        RelocationKind::TypeSize => btf.size_of(id)?.0,
        _ => 1,
    };
    Ok(RelocationResult {
        value,
        ..RelocationResult::default()
    })
}
