//! What is known of a number, and what arithmetic and comparisons make of that.

use crate::program::insn::{Insn, alu, class, jump};

/// A range of signed 64-bit numbers. The whole range also stands for a value of any kind.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Scalar {
    pub min: i64,
    pub max: i64,
    pub origin: Origin,
    /// Bits that are known to be clear and to be set, beyond what the range says.
    zeros: u64,
    ones: u64,
}

/// Where a number came from.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Origin {
    /// The program itself.
    Code,
    /// The loader or the kernel.
    Load,
    /// It is the offset that this relocation gave.
    Offset(u32),
}

impl Scalar {
    pub const ANY: Self = Self::between(i64::MIN, i64::MAX);

    pub const fn between(min: i64, max: i64) -> Self {
        Self {
            min,
            max,
            origin: Origin::Code,
            zeros: 0,
            ones: 0,
        }
    }

    pub const fn exactly(value: i64) -> Self {
        Self::between(value, value)
    }

    /// Any unsigned number of `size` bytes.
    pub fn of_size(size: u8) -> Self {
        if size < 8 {
            Self::between(0, (1 << (8 * size)) - 1)
        } else {
            Self::ANY
        }
    }

    pub fn from(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    pub(super) fn value(self) -> Option<i64> {
        (self.min == self.max).then_some(self.min)
    }

    pub(super) fn contains(self, other: Self) -> bool {
        let (zeros, ones) = other.bits();
        self.min <= other.min
            && other.max <= self.max
            && self.zeros & !zeros == 0
            && self.ones & !ones == 0
    }

    /// All the bits that are known to be clear, and to be set.
    fn bits(self) -> (u64, u64) {
        let shared = !u64::MAX
            .checked_shr((self.min ^ self.max).leading_zeros())
            .unwrap_or(0);
        (
            self.zeros | (shared & !self.min.cast_unsigned()),
            self.ones | (shared & self.min.cast_unsigned()),
        )
    }

    fn with_bits(self, (zeros, ones): (u64, u64)) -> Self {
        let (min, max) = if zeros >> 63 == 1 {
            (
                self.min.max(ones.cast_signed()),
                self.max.min((!zeros).cast_signed()),
            )
        } else {
            (self.min, self.max)
        };
        if zeros | ones == u64::MAX {
            Self::exactly(ones.cast_signed()).from(self.origin)
        } else if min < max {
            Self {
                min,
                max,
                zeros,
                ones,
                ..self
            }
        } else {
            self
        }
    }

    pub(super) fn hull(self, other: Self) -> Self {
        Self::between(self.min.min(other.min), self.max.max(other.max))
            .from(self.origin_with(other))
    }

    fn origin_with(self, other: Self) -> Origin {
        if (self.origin, other.origin) == (Origin::Code, Origin::Code) {
            Origin::Code
        } else {
            Origin::Load
        }
    }

    /// Its lowest `size` bytes, unsigned.
    pub(super) fn truncated(self, size: u8) -> Self {
        let all = Self::of_size(size);
        match self.value() {
            _ if all.contains(self) => self,
            Some(value) => Self::exactly(value & all.max).from(self.origin),
            None => all.from(self.origin).with_bits((
                self.zeros | !all.max.cast_unsigned(),
                self.ones & all.max.cast_unsigned(),
            )),
        }
    }

    /// Its lowest `size` bytes, signed.
    pub(super) fn extended(self, size: u8) -> Self {
        let shift = 64 - 8 * u32::from(size.clamp(1, 8));
        let all = Self::between(i64::MIN >> shift, i64::MAX >> shift);
        match self.value() {
            _ if all.contains(self) => self,
            Some(value) => Self::exactly(value << shift >> shift).from(self.origin),
            None => all.from(self.origin),
        }
    }

    /// The result of the arithmetic of `insn`, other than a move.
    pub(super) fn compute(self, insn: Insn, other: Self, is_big_endian: bool) -> Self {
        let size = if insn.class() == class::ALU { 4 } else { 8 };
        let origin = self.origin_with(other);
        if insn.op() == alu::END {
            return self.swapped(insn, is_big_endian).from(origin);
        }
        let left = if insn.op() == alu::ARSH {
            self.extended(size)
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
            (op, Some((a, b))) => exact(op, a, b, shift.unwrap_or(0)).map(Self::exactly),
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
        let ((zeros, ones), (other_zeros, other_ones)) = (left.bits(), right.bits());
        let bits = match (insn.op(), shift) {
            (alu::AND, _) => (zeros | other_zeros, ones & other_ones),
            (alu::OR, _) => (zeros & other_zeros, ones | other_ones),
            (alu::LSH, Some(by)) => (!(!zeros << by), ones << by),
            (alu::RSH, Some(by)) => (!(!zeros >> by), ones >> by),
            _ => (0, 0),
        };
        result
            .unwrap_or(Self::ANY)
            .with_bits(bits)
            .from(origin)
            .truncated(size)
    }

    fn swapped(self, insn: Insn, is_big_endian: bool) -> Self {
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

    /// What is left of it if the comparison of `insn` with `other` comes out as `is_taken`; `None`
    /// if it cannot come out so.
    pub(super) fn given(self, insn: Insn, other: Self, is_taken: bool) -> Option<Self> {
        use jump::*;
        let size = if insn.class() == class::JMP32 { 4 } else { 8 };
        let is_signed = matches!(insn.op(), JSGT | JSGE | JSLT | JSLE);
        let view = |side: Self| {
            if is_signed {
                side.extended(size)
            } else {
                side.truncated(size)
            }
        };
        let bounds = |side: Self| match view(side) {
            Self { min, max, .. } if is_signed || min >= 0 => (i128::from(min), i128::from(max)),
            Self { min, max, .. } if max < 0 => {
                (min.cast_unsigned().into(), max.cast_unsigned().into())
            }
            _ => (0, u64::MAX.into()),
        };
        let ((mut min, mut max), (low, high)) = (bounds(self), bounds(other));
        let ((zeros, ones), (other_zeros, other_ones)) = (view(self).bits(), view(other).bits());
        match (insn.op(), is_taken) {
            (JEQ, true) | (JNE, false)
                if (zeros & other_ones) | (ones & other_zeros) != 0
                    || view(self).max < view(other).min
                    || view(other).max < view(self).min =>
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
            (JSET, true) if !zeros & !other_zeros == 0 => return None,
            (JSET, false) if ones & other_ones != 0 => return None,
            _ => {}
        }
        if min > max {
            return None;
        }
        // The bounds are of a view, and say something of the number only if it is the same.
        match (i64::try_from(min), i64::try_from(max)) {
            (Ok(min), Ok(max)) if view(self) == self => Some(Self {
                min: min.max(self.min),
                max: max.min(self.max),
                ..self
            }),
            _ => Some(self),
        }
        .filter(|left| left.min <= left.max)
    }
}

fn exact(op: u8, a: i64, b: i64, shift: u32) -> Option<i64> {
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
        (range.with_bits((!value & known, value & known)), three[1])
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
                let rest = left.given(insn, right, is_taken);
                assert!(
                    rest.is_some_and(|rest| rest.contains(Scalar::exactly(a))),
                    "{insn:?} {left:?} {right:?}"
                );
                assert_eq!(
                    Scalar::exactly(a).given(insn, Scalar::exactly(b), !is_taken),
                    None
                );
            }
        }
    }
}
