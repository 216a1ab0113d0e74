//! Modules in `.ko` files, with distilled base BTF, and in overlays.

use serde_json::json;

use crate::{
    common::{Sandbox, btf::Btf, image},
    tools::{module, shell, show_on_first_kernel, typed_module, vmlinux},
};

#[test]
fn module_types_are_read_from_plain_and_compressed_ko_files() {
    let (sandbox, base) = (Sandbox::new(), vmlinux(4));
    sandbox.write("k/vmlinux", base.bytes());
    for name in ["plain", "xz", "zstd", "gzip"] {
        typed_module(&sandbox, &format!("k/{name}-file.ko"), name, &base, 12);
    }
    shell(
        &sandbox,
        "cd k; xz xz-file.ko; zstd -q --rm zstd-file.ko; gzip gzip-file.ko",
    );
    for name in ["plain", "xz", "zstd", "gzip"] {
        let definition =
            &show_on_first_kernel(&sandbox, &format!("{name}_state -k k"))["definitions"][0];
        assert_eq!(
            json!([definition["module"], definition["size"]]),
            json!([name, 12])
        );
    }
}

/// Builds `vendor.ko`, which embeds a `struct s` of `size` bytes. Its distilled base has only that
/// struct's name and size.
fn module_with_distilled_base(sandbox: &Sandbox, size: u32) {
    let mut base = Btf::empty();
    let held = base.structure("s", size, &[]);
    let mut types = base.module();
    types.structure("outer", size, &[("held", held, 0)]);
    module(
        sandbox,
        "vendor.ko",
        "vendor",
        &[(".BTF", types.bytes()), (".BTF.base", base.bytes())],
    );
}

#[test]
fn a_distilled_base_is_relocated_against_vmlinux() {
    let sandbox = Sandbox::new();
    sandbox.write("k.btf", vmlinux(24).bytes());
    module_with_distilled_base(&sandbox, 24);
    let inner = show_on_first_kernel(&sandbox, "outer.held.a -k k.btf --overlay vendor.ko");
    assert_eq!(inner["definitions"][0]["type"], "int");
    sandbox
        .kcompat("import k.btf --overlay vendor.ko --into fleet")
        .assert_status(0);
    assert_eq!(
        show_on_first_kernel(&sandbox, "outer.held.a -k fleet")["definitions"],
        inner["definitions"]
    );

    module_with_distilled_base(&sandbox, 32);
    (sandbox
        .kcompat("kernels -k k.btf --overlay vendor.ko")
        .assert_status(2))
    .assert_stderr_has(
        "module vendor: its BTF was built against another vmlinux: it holds a s of 32 bytes",
    );
}

#[test]
fn an_overlay_replaces_the_types_and_symbols_of_a_module() {
    let (sandbox, base) = (Sandbox::new(), image::types(4));
    sandbox.write("k/vmlinux", base.bytes());
    typed_module(&sandbox, "k/driver.ko", "driver", &base, 8);
    sandbox.write("k/kallsyms", "0 T start\r\n0 t driver_old\t[driver]\r\n");
    typed_module(&sandbox, "ofed/driver.ko", "driver", &base, 16);
    for (flags, size, old, new) in [
        ("", 8, "present", "absent"),
        ("--overlay ofed", 16, "absent", "present"),
    ] {
        let show = |name| show_on_first_kernel(&sandbox, &format!("{name} -k k {flags}"));
        assert_eq!(show("driver_state")["definitions"][0]["size"], size);
        assert_eq!(
            json!([show("driver_old")["status"], show("driver_work")["status"]]),
            json!([old, new])
        );
    }
    sandbox
        .kcompat("kernels -k k --overlay k/kallsyms")
        .assert_status(2)
        .assert_stderr_has("there is no module in it");
}

#[test]
fn a_vendor_module_without_btf_never_gets_stock_offsets() {
    let sandbox = Sandbox::new();
    let hooked = "show_hw_stats rdma_counter_get_hwstat_value nldev_stat_get_doit \
                  nldev_stat_get_dumpit ib_device_put rdma_nl_unicast";
    let mut source =
        r#"const char info[] __attribute__((section(".modinfo"))) = "name=ib_core";"#.to_owned();
    source.extend(
        hooked
            .split(' ')
            .map(|name| format!("void {name}(void) {{}}")),
    );
    sandbox.write("ib_core.c", source);
    shell(
        &sandbox,
        "gcc -c -fno-pic -pg -mfentry -mrecord-mcount -o ib_core.ko ib_core.c",
    );
    for series in ["5.10", "6.1"] {
        let line = format!("check --builtin --probe hwstats -k {series}");
        sandbox
            .kcompat(&line)
            .assert_status(0)
            .assert_stdout_has("ib_device.name=");
        let run = sandbox.kcompat(&format!("{line} --overlay ib_core.ko"));
        let plan = run
            .assert_status(0)
            .assert_stdout_has("module-undescribed")
            .stdout;
        assert!(
            !plan.contains("ib_device.") && !plan.contains("rdma_hw_stats."),
            "{plan}"
        );
    }
}

#[test]
fn an_overlay_for_another_release_is_an_error() {
    let (sandbox, base) = (Sandbox::new(), vmlinux(4));
    sandbox.write("6.1.0-1-amd64.btf", base.bytes());
    sandbox.write("6.1.0-2-amd64.btf", base.bytes());
    let path = "ofed/lib/modules/6.1.0-2-amd64/updates/driver.ko";
    typed_module(&sandbox, path, "driver", &base, 8);
    sandbox
        .kcompat("kernels -k *.btf --overlay ofed")
        .assert_status(0);
    for line in [
        "kernels -k 6.1.0-1-amd64.btf",
        "diff 6.1.0-2-amd64.btf 6.1.0-1-amd64.btf",
    ] {
        (sandbox
            .kcompat(&format!("{line} --overlay ofed"))
            .assert_status(2))
        .assert_stderr_has("ofed: the overlay applies to no kernel")
        .assert_stderr_has("installed for 6.1.0-2-amd64");
    }
}
