//! What each outcome of a conditional jump says about two scalars: `is_branch_taken` and
//! `reg_set_min_max`.

use kcompat_releases::verifier as rule;

use super::{
    Has,
    bounds::Bounds,
    interval::{Ends, Interval, Width},
};
use crate::program::{
    insn::{Insn, class, jump::*},
    tnum::Tnum,
};

/// The operands' bounds after each outcome, or `None` for one that the verifier rules out.
pub struct Comparison {
    pub taken: Option<[Bounds; 2]>,
    pub not_taken: Option<[Bounds; 2]>,
}

#[derive(Clone, Copy, PartialEq)]
enum Relation {
    Equal,
    Unequal,
    /// The first is at least `gap` below the second.
    Below {
        gap: i128,
        is_signed: bool,
    },
    SharesBit,
    SharesNoBit,
}

pub fn compare(insn: Insn, operands: [Bounds; 2], has: Has<'_>) -> Comparison {
    let width = if insn.class() == class::JMP32 {
        Width::Narrow
    } else {
        Width::Wide
    };
    let [taken, not_taken] =
        [true, false].map(|is_taken| outcome(insn.op(), is_taken, operands, width, has));
    // Contradictory bounds mean that the jump itself is never reached, which the verifier misses.
    let neither = (taken.is_none() && not_taken.is_none()).then_some(operands);
    Comparison {
        taken: taken.or(neither),
        not_taken: not_taken.or(neither),
    }
}

fn outcome(
    op: u8,
    is_taken: bool,
    operands: [Bounds; 2],
    width: Width,
    has: Has<'_>,
) -> Option<[Bounds; 2]> {
    let is_signed = matches!(op, JSGT | JSGE | JSLT | JSLE);
    let below = |gap| Relation::Below { gap, is_signed };
    let (relation, is_swapped) = match (op, is_taken) {
        (JEQ, true) | (JNE, false) => (Relation::Equal, false),
        (JEQ | JNE, _) => (Relation::Unequal, false),
        (JSET, true) => (Relation::SharesBit, false),
        (JSET, false) => (Relation::SharesNoBit, false),
        (JLT | JSLT, true) | (JGE | JSGE, false) => (below(1), false),
        (JLE | JSLE, true) | (JGT | JSGT, false) => (below(0), false),
        (JGT | JSGT, true) | (JLE | JSLE, false) => (below(1), true),
        _ => (below(0), true),
    };
    let ordered = |[a, b]: [Bounds; 2]| if is_swapped { [b, a] } else { [a, b] };
    let constants = operands.map(|side| side.value_in(width));
    let is_possible = |sides: &[Bounds; 2]| !sides.iter().any(|side| side.is_empty());
    let direct = ordered(refine(relation, ordered(operands), width));
    if operands.iter().all(|side| side.is_exact()) {
        return is_possible(&direct).then_some(operands);
    }
    let mut refined = Some(direct.map(|side| tightened(side, has))).filter(is_possible);
    // An ordering is decided by the compared ranges alone, whatever the other bounds rule out.
    if refined.is_none()
        && matches!(relation, Relation::Below { .. })
        && is_possible(&direct)
        && !has(rule::SIMULATED_BRANCHES)
    {
        refined = Some(direct.map(|side| {
            let range = side.interval(width);
            Bounds::exactly(if is_signed {
                range.smin
            } else {
                range.umin.cast_signed()
            })
        }));
    }
    if refined == Some(operands) {
        return refined;
    }

    // Older kernels draw conclusions only from a constant.
    let is_classic = match (relation, constants) {
        (_, [Some(_), Some(_)]) => true,
        (Relation::Unequal, _) => false,
        (Relation::Equal, _) => {
            refined.is_some() && (width == Width::Wide || constants != [None; 2])
        }
        (_, [None, Some(_)]) => true,
        (_, [Some(_), None]) => refined.is_some() || has(rule::CONSTANT_ON_THE_LEFT),
        (_, [None, None]) => false,
    };
    if is_classic || has(rule::RANGE_COMPARISONS) {
        return refined;
    }
    match (relation, constants, width) {
        (Relation::Equal, [Some(_), None], Width::Wide) => Some([operands[0]; 2]),
        (Relation::Equal, [None, Some(_)], _) => Some([operands[1]; 2]),
        _ => Some(operands),
    }
}

/// Draws the conclusions from new bounds that the kernel's release draws.
fn tightened(bounds: Bounds, has: Has<'_>) -> Bounds {
    let mut bounds = bounds.synced();
    if bounds.is_exact() {
        return bounds;
    }
    for (width, feature) in [
        (Width::Wide, rule::SPLIT_SIGNS),
        (Width::Narrow, rule::SPLIT_NARROW_SIGNS),
    ] {
        let mut split = bounds;
        split.interval_mut(width).reconcile(width);
        if split != bounds && has(feature) {
            bounds = split.synced();
        }
    }
    let mixed = bounds.with_wide_from_narrow();
    if mixed != bounds && has(rule::MIXED_BOUNDS) {
        bounds = mixed;
    }
    if bounds.is_empty() || bounds.value().is_some() {
        return bounds;
    }
    let circular = bounds.with_circular_ends();
    if circular != bounds && has(rule::CIRCULAR_BOUNDS) {
        bounds = circular;
    }
    match bounds.sole_value() {
        Some(value) if !bounds.is_empty() && has(rule::SOLE_VALUES) => Bounds::exactly(value),
        _ => bounds,
    }
}

fn refine(relation: Relation, [mut a, mut b]: [Bounds; 2], width: Width) -> [Bounds; 2] {
    let within = |bits: Tnum| Tnum {
        zeros: bits.zeros & width.mask(),
        ones: bits.ones & width.mask(),
    };
    match relation {
        Relation::Equal => {
            (a.bits, b.bits) = (
                a.bits.intersect(within(b.bits)),
                b.bits.intersect(within(a.bits)),
            );
            a.interval_mut(width).limit(b.interval(width));
            *b.interval_mut(width) = a.interval(width);
        }
        Relation::Below { gap, is_signed } => {
            let ends = if is_signed {
                Interval::signed
            } else {
                Interval::unsigned
            };
            let limit = if is_signed {
                Interval::limit_signed
            } else {
                Interval::limit_unsigned
            };
            let ((least, _), (_, greatest)) = (ends(a.interval(width)), ends(b.interval(width)));
            limit(a.interval_mut(width), (i128::MIN, greatest - gap));
            limit(b.interval_mut(width), (least + gap, i128::MAX));
        }
        _ => match (a.value_in(width), b.value_in(width)) {
            (_, Some(constant)) => exclude(relation, &mut a, constant, width),
            (Some(constant), None) => exclude(relation, &mut b, constant, width),
            (None, None) => {}
        },
    }
    [a, b]
}

/// Applies a relation that says something only about a value and a constant.
fn exclude(relation: Relation, value: &mut Bounds, constant: u64, width: Width) {
    match relation {
        Relation::SharesBit if value.bits.max() & constant == 0 => {
            value.bits = Tnum { zeros: 1, ones: 1 }
        }
        Relation::SharesBit if constant.is_power_of_two() => value.bits.ones |= constant,
        Relation::SharesNoBit => value.bits.zeros |= constant,
        Relation::Unequal => {
            let trim = |(min, max): Ends, edge: i128| {
                (min + i128::from(min == edge), max - i128::from(max == edge))
            };
            let range = value.interval_mut(width);
            range.limit_unsigned(trim(range.unsigned(), constant.into()));
            range.limit_signed(trim(range.signed(), width.signed(constant).into()));
        }
        _ => {}
    }
}
