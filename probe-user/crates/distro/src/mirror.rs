//! Chooses the base URLs of a repository.

use std::{
    env,
    process::{Command, Stdio},
    sync::LazyLock,
};

use anyhow::{Context as _, Result};
use url::Url;

use crate::{
    download::Http,
    table::{Distro, Repo, TABLE},
};

pub const BTFHUB: &str = "btfhub";
const BTFHUB_URL: &str = "https://github.com/aquasecurity/btfhub-archive/raw/main/";

/// Lines of URL, suite and component. They are empty where there is no apt.
static APT_SOURCES: LazyLock<String> = LazyLock::new(|| {
    let output = Command::new("apt-get")
        .args(["indextargets", "--no-release-info", "--format"])
        .arg("$(REPO_URI) $(RELEASE) $(COMPONENT)")
        .stdin(Stdio::null())
        .output();
    output.map_or(String::new(), |output| {
        String::from_utf8_lossy(&output.stdout).into_owned()
    })
});

/// The URLs to try in turn.
pub struct Bases {
    urls: Vec<Url>,
    /// Whether the user chose them, in a variable or in apt's sources.
    pub is_named: bool,
}

impl Bases {
    /// Tells `http` of the mirrors that the user named, and returns the URLs without passwords.
    pub fn register(self, http: &Http) -> Vec<Url> {
        let register = |url| {
            if self.is_named {
                http.add_mirror(url)
            } else {
                url
            }
        };
        self.urls.into_iter().map(register).collect()
    }
}

/// Returns the variables that together replace every default host.
pub fn mirror_variables() -> Vec<String> {
    let names = TABLE.distro.iter().map(|distro| &*distro.name);
    names.chain([BTFHUB]).map(variable).collect()
}

pub fn variable(name: &str) -> String {
    format!("KCOMPAT_MIRROR_{}", name.to_uppercase().replace('-', "_"))
}

pub fn bases(distro: &Distro, repo: &Repo) -> Result<Bases> {
    let named = |urls| {
        Ok(Bases {
            urls,
            is_named: true,
        })
    };
    let archive = (repo.archive.as_ref()).map(|archive| format!("{}-{archive}", distro.name));
    if let Some(mirror) = archive.as_deref().map(from_env).transpose()?.flatten() {
        return named(vec![mirror]);
    }
    if let Some(mirror) = of_distro(distro)? {
        let beside = archive.map(|archive| mirror.join(&format!("../{archive}/")));
        return named([mirror].into_iter().chain(beside.transpose()?).collect());
    }
    if repo.from_apt
        && let Some(url) = apt_archive(&APT_SOURCES, distro, repo.archive.as_deref())
    {
        return named(vec![url]);
    }
    let urls = repo.bases.iter().map(|base| Url::parse(base));
    Ok(Bases {
        urls: urls.collect::<Result<_, _>>()?,
        is_named: false,
    })
}

/// Returns `None` if only the distribution has a mirror, since no other host may then be asked.
pub fn btfhub(distro: &Distro) -> Result<Option<Bases>> {
    let (url, is_named) = match from_env(BTFHUB)? {
        Some(mirror) => (mirror, true),
        None if of_distro(distro)?.is_some() => return Ok(None),
        None => (Url::parse(BTFHUB_URL)?, false),
    };
    Ok(Some(Bases {
        urls: vec![url],
        is_named,
    }))
}

fn of_distro(distro: &Distro) -> Result<Option<Url>> {
    let mut mirrors = distro.names().map(from_env);
    mirrors.find_map(Result::transpose).transpose()
}

fn from_env(name: &str) -> Result<Option<Url>> {
    let variable = variable(name);
    let Some(value) = env::var_os(&variable).filter(|value| !value.is_empty()) else {
        return Ok(None);
    };
    // The value is not shown, as it may hold a password.
    let url = value.to_str().and_then(folder_url);
    url.map(Some)
        .with_context(|| format!("{variable} is not a URL that begins with https:// or http://"))
}

/// Parses the URL of a folder, with or without its last slash.
pub fn folder_url(text: &str) -> Option<Url> {
    let url = Url::parse(&format!("{}/", text.trim().trim_end_matches('/'))).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// Picks the distribution's own archive from apt's `sources`. Vendors reuse its suites' names, but
/// have no `-updates`. Without that suite, the shortest path that ends in the distribution's name
/// is taken, unless the suite is `stable`, which is what vendors call any repository.
fn apt_archive(sources: &str, distro: &Distro, archive: Option<&str>) -> Option<Url> {
    let is_release = |suite: &str| {
        ["oldstable", "stable", "testing"].contains(&suite) || distro.release(suite).is_some()
    };
    let rank = |line: &str| {
        let [url, suite, "main"] = line.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let url = folder_url(url)?;
        let (release, pocket) = suite.split_once('-').unwrap_or((suite, ""));
        let rank = match archive {
            _ if !is_release(release) => return None,
            Some(archive) if pocket == archive => 0,
            None if pocket == "updates" => 0,
            None if pocket.is_empty()
                && release != "stable"
                && url.path().ends_with(&format!("/{}/", distro.name)) =>
            {
                url.path().len()
            }
            _ => return None,
        };
        Some((rank, url))
    };
    let best = sources
        .lines()
        .filter_map(rank)
        .min_by_key(|&(rank, _)| rank);
    best.map(|(_, url)| url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_archive_in_apts_sources_is_not_a_vendors() {
        let debian = TABLE.distro.iter().find(|distro| distro.name == "debian");
        let pick = |sources: &str, archive| {
            apt_archive(sources, debian.unwrap(), archive).map(|url| url.to_string())
        };
        let vendors = "https://a.test/chrome/ stable main\n\
                       https://a.test/debian/ stable main\n\
                       https://b.test/ubuntu/ noble-updates main\n\
                       https://c.test/debian/ bookworm stable\n\
                       mirror+file:/etc/apt/debian/ bookworm-updates main\n";
        assert_eq!(pick(vendors, None), None);
        let bare = "https://a.test/vpn/debian/ sid main\nhttps://d.test/debian/ sid main\n";
        assert_eq!(pick(bare, None).unwrap(), "https://d.test/debian/");
        let sources = format!(
            "{vendors}https://d.test/debian/ bookworm main\n\
             http://e.test/security/ bookworm-security main\n\
             http://f.test/proxy/ bookworm-updates main\n"
        );
        assert_eq!(pick(&sources, None).unwrap(), "http://f.test/proxy/");
        assert_eq!(
            pick(&sources, Some("security")).unwrap(),
            "http://e.test/security/"
        );
    }
}
