//! Lists the fixtures in `fixtures/` for embedding as the `bundled` kernels.

use std::{env, error::Error, fmt::Write as _, fs, path::PathBuf};

const SUFFIX: &str = ".kcompat.tar.zst";

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("../../../fixtures");
    println!("cargo::rerun-if-changed={}", folder.display());

    let entries =
        fs::read_dir(&folder).map_err(|error| format!("{}: {error}", folder.display()))?;
    let mut paths = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();

    let mut table = String::from("&[\n");
    for path in &paths {
        let name = path.file_name().and_then(|name| name.to_str());
        if let Some(label) = name.and_then(|name| name.strip_suffix(SUFFIX)) {
            writeln!(table, "({label:?}, include_bytes!({path:?})),")?;
        }
    }
    table.push(']');
    fs::write(
        PathBuf::from(env::var("OUT_DIR")?).join("bundled.rs"),
        table,
    )?;
    Ok(())
}
