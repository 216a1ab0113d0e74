//! Tristate numbers, as in kernel/bpf/tnum.c: each bit is known to be 0, known to be 1, or unknown.

/// The known bits of a 64-bit value.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Tnum {
    pub zeros: u64,
    pub ones: u64,
}

impl Tnum {
    pub const UNKNOWN: Self = Self { zeros: 0, ones: 0 };

    pub const fn exactly(value: u64) -> Self {
        Self {
            zeros: !value,
            ones: value,
        }
    }

    /// Returns `value` with the bits of `unknown` forgotten.
    fn blurred(value: u64, unknown: u64) -> Self {
        Self {
            zeros: !(value | unknown),
            ones: value & !unknown,
        }
    }

    pub fn unknown_bits(self) -> u64 {
        !(self.zeros | self.ones)
    }

    /// Returns the greatest unsigned value. The least is `ones`.
    pub fn max(self) -> u64 {
        !self.zeros
    }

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

    pub fn xor(self, other: Self) -> Self {
        let unknown = self.unknown_bits() | other.unknown_bits();
        Self::blurred(self.ones ^ other.ones, unknown)
    }

    /// A bit of a sum is unknown if it is in an operand, or if the extreme sums differ in it.
    pub fn plus(self, other: Self) -> Self {
        let least = self.ones.wrapping_add(other.ones);
        let carries = least ^ self.max().wrapping_add(other.max());
        Self::blurred(least, carries | self.unknown_bits() | other.unknown_bits())
    }

    pub fn minus(self, other: Self) -> Self {
        let least = self.ones.wrapping_sub(other.max());
        let borrows = least ^ self.max().wrapping_sub(other.ones);
        Self::blurred(least, borrows | self.unknown_bits() | other.unknown_bits())
    }

    /// Multiplies the known bits, and adds the partial products that have an unknown factor.
    pub fn times(self, other: Self) -> Self {
        let partial = |bit: u32| match (self.ones >> bit & 1, self.unknown_bits() >> bit & 1) {
            (1, _) => other.unknown_bits() << bit,
            (_, 1) => other.max() << bit,
            _ => 0,
        };
        let bits = 0..u64::BITS - self.max().leading_zeros();
        let unknown = bits.fold(Self::exactly(0), |sum, bit| {
            sum.plus(Self::blurred(0, partial(bit)))
        });
        Self::exactly(self.ones.wrapping_mul(other.ones)).plus(unknown)
    }

    /// Moves the known bits with a function that only moves or copies bits.
    pub fn rearranged(self, rearrange: impl Fn(u64) -> u64) -> Self {
        Self::blurred(rearrange(self.ones), rearrange(self.unknown_bits()))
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
