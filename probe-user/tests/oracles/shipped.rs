//! Objects in what projects ship: Debian's real packages, and binaries, archives and images that are
//! made here with their formats' own tools.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    process::Command,
};

use serde_json::json;

use crate::common::{KCOMPAT, Run, Sandbox, programs::list, root};

/// Returns the loader of each object that `check` reports, by the object's `field`.
#[track_caller]
fn loaders(run: &Run, field: &str) -> BTreeMap<String, String> {
    assert_ne!(run.status, 2, "{}", run.stderr);
    let report = run.json();
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    let objects = list(&report["objects"]).iter();
    objects
        .map(|object| (text(&object[field]), text(&object["loader"])))
        .collect()
}

#[track_caller]
fn found(sandbox: &Sandbox, input: &str, field: &str) -> BTreeMap<String, String> {
    loaders(
        &sandbox.run(["check", input, "-k", "6.1", "--format", "json"]),
        field,
    )
}

#[track_caller]
fn subjects(sandbox: &Sandbox, input: &str) -> String {
    Vec::from_iter(found(sandbox, input, "subject").into_keys()).join(" ")
}

#[track_caller]
fn sh(sandbox: &Sandbox, script: &str) -> String {
    let mut shell = Command::new("bash");
    shell
        .args(["-euo", "pipefail", "-c", script])
        .current_dir(sandbox.path(""));
    Run::of(&mut shell)
        .assert_status(0)
        .stdout
        .trim_end()
        .to_owned()
}

/// A sandbox with the examples, and `link FILE...`, which makes the binary `agent` of those files.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    for name in ["first", "fixed"] {
        let object = root().join(format!("examples/c/objects/{name}.bpf.o"));
        sandbox.write(format!("{name}.o"), fs::read(object).unwrap());
    }
    let script = r#"{ echo 'int main(void) { return 0; }'
        for file; do echo "asm(\".section .rodata; .byte 0; .incbin \\\"$file\\\"; .text\");"; done
    } | gcc -s -xc - -o agent"#;
    sandbox.write("link", script);
    sandbox
}

fn debian(name: &str, suite: &str) -> BTreeMap<String, String> {
    let package = xtask::debian::package(suite, name).unwrap();
    found(&Sandbox::new(), package.to_str().unwrap(), "name")
}

#[test]
fn each_tool_of_libbpf_tools_has_its_object() {
    let objects = debian("libbpf-tools", "trixie");
    assert!(
        objects.len() > 50 && objects.values().all(|it| it == "libbpf"),
        "{objects:#?}"
    );
    assert!(
        objects.contains_key("/usr/sbin/opensnoop-libbpf/opensnoop.bpf.o"),
        "{objects:#?}"
    );
}

#[test]
fn xdp_tools_has_several_objects_in_one_binary() {
    let objects = debian("xdp-tools", "trixie");
    let in_filter = objects
        .keys()
        .filter(|it| it.starts_with("/usr/sbin/xdp-bench/"));
    assert!(
        in_filter.count() > 3 && objects.values().all(|it| it == "libbpf"),
        "{objects:#?}"
    );
}

#[test]
fn pwru_has_variants_of_one_source_for_cilium() {
    let objects = debian("pwru", "trixie");
    assert!(objects.values().all(|it| it == "cilium"), "{objects:#?}");
    assert!(
        objects
            .keys()
            .all(|it| it.starts_with("/usr/bin/pwru/kprobe_pwru")),
        "{objects:#?}"
    );
}

#[test]
fn kcompat_has_its_own_two_objects_for_aya() {
    let objects = found(&Sandbox::new(), KCOMPAT, "name");
    assert_eq!(
        Vec::from_iter(objects.values()),
        ["aya", "aya"],
        "{objects:#?}"
    );
}

#[test]
fn embedded_objects_keep_their_names_and_verdicts_however_they_are_stored() {
    let sandbox = sandbox();
    for script in [
        "sh link first.o fixed.o",
        "sh link fixed.o first.o first.o",
        "gzip -k first.o; xz -k fixed.o; sh link first.o.gz fixed.o.xz",
        "zstd -q first.o; gzip < fixed.o | base64 -w0 > text; echo More >> text; sh link first.o.zst text",
    ] {
        sh(&sandbox, script);
        let report = sandbox
            .kcompat("check agent -k 5.10 --format json")
            .assert_status(1)
            .json();
        let verdicts = list(&report["objects"]).iter();
        let verdicts = verdicts.map(|it| (it["subject"].as_str().unwrap(), &it["verdict"]));
        assert_eq!(
            json!(verdicts.collect::<BTreeMap<_, _>>()),
            json!({"agent/first.bpf.o": "fail", "agent/fixed.bpf.o": "ok"}),
            "{script}"
        );
    }
}

#[test]
fn a_baseline_holds_for_the_next_version_in_any_kind_of_package() {
    let sandbox = sandbox();
    sandbox.write(
        "spec",
        "Name: agent\nVersion: 2\nRelease: 1\nSummary: s\nLicense: MIT\n%description\nd\n\
         %install\ninstall -D %{_sourcedir}/agent %{buildroot}/usr/lib/libagent.so.2\n%files\n/usr/lib/*\n",
    );
    sandbox.write(
        "1/DEBIAN/control",
        "Package: agent\nVersion: 1\nArchitecture: all\nMaintainer: m\nDescription: d\n",
    );
    sh(
        &sandbox,
        r#"sh link first.o; install -D agent 1/usr/lib/libagent.so.1.0.3; chmod 755 1/DEBIAN; dpkg-deb -b 1 agent_1.deb
           sh link fixed.o first.o; install -D agent 2/usr/lib/libagent.so.2; tar -C 2 -caf agent-2.tar.gz .
           (cd 2; zip -qr ../agent-2.zip .)
           rpmbuild --quiet -bb -D "_topdir $PWD/rpm" -D "_sourcedir $PWD" -D '__os_install_post %nil' -D '_build_id_links none' spec
           mv rpm/RPMS/*/*.rpm agent-2.rpm"#,
    );
    sandbox
        .kcompat("check agent_1.deb -k 5.10 --write-baseline known")
        .assert_status(0);
    for name in ["agent-2.tar.gz", "agent-2.zip", "agent-2.rpm"] {
        sandbox
            .kcompat(&format!("check {name} -k 5.10"))
            .assert_status(1);
        let line = format!("check {name} -k 5.10 --baseline known --deny-warnings");
        sandbox.kcompat(&line).assert_status(0);
    }
}

#[test]
fn folders_compressed_files_and_standard_input_are_searched() {
    let sandbox = sandbox();
    sh(
        &sandbox,
        "sh link first.o; mkdir -p out/bin out/.git; cp agent out/bin; ln -s bin/agent out/alias
         xz < fixed.o > out/fixed.o.xz; cp first.o out/.git; ln -s \"$PWD/first.o\" out/linked.o; echo text > out/README",
    );
    assert_eq!(
        subjects(&sandbox, "out/"),
        "out/bin/agent/first.bpf.o out/fixed.o.xz out/linked.o"
    );
    assert_eq!(subjects(&sandbox, "out/fixed.o.xz"), "out/fixed.o.xz");
    let mut command = sandbox.command();
    command.args(["check", "-", "-k", "6.1", "--format", "json"]);
    let run = Run::of(command.stdin(File::open(sandbox.path("agent")).unwrap()));
    assert_eq!(
        Vec::from_iter(loaders(&run, "subject").keys()),
        ["(stdin)/first.bpf.o"]
    );
}

#[test]
fn an_image_has_only_what_its_last_layer_leaves() {
    let sandbox = sandbox();
    sh(
        &sandbox,
        r#"sh link fixed.o; umoci init --layout oci; umoci new --image oci:v
           layer() { rm -rf b; umoci unpack --rootless --image oci:v b; (cd b/rootfs; eval "$1"); umoci repack --image oci:v b; }
           layer 'mkdir -p bin gone; for name in bin/agent bin/deleted.o bin/replaced.o gone/a.o; do cp ../../first.o $name; done'
           layer 'cp ../../agent bin; rm -r bin/deleted.o gone; echo text > bin/replaced.o'
           skopeo --insecure-policy copy -q oci:oci:v docker-archive:docker.tar:agent:1; gzip docker.tar
           skopeo --insecure-policy copy -q oci:oci:v oci-archive:oci.tar"#,
    );
    for image in ["oci", "oci.tar", "docker.tar.gz"] {
        assert_eq!(
            subjects(&sandbox, image),
            format!("{image}/bin/agent/fixed.bpf.o")
        );
        assert!(found(&sandbox, image, "name").contains_key("/bin/agent/fixed.bpf.o"));
    }
    sh(&sandbox, "umoci tag --image oci:v latest");
    assert_eq!(subjects(&sandbox, "oci"), "oci/bin/agent/fixed.bpf.o");
    let layer = sh(&sandbox, "ls -S oci/blobs/sha256/* | head -1");
    sh(&sandbox, &format!("truncate -s 500 {layer}"));
    sandbox
        .kcompat("check oci -k 6.1")
        .assert_status(2)
        .assert_stderr_has("cut short");
    sh(&sandbox, &format!("rm {layer}"));
    sandbox
        .kcompat("check oci -k 6.1")
        .assert_status(2)
        .assert_stderr_has("lacks its layer");
}

#[test]
fn an_input_without_objects_or_with_damage_is_an_error() {
    let sandbox = sandbox();
    sh(
        &sandbox,
        "mkdir empty mixed; sh link; mv agent plain; tar -cf plain.tar plain; sh link first.o fixed.o
         head -c $(($(stat -c %s agent) - 4000)) agent > cut; gzip < agent | head -c 900 > mixed/cut.gz || true
         cp fixed.o mixed; tar -cf mixed.tar mixed",
    );
    for (input, cause) in [
        ("empty", "holds no eBPF object"),
        ("plain", "holds no eBPF object"),
        ("plain.tar", "holds no eBPF object"),
        ("cut", "cut short"),
        ("mixed", "mixed/cut.gz: the gzip data is cut short"),
    ] {
        let run = sandbox.run(["check", input, "-k", "6.1"]);
        run.assert_status(2).assert_stderr_has(cause);
    }
    // The archive is whole, so this is what was shipped.
    let line = "check mixed.tar -k 6.1";
    sandbox
        .kcompat(line)
        .assert_status(0)
        .assert_stderr_has("cut.gz was not searched");
    sandbox
        .kcompat(&format!("{line} --deny-warnings"))
        .assert_status(1);
}
