//! pacman's databases: a tar archive with a `desc` file for each package, as repo-add writes it.

use std::{
    cell::RefCell,
    io::{self, Read, Seek as _},
};

use anyhow::{Context as _, Result};
use url::Url;

use super::{Address, Listing, MAX_INDEX_BYTES, Package, parse_size, stream::Stream};
use crate::download::{Checksum, Size, Store};

pub fn read(store: &Store, base: &Url, address: &Address<'_>) -> Result<Listing> {
    // `core.db` is a link to `core.db.tar.gz`, which a copy may have lost.
    for suffix in ["", ".tar.gz"] {
        let url = base.join(&format!("{}{suffix}", address.path))?;
        let size = Size::AtMost(MAX_INDEX_BYTES);
        if let Some(mut file) = store.http.download(&url, size, || store.create())? {
            file.rewind()?;
            return Ok(Listing::Packages {
                folder: url.join(".")?.to_string(),
                checksum: None,
                packages: parse(file)
                    .with_context(|| format!("{url} is damaged, or is not a package database"))?,
            });
        }
    }
    Ok(Listing::Missing)
}

fn parse(input: impl Read) -> Result<Vec<Package>> {
    let stream = RefCell::new(Stream::new(input)?);
    let (mut archive, mut packages) = (tar::Archive::new(Shared(&stream)), Vec::new());
    for entry in archive.entries()? {
        let mut entry = entry?;
        stream.borrow_mut().next_item();
        let path = entry.path_bytes();
        let path = path.strip_prefix(b"./").unwrap_or(&path);
        if path.starts_with(b"linux") && path.ends_with(b"/desc") {
            let mut text = Vec::new();
            entry.read_to_end(&mut text)?;
            package(&String::from_utf8_lossy(&text))?.add_to(&mut packages)?;
        }
    }
    // The database has no checksum but that of its compression, which is at the end.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(packages)
}

/// Lets the stream be told of each entry while the archive reads from it.
struct Shared<'s, 'a>(&'s RefCell<Stream<'a>>);

impl Read for Shared<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.borrow_mut().read(buffer)
    }
}

fn package(desc: &str) -> Result<Package> {
    let field = |name: &str| {
        let mut lines = desc.lines().skip_while(|&line| line != name);
        lines.nth(1).unwrap_or_default()
    };
    let name = field("%NAME%");
    Ok(Package {
        name: name.to_owned(),
        version: field("%VERSION%").to_owned(),
        // An epoch's colon would otherwise end a URL's scheme.
        location: format!("./{}", field("%FILENAME%")),
        size: parse_size(field("%CSIZE%")).with_context(|| name.to_owned())?,
        checksum: Checksum::new("sha256", field("%SHA256SUM%")).with_context(|| name.to_owned())?,
        depends: Vec::new(),
    })
}
