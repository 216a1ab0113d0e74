//! Moves, arithmetic on scalars and pointers, and `ld_imm64`: `check_alu_op` and `check_ld_imm`.

use kcompat_btf::essential_name;
use kcompat_releases::{
    uapi::MapType,
    verifier::{self as rule, MAX_OFFSET},
};

use super::{
    scalar::{self, Bounds, Width},
    stop::{Step, Stop, require},
    value::{MapId, MemoryKind, PacketRange, Trust, Ty, Value},
    verifier::Verifier,
};
use crate::{
    diagnostic::{ModelGap, VerifierFault},
    program::{
        ExternKind, Reference,
        flow::LoadFacts as _,
        insn::{Insn, alu, class},
    },
};

impl Verifier<'_> {
    pub fn alu(&mut self, insn: Insn) -> Step {
        require(has_valid_operands(insn), || VerifierFault::InvalidOperand)?;
        let has_source = insn.uses_src() && insn.op() != alu::END;
        let right = match has_source {
            true => self.read(insn.src)?,
            false => Value::scalar(Bounds::exactly(insn.imm.into())),
        };
        let result = if insn.op() == alu::MOV {
            self.moved(insn, right)?
        } else {
            let left = self.read(insn.dst)?;
            match (left.is_scalar(), right.is_scalar()) {
                (true, true) => self.scalar_result(insn, left, right),
                (false, true) => self.moved_pointer(insn, left, right, true)?,
                (true, false) => self.moved_pointer(insn, right, left, false)?,
                (false, false) => {
                    self.check(insn.op() == alu::SUB, VerifierFault::Arithmetic, &left)?;
                    Value::ANY
                }
            }
        };
        self.write(insn.dst, result)
    }

    fn moved(&mut self, insn: Insn, source: Value) -> Step<Value> {
        require(insn.offset != 1, || ModelGap::Arena)?;
        let is_wide = insn.class() == class::ALU64;
        if !source.is_scalar() && (!is_wide || insn.offset != 0) {
            let is_truncated = insn.offset == 0;
            return Ok(Value::scalar(if is_truncated {
                Bounds::of_size(4)
            } else {
                Bounds::ANY
            }));
        }
        let mut bounds = source.bounds;
        if insn.offset != 0 {
            bounds = bounds.sign_extended(insn.offset as u8 / 8);
        }
        if !is_wide {
            bounds = bounds.truncated(4);
        }
        let is_unchanged = match insn.offset {
            0 => is_wide || source.bounds.wide.umax <= Width::Narrow.mask(),
            bits => source.bounds.wide.umax < 1 << (bits - 1),
        };
        let is_linked = is_unchanged
            && insn.uses_src()
            && source.is_scalar()
            && source.bounds.value().is_none()
            && self.has(if is_wide {
                rule::LINKED_COPIES
            } else {
                rule::LINKED_NARROW_COPIES
            });
        Ok(match (is_linked, source.is_scalar()) {
            (true, _) => self.link(insn.src),
            (_, true) => Value {
                node: source.node,
                ..Value::scalar(bounds)
            },
            (_, false) => source,
        })
    }

    fn scalar_result(&mut self, insn: Insn, mut left: Value, right: Value) -> Value {
        let is_wide = insn.class() == class::ALU64;
        let is_mask = matches!(insn.op(), alu::AND | alu::OR) && right.constant().is_some();
        let is_sign = |width| left.bounds.interval(width).signed() == (-1, 0);
        if is_mask && (is_sign(Width::Wide) || is_sign(Width::Narrow)) && self.has(rule::SIGN_MASKS)
        {
            let ones = if is_sign(Width::Wide) {
                -1
            } else {
                u32::MAX.into()
            };
            let mut other = self.state.clone();
            other.at = self.at;
            other.frame_mut().registers[usize::from(insn.dst)] = Value {
                node: left.node,
                ..Value::scalar(Bounds::ZERO)
            };
            self.waiting.push(other);
            left.bounds = Bounds::exactly(ones);
        }

        let swaps = is_wide || insn.uses_src() != self.object.is_big_endian;
        let bounds = scalar::compute(insn, left.bounds, right.bounds, swaps, &|feature| {
            self.has(feature)
        });
        let mut result = Value {
            node: self.usage.join(left.node, right.node),
            ..Value::scalar(bounds)
        };
        // A copy to which a constant is added once stays linked to the original.
        let added = (right.constant())
            .filter(|_| left.id != 0 && left.offset == 0)
            .and_then(|by| match insn.op() {
                alu::ADD => i32::try_from(by).ok(),
                alu::SUB => i32::try_from(by).ok()?.checked_neg(),
                _ => None,
            });
        if let Some(added) = added {
            let is_plain = is_wide && insn.op() == alu::ADD && added >= 0;
            // The model links only 32-bit sums that cannot wrap around.
            let (min, max) = left.bounds.wide.unsigned();
            let fits =
                min + i128::from(added) >= 0 && max + i128::from(added.max(0)) <= u32::MAX.into();
            if (is_wide || fits)
                && self.has(if is_plain {
                    rule::LINKED_SUMS
                } else {
                    rule::LINKED_DIFFERENCES
                })
            {
                (result.id, result.offset) = (left.id, added);
            }
        }
        result
    }

    /// `adjust_ptr_min_max_vals`.
    fn moved_pointer(
        &mut self,
        insn: Insn,
        pointer: Value,
        by: Value,
        is_left: bool,
    ) -> Step<Value> {
        let is_subtraction = insn.op() == alu::SUB;
        if matches!(insn.op(), alu::NEG | alu::END)
            || (insn.class() == class::ALU && is_subtraction)
        {
            return Ok(Value::ANY);
        }
        self.need(&by);
        self.check(!pointer.may_be_null, VerifierFault::MaybeNull, &pointer)?;
        let is_movable = match pointer.ty {
            Ty::Map(_) => by.is_null() && !is_subtraction,
            Ty::FlowKeys => by.constant().is_some() || !self.has(rule::FIXED_FLOW_KEYS),
            Ty::PacketEnd | Ty::Socket(_) => false,
            Ty::Stack { .. } => !is_subtraction,
            _ => true,
        };
        let is_sum =
            insn.class() == class::ALU64 && (insn.op() == alu::ADD || (is_subtraction && is_left));
        self.check(is_movable && is_sum, VerifierFault::Arithmetic, &pointer)?;
        if let Ty::Memory {
            kind: MemoryKind::Untrusted,
            ..
        } = pointer.ty
        {
            return Ok(pointer);
        }
        self.require_modern_bounds(&by)?;
        self.check_offset_is_sane(&pointer, by.bounds)?;

        let mut result = pointer;
        // The sum gets the frame that the number had, which is the first.
        if let Ty::Stack { frame } = &mut result.ty
            && *frame != 0
            && !is_left
            && !self.has(rule::KEPT_FRAMES)
        {
            *frame = 0;
        }
        if let Some(by) = by.constant() {
            result.offset += if is_subtraction { -by } else { by } as i32;
        } else {
            result.bounds = scalar::compute(insn, pointer.bounds, by.bounds, false, &|feature| {
                self.has(feature)
            });
            if let Ty::Packet { is_meta, .. } = pointer.ty {
                result.id = self.new_id();
                if !is_subtraction || by.bounds.wide.smin < 0 {
                    result.ty = Ty::Packet {
                        is_meta,
                        checked: PacketRange::Bytes(0),
                    };
                }
            }
        }
        self.check_offset_is_sane(&pointer, Bounds::exactly(result.offset.into()))?;
        self.check_offset_is_sane(&pointer, result.bounds)?;
        Ok(result)
    }

    /// `check_reg_sane_offset`.
    fn check_offset_is_sane(&self, pointer: &Value, offset: Bounds) -> Step {
        let is_sane = (1 - MAX_OFFSET..MAX_OFFSET).contains(&offset.wide.smin);
        require(is_sane, || VerifierFault::OutOfBounds {
            pointee: self.pointee(pointer),
            size: 0,
            reach: None,
        })
    }

    /// Returns what an `ld_imm64` loads.
    pub fn wide_constant(&mut self, insn: Insn, relocated: Option<u64>) -> Step<Value> {
        Ok(match self.object.references[self.at] {
            Reference::Map(index) => {
                let kind = MapType::from_number(self.object.maps[index].kind);
                require(kind != Some(MapType::Arena), || ModelGap::Arena)?;
                Value::new(Ty::Map(MapId::Declared(index as u32)))
            }
            Reference::Data { section, offset } => {
                let map = MapId::Data(section as u32);
                self.maps.get(map)?;
                Value {
                    offset,
                    ..Value::new(Ty::MapValue(map))
                }
            }
            Reference::Function(index) => Value::new(Ty::Function(index as u32)),
            Reference::Extern(index) => self.extern_address(index)?,
            Reference::None | Reference::Relocation(_) => {
                require(insn.src == 0, || ModelGap::Instruction)?;
                require(insn.offset == 0, || VerifierFault::InvalidOperand)?;
                let high = i64::from(self.object.code[self.at + 1].imm) << 32;
                let value =
                    relocated.map_or(high | i64::from(insn.imm.cast_unsigned()), u64::cast_signed);
                Value::scalar(Bounds::exactly(value))
            }
        })
    }

    fn extern_address(&mut self, index: usize) -> Step<Value> {
        let symbol = &self.object.externs[index];
        Ok(match symbol.kind {
            ExternKind::Kconfig(_) => Value::new(Ty::MapValue(MapId::Kconfig(index as u32))),
            _ if !self.env.has_extern(index) => Value::scalar(Bounds::ZERO),
            ExternKind::Address => Value::scalar(Bounds::between(i64::MIN, -1)),
            ExternKind::Kfunc(_) => Value::memory(0, MemoryKind::ReadOnly),
            ExternKind::Undeclared => return Err(Stop::Unresolved),
            ExternKind::Variable(_) => {
                let name = essential_name(&symbol.name);
                let (unit, ty) = (self.load.facts.find(name, |btf| btf.variable(name)))
                    .ok_or(Stop::Unresolved)?;
                let id = self.types.intern(unit.btf, ty);
                let entries = unit.btf.datasec_entries();
                let is_per_cpu = (entries.iter())
                    .any(|entry| entry.name == name && entry.section == ".data..percpu");
                match is_per_cpu {
                    true => Value::new(Ty::Struct(id, Trust::PerCpu)),
                    false => self.types.pointer_to(id, Trust::Legacy),
                }
            }
        })
    }
}

fn has_valid_operands(insn: Insn) -> bool {
    let bits = if insn.class() == class::ALU { 32 } else { 64 };
    let has_offset = match (insn.op(), insn.offset) {
        (_, 0) | (alu::DIV | alu::MOD, 1) => true,
        (alu::MOV, 1 | 8 | 16 | 32) => insn.uses_src() && insn.offset < bits as i16,
        _ => false,
    };
    let has_source = match insn.op() {
        alu::END => insn.src == 0 && matches!(insn.imm, 16 | 32 | 64),
        alu::NEG => (insn.src, insn.imm) == (0, 0),
        _ if insn.uses_src() => insn.imm == 0 || (insn.op(), insn.offset) == (alu::MOV, 1),
        alu::DIV | alu::MOD => insn.src == 0 && insn.imm != 0,
        alu::LSH | alu::RSH | alu::ARSH => insn.src == 0 && (0..bits).contains(&insn.imm),
        _ => insn.src == 0,
    };
    has_offset && has_source
}
