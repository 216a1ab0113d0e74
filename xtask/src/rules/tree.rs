//! The source of one kernel series.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::c;
use crate::files;
use crate::process::{Run, SHORT};

/// The parts of the source that are unpacked, as patterns for tar.
pub(super) const FOLDERS: &[&str] = &[
    "*/kernel/*",
    "*/net/*",
    "*/include/*",
    "*/fs/*.c",
    "*/mm/*.c",
    "*/io_uring/*.c",
    "*/drivers/base/*.c",
    "*bpf*",
];

/// The folders with code that extends eBPF, and the words that such a file has.
const SEARCHED: [&str; 6] = ["kernel", "net", "fs", "mm", "drivers", "io_uring"];
const MARKERS: &str = "bpf_func_proto|btf_kfunc_id_set|BTF_ID|bpf_verifier_ops|bpf_iter_reg";

pub(super) struct Tree {
    root: PathBuf,
    /// The C files that extend eBPF, without comments.
    pub files: Vec<String>,
    /// All of `files`.
    pub code: String,
}

impl Tree {
    pub(super) fn open(root: PathBuf) -> Result<Self> {
        let listed = Command::new("grep")
            .args(["-rlE", "--include=*.c", MARKERS])
            .args(SEARCHED.iter().filter(|name| root.join(name).is_dir()))
            .current_dir(&root)
            .capture(SHORT)
            .with_context(|| format!("{} does not hold Linux's source", root.display()))?;
        let mut paths: Vec<_> = listed.lines().collect();
        paths.sort_unstable();
        let read = |path| Ok(c::strip_comments(&files::read_text(&root.join(path))?));
        let files = paths.into_iter().map(read).collect::<Result<Vec<_>>>()?;
        Ok(Self {
            code: files.concat(),
            files,
            root,
        })
    }

    /// Reads a file, without its comments.
    pub(super) fn read(&self, path: &str) -> Result<String> {
        Ok(c::strip_comments(&files::read_text(&self.root.join(path))?))
    }

    /// Reads the headers in a folder, without their comments.
    pub(super) fn read_folder(&self, path: &str) -> Result<Vec<String>> {
        let mut headers = files::list(&self.root.join(path))?;
        headers.retain(|file| files::has_extension(file, "h"));
        let read = |file: &PathBuf| Ok(c::strip_comments(&files::read_text(file)?));
        headers.iter().map(read).collect()
    }

    pub(super) fn has(&self, path: &str) -> bool {
        self.root.join(path).exists()
    }

    pub(super) fn function(&self, name: &str) -> Result<&str> {
        c::function_body(&self.code, name).with_context(|| format!("there is no {name}()"))
    }
}
