//! The rules that were read from a kernel's own image, which take precedence over the tables.

use std::collections::BTreeMap;

/// Lines of `KEY VALUE`, with these keys:
///
/// - `prototype.NAME`, with the key and the value that `tables/prototypes.txt` would have;
/// - `kfunc.NAME`, with `SET:FLAGS` for each set that has the kfunc, the flags in hexadecimal;
/// - `alias.NAME`, with the name under which ftrace lists the function at that address.
#[derive(Debug, Default)]
pub struct OwnRules(BTreeMap<String, String>);

impl OwnRules {
    pub const PROTOTYPE: &str = "prototype.";
    pub const KFUNC: &str = "kfunc.";
    pub const ALIAS: &str = "alias.";

    /// The rules of a kernel that shows none.
    pub const NONE: &Self = &Self(BTreeMap::new());

    /// Splits a line into its key and its value; `None` if it is malformed.
    pub fn parse_line(line: &str) -> Option<(&str, &str)> {
        (line.trim().split_once(' ')).filter(|(key, _)| key.contains('.'))
    }

    /// Ignores the lines that are malformed.
    pub fn parse(text: &str) -> Self {
        let lines = text.lines().filter_map(Self::parse_line);
        Self((lines.map(|(key, value)| (key.into(), value.into()))).collect())
    }

    /// Returns the value for `name`. `kind` is one of the constants above.
    pub fn get(&self, kind: &str, name: &str) -> Option<&str> {
        self.0.get(&format!("{kind}{name}")).map(String::as_str)
    }

    /// Returns each name that has a value of this `kind`.
    pub fn names<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.keys().filter_map(move |key| key.strip_prefix(kind))
    }
}
