//! Functions and tracepoints in `show`.

use serde_json::{Value, json};

use crate::common::{Sandbox, btf::Btf, programs::list};

fn page(sandbox: &Sandbox, line: &str) -> Value {
    sandbox
        .kcompat(&format!("show {line} --format json"))
        .json()
}

#[test]
fn every_reason_why_a_function_cannot_be_probed_is_reported() {
    let (sandbox, mut btf) = (Sandbox::new(), Btf::new());
    for name in ["plain", "quiet", "twin", "gone"] {
        btf.function(name, Btf::INT, &[]);
    }
    sandbox.write("k/vmlinux", btf.bytes());
    let symbols = "0 T plain\n0 t plain.cold\n0 T quiet\n0 t twin\n0 t twin\t[m]\n0 t cloned.llvm.343\t[m]\n0 t own\t[m]\n";
    sandbox.write("k/kallsyms", symbols);
    let probes = || -> Value {
        let page = page(&sandbox, "plain quiet twin gone cloned own -k k");
        let items = page["items"].as_array().unwrap().iter();
        items
            .map(|item| item["kernels"][0]["probe"]["status"].clone())
            .collect()
    };
    assert_eq!(
        probes(),
        json!([
            "unknown",
            "unknown",
            "ambiguous",
            "inlined_or_removed",
            "suffixed",
            "unknown"
        ])
    );
    sandbox.write("k/available_filter_functions", "plain\ntwin\nown [m]\n");
    let expected = [
        "traceable",
        "notrace",
        "ambiguous",
        "inlined_or_removed",
        "suffixed",
        "traceable",
    ];
    assert_eq!(probes(), json!(expected));
    sandbox
        .kcompat("show cloned own -k k")
        .assert_status(0)
        .assert_stdout_has("only as cloned.llvm.343 [m]")
        .assert_stdout_has("can be probed [m]");
}

#[test]
fn real_functions_have_their_probe_status_and_prototype_changes() {
    let sandbox = Sandbox::new();
    let found = page(
        &sandbox,
        "perf_read finish_task_switch vfs_unlink uverbs_copy_to -k 5.10 -k 6.1",
    );
    let probe = |item: usize, kernel: usize| &found["items"][item]["kernels"][kernel]["probe"];
    assert_eq!(
        json!([probe(0, 0)["status"], probe(0, 1)["status"]]),
        json!(["notrace", "traceable"])
    );
    assert_eq!(probe(1, 1)["symbols"], json!(["finish_task_switch.isra.0"]));
    assert_eq!(
        found["items"][2]["differences"][0]["changes"][0]["change"],
        "added"
    );
    // 5.10 has no BTF for its modules, but their symbols are known.
    assert_eq!(
        probe(3, 0),
        &json!({"status": "traceable", "symbols": ["uverbs_copy_to"], "modules": ["ib_uverbs"]})
    );
}

#[test]
fn a_function_of_a_module_that_was_left_out_is_unknown() {
    let found = page(&Sandbox::new(), "ext4_file_open -k 5.10 -k 6.1");
    for kernel in list(&found["items"][0]["kernels"]) {
        assert_eq!(kernel["status"], "unknown");
    }
}

#[test]
fn a_tracepoint_has_its_arguments_and_the_record_of_its_class() {
    let sandbox = Sandbox::new();
    let found = page(&sandbox, "block:block_rq_issue -k 6.1");
    let [arguments, record] = [0, 1].map(|item| &found["items"][item]);
    assert_eq!(
        json!([arguments["kind"], record["kind"]]),
        json!(["tracepoint", "record"])
    );
    let parameters = &arguments["kernels"][0]["definitions"][0]["parameters"];
    assert_eq!(
        parameters,
        &json!([{"name": "rq", "type": "struct request *"}])
    );
    assert_eq!(
        record["kernels"][0]["definitions"][0]["type"],
        "struct trace_event_raw_block_rq"
    );

    let text = sandbox
        .kcompat("show sys_enter_openat ib_umad_write -k 6.1")
        .assert_status(0);
    text.assert_stdout_has("struct syscall_trace_enter {")
        .assert_stdout_has("struct trace_event_raw_ib_umad_template {");
}

#[test]
fn a_tracepoint_record_is_unknown_without_the_class_list() {
    let sandbox = Sandbox::new();
    sandbox.unpack("6.1", "whole");
    sandbox.write("bare.btf", sandbox.read("whole/vmlinux"));
    let found = page(&sandbox, "block_rq_issue -k bare.btf -k 6.1");
    let statuses = [0, 1].map(|item| &found["items"][item]["kernels"][0]["status"]);
    assert_eq!(statuses, ["present", "unknown"]);
}

#[test]
fn a_tracepoint_is_absent_only_if_the_event_list_lacks_it() {
    let sandbox = Sandbox::new();
    sandbox.write("k/vmlinux", Btf::new().bytes());
    let status = |name: &str| {
        page(&sandbox, &format!("{name} -k k"))["items"][0]["kernels"][0]["status"].clone()
    };
    let names = [
        "demo:ping",
        "other:ping",
        "sys_enter_open",
        "demo:p*",
        "demo:pong",
    ];
    assert_eq!(names.map(status), ["unknown"; 5]);
    sandbox.write("k/available_events", "demo:ping\n");
    assert_eq!(
        names.map(status),
        ["present", "absent", "absent", "present", "absent"]
    );
}
