use kcompat_releases::{Release, feature::Feature};

use super::*;
use crate::program::insn::{Insn, alu, class, jump};

const RELEASES: [Release; 3] = [Release(5, 10), Release(6, 12), Release(7, 3)];

fn on(release: Release) -> impl Fn(Feature) -> bool {
    move |feature| feature.since <= release
}

fn insn(code: u8) -> Insn {
    Insn::decode([code, 0, 0, 0, 0, 0, 0, 0], false)
}

/// Returns bounds, and a value within them.
fn sample(random: &mut fastrand::Rng) -> (Bounds, i64) {
    let edges = [
        0,
        31,
        255,
        i32::MAX.into(),
        i32::MIN.into(),
        u32::MAX.into(),
        i64::MAX,
    ];
    let mut three =
        [0; 3].map(|_| edges[random.usize(..edges.len())].wrapping_add(random.i64(-3..4)));
    three.sort_unstable();
    let [min, value, max] = three;
    let mut bounds = match random.u8(..3) {
        0 => Bounds::exactly(value),
        _ => Bounds::between(min, max),
    };
    let known = [0, random.u64(..)][random.usize(..2)];
    bounds.bits.ones |= value.cast_unsigned() & known;
    bounds.bits.zeros |= !value.cast_unsigned() & known;
    (bounds.synced(), value)
}

fn run(op: u8, is_narrow: bool, a: i64, b: i64) -> i64 {
    let mask = if is_narrow { u32::MAX.into() } else { u64::MAX };
    let (x, y) = (a.cast_unsigned() & mask, b.cast_unsigned() & mask);
    let (signed, by) = if is_narrow {
        (i64::from(a as i32), y & 31)
    } else {
        (a, y & 63)
    };
    let result = match op {
        alu::ADD => x.wrapping_add(y),
        alu::SUB => x.wrapping_sub(y),
        alu::MUL => x.wrapping_mul(y),
        alu::DIV => x.checked_div(y).unwrap_or(0),
        alu::MOD => x.checked_rem(y).unwrap_or(x),
        alu::OR => x | y,
        alu::AND => x & y,
        alu::XOR => x ^ y,
        alu::LSH => x << by,
        alu::RSH => x >> by,
        alu::ARSH => (signed >> by).cast_unsigned(),
        _ => x.wrapping_neg(),
    };
    (result & mask).cast_signed()
}

#[test]
fn a_result_is_within_its_bounds() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100_000 {
        let ((left, a), (right, b)) = (sample(&mut random), sample(&mut random));
        let (op, is_narrow) = ((random.u8(..13) << 4), random.bool());
        if op != alu::MOV {
            let insn = insn(op | if is_narrow { class::ALU } else { class::ALU64 });
            let result = compute(insn, left, right, false, &on(RELEASES[random.usize(..3)]));
            let truth = Bounds::exactly(run(op, is_narrow, a, b));
            assert!(
                result.contains(truth),
                "{insn:?} {left:?} {right:?} {a} {b}"
            );
        }
    }
}

#[test]
fn the_true_outcome_of_a_jump_keeps_both_values() {
    use jump::*;
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..20_000 {
        let ((left, a), (right, b)) = (sample(&mut random), sample(&mut random));
        let (class, width) =
            [(class::JMP, Width::Wide), (class::JMP32, Width::Narrow)][random.usize(..2)];
        let [x, y] = [a, b].map(|value| value.cast_unsigned() & width.mask());
        let [s, t] = [x, y].map(|value| width.signed(value));
        let has = on(RELEASES[random.usize(..3)]);
        #[rustfmt::skip]
        let outcomes = [
            (JEQ, x == y), (JNE, x != y), (JSET, x & y != 0),
            (JGT, x > y), (JGE, x >= y), (JLT, x < y), (JLE, x <= y),
            (JSGT, s > t), (JSGE, s >= t), (JSLT, s < t), (JSLE, s <= t),
        ];
        for (op, is_taken) in outcomes {
            let both = compare(insn(op | class), [left, right], &has);
            let sides = if is_taken { both.taken } else { both.not_taken };
            let keeps = |[l, r]: [Bounds; 2]| {
                l.contains(Bounds::exactly(a)) && r.contains(Bounds::exactly(b))
            };
            assert!(
                sides.is_some_and(keeps),
                "{op:#x} {left:?} {right:?} {a} {b}"
            );
        }
    }
}

#[test]
fn only_newer_kernels_learn_from_an_inequality() {
    let operands = [Bounds::between(0, 8), Bounds::ZERO];
    let least = |release| {
        let sides = compare(insn(jump::JNE | class::JMP), operands, &on(release)).taken;
        sides.map(|[left, _]| left.wide.umin)
    };
    assert_eq!(RELEASES.map(least), [Some(0), Some(1), Some(1)]);
}
