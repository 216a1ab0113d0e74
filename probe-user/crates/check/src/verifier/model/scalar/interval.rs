//! The signed and the unsigned range of a 32-bit or a 64-bit number.

use crate::program::tnum::Tnum;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Width {
    Narrow,
    Wide,
}

impl Width {
    pub const fn bits(self) -> u32 {
        match self {
            Self::Narrow => 32,
            Self::Wide => 64,
        }
    }

    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// Reads the lowest bits of `value` as a signed number.
    pub const fn signed(self, value: u64) -> i64 {
        (value << (64 - self.bits())).cast_signed() >> (64 - self.bits())
    }
}

/// The least and the greatest value, in a type that cannot overflow in a sum.
pub type Ends = (i128, i128);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Interval {
    pub umin: u64,
    pub umax: u64,
    pub smin: i64,
    pub smax: i64,
}

impl Interval {
    pub const fn full(width: Width) -> Self {
        let smax = (width.mask() >> 1).cast_signed();
        Self {
            umin: 0,
            umax: width.mask(),
            smin: !smax,
            smax,
        }
    }

    pub const fn exactly(value: u64, width: Width) -> Self {
        Self {
            umin: value & width.mask(),
            umax: value & width.mask(),
            smin: width.signed(value),
            smax: width.signed(value),
        }
    }

    /// Returns the interval with these ends, of which it leaves out any that overflow `width`.
    pub fn new(unsigned: Option<Ends>, signed: Option<Ends>, width: Width) -> Self {
        let mut interval = Self::full(width);
        let fits = |(min, max): Ends, (lowest, highest): Ends| lowest <= min && max <= highest;
        if let Some(ends) = unsigned.filter(|&ends| fits(ends, interval.unsigned())) {
            interval.limit_unsigned(ends);
        }
        if let Some(ends) = signed.filter(|&ends| fits(ends, interval.signed())) {
            interval.limit_signed(ends);
        }
        interval
    }

    pub fn unsigned(self) -> Ends {
        (self.umin.into(), self.umax.into())
    }

    pub fn signed(self) -> Ends {
        (self.smin.into(), self.smax.into())
    }

    pub fn limit_unsigned(&mut self, (min, max): Ends) {
        let (min, max) = (min.max(self.umin.into()), max.min(self.umax.into()));
        (self.umin, self.umax) = if min <= max {
            (min as u64, max as u64)
        } else {
            (1, 0)
        };
    }

    pub fn limit_signed(&mut self, (min, max): Ends) {
        let (min, max) = (min.max(self.smin.into()), max.min(self.smax.into()));
        (self.smin, self.smax) = if min <= max {
            (min as i64, max as i64)
        } else {
            (1, 0)
        };
    }

    pub fn limit(&mut self, other: Self) {
        self.limit_unsigned(other.unsigned());
        self.limit_signed(other.signed());
    }

    pub fn is_empty(self) -> bool {
        self.umin > self.umax || self.smin > self.smax
    }

    pub fn contains(self, other: Self) -> bool {
        (self.umin <= other.umin && other.umax <= self.umax)
            && (self.smin <= other.smin && other.smax <= self.smax)
    }

    /// Narrows both ranges to what the known `bits` allow.
    pub fn limit_by_bits(&mut self, bits: Tnum, width: Width) {
        let (least, greatest) = (bits.ones & width.mask(), bits.max() & width.mask());
        let sign = bits.unknown_bits() & (1 << (width.bits() - 1));
        self.limit_unsigned((least.into(), greatest.into()));
        let ends = (width.signed(least | sign), width.signed(greatest & !sign));
        self.limit_signed((ends.0.into(), ends.1.into()));
    }

    /// Whether both ranges have values of both signs.
    pub fn straddles(self, width: Width) -> bool {
        self.smin < 0
            && self.smax >= 0
            && width.signed(self.umin) >= 0
            && width.signed(self.umax) < 0
    }

    /// Narrows each range by the other: both keep only the halves, negative or not, that they share.
    pub fn reconcile(&mut self, width: Width) {
        let (wrap, half) = (1_i128 << width.bits(), 1_i128 << (width.bits() - 1));
        let ((umin, umax), (smin, smax)) = (self.unsigned(), self.signed());
        let positive = (umin.max(smin), umax.min(smax).min(half - 1));
        let negative = ((umin - wrap).max(smin), (umax - wrap).min(smax).min(-1));
        if negative.0 > negative.1 {
            self.limit_unsigned(positive);
            self.limit_signed(positive);
        } else if positive.0 > positive.1 {
            self.limit_unsigned((negative.0 + wrap, negative.1 + wrap));
            self.limit_signed(negative);
        }
    }
}
