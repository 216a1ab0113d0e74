//! The bounds and known bits of a scalar, through arithmetic and comparisons.

use crate::program::{
    insn::{Insn, alu, class, jump},
    tnum::Tnum,
};

/// A range of signed 64-bit values. The full range also stands for a value of unknown type.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Scalar {
    pub min: i64,
    pub max: i64,
    pub origin: Origin,
    /// The bits that are known in addition to those that the range implies.
    tnum: Tnum,
}

/// Where a scalar came from.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Origin {
    /// The program's code.
    Code,
    /// The loader or the kernel.
    Load,
    /// The field offset that the CO-RE relocation with this index gave.
    Offset(u32),
}

impl Scalar {
    pub const ANY: Self = Self::between(i64::MIN, i64::MAX);

    pub const fn between(min: i64, max: i64) -> Self {
        Self {
            min,
            max,
            origin: Origin::Code,
            tnum: Tnum::UNKNOWN,
        }
    }

    pub const fn exactly(value: i64) -> Self {
        Self::between(value, value)
    }

    /// Returns the range of an unsigned integer of `size` bytes.
    pub fn of_size(size: u8) -> Self {
        if size < 8 {
            Self::between(0, (1 << (8 * size)) - 1)
        } else {
            Self::ANY
        }
    }

    pub(super) fn with_origin(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    /// Returns the value, if it is constant.
    pub(super) fn value(self) -> Option<i64> {
        (self.min == self.max).then_some(self.min)
    }

    pub(super) fn contains(self, other: Self) -> bool {
        self.min <= other.min && other.max <= self.max && self.tnum.contains(other.bits())
    }

    /// Returns all the known bits.
    fn bits(self) -> Tnum {
        self.tnum.intersect(Tnum::of_range(self.min, self.max))
    }

    /// Replaces the known bits, and tightens the range with them.
    fn with_bits(self, tnum: Tnum) -> Self {
        let (mut min, mut max) = (self.min, self.max);
        let is_non_negative = tnum.zeros >> 63 == 1;
        if is_non_negative {
            min = min.max(tnum.ones.cast_signed());
            max = max.min((!tnum.zeros).cast_signed());
        }
        if tnum.is_const() {
            Self::exactly(tnum.ones.cast_signed()).with_origin(self.origin)
        } else if min < max {
            Self {
                min,
                max,
                tnum,
                ..self
            }
        } else {
            self
        }
    }

    /// Returns the smallest range that contains both.
    pub(super) fn join(self, other: Self) -> Self {
        Self::between(self.min.min(other.min), self.max.max(other.max))
            .with_origin(self.origin_with(other))
    }

    /// Returns the origin of a value that is computed from both.
    fn origin_with(self, other: Self) -> Origin {
        if (self.origin, other.origin) == (Origin::Code, Origin::Code) {
            Origin::Code
        } else {
            Origin::Load
        }
    }

    /// Zero-extends the lowest `size` bytes.
    pub(super) fn truncated(self, size: u8) -> Self {
        let all = Self::of_size(size);
        match self.value() {
            _ if all.contains(self) => self,
            Some(value) => Self::exactly(value & all.max).with_origin(self.origin),
            None => all
                .with_origin(self.origin)
                .with_bits(self.tnum.masked(all.max.cast_unsigned())),
        }
    }

    /// Sign-extends the lowest `size` bytes.
    pub(super) fn sign_extended(self, size: u8) -> Self {
        let shift = 64 - 8 * u32::from(size.clamp(1, 8));
        let all = Self::between(i64::MIN >> shift, i64::MAX >> shift);
        match self.value() {
            _ if all.contains(self) => self,
            Some(value) => Self::exactly(value << shift >> shift).with_origin(self.origin),
            None => all.with_origin(self.origin),
        }
    }

    /// Returns the result of the ALU instruction `insn`, which must not be a move.
    pub(super) fn compute(self, insn: Insn, other: Self, is_big_endian: bool) -> Self {
        let size = if insn.class() == class::ALU { 4 } else { 8 };
        let origin = self.origin_with(other);
        if insn.op() == alu::END {
            return self.byte_swapped(insn, is_big_endian).with_origin(origin);
        }
        let left = if insn.op() == alu::ARSH {
            self.sign_extended(size)
        } else {
            self.truncated(size)
        };
        let right = other.truncated(size);
        let shift = right
            .value()
            .map(|by| (by & (8 * i64::from(size) - 1)) as u32);
        let ends = |apply: &dyn Fn(i64) -> Option<i64>| {
            Some(Self::between(apply(left.min)?, apply(left.max)?))
        };
        let result = match (insn.op(), left.value().zip(right.value())) {
            // The verifier knows nothing of a quotient.
            (alu::DIV | alu::MOD, _) => None,
            (alu::NEG, _) => left
                .value()
                .map(|value| Self::exactly(value.wrapping_neg())),
            (op, Some((a, b))) => fold(op, a, b, shift.unwrap_or(0)).map(Self::exactly),
            (alu::ADD, _) => (left
                .min
                .checked_add(right.min)
                .zip(left.max.checked_add(right.max)))
            .map(|(min, max)| Self::between(min, max)),
            (alu::SUB, _) => (left
                .min
                .checked_sub(right.max)
                .zip(left.max.checked_sub(right.min)))
            .map(|(min, max)| Self::between(min, max)),
            (alu::MUL, _) if left.value() == Some(0) || right.value() == Some(0) => {
                Some(Self::exactly(0))
            }
            (alu::AND, _) => {
                let bounds = [left, right].into_iter().filter(|side| side.min >= 0);
                bounds
                    .map(|side| side.max)
                    .min()
                    .map(|max| Self::between(0, max))
            }
            (alu::OR, _) if left.min >= 0 && right.min >= 0 => {
                let bits = (left.max | right.max).leading_zeros();
                Some(Self::between(
                    left.min.max(right.min),
                    u64::MAX.checked_shr(bits).unwrap_or(0) as i64,
                ))
            }
            (alu::LSH, _) => {
                shift.and_then(|by| ends(&|end| (end << by >> by == end).then_some(end << by)))
            }
            (alu::RSH, _) if left.min < 0 => {
                (shift.filter(|&by| by > 0)).map(|by| Self::between(0, (u64::MAX >> by) as i64))
            }
            (alu::RSH | alu::ARSH, _) => shift.and_then(|by| ends(&|end| Some(end >> by))),
            _ => None,
        };
        let bits = match (insn.op(), shift) {
            (alu::AND, _) => left.bits().and(right.bits()),
            (alu::OR, _) => left.bits().or(right.bits()),
            (alu::LSH, Some(by)) => left.bits().lshift(by),
            (alu::RSH, Some(by)) => left.bits().rshift(by),
            _ => Tnum::UNKNOWN,
        };
        result
            .unwrap_or(Self::ANY)
            .with_bits(bits)
            .with_origin(origin)
            .truncated(size)
    }

    fn byte_swapped(self, insn: Insn, is_big_endian: bool) -> Self {
        let size = (insn.imm / 8).clamp(1, 8) as u8;
        let swaps = insn.class() == class::ALU64 || insn.uses_src() != is_big_endian;
        match self.value() {
            _ if !swaps => self.truncated(size),
            Some(value) => {
                Self::exactly((value.cast_unsigned().swap_bytes() >> (64 - 8 * size)) as i64)
            }
            None => Self::of_size(size),
        }
    }

    /// Narrows the range, given whether the jump `insn` that compares it with `other` is taken.
    /// Returns `None` if that outcome is impossible.
    pub(super) fn refined(self, insn: Insn, other: Self, is_taken: bool) -> Option<Self> {
        use jump::*;
        let size = if insn.class() == class::JMP32 { 4 } else { 8 };
        let is_signed = matches!(insn.op(), JSGT | JSGE | JSLT | JSLE);
        let operand = |side: Self| {
            if is_signed {
                side.sign_extended(size)
            } else {
                side.truncated(size)
            }
        };
        let bounds = |side: Self| match operand(side) {
            Self { min, max, .. } if is_signed || min >= 0 => (i128::from(min), i128::from(max)),
            Self { min, max, .. } if max < 0 => {
                (min.cast_unsigned().into(), max.cast_unsigned().into())
            }
            _ => (0, u64::MAX.into()),
        };
        let ((mut min, mut max), (low, high)) = (bounds(self), bounds(other));
        let (bits, other_bits) = (operand(self).bits(), operand(other).bits());
        match (insn.op(), is_taken) {
            (JEQ, true) | (JNE, false)
                if bits.conflicts_with(other_bits)
                    || operand(self).max < operand(other).min
                    || operand(other).max < operand(self).min =>
            {
                return None;
            }
            (JEQ, true) | (JNE, false) => (min, max) = (min.max(low), max.min(high)),
            (JEQ, false) | (JNE, true) if low == high => {
                (min, max) = (min + i128::from(min == low), max - i128::from(max == low));
            }
            (JGT | JSGT, true) | (JLE | JSLE, false) => min = min.max(low + 1),
            (JGE | JSGE, true) | (JLT | JSLT, false) => min = min.max(low),
            (JLT | JSLT, true) | (JGE | JSGE, false) => max = max.min(high - 1),
            (JLE | JSLE, true) | (JGT | JSGT, false) => max = max.min(high),
            (JSET, true) if bits.and(other_bits).zeros == u64::MAX => return None,
            (JSET, false) if bits.and(other_bits).ones != 0 => return None,
            _ => {}
        }
        if min > max {
            return None;
        }
        // The bounds are those of the extended operand, and apply only if extending changed nothing.
        match (i64::try_from(min), i64::try_from(max)) {
            (Ok(min), Ok(max)) if operand(self) == self => Some(Self {
                min: min.max(self.min),
                max: max.min(self.max),
                ..self
            }),
            _ => Some(self),
        }
        .filter(|left| left.min <= left.max)
    }
}

/// Folds an ALU operation on two constants.
fn fold(op: u8, a: i64, b: i64, shift: u32) -> Option<i64> {
    Some(match op {
        alu::ADD => a.wrapping_add(b),
        alu::SUB => a.wrapping_sub(b),
        alu::MUL => a.wrapping_mul(b),
        alu::OR => a | b,
        alu::AND => a & b,
        alu::XOR => a ^ b,
        alu::LSH => a << shift,
        alu::RSH => (a.cast_unsigned() >> shift).cast_signed(),
        alu::ARSH => a >> shift,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(random: &mut fastrand::Rng) -> (Scalar, i64) {
        let edges = [
            0,
            1,
            -1,
            255,
            i32::MAX.into(),
            i32::MIN.into(),
            u32::MAX.into(),
            i64::MAX,
            i64::MIN,
        ];
        let mut pick = || edges[random.usize(..edges.len())].wrapping_add(random.i64(-2..3));
        let mut three = [pick(), pick(), pick()];
        three.sort_unstable();
        let range = if random.bool() {
            Scalar::between(three[0], three[2])
        } else {
            Scalar::exactly(three[1])
        };
        let (value, known) = (
            three[1].cast_unsigned(),
            [0, random.u64(..)][random.usize(..2)],
        );
        let tnum = Tnum {
            zeros: !value & known,
            ones: value & known,
        };
        (range.with_bits(tnum), three[1])
    }

    fn insn(code: u8) -> Insn {
        Insn::decode([code, 0, 0, 0, 0, 0, 0, 0], false)
    }

    #[test]
    fn a_range_never_loses_the_true_result() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200_000 {
            let ((left, a), (right, b)) = (sample(&mut random), sample(&mut random));
            let insn = insn(random.u8(..13) << 4 | [class::ALU, class::ALU64][random.usize(..2)]);
            let truth = Scalar::exactly(a).compute(insn, Scalar::exactly(b), false);
            assert!(
                left.compute(insn, right, false).contains(truth),
                "{insn:?} {left:?} {right:?}"
            );
        }
    }

    #[test]
    fn a_branch_that_is_taken_is_never_ruled_out() {
        use jump::*;
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..200_000 {
            let ((left, a), (right, b)) = (sample(&mut random), sample(&mut random));
            let is_narrow = random.bool();
            let signed = |value: i64| {
                if is_narrow {
                    i64::from(value as i32)
                } else {
                    value
                }
            };
            let unsigned = |value: i64| {
                if is_narrow {
                    u64::from(value as u32)
                } else {
                    value as u64
                }
            };
            let ([sa, sb], [ua, ub]) = ([a, b].map(signed), [a, b].map(unsigned));
            for (op, is_taken) in [
                (JEQ, ua == ub),
                (JNE, ua != ub),
                (JSET, ua & ub != 0),
                (JGT, ua > ub),
                (JGE, ua >= ub),
                (JLT, ua < ub),
                (JLE, ua <= ub),
                (JSGT, sa > sb),
                (JSGE, sa >= sb),
                (JSLT, sa < sb),
                (JSLE, sa <= sb),
            ] {
                let insn = insn(op | if is_narrow { class::JMP32 } else { class::JMP });
                let rest = left.refined(insn, right, is_taken);
                assert!(
                    rest.is_some_and(|rest| rest.contains(Scalar::exactly(a))),
                    "{insn:?} {left:?} {right:?}"
                );
                assert_eq!(
                    Scalar::exactly(a).refined(insn, Scalar::exactly(b), !is_taken),
                    None
                );
            }
        }
    }
}
