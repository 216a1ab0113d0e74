//! The fixtures that are built into the binary.

use std::path::PathBuf;

use super::{Arch, Cache, Identity, file::Unpacked, fixture, form, part::Part};

/// Each fixture's label and bytes.
static FIXTURES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));

/// One built-in fixture.
#[derive(Clone, Copy, Debug)]
pub struct Bundled(usize);

impl Bundled {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..FIXTURES.len()).map(Self)
    }

    pub fn label(self) -> &'static str {
        FIXTURES[self.0].0
    }

    pub fn unpack(self, cache: &Cache) -> Unpacked {
        let (label, bytes) = FIXTURES[self.0];
        // A fixture ends with a checksum of its contents, so there is no need to hash it all.
        let end = &bytes[bytes.len().saturating_sub(1024)..];
        let key = [label.as_bytes(), &bytes.len().to_le_bytes(), end].concat();
        let name = format!("{label}{}", fixture::SUFFIX);
        let parts = cache.get_or_unpack(&key, || form::unpack_stream(&mut { bytes }, &name, 0));
        Unpacked {
            path: PathBuf::from(format!("bundled:{label}")),
            is_root: true,
            parts: parts.unwrap_or_else(|error| vec![Part::unreadable(&error)]),
        }
    }
}

/// Whether every `-`-separated word of `query` is a part of `label`.
pub fn label_matches(query: &str, label: &str) -> bool {
    let identity = Identity::from_name(label);
    // `6.1` is a part of `6.1.0`, and not of `6.12`.
    let is_part = |word: &str, whole: &str| {
        whole
            .strip_prefix(word)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '+']))
    };
    let query = query.trim();
    query.split('-').all(|word| {
        // As tags and people write a version: `v6.1`, `6.1.y`.
        let version = word.trim_start_matches(['v', 'V']);
        let word = if version.starts_with(|first: char| first.is_ascii_digit()) {
            version.trim_end_matches(".y").trim_end_matches(".x")
        } else {
            word
        };
        !word.is_empty()
            && (label
                .split('-')
                .any(|whole| is_part(word, whole.trim_start_matches('v')) || is_part(word, whole))
                || identity.flavour.as_deref() == Some(word)
                || Arch::parse(word).is_some_and(|arch| identity.arch == Some(arch)))
    })
}

#[cfg(test)]
mod tests {
    use super::label_matches;

    #[test]
    fn parts_of_a_label_select_it() {
        let label = "debian-6.12.107+deb13-cloud-amd64";
        for query in [
            label,
            "6.12",
            "6.12.107",
            "6.12-x86_64",
            "cloud",
            "debian-6.12-amd64",
        ] {
            assert!(label_matches(query, label), "{query}");
        }
        for query in [
            "6.1",
            "6.12.1",
            "6.12-arm64",
            "6.12-generic",
            "deb",
            "",
            "6.12-",
        ] {
            assert!(!label_matches(query, label), "{query}");
        }
    }
}
