//! Parses a line of `kallsyms` or of `available_filter_functions`.

use kcompat_btf::index;

use super::kind::Evidence;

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
    pub(crate) fn of(evidence: Evidence) -> Option<Self> {
        match evidence {
            Evidence::Kallsyms => Some(Self::Kallsyms),
            Evidence::AvailableFilterFunctions => Some(Self::Functions),
            _ => None,
        }
    }

    pub fn parse(self, line: &str) -> Option<Symbol<'_>> {
        let mut words = line.split_ascii_whitespace();
        let (address, class) = match self {
            Self::Functions => ("", "t"),
            Self::Kallsyms => (
                (words.next())
                    .filter(|word| word.bytes().all(|digit| digit.is_ascii_hexdigit()))?,
                words.next().filter(|class| class.len() == 1)?,
            ),
        };
        let name = words
            .next()
            .filter(|name| !name.bytes().any(|byte| b"[,;\"".contains(&byte)))?;
        let module = match words.next() {
            Some(word) => Some(word.strip_prefix('[')?.strip_suffix(']')?),
            None => None,
        };
        words.next().is_none().then_some(Symbol {
            name,
            module,
            class,
            address,
        })
    }

    /// Returns the function that extracts a line's lookup key, which is the symbol's stem.
    pub(super) fn key(self) -> fn(&[u8]) -> &[u8] {
        match self {
            Self::Kallsyms => |line| stem(after_word(after_word(line))),
            Self::Functions => stem,
        }
    }

    /// Returns an index of `list` by key, if every line is ASCII and well formed.
    pub(crate) fn index(self, list: &[u8]) -> Option<Vec<u8>> {
        let text = str::from_utf8(list).ok().filter(|text| {
            text.is_ascii() && !text.contains('\0') && u32::try_from(text.len()).is_ok()
        })?;
        let keys =
            index::lines(list).map(|(line, start)| (self.key()(line.trim_ascii()), start as u32));
        text.lines()
            .all(|line| self.parse(line).is_some())
            .then(|| index::table(keys))
    }
}

/// Returns the start of `rest`, up to a compiler's suffix or the end of the name.
fn stem(rest: &[u8]) -> &[u8] {
    &rest[..memchr::memchr3(b'.', b' ', b'\t', rest).unwrap_or(rest.len())]
}

fn after_word(line: &[u8]) -> &[u8] {
    line[memchr::memchr2(b' ', b'\t', line).unwrap_or(line.len())..].trim_ascii_start()
}
