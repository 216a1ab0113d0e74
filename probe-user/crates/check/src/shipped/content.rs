//! Reads an input into a tree, which keeps of each file only what may lead to an object.

use std::{
    fs::File,
    io::{Cursor, Read},
    path::Path,
};

use anyhow::{Context as _, Result, ensure};
use kcompat_btf::blob::Blob;
use kcompat_kernel::archive;
use walkdir::{DirEntry, WalkDir};

use super::{embedded, linked};
use crate::Loader;

/// How deep formats may nest. A compressed object in a compressed image's layer is at depth 5.
const MAX_DEPTH: usize = 8;
/// Enough to tell each format.
const START_LEN: u64 = 1024;
/// The size above which registries refuse a manifest.
const MAX_JSON: u64 = 4 << 20;
/// The most that one input may unpack to.
const MAX_UNPACKED: u64 = 64 << 30;

/// The files of an archive or a folder, by their paths.
pub type Members = Vec<(String, Content)>;

pub enum Content {
    Object(Blob),
    /// A file with objects inside, and the loaders that it is linked with.
    Binary {
        objects: Vec<Blob>,
        loaders: Vec<Loader>,
    },
    Archive(Members),
    Folder(Members),
    /// It may be an image's index or manifest.
    Json(Vec<u8>),
    Unreadable(String),
    Other,
}

impl Content {
    /// Reads a file that the user named. It is searched whatever its format, where among other
    /// files only executables and shared libraries are.
    pub fn of_input(bytes: Blob) -> Result<Self> {
        ensure!(!bytes.is_empty(), "the file is empty");
        if archive::is_archive(&bytes) || archive::is_compressed(&bytes) {
            Reader::default().stream(&mut &*bytes, 0)
        } else if embedded::is_object(&bytes) {
            Ok(Self::Object(bytes))
        } else {
            Self::of_binary(&bytes)
        }
    }

    /// Reads the files below `root`, but for the hidden ones.
    pub fn of_folder(root: &Path) -> Result<Self> {
        let is_shown = |entry: &DirEntry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        let (mut members, mut reader) = (Members::new(), Reader::default());
        let entries = WalkDir::new(root).sort_by_file_name().into_iter();
        for entry in entries.filter_entry(is_shown) {
            let entry = entry?;
            let member = entry.path().strip_prefix(root)?.to_string_lossy();
            // A link within the folder is a second name. Build systems also link to their caches.
            let is_second_name = entry.path_is_symlink()
                && archive::resolve_below(root, &member).is_ok_and(|target| target.exists());
            if entry.path().is_file() && !is_second_name {
                let mut read = || reader.stream(&mut File::open(entry.path())?, 1);
                members.push((member.into_owned(), read().unwrap_or_else(Self::unreadable)));
            }
        }
        Ok(Self::Folder(members))
    }

    fn of_binary(bytes: &[u8]) -> Result<Self> {
        ensure!(
            !embedded::is_linked_elf(bytes) || object::File::parse(bytes).is_ok(),
            "the binary is cut short or damaged; build or copy it again"
        );
        let objects = embedded::objects(bytes);
        if objects.is_empty() {
            return Ok(Self::Other);
        }
        let loaders = linked::loaders(bytes);
        Ok(Self::Binary { objects, loaders })
    }

    fn unreadable(error: anyhow::Error) -> Self {
        Self::Unreadable(format!("{error:#}"))
    }
}

#[derive(Default)]
struct Reader {
    /// The size of the archives' members so far.
    unpacked: u64,
}

impl Reader {
    fn stream(&mut self, input: &mut dyn Read, depth: usize) -> Result<Content> {
        ensure!(
            depth <= MAX_DEPTH,
            "archives and compression are nested more than {MAX_DEPTH} deep"
        );
        let mut start = Vec::new();
        input.take(START_LEN).read_to_end(&mut start)?;
        let mut input = Cursor::new(&start).chain(input);
        Ok(if archive::is_compressed(&start) {
            self.stream(&mut archive::decompress(input)?, depth + 1)?
        } else if archive::is_archive(&start) {
            self.archive(&start, &mut input, depth)?
        } else if embedded::is_object(&start) {
            Content::Object(archive::read_whole(&mut input)?.into())
        } else if embedded::is_linked_elf(&start) {
            Content::of_binary(&archive::read_whole(&mut input)?)?
        } else if let [b'{' | b'[', ..] = start.trim_ascii_start() {
            let mut text = Vec::new();
            input.take(MAX_JSON).read_to_end(&mut text)?;
            Content::Json(text)
        } else {
            Content::Other
        })
    }

    fn archive(&mut self, start: &[u8], input: &mut dyn Read, depth: usize) -> Result<Content> {
        let mut members = Members::new();
        archive::for_each_member(start, input, |path, bytes| {
            let bytes = bytes.unwrap_or_default();
            self.unpacked += bytes.len() as u64;
            let content = self.stream(&mut &*bytes, depth + 1);
            ensure!(
                self.unpacked <= MAX_UNPACKED,
                "it unpacks to more than {} GiB, the limit for one input",
                MAX_UNPACKED >> 30
            );
            members.push((path.to_owned(), content.unwrap_or_else(Content::unreadable)));
            Ok(())
        })
        .context("cannot read the archive")?;
        // Only an image's own JSON is needed, and a layer may have gigabytes of other JSON.
        if !super::image::is_image(&members) {
            for (_, content) in &mut members {
                if let Content::Json(_) = content {
                    *content = Content::Other;
                }
            }
        }
        members.sort_by(|(left, _), (right, _)| left.cmp(right));
        Ok(Content::Archive(members))
    }
}
