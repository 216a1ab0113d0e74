//! Collects the members of an archive, extracts them in parallel, and resolves the links among them.

use std::{
    collections::{BTreeMap, HashMap},
    iter, mem,
    ops::Bound::{Excluded, Included},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use anyhow::{Result, ensure};
use rayon::prelude::*;

use crate::{
    archive::{
        Entry,
        path::{MAX_LINKS, base_name, resolve_link},
    },
    artifact::{ExtractedFile, FileKind, Role, file_name, installed},
};

/// Members are read in order, and extracted in parallel in batches of this size.
const BATCH_BYTES: usize = 32 << 20;
/// The most that is kept of one archive. A distribution's kernel comes to under 200 MiB.
const MAX_KEPT_BYTES: usize = 2 << 30;

/// Extracts one member, given its bytes and its file name.
type Extract = dyn Fn(&[u8], &str) -> Result<Vec<ExtractedFile>> + Sync;

pub struct Members {
    extract: Box<Extract>,
    files: Vec<ExtractedFile>,
    /// The path and the bytes of each member that is not extracted yet.
    batch: Vec<(String, Vec<u8>)>,
    batch_bytes: usize,
    /// The path of each link, and that of its target.
    links: Vec<(String, String)>,
    kept_bytes: AtomicUsize,
}

impl Members {
    pub fn new(
        extract: impl Fn(&[u8], &str) -> Result<Vec<ExtractedFile>> + Sync + 'static,
    ) -> Self {
        Self {
            extract: Box::new(extract),
            files: Vec::new(),
            batch: Vec::new(),
            batch_bytes: 0,
            links: Vec::new(),
            kept_bytes: AtomicUsize::new(0),
        }
    }

    /// Returns the callback for an archive walker.
    pub fn visitor(&mut self) -> impl FnMut(&str, Entry) -> Result<()> {
        |path, entry| match entry {
            Entry::File(bytes) => self.add_file(path, bytes),
            Entry::HardLink(target) => self.add_link(path, target),
            Entry::Symlink(target) => self.add_symlink(path, &target),
            Entry::SparseFile => {
                ensure!(
                    !file_name::suggests_kernel(base_name(path)),
                    "it is stored as a sparse file in the pax format; make the archive without --sparse"
                );
                Ok(())
            }
        }
    }

    pub fn add_file(&mut self, path: &str, bytes: Vec<u8>) -> Result<()> {
        self.batch_bytes += path.len() + bytes.len();
        self.batch.push((path.to_owned(), bytes));
        if self.batch_bytes >= BATCH_BYTES {
            self.extract_batch();
        }
        self.check_size()
    }

    fn add_link(&mut self, path: &str, target: String) -> Result<()> {
        self.kept_bytes
            .fetch_add(path.len() + target.len(), Relaxed);
        self.links.push((path.to_owned(), target));
        self.check_size()
    }

    /// Ignores the link unless it is named like a kernel or one of its files.
    fn add_symlink(&mut self, path: &str, target: &str) -> Result<()> {
        let name = base_name(path);
        match installed::resolve_in_root(path, target) {
            Some(target) => self.add_link(path, target),
            None if is_required(name) || Role::is_system_map(name) => {
                self.add_link(path, resolve_link(path, target))
            }
            None => Ok(()),
        }
    }

    pub fn finish(mut self) -> Result<Vec<ExtractedFile>> {
        self.extract_batch();
        self.check_size()?;
        if !self.links.is_empty() {
            let copies = self.copy_link_targets()?;
            self.files.extend(copies);
        }
        Ok(self.files)
    }

    /// Returns a copy of each link's target, under the link's path.
    fn copy_link_targets(&self) -> Result<Vec<ExtractedFile>> {
        let by_path: BTreeMap<_, _> = self
            .files
            .iter()
            .map(|file| (&*file.member, file))
            .collect();
        let targets: HashMap<_, _> = self
            .links
            .iter()
            .map(|(path, target)| (path, target))
            .collect();
        // A target that is an archive has its files below its path. `0` is the byte after `/`.
        let files_at = |target: &String| {
            let (start, end) = (format!("{target}/"), format!("{target}0"));
            let nested = by_path
                .range::<str, _>((Included(&*start), Excluded(&*end)))
                .map(|(path, &file)| (&path[target.len()..], file));
            let own = by_path.get(&**target).map(|&file| ("", file));
            Some(Vec::from_iter(own.into_iter().chain(nested))).filter(|files| !files.is_empty())
        };
        let mut copies = Vec::new();
        for (path, target) in &self.links {
            let chain = iter::successors(Some(target), |link| targets.get(link).copied());
            let dangling = ExtractedFile::empty(FileKind::DanglingLink {
                target: target.clone(),
            });
            let files = match chain.take(MAX_LINKS).find_map(files_at) {
                Some(files) => files,
                None if is_required(base_name(path)) => vec![("", &dangling)],
                None => continue,
            };
            for (nested_path, file) in files {
                let member = format!("{path}{nested_path}");
                self.kept_bytes
                    .fetch_add(member.len() + size_of::<ExtractedFile>(), Relaxed);
                let mut copy = ExtractedFile {
                    member,
                    ..file.clone()
                };
                if let Some(binary) = &mut copy.binary {
                    binary
                        .link_target
                        .get_or_insert_with(|| file.member.clone());
                }
                copies.push(copy);
            }
            self.check_size()?;
        }
        Ok(copies)
    }

    fn check_size(&self) -> Result<()> {
        ensure!(
            self.kept_bytes.load(Relaxed) <= MAX_KEPT_BYTES,
            "its kernels come to more than {} MiB, the limit for one archive",
            MAX_KEPT_BYTES >> 20
        );
        Ok(())
    }

    fn extract_batch(&mut self) {
        let files: Vec<_> = mem::take(&mut self.batch)
            .into_par_iter()
            .flat_map_iter(|(path, bytes)| self.extract_member(&path, &bytes))
            .collect();
        self.files.extend(files);
        self.batch_bytes = 0;
    }

    /// A bad member becomes an unreadable file, so that it does not hide the others.
    fn extract_member(&self, path: &str, bytes: &[u8]) -> Vec<ExtractedFile> {
        // A few bytes can decompress to many, so the limit is checked before each member.
        let mut files = self
            .check_size()
            .and_then(|()| (self.extract)(bytes, base_name(path)))
            .unwrap_or_else(|error| vec![ExtractedFile::unreadable(&error)]);
        for file in &mut files {
            self.kept_bytes.fetch_add(path.len() + file.size(), Relaxed);
            file.member = match file.member.as_str() {
                "" => path.to_owned(),
                nested => format!("{path}/{nested}"),
            };
            if let Some(target) = file
                .binary
                .as_mut()
                .and_then(|binary| binary.link_target.as_mut())
            {
                *target = format!("{path}/{target}");
            }
        }
        files
    }
}

/// Whether a kernel would be incomplete without the file `name`.
fn is_required(name: &str) -> bool {
    file_name::suggests_kernel(name)
        || Role::of(name)
            .is_some_and(|role| matches!(role.kind, FileKind::Evidence(_)) && !role.is_tentative)
}
