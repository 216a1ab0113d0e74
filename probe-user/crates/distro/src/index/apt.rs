//! apt's `InRelease` and `Packages`, as Debian's wiki describes them under "Repository Format".

use std::io::{BufRead as _, Read};

use anyhow::{Context as _, Result, bail, ensure};
use kcompat_kernel::archive::control_field as field;
use url::Url;

use super::{
    Address, Listing, MAX_INDEX_BYTES, MAX_POINTER_BYTES, Package, parse_size, stream::Stream,
};
use crate::download::{Checksum, Size, Store};

/// The forms of `Packages`, the smallest first.
const SUFFIXES: [&str; 5] = [".xz", ".zst", ".bz2", ".gz", ""];
const PREFIX: &str = "linux-";

/// A file that a `Release` lists.
struct Listed {
    path: String,
    size: u64,
    checksum: Checksum,
}

pub fn read(store: &Store, base: &Url, address: &Address<'_>, old: &Listing) -> Result<Listing> {
    let suite = base.join(&format!("dists/{}/", address.path))?;
    let get = |name| store.http.get(&suite.join(name)?, MAX_POINTER_BYTES);
    let mut releases = ["InRelease", "Release"].into_iter().map(get);
    let Some(release) = releases.find_map(Result::transpose).transpose()? else {
        return Ok(Listing::Missing);
    };
    let release = String::from_utf8_lossy(&release);
    let folder = format!("{}/binary-{}/", address.component, address.arch);
    let forms = listed_forms(&release, &format!("{folder}Packages"))
        .with_context(|| format!("the Release file in {suite}"))?;
    let Some(first) = forms.first() else {
        return Ok(Listing::NotBuilt);
    };
    let packages = match old.packages_of(&first.checksum) {
        Some(packages) => packages,
        None => {
            let has_by_hash = release.lines().any(|line| line == "Acquire-By-Hash: yes");
            download(store, &suite, &forms, has_by_hash.then_some(&folder))?
        }
    };
    Ok(Listing::Packages {
        folder: base.to_string(),
        checksum: Some(first.checksum.clone()),
        packages,
    })
}

fn listed_forms(release: &str, path: &str) -> Result<Vec<Listed>> {
    let mut lines = release.lines();
    ensure!(
        lines.any(|line| line.trim_end() == "SHA256:"),
        "it has no SHA256 list, so it is damaged or is some other file"
    );
    let entries = lines.take_while(|line| line.starts_with(' '));
    let entries: Vec<Vec<_>> = entries
        .map(|line| line.split_whitespace().collect())
        .collect();
    let mut forms = Vec::new();
    for path in SUFFIXES.map(|suffix| format!("{path}{suffix}")) {
        if let Some(entry) = entries.iter().find(|entry| entry.get(2) == Some(&&*path)) {
            forms.push(Listed {
                size: parse_size(entry[1]).with_context(|| path.clone())?,
                checksum: Checksum::new("sha256", entry[0]).with_context(|| path.clone())?,
                path,
            });
        }
    }
    Ok(forms)
}

/// Reads the first of `forms` that the server has. A copy in `by_hash` is preferred, as it stays
/// the same while the mirror is updated.
fn download(
    store: &Store,
    suite: &Url,
    forms: &[Listed],
    by_hash: Option<&String>,
) -> Result<Vec<Package>> {
    for form in forms {
        ensure!(
            form.size <= MAX_INDEX_BYTES,
            "{suite}{} is larger than {} MiB, the limit for an index",
            form.path,
            MAX_INDEX_BYTES >> 20
        );
        let copy =
            by_hash.map(|folder| format!("{folder}by-hash/SHA256/{}", form.checksum.digest()));
        for path in copy.iter().chain([&form.path]) {
            let url = suite.join(path)?;
            if let Some(file) = store.download(&url, Size::Exactly(form.size), &form.checksum)? {
                return parse(file).with_context(|| url.to_string());
            }
        }
    }
    bail!(
        "cannot download {suite}{}: the server answered 404 Not Found, though its Release lists the file",
        forms[0].path
    )
}

fn parse(input: impl Read) -> Result<Vec<Package>> {
    let (mut input, mut packages, mut stanza) = (Stream::new(input)?, Vec::new(), Vec::new());
    loop {
        let start = stanza.len();
        let is_end = input.read_until(b'\n', &mut stanza)? == 0;
        if !stanza[start..].trim_ascii().is_empty() {
            continue;
        }
        // Blank lines count towards the next entry, so that they cannot go on for ever.
        if start > 0 {
            let text = String::from_utf8_lossy(&stanza);
            let name = field(&text, "Package");
            ensure!(!name.is_empty(), "it is not a list of packages");
            if name.starts_with(PREFIX) {
                let package = package(&text).with_context(|| name.to_owned())?;
                package.add_to(&mut packages)?;
            }
            input.next_item();
        }
        if is_end {
            return Ok(packages);
        }
        stanza.clear();
    }
}

fn package(stanza: &str) -> Result<Package> {
    // Of alternatives, the first is the usual one.
    let clauses = field(stanza, "Depends").split(',');
    let depends =
        clauses.filter_map(|clause| clause.trim().split([' ', '(', '|', ':', '\n']).next());
    Ok(Package {
        name: field(stanza, "Package").to_owned(),
        version: field(stanza, "Version").to_owned(),
        location: field(stanza, "Filename").to_owned(),
        size: parse_size(field(stanza, "Size"))?,
        checksum: Checksum::new("sha256", field(stanza, "SHA256"))?,
        depends: depends
            .filter(|name| name.starts_with(PREFIX))
            .map(str::to_owned)
            .collect(),
    })
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    #[test]
    fn folded_fields_crlf_and_a_missing_last_newline_are_read() {
        let text = format!(
            "Package: bash\n\n\nVersion: 1:2-3\nPackage: linux-image-a\nFilename: p/a.deb\n\
             Depends: kmod, linux-b (= 1) | linux-c,\n linux-d:any\nInstalled-Size: 9\nSize: 5\nSHA256: {}",
            "0".repeat(64)
        );
        for text in [text.clone(), text.replace('\n', "\r\n")] {
            let [package] = &parse(text.as_bytes()).unwrap()[..] else {
                panic!("not one package");
            };
            assert_eq!(package.depends, ["linux-b", "linux-d"]);
            assert_eq!((&*package.version, package.size), ("1:2-3", 5));
        }
    }

    #[test]
    fn endless_input_meets_a_limit() {
        for byte in [b'a', b'\n'] {
            let error = parse(io::repeat(byte)).unwrap_err().to_string();
            assert!(error.contains("more than 8 MiB"), "{error}");
        }
    }
}
