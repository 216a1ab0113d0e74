//! `cargo xtask build-guest`: the static programs that kcompat embeds and runs inside its guests.
//!
//! Each is a Cargo workspace of its own in `probe-user/guest/NAME`. Its binaries are committed as
//! `probe-user/guest/bin/NAME-ARCH.zst`, so that installing kcompat needs no cross compiler. Their
//! bytes depend on the toolchain, so staleness is judged by `NAME.sha256` beside them, which has the
//! hashes of the sources, the lock file and the binaries.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::process::{LONG, Run, SHORT};
use crate::{debian, files, system, workspace};

const FOLDER: &str = "probe-user/guest";

const PROGRAMS: &[Program] = &[
    Program {
        name: "init",
        shared_sources: &["probe-user/crates/vm-protocol/src"],
        libc: Libc::Musl,
        packages: &[],
        libraries: &[],
    },
    Program {
        name: "loader",
        shared_sources: &["probe-user/crates/loader-protocol/src"],
        libc: Libc::Glibc,
        packages: &["make", "pkg-config"],
        libraries: &["libelf-dev", "zlib1g-dev"],
    },
];

/// The suite whose static libraries are linked in. They need no newer glibc than its own.
const LIBRARY_SUITE: &str = "bookworm";

/// Debian's and Rust's names for each architecture.
const ARCHES: [(&str, &str); 2] = [("amd64", "x86_64"), ("arm64", "aarch64")];

struct Program {
    /// Its folder in [`FOLDER`]. The package there has one binary.
    name: &'static str,
    /// The files and folders outside its own that it is built from, relative to the root.
    shared_sources: &'static [&'static str],
    libc: Libc,
    /// The system packages that building it needs.
    packages: &'static [&'static str],
    /// Debian's packages of the C libraries that its libbpf is linked with.
    libraries: &'static [&'static str],
}

/// The C library that a program is linked with.
#[derive(Clone, Copy, Eq, PartialEq)]
enum Libc {
    /// Small, and comes with Rust's target, but has no C compiler.
    Musl,
    /// For a program with C code, which Debian's cross compilers build.
    Glibc,
}

impl Program {
    fn folder(&self) -> PathBuf {
        workspace::root().join(FOLDER).join(self.name)
    }

    fn binary(&self, arch: &str) -> PathBuf {
        bin_folder().join(format!("{}-{arch}.zst", self.name))
    }

    fn manifest(&self) -> PathBuf {
        bin_folder().join(format!("{}.sha256", self.name))
    }

    /// Returns what the manifest should say, in the format of `sha256sum`.
    fn hashes(&self) -> Result<String> {
        let mut paths = files::list(&self.folder())?;
        paths.retain(|path| !path.ends_with("target"));
        paths.extend((self.shared_sources.iter()).map(|path| workspace::root().join(path)));
        paths.extend(ARCHES.map(|(arch, _)| self.binary(arch)));

        let mut text = String::new();
        for path in paths {
            let found = match path.is_dir() {
                true => files::walk(&path)?,
                false => vec![path],
            };
            for file in found {
                let name = file.strip_prefix(workspace::root())?.display();
                text += &format!("{}  {name}\n", files::sha256(&file)?);
            }
        }
        Ok(text)
    }

    fn is_fresh(&self) -> bool {
        let recorded = fs::read_to_string(self.manifest());
        matches!((recorded, self.hashes()), (Ok(recorded), Ok(actual)) if recorded == actual)
    }

    fn rebuild(&self) -> Result<()> {
        system::require(&[&["zstd"], self.packages].concat())?;
        // A failed build leaves the committed binaries as they are.
        let mut built = Vec::new();
        for (arch, cpu) in ARCHES {
            eprintln!("xtask: building the guest's {} for {arch}", self.name);
            let binary = workspace::build(&mut self.cargo("build", cpu)?)?;
            check_no_builder_paths(&binary)?;
            built.push((binary, self.binary(arch)));
        }
        files::create_dir(&bin_folder())?;
        for (binary, compressed) in built {
            let bytes = tempfile::NamedTempFile::new()?;
            Command::new("zstd")
                .args(["-19", "--quiet", "--stdout"])
                .arg(binary)
                .stdout(bytes.reopen()?)
                .run(SHORT)?;
            files::write(&compressed, files::read(bytes.path())?)?;
        }
        files::write(&self.manifest(), self.hashes()?)
    }

    /// Returns a cargo command, such as `build`, that is set up for a static binary for `cpu`.
    fn cargo(&self, subcommand: &str, cpu: &str) -> Result<Command> {
        let (target, linker) = match self.libc {
            Libc::Musl => (format!("{cpu}-unknown-linux-musl"), "rust-lld".to_owned()),
            Libc::Glibc => {
                system::require(&["gcc", "gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"])?;
                let target = format!("{cpu}-unknown-linux-gnu");
                (target, format!("{cpu}-linux-gnu-gcc"))
            }
        };
        system::require_rust_target(&target)?;

        let mut rustflags = vec![
            format!("-Clinker={linker}"),
            "-Ctarget-feature=+crt-static".to_owned(),
            // With no relocations to apply, it starts sooner under emulation.
            "-Crelocation-model=static".to_owned(),
        ];
        let mut cflags = vec!["-ffunction-sections -fdata-sections".to_owned()];
        for (path, name) in builder_paths()? {
            rustflags.push(format!("--remap-path-prefix={}={name}", path.display()));
            cflags.push(format!("-ffile-prefix-map={}={name}", path.display()));
        }
        let mut cargo = workspace::cargo();
        if !self.libraries.is_empty() {
            let arch = ARCHES.iter().find(|&&(_, known)| known == cpu);
            let (arch, _) = arch.with_context(|| format!("guests cannot run on {cpu}"))?;
            let usr = debian::unpacked(LIBRARY_SUITE, arch, self.libraries)?.join("usr");
            cflags.push(format!("-isystem {}/include", usr.display()));
            let folder = usr.join(format!("lib/{cpu}-linux-gnu"));
            cargo
                .env("LIBBPF_SYS_LIBRARY_PATH", folder)
                .env("NO_PKG_CONFIG", "1");
        }
        cargo
            .current_dir(self.folder())
            .args([subcommand, "--release", "--target", &target, "--target-dir"])
            .arg(workspace::root().join("target/guest"))
            .env("CARGO_ENCODED_RUSTFLAGS", rustflags.join("\x1f"))
            .env(
                format!("CFLAGS_{}", target.replace('-', "_")),
                cflags.join(" "),
            );
        Ok(cargo)
    }
}

fn bin_folder() -> PathBuf {
    workspace::root().join(FOLDER).join("bin")
}

/// Returns the folders whose names must stay out of a binary, each with its replacement.
fn builder_paths() -> Result<[(PathBuf, &'static str); 4]> {
    let cargo_home = (env::var_os("CARGO_HOME").map(PathBuf::from))
        .or_else(|| Some(env::home_dir()?.join(".cargo")))
        .context("neither CARGO_HOME nor HOME is set")?;
    let sysroot = Command::new("rustc")
        .args(["--print", "sysroot"])
        .capture(SHORT)?;
    // The folder of a registry's sources is named after its host.
    let any_crate = workspace::package_folder("libc")?;
    let registry = any_crate.parent().context("a crate has no parent folder")?;
    // Where two match, the compilers use the later one.
    Ok([
        (workspace::root().to_owned(), "kcompat"),
        (cargo_home, "cargo"),
        (sysroot.trim_end().into(), "rust"),
        (registry.to_owned(), "crates"),
    ])
}

fn check_no_builder_paths(binary: &Path) -> Result<()> {
    let text = files::read_text(binary)?;
    for (path, _) in builder_paths()? {
        let path = format!("{}/", path.display());
        ensure!(!text.contains(&path), "{} names {path}", binary.display());
    }
    Ok(())
}

/// Rebuilds each program that is stale or missing.
pub fn build() -> Result<()> {
    (PROGRAMS.iter())
        .filter(|program| !program.is_fresh())
        .try_for_each(Program::rebuild)
}

/// Fails if a source, a lock file or a binary has changed since the last build. It needs no compiler.
pub fn check() -> Result<()> {
    for program in PROGRAMS {
        ensure!(
            program.is_fresh(),
            "the binaries of {FOLDER}/{} are stale; run `cargo xtask build-guest`",
            program.name
        );
    }
    Ok(())
}

/// Runs rustfmt and clippy on the programs, which are outside the workspace.
pub(crate) fn lint() -> Result<()> {
    for program in PROGRAMS {
        system::require(program.packages)?;
        workspace::cargo()
            .current_dir(program.folder())
            .args(["fmt", "--check"])
            .run(SHORT)?;
        program
            .cargo("clippy", env::consts::ARCH)?
            .args(["--locked", "--", "--deny", "warnings"])
            .run(LONG)?;
    }
    Ok(())
}
