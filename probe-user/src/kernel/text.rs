//! Text evidence, as editors and other systems save it.

use anyhow::{Context as _, Result, bail, ensure};
use memchr::memmem;

/// `bytes` as text, without a byte-order mark.
pub fn decode(bytes: &[u8]) -> Result<&str> {
    let text = str::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'));
    let text = text.context("it is not UTF-8 text; save it again with `cat`")?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
}

/// Hands `accept` each line that is not blank, trimmed. It is an error if it refuses one, or if
/// there is none: evidence that is silently incomplete would give wrong verdicts.
pub fn for_each_line<'a>(
    text: &'a str,
    expected: &str,
    mut accept: impl FnMut(&'a str) -> bool,
) -> Result<()> {
    let mut any = false;
    for (index, line) in text.lines().map(str::trim).enumerate() {
        if !line.is_empty() && !accept(line) {
            let shown: String = line.chars().take(60).collect();
            bail!(
                "line {}: expected {expected}, found {shown:?}; save the file again",
                index + 1
            );
        }
        any |= !line.is_empty();
    }
    ensure!(
        any,
        "it is empty; save it again as root with `cat`, or remove it"
    );
    Ok(())
}

/// The lines of `text` that hold `needle`, each once.
pub fn lines_with<'a>(text: &'a str, needle: &str) -> impl Iterator<Item = &'a str> {
    let (bytes, finder, mut searched) = (text.as_bytes(), memmem::Finder::new(needle), 0);
    std::iter::from_fn(move || {
        let at = searched + finder.find(bytes.get(searched..)?)?;
        let start = memchr::memrchr(b'\n', &bytes[..at]).map_or(0, |newline| newline + 1);
        let end = memchr::memchr(b'\n', &bytes[at..]).map_or(bytes.len(), |newline| at + newline);
        searched = end + 1;
        text.get(start..end)
    })
}
