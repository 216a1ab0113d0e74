//! The `repomd.xml` and the primary XML of an RPM repository, as createrepo_c writes them.

use std::{collections::HashMap, io::Read};

use anyhow::{Context as _, Result, bail, ensure};
use quick_xml::{
    Reader,
    escape::unescape,
    events::{BytesStart, Event},
};
use url::Url;

use super::{
    Address, Listing, MAX_INDEX_BYTES, MAX_POINTER_BYTES, Package, locate, parse_size,
    stream::Stream,
};
use crate::{
    download::{Checksum, Size, Store},
    mirror::folder_url,
};

const MIRROR_LIST: &str = "mirror.list";

pub fn read(store: &Store, base: &Url, address: &Address<'_>, old: &Listing) -> Result<Listing> {
    let mut folder = base.join(address.path)?;
    if address.path.ends_with(MIRROR_LIST) {
        let Some(list) = store.http.get(&folder, MAX_POINTER_BYTES)? else {
            return Ok(Listing::Missing);
        };
        folder = first_mirror(&String::from_utf8_lossy(&list), base, address)
            .with_context(|| folder.to_string())?;
    }
    let repomd_url = folder.join("repodata/repomd.xml")?;
    let Some(repomd) = store.http.get(&repomd_url, MAX_POINTER_BYTES)? else {
        return Ok(Listing::Missing);
    };
    let (location, size, checksum) = primary(&repomd).with_context(|| repomd_url.to_string())?;
    let packages = match old.packages_of(&checksum) {
        Some(packages) => packages,
        None => {
            let url = locate(&folder, &location)?;
            let Some(file) = store.download(&url, size, &checksum)? else {
                bail!(
                    "cannot download {url}: the server answered 404 Not Found, though repomd.xml lists the file"
                );
            };
            parse(file, address.arch).with_context(|| url.to_string())?
        }
    };
    Ok(Listing::Packages {
        folder: folder.to_string(),
        checksum: Some(checksum),
        packages,
    })
}

/// Returns the repository that Amazon's `mirror.list` names. A copy on a mirror may still name the
/// original, and then stands for the same path on that mirror.
fn first_mirror(list: &str, base: &Url, address: &Address<'_>) -> Result<Url> {
    let mut lines = list.lines().map(str::trim);
    let line = lines.find(|line| !line.is_empty() && !line.starts_with('#'));
    let url = folder_url(&line.unwrap_or_default().replace("$basearch", address.arch));
    let url = url.context("it names no repository")?;
    let mut originals = address.default_bases.iter();
    let relative = originals.find_map(|original| url.as_str().strip_prefix(original));
    locate(base, relative.unwrap_or(url.as_str()))
}

fn primary(repomd: &[u8]) -> Result<(String, Size, Checksum)> {
    let mut found = None;
    read_records(repomd, ["repomd", "data"], |record| {
        if record.get("data.type") == "primary" {
            let size = match parse_size(record.get("size")) {
                Ok(size) if size <= MAX_INDEX_BYTES => Size::Exactly(size),
                _ => Size::AtMost(MAX_INDEX_BYTES),
            };
            found = Some((
                record.get("location.href").to_owned(),
                size,
                record.checksum()?,
            ));
        }
        Ok(())
    })?;
    found.context("it lists no primary XML")
}

fn parse(input: impl Read, arch: &str) -> Result<Vec<Package>> {
    let mut packages = Vec::new();
    read_records(input, ["metadata", "package"], |record| {
        let name = record.get("name");
        if !is_kernel_package(name) || record.get("arch") != arch {
            return Ok(());
        }
        let [epoch, version, build] =
            ["version.epoch", "version.ver", "version.rel"].map(|key| record.get(key));
        let package = Package {
            name: name.to_owned(),
            version: match epoch {
                "" | "0" => format!("{version}-{build}"),
                _ => format!("{epoch}:{version}-{build}"),
            },
            location: record.get("location.href").to_owned(),
            size: parse_size(record.get("size.package")).with_context(|| name.to_owned())?,
            checksum: record.checksum().with_context(|| name.to_owned())?,
            depends: record.requires.clone(),
        };
        package.add_to(&mut packages)
    })?;
    Ok(packages)
}

/// SUSE has some of the kernel's own modules in packages such as `dlm-kmp-default`.
fn is_kernel_package(name: &str) -> bool {
    name.starts_with("kernel") || name.contains("-kmp-")
}

/// A child of the root element.
#[derive(Default)]
struct Record {
    /// The texts of its children by `TAG`, and their attributes and its own by `TAG.ATTRIBUTE`.
    values: HashMap<String, String>,
    /// Each `NAME` of which it requires `NAME-uname-r`, as a kernel's packages do of each other.
    requires: Vec<String>,
}

impl Record {
    fn get(&self, key: &str) -> &str {
        self.values.get(key).map_or("", |value| value.trim())
    }

    fn checksum(&self) -> Result<Checksum> {
        Checksum::new(self.get("checksum.type"), self.get("checksum"))
    }

    fn add_attributes(&mut self, element: &BytesStart<'_>) -> Result<()> {
        for attribute in element.attributes() {
            let attribute = attribute?;
            let key = [element.name().as_ref(), attribute.key.as_ref()].join(&b'.');
            let value = unescape(&String::from_utf8_lossy(&attribute.value))?.into_owned();
            self.values
                .insert(String::from_utf8_lossy(&key).into_owned(), value);
        }
        Ok(())
    }

    fn add_requirement(&mut self, entry: &BytesStart<'_>) -> Result<()> {
        if let Some(name) = entry.try_get_attribute("name")?
            && let Some(package) = name.value.strip_suffix(b"-uname-r")
        {
            self.requires
                .push(String::from_utf8_lossy(package).into_owned());
        }
        Ok(())
    }
}

/// Visits each element `child` of the root element `root`.
fn read_records(
    input: impl Read,
    [root, child]: [&str; 2],
    mut visit: impl FnMut(&Record) -> Result<()>,
) -> Result<()> {
    let mut reader = Reader::from_reader(Stream::new(input)?);
    reader.config_mut().expand_empty_elements = true;
    let (mut buffer, mut record, mut tag) = (Vec::new(), Record::default(), String::new());
    let (mut depth, mut is_in_requires) = (0, false);
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer)? {
            Event::Start(element) => {
                depth += 1;
                let name = element.name();
                match (depth, name.as_ref()) {
                    (1, name) => ensure!(
                        name == root.as_bytes(),
                        "it is not an index of RPM packages"
                    ),
                    (2 | 3, name) => {
                        tag = String::from_utf8_lossy(name).into_owned();
                        record.add_attributes(&element)?;
                    }
                    (4, name) => is_in_requires = name == b"rpm:requires",
                    (5, _) if is_in_requires => record.add_requirement(&element)?,
                    _ => {}
                }
            }
            Event::Text(text) if depth == 3 => {
                let value = record.values.entry(tag.clone()).or_default();
                value.push_str(&String::from_utf8_lossy(&text));
            }
            Event::End(element) => {
                depth -= 1;
                match depth {
                    0 => return Ok(()),
                    1 => {
                        if element.name().as_ref() == child.as_bytes() {
                            visit(&record)?;
                        }
                        record = Record::default();
                        reader.get_mut().next_item();
                    }
                    _ => {}
                }
            }
            Event::Eof => bail!("it is cut short, or is not an index of RPM packages"),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    #[test]
    fn an_index_that_is_cut_endless_or_weakly_hashed_is_refused() {
        let weak = r#"<metadata><package><name>kernel</name><arch>x86_64</arch>
            <checksum type="sha">00</checksum><size package="1"/></package></metadata>"#;
        let endless = b"<metadata><package><name>".chain(io::repeat(b'a'));
        for (result, expected) in [
            (
                parse(&b"<metadata><package></package>"[..], "x86_64"),
                "cut short",
            ),
            (
                parse(&b"<Error>denied</Error>"[..], "x86_64"),
                "not an index",
            ),
            (parse(weak.as_bytes(), "x86_64"), "only SHA-256 and SHA-512"),
            (parse(endless, "x86_64"), "more than 8 MiB"),
        ] {
            let error = format!("{:#}", result.unwrap_err());
            assert!(error.contains(expected), "{error}");
        }
    }
}
