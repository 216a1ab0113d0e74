//! Runs the image with crun, as the DaemonSet asks a node to.

use std::fs;

use serde_json::{Value, json};
use xtask::{dist, lab::Arch};

use crate::{
    common::{Sandbox, packaging, programs::list},
    lab::{self, GuestRun, assert_calls_match, fields},
};

pub fn run(test: &str) {
    let sandbox = Sandbox::new();
    let packages = dist::pack(
        &[(Arch::Amd64, packaging::stripped_kcompat(&sandbox))],
        &sandbox.path("dist"),
    )
    .unwrap();
    let bundle = packaging::unpack_image(&sandbox, packages.last().unwrap(), "amd64");
    let config = bundle.join("config.json");
    let image: Value = serde_json::from_slice(&fs::read(&config).unwrap()).unwrap();
    let pod = &packaging::daemonset()["spec"]["template"]["spec"];
    fs::write(
        config,
        runtime_config(pod, list(&image["process"]["args"])).to_string(),
    )
    .unwrap();

    let guest = GuestRun::of_script_on("container", Some(&bundle), &lab::guest(test));
    let recording = guest.lossless("container");
    assert_eq!(
        fields([recording.start()], "host skipped warnings"),
        json!([["lab", [], []]])
    );
    assert_calls_match(
        &guest.calls("readers"),
        &recording.events(|event| event["type"] == "read"),
    );
    assert_eq!(
        fields(
            &recording.of_type("reset"),
            "comm parent_comm target_device"
        ),
        json!([["perfquery", "container.sh", "kctest1"]])
    );
    guest
        .run("container")
        .assert_stderr_has("reset of kctest1/1 by perfquery");
}

/// Translates the parts of `pod` that decide what its container may see and do.
fn runtime_config(pod: &Value, entrypoint: &[Value]) -> Value {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let container = &pod["containers"][0];
    let security = &container["securityContext"];
    let capabilities: Value = list(&security["capabilities"]["add"])
        .iter()
        .map(|name| format!("CAP_{}", text(name)))
        .collect();
    let variables = list(&container["env"]).iter();
    let variables: Value = variables
        .map(|variable| format!("{}={}", text(&variable["name"]), text(&variable["value"])))
        .collect();

    let mut mounts = vec![
        json!({"type": "proc", "source": "proc", "destination": "/proc"}),
        json!({"type": "tmpfs", "source": "tmpfs", "destination": "/dev"}),
        json!({"type": "sysfs", "source": "sysfs", "destination": "/sys", "options": ["ro"]}),
    ];
    // Unlike the release, the binary under test is not static.
    for folder in ["/lib", "/lib64"] {
        mounts.push(json!({"type": "bind", "source": folder, "destination": folder, "options": ["rbind", "ro"]}));
    }
    for mount in list(&container["volumeMounts"]) {
        let volume = list(&pod["volumes"])
            .iter()
            .find(|volume| volume["name"] == mount["name"]);
        let access = if mount["readOnly"] == true {
            "ro"
        } else {
            "rw"
        };
        mounts.push(match &volume.unwrap()["hostPath"]["path"] {
            Value::Null => json!({"type": "tmpfs", "source": "tmpfs", "destination": mount["mountPath"]}),
            source => json!({"type": "bind", "source": source, "destination": mount["mountPath"], "options": ["rbind", access]}),
        });
    }
    assert!(
        pod["hostNetwork"] == true && pod["hostPID"].is_null() && security["privileged"].is_null()
    );
    json!({
        "ociVersion": "1.0.2",
        "root": {"path": "rootfs", "readonly": security["readOnlyRootFilesystem"]},
        "process": {
            "args": ([entrypoint, list(&container["args"])].concat()),
            "env": variables,
            "cwd": "/",
            "user": {"uid": security["runAsUser"], "gid": 0},
            "capabilities": {"bounding": capabilities, "effective": capabilities, "permitted": capabilities},
        },
        "mounts": mounts,
        "linux": {"namespaces": (["pid", "mount", "ipc", "cgroup"].map(|kind| json!({"type": kind})))},
    })
}
