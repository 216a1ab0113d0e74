//! Tests `diff`.

use serde_json::{Value, json};

use crate::common::{
    Sandbox,
    btf::Btf,
    programs::{list, list_or_empty},
    schema,
};

/// Returns each change as `KIND NAME CHANGE PATH`, followed by the new name for a rename.
fn changes(document: &Value) -> Vec<String> {
    let of_item = |item: &Value| -> Vec<_> {
        let words = |change: &Value| {
            let to = if change["change"] == "renamed" {
                &change["to"]
            } else {
                &Value::Null
            };
            let words = [
                &item["kind"],
                &item["name"],
                &change["change"],
                &change["path"],
                to,
            ]
            .map(|word| word.as_str().unwrap_or_default());
            words
                .iter()
                .copied()
                .filter(|word| !word.is_empty())
                .collect::<Vec<_>>()
                .join(" ")
        };
        list_or_empty(&item["changes"]).iter().map(words).collect()
    };
    list_or_empty(&document["items"])
        .iter()
        .flat_map(of_item)
        .collect()
}

#[test]
fn every_kind_of_change_is_found_in_a_whole_kernel() {
    let sandbox = Sandbox::new();
    for (name, is_new) in [("old", false), ("new", true)] {
        let pick = |old: &'static str, new: &'static str| if is_new { new } else { old };
        let mut btf = Btf::new();
        let (int, long) = (btf.int("int", 4), btf.int("long", 8));
        let (word, bytes) = if is_new { (long, 8) } else { (int, 4) };
        let inner = btf.structure("inner", bytes, &[("count", word, 0)]);
        btf.structure(
            "outer",
            bytes + 4,
            &[("held", inner, 0), ("after", int, bytes * 8)],
        );
        let pointer = btf.pointer(inner);
        btf.structure("pointing", 8, &[("to", pointer, 0)]);
        btf.structure(
            "retyped",
            8,
            &[("data", if is_new { pointer } else { long }, 0)],
        );
        btf.structure(
            pick("before", "afterwards"),
            20,
            &[
                ("one", long, 0),
                ("two", int, 64),
                ("three", int, 96),
                ("four", int, 128),
            ],
        );
        btf.structure(pick("went", "came"), 4, &[(pick("a", "b"), int, 0)]);
        btf.enumeration("named", &[("FIRST", 0), ("SECOND", 1 + i32::from(is_new))]);
        btf.enumeration("", &[("CONSTANT", 7 + i32::from(is_new))]);
        btf.function(
            "call",
            int,
            &[("added", long), ("kept", int)][usize::from(!is_new)..],
        );
        btf.structure(
            pick("ram_region", "freeable_range"),
            16,
            &[("start", long, 0), ("end", long, 64)],
        );
        btf.function(
            "swapped",
            int,
            &[(pick("fd", "flags"), int), (pick("flags", "fd"), int)],
        );
        btf.function("respelled", int, &[(pick("fd", "file"), int)]);
        btf.enumeration(pick("", "labelled"), &[("MOVES", 3 + i32::from(is_new))]);
        sandbox.write(name, btf.bytes());
    }
    let document = sandbox
        .kcompat("diff old new --format json")
        .assert_status(1)
        .json();
    schema::check("diff", std::slice::from_ref(&document));
    let mut found = changes(&document);
    found.sort();
    assert_eq!(
        found,
        [
            "constant CONSTANT renumbered",
            "constant MOVES renumbered",
            "enum labelled added",
            "enum named renumbered SECOND",
            "function call added added",
            "function call moved kept",
            "function swapped moved fd",
            "function swapped moved flags",
            "struct before renamed afterwards",
            "struct came added",
            "struct freeable_range added",
            "struct inner resized count",
            "struct outer moved after",
            "struct outer resized held",
            "struct outer resized held.count",
            "struct ram_region removed",
            "struct retyped retyped data",
            "struct went removed",
        ]
    );
    assert_eq!(document["causes"][0]["name"], "struct inner");
}

#[test]
fn a_root_cause_is_reported_once_with_the_affected_types_below_it() {
    let sandbox = Sandbox::new();
    let text = sandbox.kcompat("diff 6.18 7.3").assert_status(1).stdout;
    assert_eq!(
        text.lines()
            .filter(|line| line.starts_with("struct mutex "))
            .count(),
        1
    );
    let section = text
        .split("\n\n")
        .find(|section| section.starts_with("struct mutex "))
        .unwrap();
    assert!(
        section.contains("32 -> 24 bytes") && section.contains("    struct rdma_port_counter "),
        "{section}"
    );
    assert!(
        !section.contains("    struct backlight_device "),
        "it grew, because of struct device"
    );
    assert!(!text.contains("\nstruct rdma_port_counter "));
    sandbox
        .kcompat("diff 6.18 7.3 rdma_port_counter --format markdown")
        .assert_status(1)
        .assert_stdout_has("### struct mutex 32 -> 24 bytes");
}

#[test]
fn a_renamed_member_and_an_added_tracepoint_argument_are_detected() {
    let document = Sandbox::new()
        .kcompat("diff 5.10 6.1 task_struct sched_switch --depth 0 --format json")
        .assert_status(1)
        .json();
    let found = changes(&document);
    for change in [
        "struct task_struct renamed state __state",
        "struct task_struct resized state",
        "tracepoint sched_switch added prev_state",
    ] {
        assert!(
            found.iter().any(|entry| entry == change),
            "{change}: {found:#?}"
        );
    }
    assert!(found.iter().all(|change| !change.contains('.')));
}

#[test]
fn a_kernel_against_itself_shows_nothing() {
    let sandbox = Sandbox::new();
    sandbox.unpack("6.1", "copy");
    assert_eq!(sandbox.kcompat("diff 6.1 6.1").assert_status(0).stdout, "");
    assert_eq!(sandbox.kcompat("diff 6.1 copy").assert_status(0).stdout, "");
    sandbox
        .kcompat("diff 6.12-amd64-generic 6.12-rt rdma_port_counter --depth 0")
        .assert_status(0);
    sandbox
        .kcompat("diff 6.12-amd64-generic 6.12-rt rdma_port_counter")
        .assert_status(1);
    sandbox
        .kcompat("diff 6.12 6.1")
        .assert_status(2)
        .assert_stderr_has("choose one of");
    sandbox
        .kcompat("diff 6.1 6.18 no_such_name")
        .assert_status(2)
        .assert_stderr_has("is in no kernel");
}

#[test]
fn module_types_are_compared_and_are_unknown_where_their_btf_is_missing() {
    let sandbox = Sandbox::new();
    sandbox.unpack("6.1", "k");
    let is_uverbs_file = |item: &&Value| item["name"] == "ib_uverbs_file";
    let changed = sandbox.kcompat("diff 6.1 6.18 --format json").json();
    assert!(list(&changed["items"]).iter().find(is_uverbs_file).unwrap()["module"].is_string());
    let unseen = sandbox
        .kcompat("diff 6.1 k/vmlinux --format json")
        .assert_status(3)
        .json();
    assert_eq!(unseen["items"], json!([]));
    assert!(
        list(&unseen["unknown"])
            .iter()
            .any(|item| is_uverbs_file(&item))
    );
}

#[test]
fn enum_values_truncated_by_old_btf_are_not_reported_as_changed() {
    let sandbox = Sandbox::new();
    sandbox
        .kcompat("diff 5.10 6.1 perf_callchain_context BPF_F_CTXLEN_MASK")
        .assert_status(0);
    sandbox
        .kcompat("lock perf_callchain_context -k 5.10")
        .assert_status(0);
    sandbox
        .kcompat("check --lock kcompat.lock -k 6.1")
        .assert_status(0);
}

#[test]
fn a_kernel_is_never_overwritten_with_the_result() {
    let sandbox = Sandbox::new();
    sandbox.write("k", Btf::new().bytes());
    for line in [
        "diff k k",
        "show s -k k",
        "kernels -k k",
        "check --builtin -k k",
    ] {
        sandbox
            .kcompat(&format!("{line} -o k"))
            .assert_status(2)
            .assert_stderr_has("k is ");
        assert_eq!(sandbox.read("k"), Btf::new().bytes());
    }
}

#[test]
fn an_overlay_is_compared_with_the_stock_modules() {
    let (sandbox, mut base) = (Sandbox::new(), Btf::new());
    let members = [
        ("name", Btf::INT, 0),
        ("index", Btf::INT, 32),
        ("extra", Btf::INT, 64),
    ];
    base.structure("acme_device", 8, &members[..2]);
    let (mut stock, mut vendor) = (base.module(), base.module());
    stock.structure("acme_file", 4, &members[..1]);
    vendor.structure("acme_file", 8, &members[..2]);
    vendor.structure("acme_device", 12, &members);
    sandbox.write("k/vmlinux", base.bytes());
    sandbox.write("k/acme.btf", stock.bytes());
    sandbox.write("ofed/acme.btf", vendor.bytes());
    for names in ["", "acme_*"] {
        let run = sandbox.kcompat(&format!("diff k k {names} --overlay ofed --format json"));
        assert_eq!(
            changes(&run.assert_status(1).json()),
            [
                "struct acme_device added extra",
                "struct acme_file added index"
            ]
        );
    }
    // vmlinux still has the stock definition, which must not be mistaken for the vendor's.
    sandbox.kcompat("lock acme_device -k k").assert_status(0);
    let check = "check --lock kcompat.lock -k k --overlay ofed";
    sandbox
        .kcompat(check)
        .assert_status(1)
        .assert_stdout_has("added extra");
    sandbox
        .kcompat("lock acme_device -k k --overlay ofed")
        .assert_status(0);
    sandbox.kcompat(check).assert_status(0);
    // Version 1 pinned only vmlinux's, even on the vendor's kernel.
    let lines = "0 8 . struct\n0 4 .name integer\n4 4 .index integer";
    sandbox.write(
        "kcompat.lock",
        format!("version 1\n[struct acme_device]\n{lines}\nend"),
    );
    sandbox.kcompat(check).assert_status(0);
}
