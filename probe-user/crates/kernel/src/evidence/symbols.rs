//! Searches the symbol lists, `kallsyms` and `available_filter_functions`.

use anyhow::Result;

use super::{
    data::FileData,
    lines::Lines,
    symbol::{MODULE_START, Symbol, SymbolFormat},
};
use crate::cache::Cache;

/// A list of symbols.
#[derive(Debug)]
pub struct Symbols {
    lines: Lines,
    format: SymbolFormat,
}

impl Symbols {
    /// Opens a list. Its lines are checked, unless the list is generated.
    pub fn open(data: &FileData, format: SymbolFormat, cache: &Cache) -> Result<Self> {
        if let FileData::Deferred(deferred) = data {
            return Self::open(&deferred.resolve()?, format, cache);
        }
        let text = data.load_cached(cache)?;
        let syntax = format.syntax(matches!(data, FileData::Ready(_)) || text.is_empty());
        let lines = Lines::open(text, syntax, cache)?;
        Ok(Self { lines, format })
    }

    /// Returns the symbols that have the same stem as `name`, and perhaps others.
    fn with_same_stem<'a>(&'a self, name: &str) -> impl Iterator<Item = Symbol<'a>> {
        let lines = self
            .lines
            .candidates(name.split('.').next().unwrap_or(name));
        lines.filter_map(|line| self.format.parse(line))
    }

    /// Returns the symbols called `name`.
    pub fn named<'a>(&'a self, name: &str) -> impl Iterator<Item = Symbol<'a>> {
        self.with_same_stem(name)
            .filter(move |symbol| symbol.name == name)
    }

    /// Returns the compiler's clones of the function `name`, such as `name.isra.0`. A `.cold`
    /// symbol is no clone: it is a part of the function, and is never called.
    pub fn clones_of<'a>(&'a self, name: &str) -> impl Iterator<Item = Symbol<'a>> {
        self.with_same_stem(name).filter(move |symbol| {
            let suffix = symbol.name.strip_prefix(name);
            suffix.is_some_and(|suffix| suffix.starts_with('.') && !suffix.contains(".cold"))
        })
    }

    /// Returns the first symbol called `name`, and all that follow it.
    pub(crate) fn starting_at<'a>(&'a self, name: &str) -> impl Iterator<Item = Symbol<'a>> {
        let is_named = move |line: &str| self.format.parse(line).is_some_and(|it| it.name == name);
        let lines = self.lines.starting_at(name, is_named);
        lines.filter_map(|line| self.format.parse(line))
    }

    /// Whether any symbol is from `module`.
    pub fn has_module(&self, module: &str) -> bool {
        let tag = format!("[{module}]");
        (self.lines.candidates(&tag)).any(|line| line.ends_with(&tag))
    }

    /// Returns the modules that have symbols, in order. One may come more than once.
    pub fn modules(&self) -> impl Iterator<Item = &str> {
        let lines = self.lines.candidates(MODULE_START);
        let mut previous = None;
        (lines.filter_map(|line| self.format.parse(line)?.module))
            .filter(move |&module| previous.replace(module) != Some(module))
    }

    pub fn all(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.lines.all().filter_map(|line| self.format.parse(line))
    }

    /// Formats `symbols` as this list is formatted. Every address is zero, as an unprivileged user
    /// sees it.
    pub fn text_of(&self, symbols: &[Symbol<'_>]) -> String {
        let mut list = String::new();
        for symbol in symbols {
            let before_module = match self.format {
                SymbolFormat::Kallsyms => {
                    list.extend(["0 ", symbol.class, " "]);
                    "\t["
                }
                SymbolFormat::Functions => " [",
            };
            list.push_str(symbol.name);
            if let Some(module) = symbol.module {
                list.extend([before_module, module, "]"]);
            }
            list.push('\n');
        }
        list
    }

    /// Returns each symbol whose line contains `needle`, once.
    pub fn mentioning<'a>(&'a self, needle: &str) -> impl Iterator<Item = Symbol<'a>> {
        self.lines
            .containing(needle)
            .filter_map(|line| self.format.parse(line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIST: &str = "ffff1 T read\r\n\r\nffff2 t read\t[read]\r\nffff3 t read.isra.0\r\n\
                        ffff4 t read.cold\r\nffff5 t __pfx_read\r\nffff6 d readers";

    #[test]
    fn finds_whole_names_whatever_the_line_ends() {
        let symbols = Symbols::open(
            &FileData::Ready(LIST.as_bytes().to_vec().into()),
            SymbolFormat::Kallsyms,
            &Cache::default(),
        )
        .unwrap();
        // By scans at first, and then by the index.
        for _ in 0..20 {
            let modules: Vec<_> = symbols.named("read").map(|symbol| symbol.module).collect();
            assert_eq!(modules, [None, Some("read")]);
            assert!(symbols.has_module("read") && !symbols.has_module("rea"));
        }
        let clones: Vec<_> = symbols
            .clones_of("read")
            .map(|symbol| symbol.name)
            .collect();
        assert_eq!(clones, ["read.isra.0"]);
        assert!(!symbols.named("readers").next().unwrap().is_function());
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
            &Cache::default(),
        )
        .unwrap_err();
        assert!(error.to_string().starts_with("line 3:"), "{error}");
    }
}
