//! Unpacking the files of an archive or a tree, several at a time.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Bound::{Excluded, Included},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::unpack;
use crate::source::{
    installed::{self, MAX_LINKS},
    names,
    part::{Content, Part},
    role::Role,
};

/// Members are read in order and unpacked in parallel, this many bytes of them at a time.
const BATCH_BYTES: usize = 32 << 20;
/// The most entries in one archive. A root file system with a desktop has a third as many.
const MAX_ENTRIES: usize = 1 << 20;
/// The most that is kept of one archive. A distribution's kernel comes to under 200 MiB.
const MAX_KEPT_BYTES: usize = 2 << 30;

pub struct Members {
    depth: usize,
    parts: Vec<Part>,
    batch: Vec<(String, Vec<u8>)>,
    batch_bytes: usize,
    kept_bytes: AtomicUsize,
    /// Each link's path, and that of its target.
    links: Vec<(String, String)>,
    entries: usize,
}

impl Members {
    /// For an archive that lies `depth` deep.
    pub fn new(depth: usize) -> Self {
        Self {
            depth,
            parts: Vec::new(),
            batch: Vec::new(),
            batch_bytes: 0,
            kept_bytes: AtomicUsize::new(0),
            links: Vec::new(),
            entries: 0,
        }
    }

    /// Counts an entry, wanted or not.
    pub fn count(&mut self) -> Result<()> {
        self.entries += 1;
        ensure!(
            self.entries <= MAX_ENTRIES,
            "it has more than {MAX_ENTRIES} entries, the limit for one archive"
        );
        Ok(())
    }

    pub fn add(&mut self, path: String, bytes: Vec<u8>) -> Result<()> {
        self.batch_bytes += path.len() + bytes.len();
        self.batch.push((path, bytes));
        if self.batch_bytes >= BATCH_BYTES {
            self.unpack_batch();
        }
        self.require_room()
    }

    /// Gives the file at `path` what the one at `target` holds.
    pub fn link(&mut self, path: String, target: String) -> Result<()> {
        self.kept_bytes
            .fetch_add(path.len() + target.len(), Relaxed);
        self.links.push((path, target));
        self.require_room()
    }

    /// The same for a symbolic link, if it is named like a kernel or one of its files.
    pub fn symlink(&mut self, path: &str, target: &str) -> Result<()> {
        let name = names::base(path);
        let is_named = is_needed(name)
            || Role::of(name).is_some_and(|role| role.content == Content::SystemMap);
        match installed::follow(path, target) {
            Some(target) => self.link(path.to_owned(), target),
            None if is_named => self.link(path.to_owned(), installed::resolve(path, target)),
            None => Ok(()),
        }
    }

    pub fn finish(mut self) -> Result<Vec<Part>> {
        self.unpack_batch();
        self.require_room()?;
        let mut by_member = BTreeMap::new();
        if !self.links.is_empty() {
            by_member.extend(self.parts.iter().map(|part| (&*part.member, part)));
        }
        let targets: HashMap<_, _> = self
            .links
            .iter()
            .map(|(path, target)| (path, target))
            .collect();
        // A member that is an archive has its parts below its path.
        let parts_at = |target: &String| {
            let (start, end) = (format!("{target}/"), format!("{target}0"));
            let inner = by_member.range::<str, _>((Included(&*start), Excluded(&*end)));
            let inner = inner.map(|(member, &part)| (&member[target.len()..], part));
            let own = by_member.get(&**target).map(|&part| ("", part));
            Some(Vec::from_iter(own.into_iter().chain(inner))).filter(|all| !all.is_empty())
        };
        let mut copies = Vec::new();
        for (path, target) in &self.links {
            let chain = std::iter::successors(Some(target), |link| targets.get(link).copied());
            let dangling = Part::bare(Content::DanglingLink {
                target: target.clone(),
            });
            let parts = match chain.take(MAX_LINKS).find_map(parts_at) {
                Some(parts) => parts,
                None if is_needed(names::base(path)) => vec![("", &dangling)],
                None => continue,
            };
            for (inner, part) in parts {
                let member = format!("{path}{inner}");
                self.kept_bytes
                    .fetch_add(member.len() + size_of::<Part>(), Relaxed);
                copies.push(Part {
                    member,
                    ..part.clone()
                });
            }
            self.require_room()?;
        }
        self.parts.extend(copies);
        Ok(self.parts)
    }

    fn require_room(&self) -> Result<()> {
        let (kept, limit) = (self.kept_bytes.load(Relaxed), MAX_KEPT_BYTES >> 20);
        ensure!(
            kept <= MAX_KEPT_BYTES,
            "its kernels come to more than {limit} MiB, the limit for one archive"
        );
        Ok(())
    }

    /// A bad member becomes a part that says so, and does not hide the others.
    fn unpack_batch(&mut self) {
        let batch = std::mem::take(&mut self.batch);
        let unpack_member = |(path, bytes): (String, Vec<u8>)| {
            // A few bytes can unpack to many, so the limit is looked at for each member.
            let name = names::base(&path);
            let parts = (self.require_room()).and_then(|()| {
                unpack(
                    &mut bytes.as_slice(),
                    Some(bytes.len() as u64),
                    name,
                    self.depth + 1,
                )
            });
            let parts = parts.unwrap_or_else(|error| vec![Part::unreadable(&error)]);
            let sizes = parts.iter().map(|part| path.len() + part.bytes.len());
            self.kept_bytes.fetch_add(sizes.sum(), Relaxed);
            parts.into_iter().map(move |part| Part {
                member: match part.member.as_str() {
                    "" => path.clone(),
                    inner => format!("{path}/{inner}"),
                },
                ..part
            })
        };
        let parts: Vec<_> = batch.into_par_iter().flat_map_iter(unpack_member).collect();
        self.parts.extend(parts);
        self.batch_bytes = 0;
    }
}

/// Whether a kernel would be incomplete without the file of this name.
fn is_needed(name: &str) -> bool {
    let is_evidence =
        |role: Role<'_>| matches!(role.content, Content::Evidence(_)) && role.fits(b"");
    names::promises_kernel(name) || Role::of(name).is_some_and(is_evidence)
}
