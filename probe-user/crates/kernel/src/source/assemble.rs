//! From the parts of many files to kernels.
//!
//! A package's parts belong together by the release that they are installed for, whichever
//! package and whichever `-k` they came from. All others belong together by their folder, within
//! which `group` decides whose each is.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    ptr,
};

use anyhow::{Result, anyhow};

use super::{
    Evidence, KernelFiles, combine,
    file::Unpacked,
    group::{Group, Groups},
    part::{Content, Part},
    piece::{Home, Piece},
    tree,
};

/// What became of a piece.
enum Use {
    /// It is an image of the kernel with this index, or the config of one that has none.
    Kernel(usize),
    /// It adds to a kernel.
    Addition,
    Stray(String),
}

/// The pieces of every source of a run.
pub struct Pieces<'a> {
    /// A file that several sources hold counts once.
    files: HashMap<&'a Path, &'a Unpacked>,
    kernels: Vec<Group<'a>>,
    /// The number of each piece's home. The sources of a build tree have none.
    homes: HashMap<*const Part, usize>,
    uses: HashMap<*const Part, Use>,
}

impl<'a> Pieces<'a> {
    pub fn new(files: impl Iterator<Item = &'a Unpacked>) -> Self {
        let mut all = Self {
            files: HashMap::new(),
            kernels: Vec::new(),
            homes: HashMap::new(),
            uses: HashMap::new(),
        };
        let files =
            files.filter(|file| ptr::eq(*all.files.entry(&file.path).or_insert(file), *file));
        let pieces: Vec<_> = files.flat_map(Piece::all).collect();
        let build_trees = build_trees(&pieces);
        let mut by_home = HashMap::<_, Vec<_>>::new();
        for piece in pieces {
            if let Some(home) = home(piece, &build_trees) {
                by_home.entry(home).or_default().push(piece);
            }
        }
        for (home, pieces) in by_home.values().enumerate() {
            (all.homes).extend(pieces.iter().map(|piece| (key(*piece), home)));
            all.add(Groups::new(pieces));
        }
        all
    }

    fn add(&mut self, groups: Groups<'a>) {
        for kernel in groups.kernels {
            let index = self.kernels.len();
            for &piece in &kernel.files {
                let is_config = piece.part.content == Content::Evidence(Evidence::Config);
                let role = match is_config && kernel.images.is_empty() {
                    true => Use::Kernel(index),
                    false => Use::Addition,
                };
                self.uses.insert(key(piece), role);
            }
            let images = kernel.images.iter();
            (self.uses).extend(images.map(|&image| (key(image), Use::Kernel(index))));
            self.kernels.push(kernel);
        }
        let strays = groups.strays.into_iter();
        (self.uses).extend(strays.map(|(piece, why)| (key(piece), Use::Stray(why))));
    }

    fn pieces(&self, files: &[Unpacked]) -> impl Iterator<Item = Piece<'a>> {
        let files = files.iter().filter_map(|file| self.files.get(&*file.path));
        files.copied().flat_map(Piece::all)
    }

    /// The kernels in `files`, and an error for each thing in them that should have been part of one.
    pub fn kernels(&self, files: &[Unpacked]) -> Vec<Result<KernelFiles>> {
        let (mut seen_kernels, mut seen_errors) = (HashSet::new(), HashSet::new());
        let assemble = |piece: Piece<'a>| {
            let home = self.homes.get(&key(piece))?;
            if let Some(why) = piece.problem() {
                return Some(Err(anyhow!("{}: {why}", piece.place())));
            }
            match self.uses.get(&key(piece))? {
                Use::Kernel(index) => {
                    let is_new = seen_kernels.insert(index);
                    is_new.then(|| combine::kernel(&self.kernels[*index], piece))
                }
                Use::Addition => None,
                Use::Stray(why) => {
                    let place = match piece.part.installed {
                        Some(_) if !piece.is_in_root() => piece.file.path.display().to_string(),
                        _ => piece.place(),
                    };
                    let is_new = seen_errors.insert((home, why));
                    is_new.then(|| Err(anyhow!("{place}: {why}")))
                }
            }
        };
        self.pieces(files).filter_map(assemble).collect()
    }

    /// Whether `files` add something to a kernel, or are why one has an error.
    pub fn any_used(&self, files: &[Unpacked]) -> bool {
        (self.pieces(files)).any(|piece| self.uses.contains_key(&key(piece)))
    }
}

fn key(piece: Piece<'_>) -> *const Part {
    ptr::from_ref(piece.part)
}

/// The tops of the build trees among `pieces`.
fn build_trees(pieces: &[Piece<'_>]) -> Vec<PathBuf> {
    let is_mark = |piece: &&Piece<'_>| tree::BUILD_TREE.contains(&&*piece.name());
    let marks: HashSet<_> = pieces
        .iter()
        .filter(is_mark)
        .map(|one| one.path())
        .collect();
    let tops = marks
        .iter()
        .filter(|path| path.ends_with(tree::BUILD_TREE[0]));
    tops.filter_map(|path| path.parent())
        .filter(|top| (tree::BUILD_TREE.iter()).all(|name| marks.contains(&top.join(name))))
        .map(Path::to_owned)
        .collect()
}

/// `None` for the files of a build tree that are not the kernel.
fn home(piece: Piece<'_>, build_trees: &[PathBuf]) -> Option<Home> {
    for top in build_trees {
        if let Ok(inner) = piece.path().strip_prefix(top) {
            return tree::is_build_output(inner).then(|| Home::Folder(top.clone()));
        }
    }
    Some(piece.home())
}
