//! Types that the available BTF lacks: those of modules without BTF, and those that `bpftool gen
//! min_core_btf` removed.

use std::process::Command;

use kcompat::Layouts;

use serde_json::{Value, json};

use crate::common::{Run, Sandbox, btf::Btf, programs::list};

/// Returns the status of each name on the last kernel.
#[track_caller]
fn statuses(sandbox: &Sandbox, line: &str) -> String {
    let page = (sandbox.kcompat(&format!("show {line} --format json"))).json();
    let status = |item: &Value| {
        let last = item["kernels"].as_array().unwrap().last().unwrap();
        last["status"].as_str().unwrap().to_owned()
    };
    let all: Vec<_> = page["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(status)
        .collect();
    all.join(" ")
}

/// Builds an out-of-tree module that has these functions and no BTF.
pub fn module_without_btf(sandbox: &Sandbox, path: &str, name: &str, functions: &[&str]) {
    let info =
        format!(r#"const char info[] __attribute__((section(".modinfo"))) = "name={name}";"#);
    let bodies = functions
        .iter()
        .map(|name| format!("void {name}(void) {{}}"));
    sandbox.write("module.c", info + &bodies.collect::<String>());
    let mut gcc = Command::new("gcc");
    gcc.arg("-c").arg(sandbox.path("module.c"));
    Run::of(gcc.arg("-o").arg(sandbox.write(path, ""))).assert_status(0);
}

const IB_CORE_LACKS_BTF: &str = "the module ib_core has no BTF";

#[test]
fn a_module_without_btf_makes_its_own_types_unknown_and_no_others() {
    let sandbox = Sandbox::new();
    module_without_btf(&sandbox, "ib_core.ko", "ib_core", &[]);
    let owned = "ib_device.name rdma_port_counter ib_mad_agent ib_send_wr rdma_ah_attr IB_QPT_RC";
    let others = "task_struct.pid net_device list_head rdma_cgroup ib_umad_file vfs_read";
    let kernel = "-k 6.1 --overlay ib_core.ko";
    assert_eq!(
        statuses(&sandbox, &format!("{owned} {kernel}")),
        ["unknown"; 6].join(" ")
    );
    assert_eq!(
        statuses(&sandbox, &format!("{others} {kernel}")),
        ["present"; 6].join(" ")
    );
}

#[test]
fn a_lock_is_unknown_where_the_module_of_its_type_has_no_btf() {
    let sandbox = Sandbox::new();
    for name in ["ib_core", "ib_umad"] {
        module_without_btf(&sandbox, &format!("{name}.ko"), name, &[]);
    }
    (sandbox.kcompat("lock ib_device.name ib_umad_file task_struct.pid -k 6.1")).assert_status(0);
    let check = |rest| sandbox.kcompat(&format!("check --lock kcompat.lock --format json {rest}"));
    check("-k 6.1 --overlay ib_core.ko")
        .assert_stdout_has(IB_CORE_LACKS_BTF)
        .assert_verdicts(
            "ib_device.name: unknown lock-missing
         ib_umad_file: ok
         task_struct.pid: ok",
        );
    check("-k 6.1 --overlay ib_umad.ko").assert_verdicts(
        "ib_device.name: ok
         ib_umad_file: unknown lock-missing",
    );
    check("-k 5.10").assert_verdicts("ib_umad_file: unknown lock-missing");
}

/// Writes a root file system and the module `acme`, whose `acme_device` is also in vmlinux.
fn write_root(sandbox: &Sandbox) {
    let mut btf = Btf::new();
    let task = btf.structure("task", 4, &[("pid", Btf::INT, 0)]);
    let task = btf.pointer(task);
    let stats = btf.structure("port_stats", 8, &[("sent", Btf::LONG, 0)]);
    let device = btf.structure(
        "acme_device",
        16,
        &[("owner", task, 0), ("stats", stats, 64)],
    );
    let device = btf.pointer(device);
    let hint = btf.structure("acme_hint", 4, &[("level", Btf::INT, 0)]);
    let socket = btf.structure("socket", 16, &[("device", device, 0), ("hint", hint, 64)]);
    let socket = btf.pointer(socket);
    btf.function("bind", 0, &[("task", task), ("socket", socket)]);
    btf.function("map_queues", 0, &[("device", device)]);
    sandbox.write("root/lib/modules/6.1.0/vmlinux", btf.bytes());
    module_without_btf(sandbox, "acme.ko", "acme", &["acme_register"]);
    sandbox.write("stock.btf", btf.bytes());
}

#[test]
fn every_way_of_replacing_a_module_gives_the_same_results() {
    let sandbox = Sandbox::new();
    write_root(&sandbox);
    let names = "acme_device.stats port_stats acme_private task socket acme_hint";
    assert_eq!(
        statuses(&sandbox, &format!("{names} -k root")),
        "present present absent present present present"
    );
    sandbox.kcompat("lock acme_device -k root").assert_status(0);
    sandbox.write(
        "root/lib/modules/6.1.0/updates/acme.ko",
        sandbox.read("acme.ko"),
    );
    sandbox.kcompat("import root --into a").assert_status(0);
    (sandbox.kcompat("import stock.btf --overlay acme.ko --into b")).assert_status(0);
    let cause = "the module acme has no BTF";
    for kernel in ["root", "stock.btf --overlay acme.ko", "a", "b"] {
        assert_eq!(
            statuses(&sandbox, &format!("{names} -k {kernel}")),
            "unknown unknown unknown present present present",
            "{kernel}"
        );
        (sandbox.kcompat(&format!(
            "check --lock kcompat.lock -k {kernel} --format json"
        )))
        .assert_stdout_has(cause)
        .assert_verdicts("acme_device: unknown lock-missing");
        let lock = sandbox.kcompat(&format!("lock acme_device -o - -k {kernel}"));
        lock.assert_status(2).assert_stderr_has(cause);
        let diff = sandbox.kcompat(&format!(
            "diff stock.btf {kernel} acme_device --format json"
        ));
        diff.assert_stdout_has(cause);
    }
    for source in ["root", "a", "b"] {
        let kernel = Layouts::open(sandbox.path(source)).unwrap();
        let error = kernel.offset_of("acme_device.stats").unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(kernel.offset_of("socket.hint").unwrap(), 8);
    }
}

#[test]
fn types_are_attributed_to_a_module_by_its_symbol_prefixes() {
    let sandbox = Sandbox::new();
    write_root(&sandbox);
    sandbox.write("k/vmlinux", sandbox.read("stock.btf"));
    sandbox.write("k/kallsyms", "0 T bind\n");
    let line = "acme_device task -k k --overlay vendor.ko";
    module_without_btf(
        &sandbox,
        "vendor.ko",
        "vendor",
        &["acme_add", "acme_remove"],
    );
    assert_eq!(statuses(&sandbox, line), "unknown present");
    module_without_btf(&sandbox, "vendor.ko", "vendor", &["gpu_add", "task_helper"]);
    assert_eq!(statuses(&sandbox, line), "present present");
}

#[test]
fn a_name_is_absent_only_if_no_module_without_btf_could_define_it() {
    let sandbox = Sandbox::new();
    sandbox.unpack("6.1", "whole");
    sandbox.write("bare.btf", sandbox.read("whole/vmlinux"));
    for (line, expected) in [
        ("no_such_type -k 6.1", "absent"),
        ("no_such_type -k 5.10", "unknown"),
        ("no_such_type -k bare.btf", "unknown"),
        (
            "task_struct.none BPF_MAP_TYPE_NONE -k bare.btf",
            "absent absent",
        ),
        ("EXT4_MOUNT_NONE -k 6.1", "unknown"),
        ("maple_tree -k 6.1 -k 5.10", "absent"),
    ] {
        assert_eq!(statuses(&sandbox, line), expected, "{line}");
    }
}

/// Returns a sandbox with `full.btf`, and with `min.btf`, which bpftool minimised for an object
/// that reads `task_struct.pid`.
fn sandbox_with_trimmed_btf() -> Sandbox {
    let sandbox = Sandbox::with_programs();
    sandbox.unpack("6.1", "whole");
    sandbox.write("full.btf", sandbox.read("whole/vmlinux"));
    let mut bpftool = Command::new(xtask::system::program("bpftool").unwrap());
    bpftool.args(["gen", "min_core_btf", "full.btf", "min.btf", "probe.o"]);
    Run::of(bpftool.current_dir(sandbox.path(""))).assert_status(0);
    sandbox
}

#[test]
fn types_removed_by_min_core_btf_are_unknown() {
    let sandbox = sandbox_with_trimmed_btf();
    sandbox
        .kcompat("import min.btf --into fleet")
        .assert_status(0);
    let names = "task_struct task_struct.pid task_struct.comm file vfs_read BPF_MAP_TYPE_HASH";
    for kernel in ["min.btf", "fleet"] {
        assert_eq!(
            statuses(&sandbox, &format!("{names} -k full.btf -k {kernel}")),
            "present present unknown unknown unknown unknown"
        );
    }
    (sandbox.kcompat("lock task_struct task_struct.pid file -k full.btf")).assert_status(0);
    (sandbox.kcompat("check --lock kcompat.lock -k min.btf --format json")).assert_verdicts(
        "task_struct: unknown lock-missing
         task_struct.pid: ok
         file: unknown lock-missing",
    );
    let lock = sandbox.kcompat("lock task_struct -k min.btf -o -");
    lock.assert_status(2).assert_stderr_has("trimmed");
    let diff = sandbox.kcompat("diff full.btf min.btf task_struct file --format json");
    assert_eq!(diff.json()["unknown"].as_array().unwrap().len(), 2);

    let [full, min] =
        ["full.btf", "min.btf"].map(|file| Layouts::open(sandbox.path(file)).unwrap());
    assert_eq!(
        min.offset_of("task_struct.pid").unwrap(),
        full.offset_of("task_struct.pid").unwrap()
    );
    let error = min.offset_of("task_struct.comm").unwrap_err();
    assert!(error.to_string().contains("trimmed"), "{error}");
}

#[test]
fn a_small_btf_with_holes_and_no_functions_is_not_treated_as_trimmed() {
    let (sandbox, mut btf) = (Sandbox::new(), Btf::new());
    btf.structure("s", 96, &[("a", Btf::INT, 32), ("b", Btf::LONG, 192)]);
    sandbox.write("k.btf", btf.bytes());
    assert_eq!(statuses(&sandbox, "s.c t -k k.btf"), "absent absent");
    sandbox.kcompat("show s -k k.btf").assert_stdout_has("hole");
}

#[test]
fn the_gaps_of_a_trimmed_struct_are_neither_holes_nor_changes() {
    let sandbox = sandbox_with_trimmed_btf();
    let text = sandbox
        .kcompat("show task_struct -k min.btf")
        .assert_status(0);
    let text = text
        .assert_stdout_has("not described")
        .assert_stdout_has(" pid;")
        .stdout;
    assert!(
        !text.contains("hole") && !text.contains("padding"),
        "{text}"
    );
    let page = sandbox.kcompat("show task_struct -k full.btf -k min.btf --format json");
    assert_eq!(page.json()["items"][0]["differences"], json!([]));
}

#[test]
fn every_type_is_unknown_on_a_kernel_without_btf() {
    let sandbox = Sandbox::new();
    sandbox.unpack("6.1", "whole");
    for file in ["config", "kallsyms"] {
        sandbox.write(format!("k/{file}"), sandbox.read(format!("whole/{file}")));
    }
    let names = "task_struct task_struct.pid PIDTYPE_PID vfs_read";
    assert_eq!(
        statuses(&sandbox, &format!("{names} -k 6.1 -k k")),
        "unknown unknown unknown present"
    );
    let cause = "the kernel has no BTF";
    sandbox
        .kcompat("show task_struct -k k")
        .assert_stdout_has(cause);
    let error = Layouts::open(sandbox.path("k"))
        .unwrap()
        .offset_of("task_struct.pid");
    assert!(error.unwrap_err().to_string().contains(cause));
}

#[test]
fn the_names_of_an_overlay_without_btf_are_not_comparable() {
    let sandbox = Sandbox::new();
    module_without_btf(&sandbox, "ofed/ib_core.ko", "ib_core", &[]);
    let diff = |rest: &str| sandbox.kcompat(&format!("diff {rest} --overlay ofed --format json"));
    for (line, name) in [
        ("6.1 6.1", "ib_device"),
        ("6.1 6.1", "ib_register_device"),
        ("6.1 6.1 ib_device.name task_struct", "ib_device.name"),
        ("6.1 6.1 IB_QPT_RC", "IB_QPT_RC"),
        ("5.10 5.10", "ib_core"),
        ("5.10 5.10 ib_umad_file", "ib_umad_file"),
    ] {
        let document = diff(line).assert_status(3).json();
        assert_eq!(document["items"], json!([]), "{line}");
        let matching = list(&document["unknown"])
            .iter()
            .filter(|entry| entry["name"] == name);
        assert_eq!(matching.count(), 1, "{line}");
    }
    diff("6.1 6.1 task_struct").assert_status(0);
    diff("5.10 6.1 ib_device task_struct").assert_status(1);
    (sandbox
        .kcompat("lock ib_device.name -k 6.1 --overlay ofed")
        .assert_status(2))
    .assert_stderr_has("has no BTF");
    assert!(!sandbox.path("kcompat.lock").exists());
}
