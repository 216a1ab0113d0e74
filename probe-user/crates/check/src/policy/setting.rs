//! The value that the config gives a read-only global.

use anyhow::{Result, ensure};

/// The largest global that may be given a text.
const MAX_TEXT_SIZE: usize = 1 << 20;

#[derive(Clone, Debug)]
pub enum Setting {
    Number(i128),
    Text(String),
}

impl Setting {
    /// Returns the value as the bytes of a global of `size` bytes, or an error if it does not fit.
    pub(super) fn encode(&self, size: usize, is_big_endian: bool) -> Result<Vec<u8>> {
        match self {
            Self::Text(text) => {
                ensure!(
                    text.len() <= size && size <= MAX_TEXT_SIZE,
                    "the text does not fit in its {size} bytes"
                );
                let mut bytes = text.clone().into_bytes();
                bytes.resize(size, 0);
                Ok(bytes)
            }
            Self::Number(number) => {
                ensure!(
                    (1..=8).contains(&size),
                    "it has {size} bytes, and takes no number"
                );
                let bits = 8 * size;
                ensure!(
                    (-(1 << (bits - 1))..1 << bits).contains(number),
                    "{number} does not fit in its {bits} bits"
                );
                let mut bytes = number.to_le_bytes()[..size].to_vec();
                if is_big_endian {
                    bytes.reverse();
                }
                Ok(bytes)
            }
        }
    }
}
