//! Parses a line of `kallsyms` or of `available_filter_functions`.

use anyhow::Result;
use kcompat_btf::index::TableBuilder;

use super::lines::{self, Syntax};

/// The key of each line whose module is not that of the line before.
pub(super) const MODULE_START: &str = "[";

/// A kernel symbol.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Symbol<'a> {
    pub name: &'a str,
    /// `None` for vmlinux.
    pub module: Option<&'a str>,
    /// The letter that `nm` would show.
    pub(crate) class: &'a str,
    /// In hexadecimal; empty if the list has none.
    address: &'a str,
}

impl<'a> Symbol<'a> {
    /// Returns the name without a compiler's suffix, such as `.isra.0`.
    pub fn stem(&self) -> &'a str {
        self.name.split('.').next().unwrap_or(self.name)
    }

    /// Returns the address, unless the list has none or hides it.
    pub(crate) fn address(&self) -> Option<u64> {
        u64::from_str_radix(self.address, 16)
            .ok()
            .filter(|&address| address != 0)
    }

    pub fn is_function(&self) -> bool {
        matches!(self.class, "t" | "T" | "w" | "W")
    }
}

/// The format of a symbol list's lines.
#[derive(Clone, Copy, Debug)]
pub enum SymbolFormat {
    /// `ADDRESS CLASS NAME [MODULE]`
    Kallsyms,
    /// `NAME [MODULE]`
    Functions,
}

impl SymbolFormat {
    pub fn parse(self, line: &str) -> Option<Symbol<'_>> {
        let mut rest = line.trim_ascii();
        let (address, class) = match self {
            Self::Functions => ("", "t"),
            Self::Kallsyms => (take_word(&mut rest), take_word(&mut rest)),
        };
        let name = take_word(&mut rest);
        let module = match take_word(&mut rest) {
            "" => None,
            word => Some(word.strip_prefix('[')?.strip_suffix(']')?),
        };
        let is_hex = |digits: &[u8]| {
            digits
                .iter()
                .fold(true, |all, digit| all & digit.is_ascii_hexdigit())
        };
        // The usual length has code of its own, which is vectorised.
        let is_valid = <&[u8; 16]>::try_from(address.as_bytes())
            .map_or_else(|_| is_hex(address.as_bytes()), |digits| is_hex(digits))
            && class.len() == 1
            && !name.is_empty()
            && len_before(name.as_bytes(), *b"[,;\"\r") == name.len()
            && rest.is_empty();
        is_valid.then_some(Symbol {
            name,
            module,
            class,
            address,
        })
    }

    /// `is_checked` says whether each line must be well formed.
    pub(super) fn syntax(self, is_checked: bool) -> Syntax {
        let checked = match self {
            Self::Kallsyms => Syntax {
                name: "kallsyms",
                check: |list| Self::Kallsyms.check(list, "ADDRESS TYPE NAME [MODULE]"),
                index: |list| index(list, |line| after_word(after_word(line))),
            },
            Self::Functions => Syntax {
                name: "functions",
                check: |list| Self::Functions.check(list, "NAME [MODULE]"),
                index: |list| index(list, |line| line),
            },
        };
        let name = match self {
            _ if is_checked => return checked,
            Self::Kallsyms => "generated kallsyms",
            Self::Functions => "generated functions",
        };
        Syntax {
            name,
            check: |_| Ok(()),
            ..checked
        }
    }

    fn check(self, list: &[u8], expected: &str) -> Result<()> {
        lines::validate(list, expected, |line| self.parse(line).is_some())
    }
}

/// Indexes each line by its symbol's stem, and the first of a module's lines by `[MODULE]` and by
/// [`MODULE_START`] too. `from_name` returns a line from its symbol's name on.
fn index(list: &[u8], from_name: impl Fn(&[u8]) -> &[u8]) -> Vec<u8> {
    let (mut table, mut last_module) = (TableBuilder::with_capacity(list.len() / 20), &[][..]);
    for (line, start) in lines::with_offsets(list) {
        let rest = from_name(line.trim_ascii());
        table.add(stem(rest), start as u32);
        if rest.ends_with(b"]") && after_word(rest) != last_module {
            last_module = after_word(rest);
            table.add(last_module, start as u32);
            table.add(MODULE_START.as_bytes(), start as u32);
        }
    }
    table.finish()
}

/// Returns the first word of `rest`, which is trimmed, and leaves the others there.
fn take_word<'a>(rest: &mut &'a str) -> &'a str {
    let (word, after) = rest.split_at(word_len(rest.as_bytes()));
    *rest = after.trim_ascii_start();
    word
}

fn word_len(rest: &[u8]) -> usize {
    len_before(rest, *b" \t")
}

/// Returns the position of the first of `stops` in `text`, or else its length. Words are too short
/// for `memchr` to pay off, so this tests eight bytes at a time.
fn len_before<const N: usize>(text: &[u8], stops: [u8; N]) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let (words, rest) = text.as_chunks();
    for (word, start) in words.iter().zip((0..).step_by(8)) {
        let differences = stops.map(|stop| u64::from_le_bytes(*word) ^ (ONES * u64::from(stop)));
        // The lowest bit that is left is in the first byte that is zero.
        let zeros = differences.map(|bytes| bytes.wrapping_sub(ONES) & !bytes & (ONES << 7));
        if let found @ 1.. = zeros.into_iter().fold(0, |all, zero| all | zero) {
            return start + found.trailing_zeros() as usize / 8;
        }
    }
    let in_rest = rest.iter().take_while(|byte| !stops.contains(byte));
    8 * words.len() + in_rest.count()
}

/// Returns the start of `rest`, up to a compiler's suffix or the end of the name.
fn stem(rest: &[u8]) -> &[u8] {
    &rest[..len_before(rest, *b". \t")]
}

fn after_word(line: &[u8]) -> &[u8] {
    line[word_len(line)..].trim_ascii_start()
}
