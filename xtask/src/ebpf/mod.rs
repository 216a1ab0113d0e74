//! Builds and checks the committed objects in `probe-ebpf/objects` and `probe-user/tests/programs`.

mod compile;
mod examples;
mod samples;
pub mod test_objects;
pub(crate) mod toolchain;

use std::fs;

use anyhow::{Result, ensure};

use self::compile::Compiler;
pub use self::samples::samples;
use crate::{files, system, workspace};

const OBJECTS: &str = "probe-ebpf/objects";

/// Each object's file, and rustc's name for the architecture whose registers it reads.
const ARCHES: [(&str, &str); 2] = [("amd64.o", "x86_64"), ("arm64.o", "aarch64")];

/// Builds the objects, and replaces those that changed.
pub fn build() -> Result<()> {
    test_objects::build()?;
    let folder = workspace::root().join(OBJECTS);
    files::create_dir(&folder)?;
    for (name, object) in changed_objects()? {
        files::write(&folder.join(name), object)?;
        eprintln!("xtask: wrote {OBJECTS}/{name}");
    }
    Ok(())
}

/// Fails if the committed objects are out of date with their source.
pub fn check() -> Result<()> {
    test_objects::check()?;
    let stale: Vec<_> = changed_objects()?
        .into_iter()
        .map(|(name, _)| name)
        .collect();
    ensure!(
        stale.is_empty(),
        "stale in {OBJECTS}: {}; run `cargo xtask build-ebpf` and commit the result",
        stale.join(", ")
    );
    eprintln!("xtask: {OBJECTS} is up to date");
    Ok(())
}

/// Runs clippy on the program, for the BPF target.
pub(crate) fn clippy() -> Result<()> {
    let compiler = Compiler::new()?;
    ARCHES
        .iter()
        .try_for_each(|(_, arch)| compiler.clippy(arch))?;
    examples::clippy(&compiler)?;
    samples::clippy(&compiler)
}

fn changed_objects() -> Result<Vec<(&'static str, Vec<u8>)>> {
    system::require(toolchain::PACKAGES)?;
    let compiler = Compiler::new()?;
    let mut changed = Vec::new();
    for (name, arch) in ARCHES {
        eprintln!("xtask: building {name}");
        let object = compiler.object(arch)?;
        let committed = fs::read(workspace::root().join(OBJECTS).join(name));
        if !committed.is_ok_and(|committed| committed == object) {
            changed.push((name, object));
        }
    }
    Ok(changed)
}
