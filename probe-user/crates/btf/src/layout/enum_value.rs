//! Compares enumerator values, of which old BTF keeps only the low 32 bits.

use crate::Bytes;

/// The value of an enumerator, with the number of its bits that BTF has kept.
#[derive(Clone, Copy, Debug)]
pub struct EnumValue {
    pub number: i128,
    known_bits: u32,
}

impl EnumValue {
    /// Returns the values of one enum. `is_signed` is as in [`Body::Enum`](super::Body::Enum).
    pub fn all<Name>(
        values: &[(Name, i128)],
        size: Bytes,
        is_signed: Option<bool>,
    ) -> impl Iterator<Item = Self> {
        let numbers = values.iter().map(|&(_, number)| number);
        let is_narrow = |number| i32::try_from(number).is_ok() || u32::try_from(number).is_ok();
        let known_bits = match size.0 {
            _ if is_signed.is_some() => i128::BITS,
            size @ 1..4 => size as u32 * 8,
            _ if numbers.clone().all(is_narrow) => 32,
            _ => 64,
        };
        numbers.map(move |number| Self { number, known_bits })
    }

    /// Whether the values are equal in the bits that both have. Before Linux 6.0, BTF has only the
    /// low 32 bits, so -1 and 4294967295 cannot be told apart.
    pub fn is_same(self, other: Self) -> bool {
        (self.number ^ other.number).trailing_zeros() >= self.known_bits.min(other.known_bits)
    }
}
