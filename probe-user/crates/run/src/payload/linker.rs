//! Finds shared libraries in the order that `ld.so(8)` documents, without running it as `ldd` does.

use std::{
    collections::{HashSet, VecDeque},
    fs,
    path::{Path, PathBuf},
};

use kcompat_kernel::Arch;

use super::{elf::Elf, error::PayloadError};

/// How deep the `include` lines of `ld.so.conf` are followed.
const MAX_INCLUDE_DEPTH: usize = 8;

/// The folders that are searched for every program.
pub struct Linker {
    /// `LD_LIBRARY_PATH`.
    library_path: Vec<PathBuf>,
    /// The folders in `/etc/ld.so.conf`.
    configured: Vec<PathBuf>,
}

/// A library that was found.
pub struct Library {
    pub path: PathBuf,
    /// Whether only `ld.so.conf` leads to it, so that a guest must be told its folder.
    pub is_configured: bool,
}

/// A file whose libraries have yet to be found.
struct Pending {
    path: PathBuf,
    elf: Elf,
    /// The `DT_RPATH` folders of the files that led to this one.
    inherited: Vec<PathBuf>,
}

impl Linker {
    pub fn new(library_path: &str) -> Self {
        let folders = library_path.split([':', ';']);
        let mut configured = Vec::new();
        read_config(Path::new("/etc/ld.so.conf"), 0, &mut configured);
        Self {
            // An empty entry stands for the working folder.
            library_path: folders
                .filter(|_| !library_path.is_empty())
                .map(PathBuf::from)
                .collect(),
            configured,
        }
    }

    /// Returns every library that is loaded with `elf`, which is at the real path `path`.
    pub fn libraries(&self, path: &Path, elf: Elf) -> Result<Vec<Library>, PayloadError> {
        let interpreter = elf.interpreter.clone().unwrap_or_default();
        let interpreter = interpreter.rsplit('/').next().unwrap_or_default();
        // musl's dynamic linker is its C library too.
        let is_interpreter = |name: &str| {
            name == interpreter || (interpreter.starts_with("ld-musl") && name.starts_with("libc."))
        };
        let (mut libraries, mut loaded) = (Vec::new(), HashSet::new());
        let mut queue = VecDeque::from([Pending {
            path: path.to_owned(),
            elf,
            inherited: Vec::new(),
        }]);
        while let Some(user) = queue.pop_front() {
            let rpath = user.rpath();
            for name in &user.elf.needed {
                if is_interpreter(name) || !loaded.insert(name.clone()) {
                    continue;
                }
                let missing = || PayloadError::MissingLibrary {
                    name: name.clone(),
                    needed_by: user.path.clone(),
                };
                let (library, elf) = self.find(name, &user, &rpath).ok_or_else(missing)?;
                queue.push_back(Pending {
                    path: library.path.clone(),
                    elf,
                    inherited: rpath.clone(),
                });
                libraries.push(library);
            }
        }
        Ok(libraries)
    }

    fn find(&self, name: &str, user: &Pending, rpath: &[PathBuf]) -> Option<(Library, Elf)> {
        // The linker passes over a file of another architecture, and looks further.
        let open = |path: PathBuf, is_configured| {
            let elf = path.is_file().then(|| Elf::read(&path).ok())??;
            let library = Library {
                path,
                is_configured,
            };
            (elf.arch == user.elf.arch).then_some((library, elf))
        };
        if name.contains('/') {
            let mut paths = user.expand(Some(name)).into_iter();
            return paths.find_map(|path| open(path, false));
        }
        let rpath = if user.elf.runpath.is_none() {
            rpath
        } else {
            &[]
        };
        let runpath = user.expand(user.elf.runpath.as_deref());
        let defaults = default_folders(user.elf.arch);
        let mut own = rpath.iter().chain(&self.library_path).chain(&runpath);
        own.find_map(|folder| open(folder.join(name), false))
            .or_else(|| {
                let mut system = self.configured.iter().chain(&defaults);
                system.find_map(|folder| open(folder.join(name), !defaults.contains(folder)))
            })
    }
}

impl Pending {
    /// Returns its own `DT_RPATH` folders, and then those that it inherits.
    fn rpath(&self) -> Vec<PathBuf> {
        let own = self.elf.rpath.as_deref();
        let mut folders = self.expand(own.filter(|_| self.elf.runpath.is_none()));
        folders.extend_from_slice(&self.inherited);
        folders
    }

    /// Splits a list of paths, and replaces `$ORIGIN` and `$LIB` in them.
    fn expand(&self, list: Option<&str>) -> Vec<PathBuf> {
        let origin = self
            .path
            .parent()
            .unwrap_or(Path::new("/"))
            .to_string_lossy();
        let replace = |text: &str, token: &str, value: &str| {
            text.replace(&format!("${{{token}}}"), value)
                .replace(&format!("${token}"), value)
        };
        let mut paths = Vec::new();
        for entry in list.into_iter().flat_map(|list| list.split(':')) {
            // `$LIB` differs between distributions, so each of its values is tried.
            for lib in lib_folders(self.elf.arch) {
                paths.push(replace(&replace(entry, "LIB", lib), "ORIGIN", &origin).into());
            }
        }
        paths.dedup();
        paths
    }
}

fn lib_folders(arch: Arch) -> [&'static str; 3] {
    match arch {
        Arch::Arm64 => ["lib/aarch64-linux-gnu", "lib64", "lib"],
        _ => ["lib/x86_64-linux-gnu", "lib64", "lib"],
    }
}

/// Returns the folders that are built into the dynamic linker of one distribution or another.
fn default_folders(arch: Arch) -> Vec<PathBuf> {
    let below_roots = |lib| ["/", "/usr"].map(|root| Path::new(root).join(lib));
    lib_folders(arch)
        .into_iter()
        .flat_map(below_roots)
        .collect()
}

/// Adds the folders that an `ld.so.conf` lists. A file that cannot be read lists none.
fn read_config(path: &Path, depth: usize, folders: &mut Vec<PathBuf>) {
    for line in fs::read_to_string(path).unwrap_or_default().lines() {
        let line = line.split('#').next().unwrap_or_default().trim();
        if line.starts_with('/') {
            folders.push(line.into());
        } else if let Some(patterns) = line.strip_prefix("include")
            && depth < MAX_INCLUDE_DEPTH
        {
            for pattern in patterns.split_whitespace() {
                let pattern = path.with_file_name("").join(pattern);
                let matches = glob::glob(&pattern.to_string_lossy()).into_iter().flatten();
                for included in matches.flatten() {
                    read_config(&included, depth + 1, folders);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_config_is_read_with_its_includes_even_in_a_circle() {
        let top = tempfile::tempdir().unwrap();
        let write = |name, text| fs::write(top.path().join(name), text).unwrap();
        fs::create_dir(top.path().join("conf.d")).unwrap();
        write("ld.so.conf", "/first # a comment\ninclude conf.d/*.conf\n");
        write("conf.d/a.conf", "# /not\n/second\ninclude b.conf");
        write("conf.d/b.conf", "include b.conf");
        let mut folders = Vec::new();
        read_config(&top.path().join("ld.so.conf"), 0, &mut folders);
        assert_eq!(folders, ["/first", "/second"].map(PathBuf::from));
    }
}
