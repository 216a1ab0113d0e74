//! The entries of a module's `.modinfo` section that decide which modules are loaded with it.

/// The `depends=`, `softdep=` and `alias=` entries, one on each line.
#[derive(Clone, Copy)]
pub struct ModInfo<'a>(pub &'a [u8]);

/// Whether a soft dependency is loaded before or after the module that names it.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Order {
    Pre,
    Post,
}

/// Returns the text of a [`ModInfo`], given the whole section.
pub fn summarize(section: &[u8]) -> Vec<u8> {
    let is_needed = |entry: &&[u8]| match entry.strip_prefix(b"alias=") {
        // The others match devices, and a driver can have thousands.
        Some(alias) => !alias.contains(&b':') && !alias.contains(&b'*'),
        None => entry.starts_with(b"depends=") || entry.starts_with(b"softdep="),
    };
    let entries: Vec<_> = section.split(|&byte| byte == 0).filter(is_needed).collect();
    entries.join(&b'\n')
}

impl<'a> ModInfo<'a> {
    /// Returns the modules whose symbols this one uses.
    pub fn depends(self) -> impl Iterator<Item = &'a str> {
        let names = self.values("depends=").flat_map(|list| list.split(','));
        names.filter(|name| !name.is_empty())
    }

    /// Returns the names or aliases after `pre:` or `post:`.
    pub fn soft_depends(self, order: Order) -> Vec<&'a str> {
        let mut names = Vec::new();
        for entry in self.values("softdep=") {
            let mut current = None;
            for word in entry.split_whitespace() {
                match word {
                    "pre:" => current = Some(Order::Pre),
                    "post:" => current = Some(Order::Post),
                    name if current == Some(order) => names.push(name),
                    _ => {}
                }
            }
        }
        names
    }

    pub fn aliases(self) -> impl Iterator<Item = &'a str> {
        self.values("alias=")
    }

    fn values(self, key: &'static str) -> impl Iterator<Item = &'a str> {
        let lines = self.0.split(|&byte| byte == b'\n');
        lines.filter_map(move |line| str::from_utf8(line).ok()?.strip_prefix(key))
    }
}
