//! Root file systems, in folders and in archives.

use serde_json::json;

use crate::{
    common::{Sandbox, image},
    tools::{field_per_kernel, kernels, shell, typed_module},
};

/// Returns a sandbox whose folder `root` has two kernels. The first has a vendor's module in
/// `updates/`, and the second has one in `extra/`.
fn root() -> Sandbox {
    let sandbox = Sandbox::new();
    for (release, size, folder) in [
        ("6.1.0-1-arm64", 4, "updates/dkms"),
        ("6.2.0-1-arm64", 8, "extra"),
    ] {
        let (base, modules) = (
            image::types(size),
            format!("root/usr/lib/modules/{release}"),
        );
        let kernel = image::kernel(release, Some(&base));
        sandbox.write(format!("root/boot/vmlinuz-{release}"), &kernel);
        sandbox.write(format!("{modules}/vmlinuz"), &kernel);
        sandbox.write(format!("root/boot/config-{release}"), "CONFIG_BPF=y\n");
        sandbox.write(format!("{modules}/modules.order"), "kernel/net/driver.ko\n");
        typed_module(
            &sandbox,
            &format!("{modules}/kernel/net/driver.ko"),
            "driver",
            &base,
            100,
        );
        typed_module(
            &sandbox,
            &format!("{modules}/{folder}/driver.ko"),
            "driver",
            &base,
            10 * size,
        );
    }
    sandbox.write("root/etc/notes.btf", "not a kernel");
    sandbox.write("root/usr/lib/modules/5.0.0-removed/modules.order", "");
    shell(
        &sandbox,
        "cd root; ln -s usr/lib lib; ln -s boot/vmlinuz-6.2.0-1-arm64 vmlinuz",
    );
    shell(
        &sandbox,
        "ln -s /usr root/usr/lib/modules/6.1.0-1-arm64/build",
    );
    sandbox
}

fn sizes(sandbox: &Sandbox, source: &str) -> serde_json::Value {
    let page = sandbox
        .kcompat(&format!("show driver_state -k {source} --format json"))
        .assert_status(0)
        .json();
    let kernels = page["items"][0]["kernels"].as_array().unwrap().iter();
    kernels
        .map(|kernel| kernel["definitions"][0]["size"].clone())
        .collect()
}

#[test]
fn each_kernel_is_found_once_with_the_modules_that_modprobe_would_load() {
    let sandbox = root();
    shell(
        &sandbox,
        "tar -czf flat.tgz -C root .; tar -cf nested.tar root",
    );
    for source in ["root", "flat.tgz", "nested.tar"] {
        let flags = format!("-k {source}");
        assert_eq!(
            field_per_kernel(&sandbox, &flags, "label"),
            "debian-6.1.0-1-arm64 debian-6.2.0-1-arm64"
        );
        assert_eq!(
            field_per_kernel(&sandbox, &flags, "extent"),
            "package package"
        );
        assert_eq!(kernels(&sandbox, &flags)[0]["evidence"]["config"], true);
        assert_eq!(sizes(&sandbox, source), json!([40, 80]), "{source}");
    }
    shell(&sandbox, "rm -r root/usr/lib/modules/*/updates");
    assert_eq!(sizes(&sandbox, "root"), json!([100, 80]));
}

#[test]
fn an_absolute_link_stays_inside_the_root() {
    let sandbox = root();
    let script = "mkdir root/opt; cd root/usr/lib/modules/6.2*; mv extra/driver.ko ../../../../opt
                  ln -s /opt/driver.ko extra";
    shell(&sandbox, script);
    assert_eq!(sizes(&sandbox, "root"), json!([40, 80]));
    shell(&sandbox, "tar -cf root.tar root");
    assert_eq!(sizes(&sandbox, "root.tar"), json!([40, 80]));
    shell(
        &sandbox,
        "rm root/opt/driver.ko; ln -s /opt/driver.ko root/opt",
    );
    sandbox
        .kcompat("kernels -k root")
        .assert_status(2)
        .assert_stderr_has("extra/driver.ko: its links lead in a circle");
}

#[test]
fn a_kernel_that_lacks_a_module_in_modules_order_is_partial() {
    let sandbox = root();
    shell(
        &sandbox,
        "echo kernel/in-another-package.ko >>root/usr/lib/modules/6.1.0-1-arm64/modules.order",
    );
    assert_eq!(
        field_per_kernel(&sandbox, "-k root", "extent"),
        "part package"
    );
}

#[test]
fn images_without_a_release_in_their_name_are_found_too() {
    let sandbox = root();
    sandbox.write(
        "root/boot/Image",
        image::kernel("6.6.0", Some(&image::types(12))),
    );
    sandbox.write(
        "root/vmlinux",
        image::kernel("6.7.0", Some(&image::types(16))),
    );
    shell(&sandbox, "tar -cf root.tar root");
    for source in ["-k root", "-k root.tar"] {
        assert_eq!(
            field_per_kernel(&sandbox, source, "release"),
            "6.1.0-1-arm64 6.2.0-1-arm64 6.6.0 6.7.0"
        );
    }
}

#[test]
fn an_overlay_applies_only_to_the_release_in_its_path() {
    let sandbox = root();
    let kernels = "root/boot/vmlinuz-6.1.0-1-arm64 -k root/boot/vmlinuz-6.2.0-1-arm64";
    let overlay = "--overlay root/usr/lib/modules/6.2.0-1-arm64";
    assert_eq!(
        sizes(&sandbox, &format!("{kernels} {overlay}")),
        json!([null, 80])
    );
}
