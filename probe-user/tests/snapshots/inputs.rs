//! The files that the commands run on: test programs, samples, and edited copies of a kernel.

use std::{fs, path::PathBuf};

use serde_json::Value;

use crate::common::{Sandbox, root};

/// A sandbox with the C and aya test programs, and the files of `tests/samples`.
pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with_programs();
    let samples = root().join("probe-user/tests/samples");
    for folder in [samples, xtask::ebpf::samples().unwrap()] {
        for file in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            sandbox.write(file.file_name(), fs::read(file.path()).unwrap());
        }
    }
    sandbox
}

/// A bundled kernel, unpacked to be edited. An edit that changes nothing fails the test.
pub struct EditedKernel(PathBuf);

impl EditedKernel {
    pub const MANIFEST: &str = "kcompat-fixture.json";
    pub const SYMBOL_LISTS: &[&str] = &["kallsyms", "available_filter_functions"];

    /// Debian's 6.1 as the folder `name`, with the manifest that says which files it has.
    pub fn fixture(sandbox: &Sandbox, name: &str) -> Self {
        Self(sandbox.unpack("6.1", name))
    }

    /// Debian's 6.1 without a manifest, like a folder that a user assembled.
    pub fn folder(sandbox: &Sandbox, name: &str) -> Self {
        let kernel = Self::fixture(sandbox, name);
        kernel.remove(Self::MANIFEST).remove("kcompat-left-out.bin");
        kernel
    }

    #[track_caller]
    pub fn remove(&self, file: &str) -> &Self {
        fs::remove_file(self.0.join(file)).unwrap();
        self
    }

    /// Removes the lines that contain `part` from each of `files`.
    #[track_caller]
    pub fn remove_lines(&self, files: &[&str], part: &str) -> &Self {
        for file in files {
            self.edit(file, |bytes| {
                let lines = str::from_utf8(bytes).unwrap().split_inclusive('\n');
                let kept: String = lines.filter(|line| !line.contains(part)).collect();
                kept.into_bytes()
            });
        }
        self
    }

    #[track_caller]
    pub fn edit_manifest(&self, change: impl Fn(&mut Value)) -> &Self {
        self.edit(Self::MANIFEST, |bytes| {
            let mut manifest = serde_json::from_slice(bytes).unwrap();
            change(&mut manifest);
            serde_json::to_vec(&manifest).unwrap()
        })
    }

    /// Renames every type and member called `old` in the vmlinux's BTF. `new` must not be longer,
    /// so that no other string moves.
    #[track_caller]
    pub fn rename_in_btf(&self, old: &str, new: &str) -> &Self {
        assert!(new.len() <= old.len());
        self.edit("vmlinux", |bytes| {
            let start = memchr::memmem::rfind(bytes, format!("\0{old}\0").as_bytes()).unwrap() + 1;
            let mut bytes = bytes.to_vec();
            bytes[start..start + new.len()].copy_from_slice(new.as_bytes());
            bytes[start + new.len()] = 0;
            bytes
        })
    }

    #[track_caller]
    fn edit(&self, file: &str, change: impl Fn(&[u8]) -> Vec<u8>) -> &Self {
        let path = self.0.join(file);
        let before = fs::read(&path).unwrap();
        let after = change(&before);
        assert!(after != before, "the edit does not change {file}");
        fs::write(path, after).unwrap();
        self
    }
}
