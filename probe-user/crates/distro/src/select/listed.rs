//! All the packages that one flavour's repositories list.

use anyhow::{Result, bail};
use url::Url;

use crate::{
    download::Http,
    index::{Address, Indexes, Listing, Package, locate},
    mirror,
    table::{Flavour, Format, Platform},
};

#[derive(Default)]
pub struct Listed {
    /// Their locations are whole URLs.
    pub packages: Vec<Package>,
    /// The URL of each repository that has the architecture.
    pub present: Vec<String>,
    /// The URL of each repository that the server lacks.
    pub missing: Vec<String>,
}

impl Listed {
    /// Fails if the server has none of the repositories.
    pub fn read(
        platform: &Platform,
        flavour: &Flavour,
        indexes: &Indexes,
        http: &Http,
    ) -> Result<Self> {
        let (mut listed, mut has_any, mut is_mirror) = (Self::default(), false, true);
        let format = platform.distro.format;
        let components = &["main", "universe"][..=usize::from(flavour.universe)];
        for repo in platform.repos(flavour) {
            let bases = mirror::bases(platform.distro, repo)?;
            is_mirror &= bases.is_named;
            let bases = bases.register(http);
            for path in repo.paths.iter().map(|path| platform.expand(path, flavour)) {
                let folder = if format == Format::Apt { "dists/" } else { "" };
                let url = format!("{}{folder}{path}", bases[0]);
                for component in components {
                    let listing = indexes.get(&Address {
                        format,
                        bases: &bases,
                        default_bases: &repo.bases,
                        path: &path,
                        component,
                        arch: platform.arch_name(),
                    })?;
                    match &*listing {
                        Listing::Missing => {
                            listed.missing.push(url);
                            break;
                        }
                        Listing::NotBuilt => {}
                        Listing::Packages {
                            folder, packages, ..
                        } => listed.add(&url, folder, packages)?,
                    }
                    has_any = true;
                }
            }
        }
        if !has_any {
            bail!(NoRepository {
                urls: listed.missing.join(" and "),
                is_mirror,
                is_default_flavour: platform.flavours()[0].name == flavour.name,
            });
        }
        listed.present.dedup();
        Ok(listed)
    }

    fn add(&mut self, repository: &str, folder: &str, packages: &[Package]) -> Result<()> {
        let folder = Url::parse(folder)?;
        for package in packages {
            self.packages.push(Package {
                location: locate(&folder, &package.location)?.into(),
                ..package.clone()
            });
        }
        self.present.push(repository.to_owned());
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the server answered 404 Not Found for the index in {urls}; check the release, and the mirror if you named one"
)]
pub struct NoRepository {
    urls: String,
    /// Whether the server is one that the user named.
    pub is_mirror: bool,
    pub is_default_flavour: bool,
}
