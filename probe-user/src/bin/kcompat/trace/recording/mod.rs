//! Writes the recording, to one file or to a folder of rotating ones.

mod file;
mod folder;
mod private;
mod store;
#[cfg(test)]
mod tests;
mod writer;

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use kcompat_trace::recording::Start;

pub use self::writer::Writer;
use self::{file::SingleFile, folder::Folder, store::Store};
use crate::{
    args::Trace,
    output::{Protected, ensure_replaceable},
};

const DEFAULT_KEEP_BYTES: u64 = 512 << 20;

fn path(args: &Trace) -> Option<&Path> {
    args.output.as_deref().filter(|&path| path != "-")
}

fn is_folder(args: &Trace, path: &Path) -> bool {
    args.keep.is_some() || path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/")
}

/// Fails if the recording would overwrite a non-empty regular file without `--force`, or would
/// change a kernel, an object, a lock or a config.
pub fn ensure_file_is_free(args: &Trace) -> Result<()> {
    let Some(path) = path(args) else {
        ensure!(
            args.keep.is_none(),
            "--keep needs a folder, and not standard output"
        );
        return Ok(());
    };
    let name = path.display();
    if is_folder(args, path) {
        ensure!(
            path.is_dir() || !path.exists(),
            "{name} is a file, and --keep needs a folder"
        );
        return Ok(());
    }
    let holds_data = fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0);
    ensure!(
        args.force || args.append || !holds_data,
        "{name} exists; choose another file or a folder, add to it with --append, or overwrite it with --force"
    );
    ensure_replaceable(path, &[], Some(Protected::Recording))
}

/// Returns the writer for `-o`, which creates its files at the first flush.
pub fn open(args: &Trace, start: &Start<'static>) -> Result<Option<Writer>> {
    ensure_file_is_free(args)?;
    Ok(path(args).map(|path| {
        let is_folder = is_folder(args, path);
        let store: Box<dyn Store> = if is_folder {
            let host = start.host.as_deref().unwrap_or_default();
            Box::new(Folder::new(
                path,
                host,
                args.keep.unwrap_or(DEFAULT_KEEP_BYTES),
            ))
        } else {
            Box::new(SingleFile::new(path, args.append))
        };
        Writer::new(store, path, is_folder || args.metrics.is_some())
    }))
}
