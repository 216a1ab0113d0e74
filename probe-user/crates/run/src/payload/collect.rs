//! Collects a command's program, its interpreters and libraries, and the files that the user names.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use kcompat_kernel::Arch;
use kcompat_vm::Command;
use walkdir::WalkDir;

use super::{
    elf::Elf,
    error::PayloadError,
    linker::Linker,
    program::{self, Program},
    tree::{self, Entry, Tree},
};

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// How many scripts the kernel lets be each other's interpreters.
const MAX_SCRIPT_DEPTH: usize = 5;

/// What the user asks to run.
#[derive(Debug, Default)]
pub struct Invocation<'a> {
    pub program: &'a str,
    pub args: &'a [String],
    /// More files, folders, or commands on `PATH`.
    pub files: &'a [PathBuf],
    /// Variables to set. The command inherits only `PATH` and `LD_LIBRARY_PATH`.
    pub env: &'a [(String, String)],
}

/// A command, and the files that it needs.
#[derive(Debug)]
pub struct Payload {
    pub(crate) command: Command,
    pub(crate) entries: BTreeMap<String, Entry>,
    /// The command's program, or the ELF program that interprets it.
    pub program: PathBuf,
    /// The architecture of `program`.
    pub arch: Arch,
    /// Why a program among the other files will not run.
    pub warnings: Vec<PayloadError>,
}

impl Payload {
    /// Collects the files for running `invocation` in the current working folder.
    pub fn collect(invocation: &Invocation<'_>) -> Result<Self, PayloadError> {
        let mut variables = BTreeMap::from([("PATH".to_owned(), DEFAULT_PATH.to_owned())]);
        for name in ["PATH", LIBRARY_PATH] {
            variables.extend(env::var(name).map(|value| (name.to_owned(), value)));
        }
        variables.extend(invocation.env.iter().cloned());
        let library_path = variables.remove(LIBRARY_PATH).unwrap_or_default();
        let mut collector = Collector {
            tree: Tree::default(),
            search_path: &variables["PATH"],
            linker: Linker::new(&library_path),
            library_folders: Vec::from_iter(Some(library_path).filter(|path| !path.is_empty())),
            warnings: Vec::new(),
        };

        let program = program::find(invocation.program, collector.search_path)
            .ok_or_else(|| PayloadError::CommandNotFound(invocation.program.to_owned()))?;
        let (program, arch) = collector.add_program(&program, 0)?;
        for path in invocation.files {
            collector.add_named(path)?;
        }
        for path in invocation.args.iter().filter_map(|arg| file_in(arg)) {
            collector.add_file(path)?;
        }
        let Collector {
            tree,
            library_folders,
            warnings,
            ..
        } = collector;
        if !library_folders.is_empty() {
            variables.insert(LIBRARY_PATH.to_owned(), library_folders.join(":"));
        }
        let folder = env::current_dir().map_err(PayloadError::unreadable(Path::new(".")))?;
        let mut command = Command::new(invocation.program)
            .args(invocation.args)
            .current_dir(tree::unicode(&folder)?);
        command.env.extend(variables);
        Ok(Self {
            command,
            entries: tree.entries,
            program,
            arch,
            warnings,
        })
    }
}

/// Returns the file that an argument names, as `FILE` or as `--option=FILE`.
fn file_in(arg: &str) -> Option<&Path> {
    let is_ordinary = |path: &Path| !tree::is_in_kernel_file_system(path);
    let value = arg.split_once('=').map(|(_, value)| value);
    let mut paths = [arg].into_iter().chain(value).map(Path::new);
    paths.find(|path| {
        is_ordinary(path)
            && path.is_file()
            && path.canonicalize().is_ok_and(|real| is_ordinary(&real))
    })
}

struct Collector<'a> {
    tree: Tree,
    /// `PATH`.
    search_path: &'a str,
    linker: Linker,
    /// The guest's `LD_LIBRARY_PATH`, which also stands in for this machine's `ld.so.cache`.
    library_folders: Vec<String>,
    warnings: Vec<PayloadError>,
}

impl Collector<'_> {
    /// Adds a program with all that it needs to start. Returns the ELF program that then runs, and
    /// its architecture. `depth` counts the scripts that led here.
    fn add_program(&mut self, path: &Path, depth: usize) -> Result<(PathBuf, Arch), PayloadError> {
        let not_a_program = || PayloadError::NotAProgram(path.to_owned());
        let real = self.tree.add(path)?;
        let metadata = fs::metadata(&real).map_err(PayloadError::unreadable(path))?;
        if !metadata.is_file() {
            return Err(not_a_program());
        }
        let program = Program::read(path)?.ok_or_else(not_a_program)?;
        if !program::is_executable(&metadata) {
            return Err(PayloadError::NotExecutable(path.to_owned()));
        }
        match program {
            Program::Elf(elf) => {
                let arch = elf.arch;
                self.add_libraries(&real, elf)?;
                Ok((path.to_owned(), arch))
            }
            Program::Script(_) if depth == MAX_SCRIPT_DEPTH => {
                Err(PayloadError::InterpreterLoop(path.to_owned()))
            }
            Program::Script(interpreters) => {
                let mut last = None;
                for interpreter in &interpreters {
                    let found = self.find_interpreter(path, interpreter)?;
                    last = Some(self.add_program(&found, depth + 1)?);
                }
                last.ok_or_else(not_a_program)
            }
        }
    }

    fn find_interpreter(&self, program: &Path, name: &str) -> Result<PathBuf, PayloadError> {
        let found = program::find(name, self.search_path).filter(|path| path.is_file());
        found.ok_or_else(|| PayloadError::MissingInterpreter {
            program: program.to_owned(),
            interpreter: name.to_owned(),
        })
    }

    /// Adds the dynamic linker and the libraries of `elf`, which is at `real`.
    fn add_libraries(&mut self, real: &Path, elf: Elf) -> Result<(), PayloadError> {
        if let Some(interpreter) = &elf.interpreter {
            let found = self.find_interpreter(real, interpreter)?;
            self.tree.add(&found)?;
        }
        for library in self.linker.libraries(real, elf)? {
            self.tree.add(&library.path)?;
            if let Some(folder) = library.path.parent().filter(|_| library.is_configured) {
                let folder = tree::unicode(folder)?.to_owned();
                if !self.library_folders.contains(&folder) {
                    self.library_folders.push(folder);
                }
            }
        }
        Ok(())
    }

    /// Adds the value of a `--file`.
    fn add_named(&mut self, path: &Path) -> Result<(), PayloadError> {
        if path.is_dir() {
            return self.add_folder(path);
        }
        let command = path.to_str().filter(|_| !path.exists());
        let on_path = command.and_then(|name| program::find(name, self.search_path));
        self.add_file(on_path.as_deref().unwrap_or(path))
    }

    /// A link in the folder is followed only to a file. Sockets, pipes and devices are left out.
    fn add_folder(&mut self, path: &Path) -> Result<(), PayloadError> {
        for entry in WalkDir::new(self.tree.add(path)?).min_depth(1) {
            let entry = entry.map_err(|error| PayloadError::Unreadable {
                path: error.path().unwrap_or(path).to_owned(),
                source: error.into(),
            })?;
            if file_in(tree::unicode(entry.path())?) == Some(entry.path()) {
                self.add_file(entry.path())?;
            } else if entry.file_type().is_dir() || entry.file_type().is_symlink() {
                self.tree.add_entry(entry.path(), entry.path())?;
            }
        }
        Ok(())
    }

    /// Adds a file that the command may only read, or may also run or `dlopen`. What such a file
    /// lacks is therefore at most a warning.
    fn add_file(&mut self, path: &Path) -> Result<(), PayloadError> {
        let real = self.tree.add(path)?;
        let is_executable = fs::metadata(&real).is_ok_and(|file| program::is_executable(&file));
        let result = match Program::read(&real) {
            Ok(Some(Program::Elf(elf))) => self.add_libraries(&real, elf),
            Ok(Some(Program::Script(_))) if is_executable => self.add_program(path, 0).map(drop),
            _ => Ok(()),
        };
        match result {
            Err(error @ PayloadError::TooLarge { .. }) => return Err(error),
            Err(error) => self.warnings.push(error),
            Ok(()) => {}
        }
        Ok(())
    }
}
