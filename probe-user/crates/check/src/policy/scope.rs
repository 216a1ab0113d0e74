//! Which objects, programs and kernels a config entry applies to.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use glob::Pattern;
use kcompat_kernel::{Kernel, VersionRange, label_matches};
use kcompat_report::CheckResult;

/// A config entry, and the filters that say what it applies to. An empty list stands for all.
#[derive(Debug)]
pub struct Rule<T> {
    /// Where the entry was written, for messages.
    pub place: String,
    pub objects: Vec<ObjectFilter>,
    pub programs: Vec<Pattern>,
    pub kernels: Vec<KernelFilter>,
    pub value: T,
}

/// A glob that matches the end of an object's path, or the whole path from the config's folder.
#[derive(Debug)]
pub struct ObjectFilter {
    tail: Pattern,
    absolute: Pattern,
}

/// A glob or a part of a label, or a range of versions.
#[derive(Debug)]
pub struct KernelFilter {
    pub(super) text: String,
    test: KernelTest,
}

#[derive(Debug)]
enum KernelTest {
    Label(Pattern),
    Range(VersionRange),
}

impl ObjectFilter {
    pub fn parse(text: &str, folder: &Path) -> Result<Self> {
        let folder = Pattern::escape(&normalised(&folder.join(".")).to_string_lossy());
        Ok(Self {
            tail: Pattern::new(text)?,
            absolute: Pattern::new(&normalised(&Path::new(&folder).join(text)).to_string_lossy())?,
        })
    }

    pub(super) fn text(&self) -> &str {
        self.tail.as_str()
    }

    pub(super) fn matches(&self, path: &str) -> bool {
        let tails = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
        tails.chain([path]).any(|tail| self.tail.matches(tail))
            || (self.text().contains('/')
                && self.absolute.matches_path(&normalised(Path::new(path))))
    }
}

/// Returns the absolute form of `path`, without `.` and `..`.
fn normalised(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in std::path::absolute(path).unwrap_or_default().components() {
        match component {
            Component::ParentDir => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    normal
}

impl KernelFilter {
    pub fn parse(text: &str) -> Result<Self> {
        Ok(Self {
            text: text.to_owned(),
            test: if VersionRange::is_range(text) {
                KernelTest::Range(VersionRange::parse(text)?)
            } else {
                KernelTest::Label(Pattern::new(text)?)
            },
        })
    }

    /// Returns `None` for a range if too little is known of the kernel's release.
    pub(super) fn matches(&self, kernel: &Kernel) -> Option<bool> {
        let label = kernel.label();
        match &self.test {
            KernelTest::Label(glob) => {
                Some(glob.matches(label) || label_matches(&self.text, label))
            }
            KernelTest::Range(range) => {
                let from_config = || {
                    let version = kernel.version()?;
                    let (major, minor) = version.series();
                    Some(format!("{major}.{minor}.{}", version.patch()))
                };
                let release = kernel.identity().release.clone().or_else(from_config);
                range.contains(label, release.as_deref())
            }
        }
    }
}

impl<T> Rule<T> {
    /// Returns an entry that applies to everything.
    pub fn everywhere(place: String, value: T) -> Self {
        Self {
            place,
            objects: Vec::new(),
            programs: Vec::new(),
            kernels: Vec::new(),
            value,
        }
    }

    pub(super) fn covers_object(&self, path: &str) -> bool {
        self.objects.is_empty() || self.objects.iter().any(|filter| filter.matches(path))
    }

    pub(super) fn covers(&self, object: &str, program: &str) -> bool {
        (self.programs.is_empty() || self.programs.iter().any(|glob| glob.matches(program)))
            && self.covers_object(object)
    }

    pub(super) fn covers_kernel(&self, kernel: &Kernel) -> bool {
        let matches = |filter: &KernelFilter| filter.matches(kernel) == Some(true);
        self.kernels.is_empty() || self.kernels.iter().any(matches)
    }

    pub(super) fn applies(&self, result: &CheckResult, kernel: &Kernel) -> bool {
        self.covers(&result.subject, &result.program) && self.covers_kernel(kernel)
    }
}
