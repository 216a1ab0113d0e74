//! A line of `kallsyms` or of `available_filter_functions`.

use super::Evidence;

/// One symbol.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Symbol<'a> {
    pub name: &'a str,
    /// `None` for vmlinux.
    pub module: Option<&'a str>,
    /// The letter that `nm` would show.
    pub(crate) class: &'a str,
}

impl<'a> Symbol<'a> {
    /// Its name without a compiler's suffix.
    pub fn stem(&self) -> &'a str {
        self.name.split('.').next().unwrap_or(self.name)
    }

    pub fn is_function(&self) -> bool {
        matches!(self.class, "t" | "T" | "w" | "W")
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Syntax {
    /// `ADDRESS CLASS NAME [MODULE]`
    Kallsyms,
    /// `NAME [MODULE]`
    Functions,
}

impl Syntax {
    pub(super) fn of(evidence: Evidence) -> Option<Self> {
        match evidence {
            Evidence::Kallsyms => Some(Self::Kallsyms),
            Evidence::AvailableFilterFunctions => Some(Self::Functions),
            _ => None,
        }
    }

    pub fn parse(self, line: &str) -> Option<Symbol<'_>> {
        let mut words = line.split_ascii_whitespace();
        let class = match self {
            Self::Functions => "t",
            Self::Kallsyms => {
                words
                    .next()
                    .filter(|address| address.bytes().all(|digit| digit.is_ascii_hexdigit()))?;
                words.next().filter(|class| class.len() == 1)?
            }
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
        })
    }

    /// Whether `list` is all plain lines of this kind, and so need not be checked again.
    pub(super) fn fits(self, list: &[u8]) -> bool {
        let text = str::from_utf8(list)
            .ok()
            .filter(|text| text.is_ascii() && !text.contains('\0'));
        text.is_some_and(|text| text.lines().all(|line| self.parse(line).is_some()))
    }
}
