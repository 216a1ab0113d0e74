//! The compiled test programs and examples, which are committed so that tests need no eBPF compiler.
//!
//! Their bytes depend on the point release of clang and bindgen, so a rebuild cannot show that they
//! are stale. Each folder has a `.sha256` file beside it, with the hashes of its sources and objects.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{examples, samples};
use crate::programs::{self, OBJECTS, REBUILD_HINT};
use crate::{cache, files, workspace};

/// The programs that tests also need in big-endian form.
const BIG_ENDIAN: [&str; 2] = ["branches.bpf.c", "relocations.bpf.c"];

/// A folder of objects, with their sources.
struct ObjectSet {
    folder: PathBuf,
    sources: Vec<PathBuf>,
    compile: fn(&[PathBuf], &Path) -> Result<()>,
}

impl ObjectSet {
    fn all() -> Result<[Self; 7]> {
        let root = workspace::root().join(OBJECTS);
        let mut big_endian = programs::c_sources()?;
        big_endian.retain(|file| {
            files::has_extension(file, "h") || BIG_ENDIAN.iter().any(|name| file.ends_with(name))
        });
        Ok([
            Self {
                folder: root.join("bpfel"),
                sources: programs::c_sources()?,
                compile: |sources, folder| programs::compile("bpfel", sources, folder),
            },
            Self {
                folder: root.join("bpfeb"),
                sources: big_endian,
                compile: |sources, folder| programs::compile("bpfeb", sources, folder),
            },
            Self {
                folder: root.join("booted"),
                sources: ["common.h", "booted/verifier.bpf.c"]
                    .map(programs::source)
                    .into(),
                compile: |sources, folder| programs::compile("bpfel", sources, folder),
            },
            Self {
                folder: root.join("loaders"),
                sources: [
                    vec![programs::source("common.h")],
                    files::list(&programs::source("loaders"))?,
                ]
                .concat(),
                compile: |sources, folder| programs::compile("bpfel", sources, folder),
            },
            Self {
                folder: root.join("aya"),
                sources: files::list(&programs::source("aya"))?,
                compile: |_, folder| samples::compile(folder),
            },
            Self::of_examples("c", examples::compile_c)?,
            Self::of_examples("rust", |_, folder| examples::compile_rust(folder))?,
        ])
    }

    fn of_examples(language: &str, compile: fn(&[PathBuf], &Path) -> Result<()>) -> Result<Self> {
        let root = workspace::root().join("examples").join(language);
        let mut sources = files::list(&root)?;
        sources.retain(|file| file.file_stem().is_some_and(|stem| stem != "objects"));
        Ok(Self {
            folder: root.join("objects"),
            sources,
            compile,
        })
    }

    fn name(&self) -> Result<String> {
        Ok((self.folder.strip_prefix(workspace::root())?.display()).to_string())
    }

    fn manifest(&self) -> PathBuf {
        self.folder.with_extension("sha256")
    }

    fn hashes(&self) -> Result<String> {
        let line = |file: &PathBuf| {
            Ok(format!(
                "{}  {}\n",
                files::sha256(file)?,
                files::name(file)?
            ))
        };
        let objects = files::list(&self.folder)?;
        self.sources.iter().chain(&objects).map(line).collect()
    }

    fn is_fresh(&self) -> Result<bool> {
        let recorded = fs::read_to_string(self.manifest()).ok();
        Ok(self.folder.is_dir() && recorded == Some(self.hashes()?))
    }

    fn rebuild(&self) -> Result<()> {
        // A failed build leaves the committed objects as they are.
        let scratch = cache::scratch()?;
        (self.compile)(&self.sources, scratch.path())?;
        files::remove_dir(&self.folder)?;
        files::create_dir(&self.folder)?;
        for object in files::list(scratch.path())? {
            files::copy(&object, &self.folder.join(files::name(&object)?))?;
        }
        files::write(&self.manifest(), self.hashes()?)
    }
}

/// Rebuilds each folder that is stale or missing.
pub(super) fn build() -> Result<()> {
    for set in ObjectSet::all()? {
        if !set.is_fresh()? {
            eprintln!("xtask: building {}", set.name()?);
            set.rebuild()?;
        }
    }
    Ok(())
}

/// Fails if a source or an object has changed since the last build. It needs no compiler.
pub fn check() -> Result<()> {
    for set in ObjectSet::all()? {
        ensure!(set.is_fresh()?, "{} is stale; {REBUILD_HINT}", set.name()?);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_source_or_object_makes_the_set_stale() {
        let root = tempfile::tempdir().unwrap();
        let (source, folder) = (root.path().join("a.bpf.c"), root.path().join("bpfel"));
        let set = ObjectSet {
            folder: folder.clone(),
            sources: vec![source.clone()],
            compile: |sources, folder| files::copy(&sources[0], &folder.join("a.o")),
        };
        fs::write(&source, "one").unwrap();
        for changed in [source, folder.join("a.o"), folder.join("extra.o")] {
            assert!(!set.is_fresh().unwrap());
            set.rebuild().unwrap();
            assert!(set.is_fresh().unwrap());
            fs::write(&changed, files::name(&changed).unwrap()).unwrap();
        }
        assert!(!set.is_fresh().unwrap());
    }
}
