//! Tristate numbers, as in kernel/bpf/tnum.c: each bit is known to be 0, known to be 1, or unknown.

/// The known bits of a 64-bit value.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) struct Tnum {
    pub zeros: u64,
    pub ones: u64,
}

impl Tnum {
    pub const UNKNOWN: Self = Self { zeros: 0, ones: 0 };

    /// Returns the leading bits that all values from `min` to `max` share.
    pub fn of_range(min: i64, max: i64) -> Self {
        let differing = u64::MAX.checked_shr((min ^ max).leading_zeros());
        let shared = !differing.unwrap_or(0);
        Self {
            zeros: shared & !min.cast_unsigned(),
            ones: shared & min.cast_unsigned(),
        }
    }

    /// Combines two descriptions of the same value.
    pub fn intersect(self, other: Self) -> Self {
        Self {
            zeros: self.zeros | other.zeros,
            ones: self.ones | other.ones,
        }
    }

    /// Whether every value that `other` allows is allowed here.
    pub fn contains(self, other: Self) -> bool {
        self.zeros & !other.zeros == 0 && self.ones & !other.ones == 0
    }

    /// Whether some bit is known to differ.
    pub fn conflicts_with(self, other: Self) -> bool {
        (self.zeros & other.ones) | (self.ones & other.zeros) != 0
    }

    pub fn is_const(self) -> bool {
        self.zeros | self.ones == u64::MAX
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            zeros: self.zeros | other.zeros,
            ones: self.ones & other.ones,
        }
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            zeros: self.zeros & other.zeros,
            ones: self.ones | other.ones,
        }
    }

    pub fn lshift(self, by: u32) -> Self {
        Self {
            zeros: !(!self.zeros << by),
            ones: self.ones << by,
        }
    }

    pub fn rshift(self, by: u32) -> Self {
        Self {
            zeros: !(!self.zeros >> by),
            ones: self.ones >> by,
        }
    }

    /// Clears the bits outside `mask`.
    pub fn masked(self, mask: u64) -> Self {
        self.and(Self {
            zeros: !mask,
            ones: mask,
        })
    }
}
