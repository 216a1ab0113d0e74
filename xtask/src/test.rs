//! Running every test, after the set-up that they need.

use std::time::Duration;

use anyhow::Result;

use crate::process::Run;
use crate::{debian, go, lab, programs, system, workspace};

/// The oracles, consumers, compressors and packagers that the tests call.
pub(crate) const PACKAGES: &[&str] = &[
    "apt-utils",
    "bindgen",
    "binutils",
    "bpftool",
    "bzip2",
    "chromium",
    "cmark-gfm",
    "createrepo-c",
    "crun",
    "fakeroot",
    "fonts-dejavu-core",
    "libarchive-tools",
    "libbpf-dev",
    "libfaketime",
    "lz4",
    "makepkg",
    "man-db",
    "openssl",
    "pacman-package-manager",
    "pahole",
    "procps",
    "prometheus",
    "prometheus-node-exporter",
    "python3-junitparser",
    "python3-yaml",
    "rpm",
    "skopeo",
    "systemd",
    "time",
    "tmux",
    "umoci",
    "xz-utils",
    "zip",
    "zstd",
];

const TIME_LIMIT: Duration = Duration::from_secs(3 * 60 * 60);

/// Runs the workspace's tests; with `full`, the ignored ones too.
pub fn run(full: bool) -> Result<()> {
    system::require(&[PACKAGES, go::PACKAGES, lab::PACKAGES, programs::PACKAGES].concat())?;
    // The tests would do this themselves, but with its progress hidden.
    lab::prepare(&lab::MAIN_SERIES)?;
    debian::kernel("newest")?;

    // The guests run the library's example.
    workspace::cargo()
        .args(["build", "--workspace", "--locked", "--examples"])
        .run(TIME_LIMIT)?;
    let mut cargo = workspace::cargo();
    cargo.args(["test", "--workspace", "--locked", "--no-fail-fast"]);
    // The pattern also selects the test targets that plain `cargo test` leaves out.
    cargo.args(["--lib", "--bins", "--test", "*"]);
    if full {
        cargo.args(["--", "--include-ignored"]);
    }
    cargo.run(TIME_LIMIT)?;
    workspace::cargo()
        .args(["test", "--workspace", "--locked", "--doc"])
        .run(TIME_LIMIT)
}
