//! Lists of symbols: `kallsyms` and `available_filter_functions`.

use anyhow::Result;

use crate::{
    source::{FileData, Symbol, SymbolFormat},
    text::{self, Lines},
};

/// A list of symbols.
#[derive(Debug)]
pub struct Symbols {
    lines: Lines,
    syntax: SymbolFormat,
}

impl Symbols {
    /// Every line is checked, unless that was done before or no person has had a hand in the list.
    pub fn open(data: &FileData, syntax: SymbolFormat) -> Result<Self> {
        let data = &data.settled()?;
        let bytes = data.load()?;
        if matches!(data, FileData::Ready(_)) || bytes.is_empty() {
            let expected = match syntax {
                SymbolFormat::Kallsyms => "ADDRESS TYPE NAME [MODULE]",
                SymbolFormat::Functions => "NAME [MODULE]",
            };
            text::for_each_line(text::as_str(&bytes)?, expected, |line| {
                syntax.parse(line).is_some()
            })?;
        }
        let table = match data {
            FileData::Indexed { table, .. } => Some(table.clone()),
            _ => None,
        };
        Ok(Self {
            lines: Lines::new(bytes, syntax.key()).indexed_by(table),
            syntax,
        })
    }

    /// Those that may have the same stem as `name`.
    fn kin<'a>(&'a self, name: &str) -> impl Iterator<Item = Symbol<'a>> {
        let lines = self.lines.keyed(name.split('.').next().unwrap_or(name));
        lines.filter_map(|line| self.syntax.parse(line))
    }

    /// The symbols called `name`.
    pub fn named<'a>(&'a self, name: &str) -> impl Iterator<Item = Symbol<'a>> {
        self.kin(name).filter(move |symbol| symbol.name == name)
    }

    /// The copies of the function `name` that a compiler made, such as `name.isra.0`. A `.cold`
    /// part is no copy: it is a piece of the function, and is never called.
    pub fn clones_of<'a>(&'a self, name: &str) -> impl Iterator<Item = Symbol<'a>> {
        self.kin(name).filter(move |symbol| {
            let suffix = symbol.name.strip_prefix(name);
            suffix.is_some_and(|suffix| suffix.starts_with('.') && !suffix.contains(".cold"))
        })
    }

    /// Whether any symbol is from `module`.
    pub fn has_module(&self, module: &str) -> bool {
        self.lines.has(&format!("[{module}]"))
    }

    pub fn all(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.lines.all().filter_map(|line| self.syntax.parse(line))
    }

    /// `symbols` as a list of this kind. Every address is zero, as an unprivileged user sees it.
    pub fn text_of(&self, symbols: &[Symbol<'_>]) -> String {
        let mut list = String::new();
        for symbol in symbols {
            let (start, gap) = match self.syntax {
                SymbolFormat::Kallsyms => (["0 ", symbol.class, " "], "\t["),
                SymbolFormat::Functions => ([""; 3], " ["),
            };
            let module = symbol
                .module
                .into_iter()
                .flat_map(|module| [gap, module, "]"]);
            list.extend(
                start
                    .into_iter()
                    .chain([symbol.name])
                    .chain(module)
                    .chain(["\n"]),
            );
        }
        list
    }

    /// The symbols whose lines hold `needle`, each once.
    pub fn mentioning<'a>(&'a self, needle: &str) -> impl Iterator<Item = Symbol<'a>> {
        self.lines
            .holding(needle)
            .filter_map(|line| self.syntax.parse(line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIST: &str = "\u{feff}ffff1 T read\r\n\r\nffff2 t read\t[read]\r\nffff3 t read.isra.0\r\n\
                        ffff4 t read.cold\r\nffff5 t __pfx_read\r\nffff6 d readers";

    #[test]
    fn finds_whole_names_whatever_the_line_ends() {
        let symbols = Symbols::open(
            &FileData::Ready(LIST.as_bytes().to_vec().into()),
            SymbolFormat::Kallsyms,
        )
        .unwrap();
        // By scans at first, and then by the index.
        for _ in 0..20 {
            let modules: Vec<_> = symbols.named("read").map(|symbol| symbol.module).collect();
            assert_eq!(modules, [None, Some("read")]);
        }
        let clones: Vec<_> = symbols
            .clones_of("read")
            .map(|symbol| symbol.name)
            .collect();
        assert_eq!(clones, ["read.isra.0"]);
        assert!(!symbols.named("readers").next().unwrap().is_function());
        assert!(symbols.has_module("read") && !symbols.has_module("rea"));
        assert!(
            !symbols
                .text_of(&symbols.all().collect::<Vec<_>>())
                .contains("ffff")
        );
    }

    #[test]
    fn a_bad_line_is_named() {
        let error = Symbols::open(
            &FileData::Ready(b"0 T one\n\nPermission denied\n".to_vec().into()),
            SymbolFormat::Kallsyms,
        )
        .unwrap_err();
        assert!(error.to_string().starts_with("line 3:"), "{error}");
    }
}
