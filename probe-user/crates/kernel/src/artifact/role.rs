//! Recognises the text files that describe a kernel, under the names that people give them.

use kcompat_releases::OwnRules;

use super::{
    extracted::{ExtractedFile, FileKind},
    file_name,
};
use crate::{
    evidence::{Evidence, RawConfig, SymbolFormat},
    fixture,
    identity::{Version, banner_release, contains_linux_release},
};

const SEPARATORS: [char; 3] = ['-', '_', '.'];
const TEXT_SUFFIXES: [&str; 5] = [".txt", ".text", ".log", ".out", ".lst"];
/// Words that are no tag, as they do not identify a kernel: `proc` in `proc_kallsyms`.
const GENERIC_WORDS: &[&str] = &["boot", "kernel", "linux", "proc", "tracing", "vmlinux"];

/// The kind of file that a name suggests.
#[derive(Debug, Eq, PartialEq)]
pub struct Role<'a> {
    pub kind: FileKind,
    /// The rest of the name, which identifies the kernel: `RELEASE` in `config-RELEASE`.
    pub tag: Option<&'a str>,
    /// Whether unrelated files have such names too, so that the content has to confirm the role.
    pub is_tentative: bool,
}

impl<'a> Role<'a> {
    pub fn of(name: &'a str) -> Option<Self> {
        let name = file_name::uncompressed(name);
        let stem = TEXT_SUFFIXES
            .iter()
            .find_map(|suffix| name.strip_suffix(suffix))
            .unwrap_or(name);
        let (kind, is_tentative) = match (name, stem) {
            (fixture::MANIFEST, _) => (FileKind::FixtureManifest, false),
            (fixture::LEFT_OUT, _) => (FileKind::FixtureLeftOut, false),
            (fixture::DELTA, _) => (FileKind::FixtureDelta, false),
            ("modules.order", _) => (FileKind::ModuleOrder, false),
            ("modules.builtin", _) => (FileKind::BuiltinModules, false),
            ("format", _) => (FileKind::EventFormat, true),
            (_, "modules" | "proc_modules") => (FileKind::LoadedModules, true),
            (_, "version" | "proc_version" | "osrelease" | "kernel.release") => {
                (FileKind::Release, true)
            }
            _ if file_name::is_document(stem) => return None,
            _ => return Self::of_taggable(stem, stem != name),
        };
        Some(Self {
            kind,
            tag: None,
            is_tentative,
        })
    }

    /// Recognises the files whose names may have a tag before or after a fixed word.
    fn of_taggable(stem: &'a str, had_text_suffix: bool) -> Option<Self> {
        let aliases = [
            (".config", FileKind::CONFIG),
            ("kconfig", FileKind::CONFIG),
            ("System.map", FileKind::SystemMap),
            ("system.map", FileKind::SystemMap),
        ];
        let evidence =
            Evidence::ALL.map(|evidence| (evidence.file_name(), FileKind::Evidence(evidence)));
        aliases
            .into_iter()
            .chain(evidence)
            .find_map(|(word, kind)| {
                let after = || stem.strip_prefix(word)?.strip_prefix(SEPARATORS);
                let before = || stem.strip_suffix(word)?.strip_suffix(SEPARATORS);
                let tag = if stem == word {
                    None
                } else {
                    Some(after().or_else(before)?)
                };
                // A Raspberry Pi's /boot has a `config.txt`, and projects have `config-1.2`.
                let is_tentative = (kind == FileKind::CONFIG && had_text_suffix)
                    || tag.is_some_and(|tag| !contains_linux_release(tag));
                let tag = tag.filter(|tag| !tag.is_empty() && !GENERIC_WORDS.contains(tag));
                Some(Self {
                    kind,
                    tag,
                    is_tentative,
                })
            })
    }

    /// Whether `name` is that of a System.map.
    pub fn is_system_map(name: &str) -> bool {
        Role::of(name).is_some_and(|role| role.kind == FileKind::SystemMap)
    }

    /// Whether a file whose text begins with `start` can have this role.
    pub fn accepts(&self, start: &[u8]) -> bool {
        let text = String::from_utf8_lossy(start);
        let line = text
            .trim_start()
            .lines()
            .next()
            .unwrap_or_default()
            .trim_end();
        match self.kind {
            _ if !self.is_tentative => true,
            FileKind::Evidence(Evidence::Config) => RawConfig(start).is_kernel_config(),
            FileKind::Evidence(Evidence::Kallsyms) | FileKind::SystemMap => {
                SymbolFormat::Kallsyms.parse(line).is_some()
            }
            FileKind::Evidence(Evidence::AvailableFilterFunctions) => {
                SymbolFormat::Functions.parse(line).is_some()
            }
            FileKind::Evidence(Evidence::BpfRules) => {
                let kinds = [OwnRules::ALIAS, OwnRules::KFUNC, OwnRules::PROTOTYPE];
                kinds.iter().any(|kind| line.starts_with(kind))
            }
            FileKind::EventFormat => line.starts_with("name: "),
            FileKind::LoadedModules => {
                matches!(
                    line.split(' ').nth(4),
                    Some("Live" | "Loading" | "Unloading")
                )
            }
            FileKind::Release => {
                let is_one_word = !line.is_empty() && !line.contains(char::is_whitespace);
                is_one_word || line.starts_with("Linux version ")
            }
            _ => line
                .split(' ')
                .next()
                .is_some_and(|event| event.contains(':')),
        }
    }

    /// Returns the file `name`, which holds `text`, in this role.
    pub fn into_file(self, name: &str, text: Vec<u8>) -> ExtractedFile {
        match self.kind {
            FileKind::Release => match release_in_file(name, &text) {
                Some(release) => ExtractedFile::new(FileKind::Release, release.into_bytes()),
                None => ExtractedFile::unrelated("it does not hold a kernel's release"),
            },
            FileKind::SystemMap if !text.trim_ascii().contains(&b'\n') => ExtractedFile::unrelated(
                "it is a placeholder; the real System.map is in the kernel's debug package",
            ),
            kind => ExtractedFile::new(kind, text),
        }
    }
}

fn release_in_file(name: &str, text: &[u8]) -> Option<String> {
    banner_release(text).or_else(|| {
        let release = String::from_utf8_lossy(text).trim().to_owned();
        // A `version` file with only a number in it is some project's.
        (!name.contains("version") && Version::parse(&release).is_some()).then_some(release)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_the_role_and_the_tag() {
        let config = FileKind::CONFIG;
        let kallsyms = FileKind::Evidence(Evidence::Kallsyms);
        for (name, kind, tag) in [
            (".config", &config, None),
            ("config.txt.gz", &config, None),
            ("kernel.config", &config, None),
            ("config-6.1.0-50-amd64", &config, Some("6.1.0-50-amd64")),
            ("5.4.0-91-generic.config", &config, Some("5.4.0-91-generic")),
            ("config-lts", &config, Some("lts")),
            ("proc_kallsyms.txt", &kallsyms, None),
            ("kallsyms_node7.txt", &kallsyms, Some("node7")),
            ("System.map-6.6.0", &FileKind::SystemMap, Some("6.6.0")),
        ] {
            let role = Role::of(name).unwrap();
            assert_eq!((&role.kind, role.tag), (kind, tag), "{name}");
        }
        for name in ["configure", "config-6.1.0.sha256", "defconfig", "README"] {
            assert_eq!(Role::of(name), None, "{name}");
        }
    }
}
