//! Finds or makes the base files that the fixtures of `import --shared` are stored against.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context as _, Result, anyhow};
use kcompat_kernel::{
    ContentId, ImportFilter, Kernel,
    fixture::{BASE_SUFFIX, Base},
};
use kcompat_report::escape_controls;
use rayon::prelude::*;

use crate::output;

/// How many digits of its hash a base's name has. No base is ever replaced, as no other has its name.
const ID_DIGITS: usize = 12;

/// The base of each family of kernels, by the family's name.
pub struct Bases(BTreeMap<String, Result<Base>>);

impl Bases {
    /// Opens the bases that `folder` has for `kernels`, and writes those that it lacks.
    pub fn prepare(folder: &Path, kernels: &[Kernel], keep: &ImportFilter) -> Self {
        let mut families = BTreeMap::<_, Vec<_>>::new();
        for kernel in kernels {
            families.entry(family(kernel)).or_default().push(kernel);
        }
        let prepare = |(family, kernels): (String, Vec<&Kernel>)| {
            let base =
                find(folder, &family).unwrap_or_else(|| create(folder, &family, &kernels, keep));
            (family, base)
        };
        Self(families.into_par_iter().map(prepare).collect())
    }

    pub fn of(&self, kernel: &Kernel) -> Result<&Base> {
        let base = self.0[&family(kernel)].as_ref();
        base.map_err(|error| anyhow!("{} was not imported: {error:#}", kernel.label()))
    }
}

/// Names the kernels that are builds of one series, such as `debian-6.1-amd64-generic`.
fn family(kernel: &Kernel) -> String {
    let identity = kernel.identity();
    let series = kernel.version().map(|version| version.series());
    let parts = [
        identity.distro.clone().or(Some("linux".to_owned())),
        series.map(|(major, minor)| format!("{major}.{minor}")),
        identity.arch.map(|arch| arch.to_string()),
        identity.flavour.clone(),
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

/// Writes a base from the first of `kernels` that can be imported.
fn create(folder: &Path, family: &str, kernels: &[&Kernel], keep: &ImportFilter) -> Result<Base> {
    let import = |kernel: &&Kernel| {
        kernel
            .visit(|kernel| kcompat_kernel::to_fixture(kernel, keep))
            .ok()
    };
    let fixture = kernels.iter().find_map(import);
    let file = fixture
        .context("no kernel of its series can be")?
        .encode_as_base()?;
    kcompat_btf::blob::check_mapped_files()?;
    let name = file_name(family, &file);
    let path = folder.join(&name);
    output::save(&path, &file)?;
    output::print(&format!("{}\n", escape_controls(&path.to_string_lossy())))?;
    Base::open(&name, &file)
}
