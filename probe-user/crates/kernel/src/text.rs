//! Decodes text files. Every text input of kcompat goes through [`reader`].

use std::io::{self, Read};

use anyhow::{Context as _, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Returns a reader that drops a byte-order mark, and transcodes UTF-16 that has one to UTF-8.
/// All other bytes pass through unchanged and unchecked.
pub fn reader(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input)
}

/// Returns the text of a file that is in memory.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let mut decoded = Vec::with_capacity(bytes.len());
    io::copy(&mut reader(bytes), &mut decoded)?;
    as_str(&decoded).map(str::to_owned)
}

/// Checks that the output of [`reader`] is text, without copying it.
pub(crate) fn as_str(decoded: &[u8]) -> Result<&str> {
    str::from_utf8(decoded)
        .ok()
        .filter(|text| memchr::memchr(0, text.as_bytes()).is_none())
        .context("it is not UTF-8 text; save it again with `cat`")
}

#[cfg(test)]
mod tests {
    use super::decode;

    #[test]
    fn a_byte_order_mark_selects_the_encoding() {
        let units = || "\u{feff}é=y\n".encode_utf16();
        for bytes in [
            Vec::from("é=y\n"),
            Vec::from("\u{feff}é=y\n"),
            units().flat_map(u16::to_le_bytes).collect(),
            units().flat_map(u16::to_be_bytes).collect(),
        ] {
            assert_eq!(decode(&bytes).unwrap(), "é=y\n");
        }
    }

    #[test]
    fn other_encodings_are_refused() {
        assert!(decode(b"\xe9=y\n").is_err());
        assert!(decode(b"a\0=\0y\0").is_err());
    }
}
