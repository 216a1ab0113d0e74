//! The known bits of a register, with the ranges of all of it and of its lower half.

use super::interval::{
    Interval,
    Width::{self, Narrow, Wide},
};
use crate::program::tnum::Tnum;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Bounds {
    pub bits: Tnum,
    pub wide: Interval,
    pub narrow: Interval,
}

impl Bounds {
    pub const ANY: Self = Self {
        bits: Tnum::UNKNOWN,
        wide: Interval::full(Wide),
        narrow: Interval::full(Narrow),
    };
    pub const ZERO: Self = Self::exactly(0);

    pub const fn exactly(value: i64) -> Self {
        let value = value.cast_unsigned();
        Self {
            bits: Tnum::exactly(value),
            wide: Interval::exactly(value, Wide),
            narrow: Interval::exactly(value, Narrow),
        }
    }

    pub fn between(min: i64, max: i64) -> Self {
        let mut bounds = Self::ANY;
        bounds.wide.limit_signed((min.into(), max.into()));
        bounds.synced()
    }

    /// Returns the bounds of a load of `size` bytes.
    pub fn of_size(size: u8) -> Self {
        Self::ANY.truncated(size)
    }

    pub fn value(self) -> Option<i64> {
        self.bits.is_const().then_some(self.bits.ones.cast_signed())
    }

    /// Whether all five descriptions are those of one value, so that none can narrow another.
    pub fn is_exact(self) -> bool {
        self.value()
            .is_some_and(|value| self == Self::exactly(value))
    }

    /// Returns the lowest `width` bits, if they are all known.
    pub fn value_in(self, width: Width) -> Option<u64> {
        let bits = self.bits.masked(width.mask());
        bits.is_const().then_some(bits.ones)
    }

    pub fn interval(self, width: Width) -> Interval {
        match width {
            Narrow => self.narrow,
            Wide => self.wide,
        }
    }

    pub fn interval_mut(&mut self, width: Width) -> &mut Interval {
        match width {
            Narrow => &mut self.narrow,
            Wide => &mut self.wide,
        }
    }

    pub fn is_empty(self) -> bool {
        self.wide.is_empty() || self.narrow.is_empty() || self.bits.zeros & self.bits.ones != 0
    }

    pub fn contains(self, other: Self) -> bool {
        self.bits.contains(other.bits)
            && self.wide.contains(other.wide)
            && self.narrow.contains(other.narrow)
    }

    /// Narrows each of the five descriptions by the others, as `reg_bounds_sync` does.
    pub fn synced(mut self) -> Self {
        if self.is_exact() {
            return self;
        }
        for _ in 0..3 {
            let before = self;
            for width in [Narrow, Wide] {
                let bits = self.bits;
                self.interval_mut(width).limit_by_bits(bits, width);
                if !self.interval(width).straddles(width) {
                    self.interval_mut(width).reconcile(width);
                }
            }
            self.limit_narrow_by_wide();
            if self.is_empty() {
                break;
            }
            let of_range = |range: Interval| {
                Tnum::of_range(range.umin.cast_signed(), range.umax.cast_signed())
            };
            let lower = of_range(self.narrow);
            self.bits = self.bits.intersect(of_range(self.wide)).intersect(Tnum {
                zeros: lower.zeros & Narrow.mask(),
                ones: lower.ones,
            });
            if self.wide.umax <= Narrow.mask() {
                self.wide.limit_unsigned(self.narrow.unsigned());
            }
            if self == before {
                break;
            }
        }
        self
    }

    /// A range of fewer than 2^32 values gives a range of their lower halves, unless those wrap.
    fn limit_narrow_by_wide(&mut self) {
        for (min, max) in [self.wide.unsigned(), self.wide.signed()] {
            if (0..=Narrow.mask().into()).contains(&(max - min)) {
                if min as u32 <= max as u32 {
                    (self.narrow).limit_unsigned(((min as u32).into(), (max as u32).into()));
                }
                if min as i32 <= max as i32 {
                    (self.narrow).limit_signed(((min as i32).into(), (max as i32).into()));
                }
            }
        }
    }

    /// Also moves the ends of the whole to the nearest values whose lower halves are in range.
    pub fn with_wide_from_narrow(mut self) -> Self {
        let (lowest, highest) = self.narrow.unsigned();
        let upper = |end: i128| end & !i128::from(Narrow.mask());
        let tighten = |(min, max): (i128, i128)| (upper(min) | lowest, upper(max) | highest);
        self.wide.limit_unsigned(tighten(self.wide.unsigned()));
        self.wide.limit_signed(tighten(self.wide.signed()));
        self.synced()
    }

    /// Also moves each end of the whole past a run of 2^32 values in which no lower half is in range.
    pub fn with_circular_ends(mut self) -> Self {
        let (lowest, highest) = self.narrow.unsigned();
        let (run, (min, max)) = (1_i128 << Narrow.bits(), self.wide.unsigned());
        let min = if min % run > highest {
            min - min % run + run
        } else {
            min
        };
        let max = if max % run < lowest {
            max - max % run - 1
        } else {
            max
        };
        self.wide.limit_unsigned((min, max));
        if self.is_empty() {
            self
        } else {
            self.with_wide_from_narrow()
        }
    }

    /// Returns the value, if only one has the known bits and lies in the unsigned range.
    pub fn sole_value(self) -> Option<i64> {
        let (mut least, mut greatest) = (self.bits.max(), self.bits.ones);
        for bit in (0..u64::BITS).rev().map(|index| 1 << index) {
            if self.bits.unknown_bits() & bit != 0 {
                if least & !bit >= self.wide.umin {
                    least &= !bit;
                }
                if greatest | bit <= self.wide.umax {
                    greatest |= bit;
                }
            }
        }
        (least == greatest).then_some(least.cast_signed())
    }

    /// Zero-extends the lowest `size` bytes.
    pub fn truncated(self, size: u8) -> Self {
        if size >= 8 {
            return self;
        }
        let mask = (1 << (8 * size)) - 1;
        let mut result = Self {
            bits: self.bits.masked(mask),
            ..Self::ANY
        };
        if size == 4 {
            result.narrow = self.narrow;
        } else if self.wide.umin & !mask == self.wide.umax & !mask {
            let ends = [self.wide.umin, self.wide.umax].map(|end| i128::from(end & mask));
            result.wide.limit_unsigned(ends.into());
        }
        result.synced()
    }

    /// Sign-extends the lowest `size` bytes.
    pub fn sign_extended(self, size: u8) -> Self {
        let shift = 64 - 8 * u32::from(size);
        let extend = |value: i64| value << shift >> shift;
        let Interval { smin, smax, .. } = self.wide;
        let (min, max) = (extend(smin), extend(smax));
        let upper = |value: i64| value.checked_shr(64 - shift).unwrap_or(0);
        if upper(smin) == upper(smax) && (min < 0) == (max < 0) {
            Self::between(min, max)
        } else {
            Self::between(i64::MIN >> shift, i64::MAX >> shift)
        }
    }
}
