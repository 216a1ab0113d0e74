//! The bounds of an ALU instruction's result: `adjust_scalar_min_max_vals`.

use kcompat_releases::{feature, verifier as rule};

use super::{
    Has,
    bounds::Bounds,
    interval::{
        Ends, Interval,
        Width::{self, Narrow, Wide},
    },
};
use crate::program::{
    insn::{Insn, alu, class},
    tnum::Tnum,
};

/// Returns the result of `insn`, which is no move. `swaps` tells whether a `BPF_END` swaps bytes.
pub fn compute(insn: Insn, left: Bounds, right: Bounds, swaps: bool, has: Has<'_>) -> Bounds {
    let width = if insn.class() == class::ALU {
        Narrow
    } else {
        Wide
    };
    let constant = right.value_in(width);
    let result = match insn.op() {
        alu::END if has(rule::QUOTIENTS) => return swap(left, (insn.imm / 8) as u8, swaps),
        alu::NEG if has(rule::WRAPPING_BOUNDS) => Some(binary(alu::SUB, Bounds::ZERO, left, has)),
        op @ (alu::ADD | alu::SUB | alu::AND) => Some(binary(op, left, right, has)),
        op @ (alu::OR | alu::XOR | alu::MUL) => (constant.is_some()
            || has(feature::UNKNOWN_OPERANDS))
        .then(|| binary(op, left, right, has)),
        op @ (alu::LSH | alu::RSH | alu::ARSH) => constant
            .filter(|_| right.wide.umax < width.bits().into())
            .map(|by| shift(op, left, by as u32, width)),
        alu::DIV | alu::MOD => constant
            .filter(|_| has(rule::QUOTIENTS))
            .map(|by| divide(insn, left, by, width)),
        _ => None,
    };
    // Where the verifier gives up, it forgets even that a 32-bit result has no upper half.
    match (result, width) {
        (None, _) => Bounds::ANY,
        (Some(result), Narrow) => result.truncated(4),
        (Some(result), Wide) => result.synced(),
    }
}

fn binary(op: u8, left: Bounds, right: Bounds, has: Has<'_>) -> Bounds {
    let bits = match op {
        alu::ADD => left.bits.plus(right.bits),
        alu::SUB => left.bits.minus(right.bits),
        alu::MUL => left.bits.times(right.bits),
        alu::AND => left.bits.and(right.bits),
        alu::OR => left.bits.or(right.bits),
        _ => left.bits.xor(right.bits),
    };
    if bits.is_const() {
        return Bounds::exactly(bits.ones.cast_signed());
    }
    let [narrow, wide] = [Narrow, Wide].map(|width| {
        let (a, b) = (left.interval(width), right.interval(width));
        let (unsigned, signed) = match op {
            alu::ADD | alu::SUB => {
                let ends = |(a_min, a_max): Ends, (b_min, b_max): Ends| match op {
                    alu::ADD => (a_min + b_min, a_max + b_max),
                    _ => (a_min - b_max, a_max - b_min),
                };
                let unsigned = unwrapped(ends(a.unsigned(), b.unsigned()), width, has);
                (Some(unsigned), Some(ends(a.signed(), b.signed())))
            }
            alu::MUL => product(a, b, width, has),
            alu::AND => (Some((0, a.umax.min(b.umax).into())), None),
            alu::OR => (Some((a.umin.max(b.umin).into(), width.mask().into())), None),
            _ => (None, None),
        };
        Interval::new(unsigned, signed, width)
    });
    Bounds { bits, wide, narrow }
}

/// Brings a range back into `width` if both its ends have wrapped around.
fn unwrapped((min, max): Ends, width: Width, has: Has<'_>) -> Ends {
    let turns = min >> width.bits();
    if turns != 0 && turns == max >> width.bits() && has(rule::WRAPPING_BOUNDS) {
        let by = turns << width.bits();
        return (min - by, max - by);
    }
    (min, max)
}

fn product(a: Interval, b: Interval, width: Width, has: Has<'_>) -> (Option<Ends>, Option<Ends>) {
    let is_small = |side: Interval| side.smin >= 0 && side.umax >> (width.bits() / 2) == 0;
    let is_tracked = (is_small(a) && is_small(b)) || has(rule::SIGNED_PRODUCTS);
    if !is_tracked {
        return (None, None);
    }
    let times = |x: u64, y: u64| x.checked_mul(y).map(i128::from);
    let corners = [a.smin, a.smax].map(|x| [b.smin, b.smax].map(|y| i128::from(x) * i128::from(y)));
    let corners = || corners.as_flattened().iter().copied();
    (
        times(a.umin, b.umin).zip(times(a.umax, b.umax)),
        corners().min().zip(corners().max()),
    )
}

fn shift(op: u8, value: Bounds, by: u32, width: Width) -> Bounds {
    let (range, bits) = (value.interval(width), value.bits.masked(width.mask()));
    let each = |(min, max): Ends, apply: &dyn Fn(i128) -> i128| Some((apply(min), apply(max)));
    let (bits, unsigned, signed) = match op {
        // Compilers sign-extend with a shift by 32 to the left, and one back.
        alu::LSH => (
            bits.lshift(by),
            each(range.unsigned(), &|end| end << by),
            each(value.narrow.signed(), &|end| end << 32).filter(|_| by == 32),
        ),
        alu::RSH => (
            bits.rshift(by),
            each(range.unsigned(), &|end| end >> by),
            None,
        ),
        _ => (
            bits.rearranged(|word| (width.signed(word) >> by).cast_unsigned()),
            None,
            each(range.signed(), &|end| end >> by),
        ),
    };
    let mut result = Bounds {
        bits,
        ..Bounds::ANY
    };
    *result.interval_mut(width) = Interval::new(unsigned, signed, width);
    if op == alu::LSH && width == Wide && by < 32 {
        let lower = each(value.narrow.unsigned(), &|end| end << by);
        result.narrow = Interval::new(lower, None, Narrow);
    }
    result
}

fn divide(insn: Insn, value: Bounds, divisor: u64, width: Width) -> Bounds {
    let (is_signed, range) = (insn.offset == 1, value.interval(width));
    let ((min, max), divisor) = if is_signed {
        (range.signed(), i128::from(width.signed(divisor)))
    } else {
        (range.unsigned(), divisor.into())
    };
    let most = divisor.abs() - 1;
    let ends = match insn.op() {
        alu::DIV if divisor == 0 => return Bounds::ZERO,
        alu::DIV if divisor < 0 => (max / divisor, min / divisor),
        alu::DIV => (min / divisor, max / divisor),
        _ if divisor == 0 || (-most <= min && max <= most) => return value,
        _ if min >= 0 => (0, most),
        _ if max <= 0 => (-most, 0),
        _ => (-most, most),
    };
    let mut result = Bounds::ANY;
    let (unsigned, signed) = ((!is_signed).then_some(ends), is_signed.then_some(ends));
    *result.interval_mut(width) = Interval::new(unsigned, signed, width);
    result
}

fn swap(value: Bounds, size: u8, swaps: bool) -> Bounds {
    if !swaps {
        return value.truncated(size);
    }
    let bits = Tnum::rearranged(value.bits, |word| word.swap_bytes() >> (64 - 8 * size));
    Bounds {
        bits,
        ..Bounds::ANY
    }
    .synced()
}
