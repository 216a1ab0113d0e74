//! Escaping of names, which come from files and processes and can hold any character.

use std::borrow::Cow;

/// Returns `text` with its control characters and bidirectional overrides as Rust escapes, so that
/// they cannot act on a terminal or reorder a page.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    // Unlike `all`, a fold does not branch, and so is vectorised.
    let is_printable_ascii =
        (text.bytes()).fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    if is_printable_ascii || !text.contains(is_control) {
        return text.into();
    }
    let mut escaped = String::new();
    for character in text.chars() {
        if is_control(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped.into()
}

fn is_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
