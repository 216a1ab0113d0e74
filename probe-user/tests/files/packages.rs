//! Debian's real packages.

use std::fs;

use serde_json::{Value, json};
use xtask::{debian, lab::Guest};

use crate::{
    common::Sandbox,
    tools::{each, kernels},
};

/// Links the packages of a kernel into the folder `debs`.
fn link(sandbox: &Sandbox, kernel: &debian::KernelPackages) {
    fs::create_dir(sandbox.path("debs")).unwrap();
    for file in &kernel.files {
        std::os::unix::fs::symlink(file, sandbox.path("debs").join(file.file_name().unwrap()))
            .unwrap();
    }
}

#[test]
fn a_package_is_the_kernel_that_boots_from_it() {
    for series in xtask::lab::MAIN_SERIES {
        let (sandbox, packages) = (Sandbox::new(), debian::kernel(series).unwrap());
        link(&sandbox, &packages);
        let booted = Guest::new(series).unwrap().kernel_folder().unwrap();
        std::os::unix::fs::symlink(booted, sandbox.path("booted")).unwrap();
        let [packed, booted] = &kernels(&sandbox, "-k debs -k booted")[..] else {
            panic!("not two kernels");
        };
        assert_eq!(packed["id"], booted["id"]);
        let identity =
            ["distro", "release", "arch", "flavour", "extent"].map(|field| &packed[field]);
        assert_eq!(
            json!(identity),
            json!(["debian", packages.release, "amd64", "generic", "package"])
        );

        let page = sandbox.kcompat("show mlx5_ib_mcounters -k debs -k booted --format json");
        let found = &page.exits(0).json()["items"][0]["kernels"];
        assert_eq!(found[0]["definitions"], found[1]["definitions"]);
        assert_eq!(found[0]["definitions"][0]["module"], "mlx5_ib");
    }
}

#[test]
fn the_newest_kernel_is_put_together_from_its_packages() {
    let (sandbox, packages) = (Sandbox::new(), debian::kernel("newest").unwrap());
    link(&sandbox, &packages);
    let [kernel] = &kernels(&sandbox, "-k debs/*.deb")[..] else {
        panic!("not one kernel");
    };
    assert_eq!(kernel["evidence"]["config"], true);
    assert!(
        kernel["evidence"]["modules"]
            .as_array()
            .unwrap()
            .contains(&Value::from("ib_core"))
    );
    assert_eq!(each(&sandbox, "-k debs/linux-binary-*", "id"), kernel["id"]);
    sandbox
        .kcompat("kernels -k debs/linux-image-*")
        .exits(2)
        .complains("this package is empty");
    sandbox
        .kcompat("kernels -k debs/linux-modules-*")
        .exits(2)
        .complains("but not its image");
}

#[test]
fn a_cut_download_is_an_error() {
    let (sandbox, packages) = (Sandbox::new(), debian::kernel("6.1").unwrap());
    let whole = fs::read(&packages.files[0]).unwrap();
    for len in [30, 500, 1 << 20] {
        sandbox.write("cut.deb", &whole[..len]);
        sandbox
            .kcompat("kernels -k cut.deb")
            .exits(2)
            .complains("cut.deb: ")
            .complains("cut short");
    }
}
