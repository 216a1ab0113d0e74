//! Traces the RDMA read paths on modules without BTF, as vendors ship them.

use std::path::Path;

use serde_json::{Value, json};
use xtask::lab::Guest;

use crate::{
    common::{Sandbox, programs::list},
    hwstats,
    lab::{self, GuestRun, fields},
    mad, uverbs,
};

pub fn stripped(test: &str) {
    let (used, stock) = trace(&lab::guest(test), None);
    assert_eq!(used, stock);
}

pub fn other_layouts(test: &str) {
    let guest = lab::guest(test);
    let (used, stock) = trace(&guest, Some(&guest.vendor_modules().unwrap()));
    assert_ne!(used, stock);
}

/// Returns the offset of `ib_device.name` in the modules that were traced, and in the stock ones.
fn trace(guest: &Guest, modules: Option<&Path>) -> (u64, u64) {
    let guest = GuestRun::of_script_on("vendor", modules, &guest.clone().no_device());
    assert!(
        !guest
            .text("btf.txt")
            .lines()
            .any(|module| ["ib_core", "ib_uverbs", "ib_umad"].contains(&module))
    );

    let recording = guest.lossless("all");
    uverbs::assert_recorded(&guest, &recording);
    hwstats::assert_recorded(&guest, &recording, &["bound", "port"]);
    mad::assert_recorded(&guest, &recording);
    assert_no_module_offsets(recording.start());
    guest.report("all.jsonl", "json").assert_status(0);

    // What needs a module's struct is null, and the start record says so.
    let through_sysfs =
        recording.events(|event| event["probe"] == "hwstats" && event["via"] == "sysfs");
    assert!(
        through_sysfs
            .iter()
            .all(|event| event.get("cached") == Some(&Value::Null))
    );
    assert_eq!(
        fields(
            &guest.lossless("wire").events(|_| true),
            "via port cleared device source_lid"
        ),
        json!([["wire", 2, ["PortXmitWait"], null, null]])
    );
    let warnings = list(&recording.start()["warnings"]);
    assert_eq!(
        fields(warnings, "code subject"),
        json!(vec![["module-undescribed", "ib_core"]; 2])
    );
    for field in ["`cached`", "`device`", "`source_lid`"] {
        assert!(json!(warnings).to_string().contains(field), "{warnings:?}");
    }
    for command in ["doctor", "check"] {
        let results = guest.run(command).assert_status(0).json()["results"].take();
        assert_eq!(
            fields(list(&results), "verdict"),
            json!([["ok"], ["warn"], ["warn"], ["ok"], ["ok"]])
        );
    }
    (
        guest.text("name-offset.txt").trim().parse().unwrap(),
        stock_name_offset(&guest),
    )
}

fn stock_name_offset(guest: &GuestRun) -> u64 {
    let check = [
        "check",
        "--builtin",
        "--probe=mad",
        "--format=json",
        "-k",
        guest.kernel_folder.to_str().unwrap(),
    ];
    let plan = Sandbox::new().run(check).json();
    let mut offsets = list(&plan["results"][0]["offsets"]).iter();
    offsets
        .find(|offset| offset["path"] == "ib_device.name")
        .unwrap()["offset"]
        .as_u64()
        .unwrap()
}

/// Asserts that a `start` or `attach` record has no offset into a struct of the RDMA modules.
#[track_caller]
pub fn assert_no_module_offsets(record: &Value) {
    let offsets = list(&record["offsets"]);
    assert!(!offsets.is_empty());
    for offset in offsets {
        let path = offset["path"].as_str().unwrap();
        assert!(
            !["ib_", "rdma_", "mlx5_"]
                .iter()
                .any(|prefix| path.starts_with(prefix)),
            "{path}"
        );
    }
}
