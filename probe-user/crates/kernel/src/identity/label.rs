//! Matches a kernel's label against a few of its words, such as `6.12-arm64`.

use super::{distro::Identity, version::starts_with_digit};
use crate::arch::Arch;

/// Whether every `-`-separated word of `query` is a word of `label`, the start of a version in it,
/// its flavour, or a name of its architecture.
pub fn label_matches(query: &str, label: &str) -> bool {
    let identity = Identity::from_name(label);
    query.trim().split('-').map(plain_version).all(|word| {
        let is_in_label = label.split('-').any(|whole| {
            is_version_prefix(word, whole) || is_version_prefix(word, whole.trim_start_matches('v'))
        });
        !word.is_empty()
            && (is_in_label
                || identity.flavour.as_deref() == Some(word)
                || Arch::parse(word).is_some_and(|arch| identity.arch == Some(arch)))
    })
}

/// Turns `v6.1`, `6.1.y` and `6.1.x` into `6.1`, and leaves other words alone.
fn plain_version(word: &str) -> &str {
    let version = word.trim_start_matches(['v', 'V']);
    if starts_with_digit(version) {
        version.trim_end_matches(".y").trim_end_matches(".x")
    } else {
        word
    }
}

/// `6.1` is a prefix of `6.1` and of `6.1.0`, but not of `6.12`.
fn is_version_prefix(prefix: &str, whole: &str) -> bool {
    whole
        .strip_prefix(prefix)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '+']))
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
