//! What identifies a finding across rebuilds, moved lines and a kernel's patch releases.

use std::{
    fmt,
    path::{self, Path},
};

use kcompat_kernel::Kernel;

use crate::{code::Code, finding::Finding};

/// One finding of one program on one series of kernels.
#[derive(Clone, Eq, Ord, PartialEq, PartialOrd)]
pub struct Key {
    pub kind: Kind,
    pub program: String,
    pub kernel: String,
}

/// A finding of some programs of one object.
#[derive(Clone, Eq, Ord, PartialEq, PartialOrd)]
pub struct Kind {
    pub object: String,
    pub code: String,
    pub subject: Option<String>,
}

impl Kind {
    pub fn new(object: &str, finding: &Finding) -> Self {
        // These quote the verifier or the loader, whose registers and offsets change with a rebuild.
        let is_quotation = matches!(
            finding.code,
            Code::VerifierRefused | Code::LoadRefused | Code::ObjectRefused
        );
        let subject = finding.subject.as_deref();
        Self {
            object: object.to_owned(),
            code: finding.code.name().to_owned(),
            subject: subject.map(|text| match is_quotation {
                true => without_numbers(text),
                false => text.to_owned(),
            }),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.code)?;
        if let Some(subject) = &self.subject {
            write!(f, " {subject}")?;
        }
        write!(f, " of {}", self.object)
    }
}

/// Replaces each number, and each register's, with `N`. Digits in a name stay.
fn without_numbers(text: &str) -> String {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let piece = |piece: &str| {
        let (word, separator) = piece.split_at(piece.trim_end_matches(|c| !is_in_word(c)).len());
        let number = word.strip_prefix(['R', 'r', 'w']).unwrap_or(word);
        match number.starts_with(|first: char| first.is_ascii_digit()) {
            true => format!("{}N{separator}", &word[..word.len() - number.len()]),
            false => piece.to_owned(),
        }
    };
    text.split_inclusive(|c| !is_in_word(c))
        .map(piece)
        .collect()
}

/// Returns an object's stable `name`, from `folder` on if it lies in that.
pub fn object(name: &str, folder: &Path) -> String {
    let relative = || {
        let (whole, folder) = (normal(Path::new(name))?, normal(folder)?);
        // In `/`, a path within an archive would lose its leading slash.
        let rest = whole
            .strip_prefix(&folder)
            .ok()
            .filter(|_| folder.parent().is_some())?;
        Some(rest.to_string_lossy().into_owned())
    };
    relative().unwrap_or_else(|| name.to_owned())
}

fn normal(path: &Path) -> Option<path::PathBuf> {
    let mut normal = path::PathBuf::new();
    for component in path::absolute(Path::new(".").join(path)).ok()?.components() {
        match component {
            path::Component::ParentDir => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    Some(normal)
}

/// Returns a name that a kernel shares with its patch releases, such as `debian-6.1-rt-amd64`.
pub fn kernel(kernel: &Kernel) -> String {
    let (identity, Some(version)) = (kernel.identity(), kernel.version()) else {
        return kernel.label().to_owned();
    };
    let (major, minor) = version.series();
    let flavour = identity.flavour.as_deref().filter(|&it| it != "generic");
    // Each minor release of RHEL, such as `el9_4`, backports a newer eBPF to the same series.
    let mut words = identity
        .release
        .iter()
        .flat_map(|release| release.split('.'));
    let minor_release =
        flavour.and_then(|it| words.find(|word| word.starts_with(&format!("{it}_"))));
    let words = [
        identity.distro.as_deref(),
        Some(&format!("{major}.{minor}")),
        minor_release.or(flavour),
        identity.arch.map(|arch| arch.name()),
    ];
    Vec::from_iter(words.into_iter().flatten()).join("-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn registers_and_offsets_do_not_identify_a_refusal() {
        assert_eq!(
            without_numbers("R10 invalid access to sha256, off=-0x18 size=4"),
            "RN invalid access to sha256, off=-N size=N"
        );
    }

    #[test]
    fn an_object_goes_by_its_path_from_the_baseline() {
        let absolute = path::absolute("out/a.o").unwrap();
        for name in ["out/a.o", "./out/../out/a.o", absolute.to_str().unwrap()] {
            assert_eq!(object(name, Path::new("")), "out/a.o");
            assert_eq!(object(name, Path::new("out")), "a.o");
        }
        assert_eq!(
            object("/usr/bin/agent/a.o", Path::new("/")),
            "/usr/bin/agent/a.o"
        );
    }
}
