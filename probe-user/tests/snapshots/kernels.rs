//! `kernels`.

use crate::{
    inputs::{self, EditedKernel},
    transcript::{snapshot, snapshot_formats},
};

#[test]
fn text() {
    let sandbox = inputs::sandbox();
    EditedKernel::folder(&sandbox, "copied").remove("config");
    sandbox.write("bare.btf", sandbox.read("copied/vmlinux"));
    let lines = [
        "kernels -k bundled",
        "kernels -k fixture-1.kcompat.tar.zst -k fixture-2.kcompat.tar.zst",
        "kernels -k copied -k bare.btf",
        "kernels -k 6.1 -k config-1.toml",
    ];
    snapshot("kernels", &sandbox, &lines);
}

#[test]
fn formats() {
    let line = "kernels -k 5.10 -k s390x -k fixture-1.kcompat.tar.zst";
    snapshot_formats("kernels", &inputs::sandbox(), line, &["json", "markdown"]);
}
