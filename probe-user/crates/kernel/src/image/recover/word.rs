//! Checks the names that are found in a binary before they are written to a list.

/// Whether `name` can be one word of a list's line.
pub fn is_word(name: &str) -> bool {
    name.bytes()
        .all(|byte| byte.is_ascii_graphic() && !b"[],;\"".contains(&byte))
}

/// Returns the C string at the start of `bytes`, if it is a short word.
pub fn word_at(bytes: &[u8]) -> Option<&str> {
    let len = memchr::memchr(0, &bytes[..bytes.len().min(256)])?;
    str::from_utf8(&bytes[..len])
        .ok()
        .filter(|text| len > 0 && is_word(text))
}
