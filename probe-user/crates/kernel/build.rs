//! Lists the fixtures in `fixtures/` for embedding with their manifest, if the `bundled` feature is on.

use std::{env, error::Error, fmt::Write as _, fs, io, path::PathBuf};

const SUFFIX: &str = ".kcompat.tar.zst";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let mut table = String::from("&[\n");
    let paths = fixture_paths()?;
    for path in &paths {
        let name = path.file_name().and_then(|name| name.to_str());
        if let Some(label) = name.and_then(|name| name.strip_suffix(SUFFIX)) {
            writeln!(
                table,
                "Bundled {{ label: {label:?}, bytes: include_bytes!({path:?}) }},"
            )?;
        }
    }
    table.push(']');
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("bundled.rs"), table)?;
    let manifest = paths.iter().find(|path| path.ends_with("manifest.json"));
    let manifest = manifest.map(fs::read).transpose()?.unwrap_or_default();
    fs::write(out.join("manifest.json"), manifest)?;
    Ok(())
}

fn fixture_paths() -> Result<Vec<PathBuf>, Box<dyn Error>> {
    if !cfg!(feature = "bundled") {
        return Ok(Vec::new());
    }
    let folder = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("../../../fixtures");
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut paths = fs::read_dir(&folder)
        .map_err(|error| format!("{}: {error}", folder.display()))?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
