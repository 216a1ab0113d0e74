//! Kernel files in the layouts that people copy them in read the same as a plain kernel folder.

use serde_json::{Value, json};

use crate::{
    common::{KCOMPAT, Sandbox, image},
    tools::{contents, field_per_kernel, kernels, shell, show_on_first_kernel, typed_module},
};

const OLD: &str = "6.1.0-1-arm64";
const NEW: &str = "6.2.0-1-arm64";

/// Returns a sandbox with the kernel folders `old` and `new`, which differ in every file, and their
/// images and System.maps in `images` and `maps`.
pub fn two_kernels() -> Sandbox {
    let sandbox = Sandbox::new();
    for (folder, release, size) in [("old", OLD, 4), ("new", NEW, 8)] {
        let (types, series) = (image::types(size), &release[..3]);
        let mut module = types.module();
        module.structure("driver_state", size, &[]);
        let config = format!(
            "# Linux/arm64 {series}.9 Kernel Configuration\nCONFIG_ARM64=y\nCONFIG_HZ={size}\n"
        );
        for (name, bytes) in [
            ("vmlinux", types.bytes()),
            ("driver", module.bytes()),
            ("config", config.into()),
            (
                "kallsyms",
                format!("0 T in_{folder}\n0 t work\t[driver]\n").into(),
            ),
            (
                "available_filter_functions",
                format!("in_{folder}\n").into(),
            ),
            ("available_events", format!("demo:{folder}\n").into()),
        ] {
            sandbox.write(format!("{folder}/{name}"), bytes);
        }
        sandbox.write(
            format!("images/{folder}"),
            image::kernel(release, Some(&types)),
        );
        let map = format!("0 A absolute\n10 T in_{folder}\n20 D data\n");
        sandbox.write(format!("maps/{folder}"), map);
    }
    sandbox
}

/// Runs `script` in a new, empty folder `make_copy`, with the two releases in `$O` and `$N`.
pub fn make_copy(sandbox: &Sandbox, script: &str) {
    let start = format!("O={OLD} N={NEW}; rm -rf copy copy.*; mkdir copy; cd copy");
    shell(sandbox, &format!("{start}\n{script}"));
}

/// Archives `make_copy` as a tar and as a zip, and returns the three names.
pub fn folder_and_archives(sandbox: &Sandbox) -> [&'static str; 3] {
    shell(
        sandbox,
        "tar -czf copy.tgz -C copy .; zip -qry copy.zip copy",
    );
    ["copy", "copy.tgz", "copy.zip"]
}

const COPY_WITH_PARENTS: &str = "mkdir -p sys/kernel/{btf,tracing} proc boot
    cp ../old/{vmlinux,driver} sys/kernel/btf; cp ../old/available_* sys/kernel/tracing
    cp ../old/kallsyms proc; cp ../old/config boot/config-$O";

#[test]
fn evidence_is_found_under_its_usual_names_and_places() {
    let sandbox = two_kernels();
    let expected = contents(&sandbox, "old");
    assert_eq!(expected[0]["kallsyms"], "0 T in_old\n0 t work\t[driver]\n");
    for script in [
        "cp ../old/* .; mv config .config; mv kallsyms kallsyms.txt",
        "cp ../old/* .; gzip config; mv kallsyms proc_kallsyms; cp ../maps/old System.map",
        "cp ../old/* .; for f in config kallsyms available_*; do mv $f $f.txt; done",
        "cp ../old/* .; for f in config kallsyms available_*; do iconv -t UTF-16 ../old/$f >$f; done",
        "cp ../old/* .; rm config; iconv -t UTF-16 ../old/config >config.txt",
        "cp ../old/* .; mv config config-$O",
        "cp ../old/* .; mv config config-node7; mv kallsyms node7.kallsyms",
        "cp ../old/* .; cp ../new/config config.old; echo CONFIG_KASAN=y >debug.config",
        "cp ../old/* .; mkdir btf; mv vmlinux driver btf",
        "cp ../old/* .; mv vmlinux vmlinux-$O",
        "cp ../old/* .; mv vmlinux $O.btf; mv config $O.config",
        COPY_WITH_PARENTS,
        &format!(
            "{COPY_WITH_PARENTS}; mkdir sys/kernel/debug; mv sys/kernel/tracing sys/kernel/debug"
        ),
        &format!("{COPY_WITH_PARENTS}; gzip <../old/config >proc/config.gz"),
        &format!(
            "{COPY_WITH_PARENTS}; cp ../new/config boot/config-$N; echo Linux version $O x >proc/version"
        ),
        &format!(
            "{COPY_WITH_PARENTS}; mkdir -p lib/modules/$O; touch lib/modules/$O/modules.order"
        ),
    ] {
        make_copy(&sandbox, script);
        for source in folder_and_archives(&sandbox) {
            assert_eq!(contents(&sandbox, source), expected, "{source}: {script}");
        }
    }
}

#[test]
fn a_copy_of_proc_and_sys_provides_the_release_taints_and_event_formats() {
    let sandbox = two_kernels();
    let loaded = r"printf 'driver 1 0 - Live 0x0 (OE)\nbare 1 0 - Live 0x0\n' >proc/modules";
    let format = r"mkdir -p sys/kernel/tracing/events/demo/old
        printf 'name: old\nID: 1\nformat:\n\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n\tfield:int fd;\toffset:8;\tsize:4;\tsigned:1;\n\nprint fmt: \n' \
            >sys/kernel/tracing/events/demo/old/format";
    let release = "rm boot/*; mkdir -p proc/sys/kernel; echo $O >proc/sys/kernel/osrelease";
    make_copy(
        &sandbox,
        &[COPY_WITH_PARENTS, loaded, format, release].join("\n"),
    );
    for source in folder_and_archives(&sandbox) {
        let kernel = &kernels(&sandbox, &format!("-k {source}"))[0];
        assert_eq!(kernel["release"], OLD);
        assert_eq!(kernel["evidence"]["modules_without_btf"], 1);
        let files = &contents(&sandbox, source)[0];
        assert_eq!(files["out_of_tree"], json!(["driver"]));
        let formats = files["event_formats"].as_str().unwrap();
        assert!(
            formats.starts_with("demo:old ") && formats.contains("fd:8:4"),
            "{formats}"
        );
    }
}

const COPY_OF_BOOT: &str =
    "cp ../images/old vmlinuz-$O; cp ../old/config config-$O; cp ../maps/old System.map-$O
    cp ../images/new vmlinuz-$N; cp ../new/config config-$N
    echo 'ffffffffffffffff B The real System.map is in the linux-image-dbg package' >System.map-$N
    ln -s vmlinuz-$N vmlinuz; ln -s vmlinuz-$O vmlinuz.old; ln -s initrd.img-gone initrd.img
    ln -s config-$N config; ln -s System.map-$O System.map
    echo x | gzip >initrd.img-$O; echo arm_64bit=1 >config.txt; mkdir grub; echo x >grub/grub.cfg
    { head -c 514 /dev/zero; printf HdrS; head -c 999 /dev/zero; } >memtest86+x64.bin";

#[test]
fn each_image_in_a_copy_of_boot_gets_its_own_config() {
    let sandbox = two_kernels();
    let script = "for k in old new; do mkdir -p both/$k; cp images/$k both/$k/vmlinuz; cp $k/config both/$k; done";
    shell(&sandbox, script);
    let expected = contents(&sandbox, "both");
    assert_ne!(expected[0]["config"], expected[1]["config"]);
    for folder in [".", "boot", "boot-node7"] {
        let script = COPY_OF_BOOT.replace("../", "$top/");
        make_copy(
            &sandbox,
            &format!("top=$PWD/..; mkdir -p {folder}; cd {folder}; {script}"),
        );
        let globs = ["*", "vmlinuz-*"].map(|glob| format!("copy/{folder}/{glob}"));
        for source in folder_and_archives(&sandbox)
            .into_iter()
            .chain(globs.iter().map(String::as_str))
        {
            assert_eq!(contents(&sandbox, source), expected, "{source} of {folder}");
        }
        let linked = contents(&sandbox, &format!("copy/{folder}/vmlinuz"));
        assert_eq!(linked, expected[1..]);
        let by_release = contents(&sandbox, &format!("copy/{folder}/vmlinuz-{OLD}"));
        assert_eq!(by_release, expected[..1]);
    }
}

#[test]
fn a_single_image_uses_only_neighbours_named_after_its_release() {
    let sandbox = two_kernels();
    make_copy(
        &sandbox,
        "cp ../old/vmlinux $O.btf; cp ../old/config config-$O; cp ../new/{vmlinux,kallsyms} .",
    );
    let [kernel] = &contents(&sandbox, &format!("copy/{OLD}.btf"))[..] else {
        panic!("not one kernel");
    };
    assert_eq!(kernel["config"], contents(&sandbox, "old")[0]["config"]);
    assert_eq!(kernel["kallsyms"], Value::Null);
}

#[test]
fn an_ambiguous_or_mismatched_config_is_an_error_and_is_not_used() {
    let sandbox = two_kernels();
    let mut kernels_listed = 0;
    for (script, cause) in [
        (
            "cp ../old/vmlinux a.btf; cp ../new/vmlinux b.btf; cp ../old/config .",
            "config: it is not clear which kernel it belongs to (a.btf, b.btf)",
        ),
        (
            "cp ../images/old vmlinuz-$O; cp ../images/new vmlinuz-$N; ln -s vmlinuz-$N vmlinuz; cp ../old/config .",
            "config: it is not clear which kernel",
        ),
        (
            "cp ../old/vmlinux .; cp ../old/config config-$O; cp ../new/config config-$N",
            "whose release is not known; copy /proc/version",
        ),
        (
            "cp ../images/old vmlinuz-$O; cp ../new/config config-$N",
            "this describes 6.2.0-1-arm64, and not a kernel that is beside it",
        ),
        (
            "cp ../images/old vmlinuz; cp ../new/config .",
            "the config is that of Linux 6.2.9, and the kernel is 6.1.0-1-arm64",
        ),
        (
            "cp ../old/vmlinux $O.btf; cp ../new/config .",
            "the config is that of Linux 6.2.9",
        ),
        (
            "cp ../old/{vmlinux,config} .; cp ../new/config config.txt",
            "differ, and either may be this kernel's",
        ),
    ] {
        make_copy(&sandbox, script);
        for source in folder_and_archives(&sandbox) {
            let run = sandbox.kcompat(&format!("kernels --format json -k {source}"));
            let listed = run.assert_status(2).assert_stderr_has(cause).json();
            let mut kernels = listed["kernels"].as_array().unwrap().iter();
            kernels_listed += kernels.len();
            assert!(
                kernels.all(|kernel| kernel["evidence"]["config"] == false),
                "{script}"
            );
        }
    }
    assert!(kernels_listed > 0);
}

#[test]
fn system_map_substitutes_for_the_vmlinux_symbols_of_kallsyms() {
    let sandbox = two_kernels();
    make_copy(
        &sandbox,
        "cp ../old/{vmlinux,config,driver} .; cp ../maps/old System.map",
    );
    let kernel = &contents(&sandbox, "copy")[0];
    assert_eq!(
        json!([kernel["kallsyms"], kernel["extent"]]),
        json!(["0 T in_old\n", "part"])
    );
    assert_eq!(
        show_on_first_kernel(&sandbox, "in_old -k copy")["status"],
        "present"
    );

    shell(
        &sandbox,
        "echo CONFIG_KALLSYMS_ALL=y >>copy/config; cp old/available_f* copy",
    );
    let kernel = &contents(&sandbox, "copy")[0];
    assert_eq!(
        json!([kernel["kallsyms"], kernel["extent"]]),
        json!(["0 T in_old\n0 D data\n", "part"])
    );
    shell(&sandbox, "echo 'Permission denied' >>copy/System.map");
    sandbox
        .kcompat("kernels -k copy")
        .assert_status(2)
        .assert_stderr_has("System.map: line 4");
}

#[test]
fn a_build_tree_is_one_kernel_with_its_modules() {
    let sandbox = two_kernels();
    let script = "cp ../images/old vmlinux; cp ../old/config .config; touch Makefile vmlinux.o
        mkdir -p arch/arm64/boot/compressed kernel/configs; cp ../images/old arch/arm64/boot/Image
        cp /bin/true arch/arm64/boot/compressed/vmlinux; cp ../new/config kernel/configs/config";
    make_copy(&sandbox, script);
    typed_module(
        &sandbox,
        "copy/drivers/net/nic.ko",
        "nic",
        &image::types(4),
        4,
    );
    for source in folder_and_archives(&sandbox) {
        let [kernel] = &kernels(&sandbox, &format!("-k {source}"))[..] else {
            panic!("{source}: not one kernel");
        };
        let evidence = &kernel["evidence"];
        assert_eq!(
            json!([evidence["config"], evidence["modules"]]),
            json!([true, ["nic"]])
        );
    }
}

#[test]
fn an_unreadable_kernel_in_a_folder_is_an_error() {
    let sandbox = two_kernels();
    for (script, cause) in [
        (
            "mkdir b; cp ../new/config b",
            "b/config: this describes a kernel but has no types",
        ),
        (
            "mkdir b; cp ../new/config b/.config",
            "b/.config: this describes a kernel",
        ),
        (
            "mkdir b; cp ../new/kallsyms b",
            "b/kallsyms: this describes a kernel",
        ),
        (
            "tar -C .. -cz new | head -c 200 >b.tgz || true",
            "the gzip data is cut short",
        ),
        (
            "(cd ..; zip -qr - new) >b.zip; truncate -s -30 b.zip",
            "b.zip: the zip archive is cut short",
        ),
        (
            "bsdtar -C .. --format 7zip -cf $N.7z new",
            "arm64.7z: kcompat does not read 7z",
        ),
        (
            r"printf 'Rar!\032\007\001' >kernel-b.rar",
            "kernel-b.rar: kcompat does not read RAR",
        ),
        ("touch $N.zip", "arm64.zip: it is empty"),
        (
            "echo '<html>' >linux-6.9.tar.gz",
            "linux-6.9.tar.gz: it is a web page",
        ),
        (
            "mkdir b; ln -s ../gone b/vmlinux",
            "b/vmlinux: it is a link to",
        ),
        ("ln -s ../gone a/kallsyms", "a/kallsyms: it is a link to"),
    ] {
        make_copy(&sandbox, &format!("mkdir a; cp ../old/vmlinux a; {script}"));
        for source in folder_and_archives(&sandbox) {
            let run = sandbox.kcompat(&format!("kernels --format json -k {source}"));
            let listed = run.assert_status(2).assert_stderr_has(cause).json();
            assert_eq!(listed["kernels"].as_array().unwrap().len(), 1, "{script}");
        }
    }
}

#[test]
fn unrelated_files_in_a_folder_are_ignored() {
    let sandbox = two_kernels();
    let script = r"cp -r ../old .; cp ../new/vmlinux new.btf; mkdir tool .git
        echo '[core]' | tee config tool/config .git/config config.toml >kallsyms.c
        echo 1.2 >version; echo x >format; echo x >modules; echo CONFIG_BPF=y >tool/bpf.config
        bsdtar --format 7zip -cf notes.7z tool; zip -qr docs.zip tool";
    make_copy(&sandbox, script);
    let expected = [
        contents(&sandbox, "copy/new.btf"),
        contents(&sandbox, "old"),
    ]
    .concat();
    for source in folder_and_archives(&sandbox) {
        let found = contents(&sandbox, source);
        assert!(
            found.len() == 2 && expected.iter().all(|kernel| found.contains(kernel)),
            "{source}"
        );
    }
}

#[test]
fn a_config_and_symbols_are_a_kernel_without_btf() {
    let sandbox = two_kernels();
    let script = "mkdir a b; cp ../old/{config,kallsyms} a; cp ../maps/new b/System.map-$N
        sed s/ARM64/S390/ ../new/config >b/config-$N";
    make_copy(&sandbox, script);
    for source in folder_and_archives(&sandbox) {
        let flags = format!("-k {source}");
        assert_eq!(field_per_kernel(&sandbox, &flags, "arch"), "arm64 s390x");
        assert_eq!(
            field_per_kernel(&sandbox, &flags, "release"),
            format!("6.1.9 {NEW}")
        );
        let summary =
            |kernel: &Value| json!([kernel["btf_origin"], kernel["big_endian"], kernel["extent"]]);
        assert_eq!(
            Value::from_iter(contents(&sandbox, source).iter().map(summary)),
            json!([["missing", false, "running"], ["missing", true, "part"]])
        );
    }
}

#[test]
fn btf_origin_is_own_external_or_missing() {
    let sandbox = two_kernels();
    sandbox.write("images/bare", image::kernel(OLD, None));
    let archive = "cp ../old/vmlinux $O.btf; tar -cJf $O.btf.tar.xz $O.btf; rm $O.btf";
    for (script, origin) in [
        ("cp ../old/vmlinux $O.btf", "own"),
        (archive, "external"),
        (
            "mkdir -p debian/9/arm64; cp ../old/vmlinux debian/9/arm64/$O.btf",
            "external",
        ),
        (
            &format!("{archive}; echo CONFIG_DEBUG_INFO_BTF=y >config-$O"),
            "own",
        ),
        ("cp ../images/bare vmlinuz-$O", "missing"),
        (
            "cp ../images/bare vmlinuz-$O; cp ../old/vmlinux $O.btf",
            "external",
        ),
    ] {
        make_copy(&sandbox, script);
        for source in folder_and_archives(&sandbox) {
            let origins = contents(&sandbox, source).into_iter();
            let origins = Value::from_iter(origins.map(|kernel| kernel["btf_origin"].clone()));
            assert_eq!(origins, json!([origin]), "{source}: {script}");
        }
    }
}

#[test]
fn an_unreadable_folder_is_an_error_unless_it_belongs_to_the_boot_loader() {
    let sandbox = two_kernels();
    make_copy(
        &sandbox,
        "cp -r ../old ../new .; mkdir grub2; cp ../maps/old old/System.map",
    );
    // Root ignores file modes unless it drops these capabilities.
    let run = |locked: &str| {
        let script = format!(
            r#"user=(); [ "$EUID" != 0 ] || user=(setpriv --bounding-set -dac_override,-dac_read_search)
            chmod 0 {locked}; KCOMPAT_CACHE=cache "${{user[@]}}" '{KCOMPAT}' kernels -k copy 2>&1 || echo "status $?"
            chmod 700 {locked}"#
        );
        shell(&sandbox, &script)
    };
    let output = run("copy/new");
    assert!(
        output.contains("copy/new: cannot list the folder") && output.ends_with("status 2\n"),
        "{output}"
    );
    let output = run("copy/grub2 copy/old/System.map");
    assert!(
        output.contains("\nold ") && !output.contains("status"),
        "{output}"
    );
}
