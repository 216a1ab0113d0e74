//! Lists of symbols: `kallsyms` and `available_filter_functions`.

use anyhow::Result;
use memchr::memmem;

use super::text;

/// One symbol.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Symbol<'a> {
    pub name: &'a str,
    /// `None` for vmlinux.
    pub module: Option<&'a str>,
    /// The letter that `nm` would show.
    class: &'a str,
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
enum Syntax {
    /// `ADDRESS CLASS NAME [MODULE]`
    Kallsyms,
    /// `NAME [MODULE]`
    Functions,
}

impl Syntax {
    fn parse(self, line: &str) -> Option<Symbol<'_>> {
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
            .filter(|name| !name.contains(['[', ',', ';', '"']))?;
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
}

/// A list of symbols. It is searched as text, which is quicker than indexing it for a few names.
#[derive(Debug)]
pub struct Symbols {
    text: String,
    syntax: Syntax,
}

impl Symbols {
    pub fn parse_kallsyms(bytes: &[u8], is_sound: bool) -> Result<Self> {
        Self::parse(
            bytes,
            is_sound,
            Syntax::Kallsyms,
            "ADDRESS TYPE NAME [MODULE]",
        )
    }

    pub fn parse_functions(bytes: &[u8], is_sound: bool) -> Result<Self> {
        Self::parse(bytes, is_sound, Syntax::Functions, "NAME [MODULE]")
    }

    /// Every line is checked, unless the list `is_sound`: no person has had a hand in it.
    fn parse(bytes: &[u8], is_sound: bool, syntax: Syntax, expected: &str) -> Result<Self> {
        let text = text::decode(bytes)?;
        if !is_sound || text.is_empty() {
            text::for_each_line(text, expected, |line| syntax.parse(line).is_some())?;
        }
        Ok(Self {
            text: text.to_owned(),
            syntax,
        })
    }

    /// The symbols called `name`.
    pub fn named<'a>(&'a self, name: &str) -> impl Iterator<Item = Symbol<'a>> {
        self.mentioning(name)
            .filter(move |symbol| symbol.name == name)
    }

    /// The copies of the function `name` that a compiler made, such as `name.isra.0`. A `.cold`
    /// part is no copy: it is a piece of the function, and is never called.
    pub fn clones_of<'a>(&'a self, name: &str) -> impl Iterator<Item = Symbol<'a>> {
        self.mentioning(name).filter(move |symbol| {
            let suffix = symbol.name.strip_prefix(name);
            suffix.is_some_and(|suffix| suffix.starts_with('.') && !suffix.contains(".cold"))
        })
    }

    /// Whether any symbol is from `module`.
    pub fn has_module(&self, module: &str) -> bool {
        memmem::find(self.text.as_bytes(), format!("[{module}]").as_bytes()).is_some()
    }

    pub fn all(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.text.lines().filter_map(|line| self.syntax.parse(line))
    }

    /// `symbols` as a list of this kind. Every address is zero, as an unprivileged user sees it.
    pub fn text_of(&self, symbols: &[Symbol<'_>]) -> String {
        let mut list = String::new();
        for symbol in symbols {
            let (start, gap) = match self.syntax {
                Syntax::Kallsyms => (["0 ", symbol.class, " "], "\t["),
                Syntax::Functions => ([""; 3], " ["),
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
        text::lines_with(&self.text, needle).filter_map(|line| self.syntax.parse(line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIST: &str = "\u{feff}ffff1 T read\r\n\r\nffff2 t read\t[read]\r\nffff3 t read.isra.0\r\n\
                        ffff4 t read.cold\r\nffff5 t __pfx_read\r\nffff6 d readers";

    #[test]
    fn finds_whole_names_whatever_the_line_ends() {
        let symbols = Symbols::parse_kallsyms(LIST.as_bytes(), false).unwrap();
        let modules: Vec<_> = symbols.named("read").map(|symbol| symbol.module).collect();
        assert_eq!(modules, [None, Some("read")]);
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
        let error = Symbols::parse_kallsyms(b"0 T one\n\nPermission denied\n", false).unwrap_err();
        assert!(error.to_string().starts_with("line 3:"), "{error}");
    }
}
