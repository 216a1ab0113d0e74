//! Recognising the text files that describe a kernel, under the names that people give them.

use memchr::memmem;

use super::{
    Evidence, SymbolFormat, Version, fixture, form, installed, names,
    part::{Content, Part},
};

const SEPARATORS: [char; 3] = ['-', '_', '.'];
/// Words beside a role's name that do not say which kernel is meant, as in `proc_kallsyms`.
const GENERIC: &[&str] = &["boot", "kernel", "linux", "proc", "tracing", "vmlinux"];

/// What a file's name says that it is.
#[derive(Debug, Eq, PartialEq)]
pub struct Role<'a> {
    pub content: Content,
    /// The rest of the name, which says whose it is: `RELEASE` in `config-RELEASE`.
    pub tag: Option<&'a str>,
    /// Whether unrelated files have such names too, so that the contents have to agree.
    is_tentative: bool,
}

impl<'a> Role<'a> {
    pub fn of(file_name: &'a str) -> Option<Self> {
        let name = names::unpacked(file_name);
        let untagged = |content, is_tentative| {
            Some(Self {
                content,
                tag: None,
                is_tentative,
            })
        };
        let text = [".txt", ".text", ".log", ".out", ".lst"].into_iter();
        let plain = { text }.find_map(|ending| name.strip_suffix(ending));
        let plain = plain.unwrap_or(name);
        match (name, plain) {
            (fixture::MANIFEST, _) => return untagged(Content::FixtureManifest, false),
            (fixture::LEFT_OUT, _) => return untagged(Content::FixtureLeftOut, false),
            (installed::ORDER, _) => return untagged(Content::ModuleOrder, false),
            ("format", _) => return untagged(Content::EventFormat, true),
            (_, "modules" | "proc_modules") => return untagged(Content::LoadedModules, true),
            (_, "version" | "proc_version" | "osrelease" | "kernel.release") => {
                return untagged(Content::Release, true);
            }
            _ if names::is_note(plain) => return None,
            _ => {}
        }
        let evidence = Evidence::ALL.map(|one| (one.file_name(), Content::Evidence(one)));
        let others = [
            (".config", Content::Evidence(Evidence::Config)),
            ("kconfig", Content::Evidence(Evidence::Config)),
            ("System.map", Content::SystemMap),
            ("system.map", Content::SystemMap),
        ];
        let mut words = others.into_iter().chain(evidence);
        words.find_map(|(word, content)| {
            let after = || plain.strip_prefix(word)?.strip_prefix(SEPARATORS);
            let before = || plain.strip_suffix(word)?.strip_suffix(SEPARATORS);
            let tag = match plain == word {
                true => None,
                false => Some(after().or_else(before)?),
            };
            // A Raspberry Pi's /boot has a `config.txt`, and projects have `config-1.2`.
            let is_config = content == Content::Evidence(Evidence::Config);
            let is_tentative =
                (is_config && plain != name) || tag.is_some_and(|tag| !names::is_release(tag));
            Some(Self {
                content,
                tag: tag.filter(|tag| !tag.is_empty() && !GENERIC.contains(tag)),
                is_tentative,
            })
        })
    }

    /// Whether a file that begins with `start` can have this role.
    pub fn fits(&self, start: &[u8]) -> bool {
        let text = String::from_utf8_lossy(start);
        let text = text.trim_start_matches('\u{feff}').trim_start();
        let line = text.lines().next().unwrap_or_default().trim_end();
        let is_word = !line.is_empty() && !line.contains(char::is_whitespace);
        match self.content {
            _ if !self.is_tentative => true,
            // UTF-16 is let in, to be refused with its cause.
            Content::Evidence(Evidence::Config) => {
                is_kernel_config(start) || memmem::find(start, b"C\0O\0N\0F\0I\0G\0_\0").is_some()
            }
            Content::Evidence(Evidence::Kallsyms) | Content::SystemMap => {
                SymbolFormat::Kallsyms.parse(line).is_some()
            }
            Content::Evidence(Evidence::AvailableFilterFunctions) => {
                SymbolFormat::Functions.parse(line).is_some()
            }
            Content::EventFormat => line.starts_with("name: "),
            Content::LoadedModules => line
                .split(' ')
                .nth(4)
                .is_some_and(|state| matches!(state, "Live" | "Loading" | "Unloading")),
            Content::Release => line.starts_with("Linux version ") || is_word,
            _ => line.split(' ').next().is_some_and(|one| one.contains(':')),
        }
    }

    /// The part for the file `name`, which holds `bytes`.
    pub fn into_part(self, name: &str, bytes: Vec<u8>) -> Part {
        match self.content {
            Content::Release => {
                let text = String::from_utf8_lossy(&bytes);
                // A `version` with only a number in it is some project's.
                let alone = Some(text.trim())
                    .filter(|text| !name.contains("version") && Version::parse(text).is_some());
                match form::banner_release(&bytes).or(alone.map(str::to_owned)) {
                    Some(release) => Part::new(Content::Release, release.into_bytes()),
                    None => Part::other("it does not hold a kernel's release"),
                }
            }
            Content::SystemMap if !bytes.trim_ascii().contains(&b'\n') => Part::other(
                "it is a placeholder; the real System.map is in the kernel's debug package",
            ),
            content => Part::new(content, bytes),
        }
    }
}

/// Whether `text` sets a kernel option, or has the title that Kconfig writes.
pub fn is_kernel_config(text: &[u8]) -> bool {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let mut lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    lines.any(|line| {
        line.starts_with(b"# Linux/") || (line.starts_with(b"CONFIG_") && line.contains(&b'='))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_the_role_and_the_tag() {
        let config = Content::Evidence(Evidence::Config);
        let kallsyms = Content::Evidence(Evidence::Kallsyms);
        for (name, content, tag) in [
            (".config", &config, None),
            ("config.txt.gz", &config, None),
            ("kernel.config", &config, None),
            ("config-6.1.0-50-amd64", &config, Some("6.1.0-50-amd64")),
            ("5.4.0-91-generic.config", &config, Some("5.4.0-91-generic")),
            ("config-lts", &config, Some("lts")),
            ("proc_kallsyms.txt", &kallsyms, None),
            ("kallsyms_node7.txt", &kallsyms, Some("node7")),
            ("System.map-6.6.0", &Content::SystemMap, Some("6.6.0")),
        ] {
            let role = Role::of(name).unwrap();
            assert_eq!((&role.content, role.tag), (content, tag), "{name}");
        }
        for name in ["configure", "config-6.1.0.sha256", "defconfig", "README"] {
            assert_eq!(Role::of(name), None, "{name}");
        }
    }
}
