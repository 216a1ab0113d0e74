//! Reads the files in `packaging/`, and unpacks the container image.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

use super::{KCOMPAT, Run, Sandbox, root};

pub fn text(name: &str) -> String {
    fs::read_to_string(root().join("probe-user/packaging").join(name)).unwrap()
}

pub fn daemonset() -> Value {
    let to_json = "import json, sys, yaml; print(json.dumps(yaml.safe_load(sys.argv[1])))";
    let mut python = Command::new("/usr/bin/python3");
    Run::of(python.args(["-c", to_json, &text("daemonset.yml")]))
        .assert_status(0)
        .json()
}

/// Returns a copy of the binary under test that is quick to pack.
pub fn stripped_kcompat(sandbox: &Sandbox) -> PathBuf {
    let binary = sandbox.path("stripped");
    Run::of(Command::new("strip").arg("-o").arg(&binary).arg(KCOMPAT)).assert_status(0);
    binary
}

/// Has skopeo choose `arch` from the archive `image`, and umoci unpack it. Returns the bundle, which
/// has `rootfs` and `config.json`.
pub fn unpack_image(sandbox: &Sandbox, image: &Path, arch: &str) -> PathBuf {
    let script = r#"
        skopeo --insecure-policy --override-arch "$1" copy "oci-archive:$0" "oci:image:$1"
        umoci unpack --rootless --image "image:$1" "bundle-$1""#;
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).arg(image).arg(arch);
    Run::of(shell.current_dir(sandbox.path(""))).assert_status(0);
    sandbox.path(format!("bundle-{arch}"))
}
