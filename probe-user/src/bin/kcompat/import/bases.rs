//! Finds or makes the base files that the fixtures of `import --shared` are stored against.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context as _, Result, anyhow};
use kcompat_kernel::{
    ContentId, ImportFilter, Kernel,
    fixture::{BASE_SUFFIX, Base},
};
use rayon::prelude::*;

use crate::output;

/// How many digits of its hash a base's name has. No base is ever replaced, as no other has its name.
const ID_DIGITS: usize = 12;

/// The base of each family of kernels, by the family's name.
pub struct Bases<'a> {
    folder: &'a Path,
    keep: &'a ImportFilter,
    families: BTreeMap<String, Result<Found>>,
}

struct Found {
    base: Base,
    /// The name and the bytes of its file, if the folder does not have that yet.
    unwritten: Option<(String, Vec<u8>)>,
}

impl<'a> Bases<'a> {
    /// Opens the bases that `folder` has for `kernels`, and makes those that it lacks.
    pub fn prepare(folder: &'a Path, kernels: &[Kernel], keep: &'a ImportFilter) -> Self {
        let mut families = BTreeMap::<_, Vec<_>>::new();
        for kernel in kernels {
            families
                .entry(family(kernel, keep))
                .or_default()
                .push(kernel);
        }
        let prepare = |(family, kernels): (String, Vec<&Kernel>)| {
            let found = match find(folder, &family) {
                Some(base) => base.map(|base| Found {
                    base,
                    unwritten: None,
                }),
                None => create(&family, &kernels, keep),
            };
            (family, found)
        };
        let families = families.into_par_iter().map(prepare).collect();
        Self {
            folder,
            keep,
            families,
        }
    }

    pub fn of(&self, kernel: &Kernel) -> Result<&Base> {
        match &self.families[&family(kernel, self.keep)] {
            Ok(found) => Ok(&found.base),
            Err(error) => Err(anyhow!("{} was not imported: {error:#}", kernel.label())),
        }
    }

    /// Writes the base of `kernel`, if it is new.
    pub fn save(&mut self, kernel: &Kernel) -> Result<()> {
        if let Some(Ok(found)) = self.families.get_mut(&family(kernel, self.keep))
            && let Some((name, file)) = &found.unwritten
        {
            let path = self.folder.join(name);
            output::save(&path, file)?;
            found.unwritten = None;
            super::print_path(&path)?;
        }
        Ok(())
    }
}

/// Names the kernels that are builds of one series, such as `debian-6.1-amd64-generic`. Those
/// that are imported with other patterns have less in common, and are a family of their own.
fn family(kernel: &Kernel, keep: &ImportFilter) -> String {
    let identity = kernel.identity();
    let series = kernel.version().map(|version| version.series());
    let patterns = [&keep.modules, &keep.names].map(|globs| {
        (globs.as_ref())
            .map(|globs| Vec::from_iter(globs.iter().map(glob::Pattern::as_str)).join(","))
    });
    let filter = patterns.iter().any(Option::is_some).then(|| {
        let id = ContentId::of(
            patterns
                .map(Option::unwrap_or_default)
                .join("\n")
                .as_bytes(),
        );
        format!("{:.4}", id.to_string())
    });
    let parts = [
        identity.distro.clone().or(Some("linux".to_owned())),
        series.map(|(major, minor)| format!("{major}.{minor}")),
        identity.arch.map(|arch| arch.to_string()),
        identity.flavour.clone(),
        filter,
    ];
    super::file_stem(&Vec::from_iter(parts.into_iter().flatten()).join("-"))
}

fn file_name(family: &str, file: &[u8]) -> String {
    format!(
        "{family}.{:.ID_DIGITS$}{BASE_SUFFIX}",
        ContentId::of(file).to_string()
    )
}

fn find(folder: &Path, family: &str) -> Option<Result<Base>> {
    let is_of_family = |name: &String| {
        let id = name
            .strip_suffix(BASE_SUFFIX)
            .and_then(|stem| stem.rsplit_once('.'));
        id.is_some_and(|(start, id)| start == family && id.len() == ID_DIGITS)
    };
    let entries = fs::read_dir(folder).ok()?.flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let name = names
        .filter(|name| is_of_family(name) && folder.join(name).is_file())
        .min()?;
    let open = || {
        let file = fs::read(folder.join(&name))?;
        anyhow::ensure!(
            file_name(family, &file) == name,
            "it is damaged or is a Git LFS pointer; fetch or copy it again"
        );
        Base::open(&name, &file)
    };
    Some(open().with_context(|| folder.join(&name).display().to_string()))
}

/// Makes a base from the first of `kernels` that can be imported.
fn create(family: &str, kernels: &[&Kernel], keep: &ImportFilter) -> Result<Found> {
    let import = |kernel: &&Kernel| {
        kernel
            .visit(|kernel| kcompat_kernel::to_fixture(kernel, keep))
            .ok()
    };
    let fixture = kernels.iter().find_map(import);
    let file = fixture
        .context("no kernel of its series can be")?
        .encode_as_base()?;
    let name = file_name(family, &file);
    Ok(Found {
        base: Base::open(&name, &file)?,
        unwritten: Some((name, file)),
    })
}
