//! A kernel's image and modules, read back from each form that has them.

use std::fs;

use kcompat_kernel::{Arch, BootFileError, Cache, Kernel, KernelSet, Overlay, Spec, Unbootable};

use crate::{
    common::{KCOMPAT, Sandbox, btf::Btf, image},
    tools::{kernels, shell},
};

const RELEASE: &str = "6.1.0-1-arm64";

/// Returns the types of an arm64 kernel. `size` tells builds apart.
fn types(size: u32) -> Btf {
    let mut btf = image::types(size);
    btf.structure("pt_regs", 8, &[("orig_x0", Btf::LONG, 0)]);
    btf
}

fn kernel_image(size: u32) -> Vec<u8> {
    image::kernel(RELEASE, Some(&types(size)))
}

/// Builds the module at `path`, with these entries in its `.modinfo`.
fn module(sandbox: &Sandbox, path: &str, modinfo: &str) {
    let source =
        format!(r#"const char info[] __attribute__((section(".modinfo"))) = "{modinfo}";"#);
    sandbox.write(".module.c", source);
    sandbox.write(path, "");
    shell(sandbox, &format!("gcc -c -fno-ident -o {path} .module.c"));
}

/// Makes the root file system `root`, in which `upper` needs `lower`, and `inside` is built in.
fn with_root() -> Sandbox {
    let (sandbox, modules) = (Sandbox::new(), format!("root/lib/modules/{RELEASE}"));
    sandbox.write(format!("root/boot/vmlinuz-{RELEASE}"), kernel_image(4));
    sandbox.write(format!("{modules}/modules.builtin"), "kernel/inside.ko\n");
    for (name, depends) in [("lower", ""), ("upper", "lower"), ("other", "")] {
        module(
            &sandbox,
            &format!("{name}.ko"),
            &format!(r"name={name}\0depends={depends}"),
        );
        shell(
            &sandbox,
            &format!("mkdir -p {modules}/kernel; xz <{name}.ko >{modules}/kernel/{name}.ko.xz"),
        );
    }
    sandbox
}

/// Opens one kernel, with no cache.
#[track_caller]
fn open(sandbox: &Sandbox, source: &str) -> Kernel {
    let spec = Spec::parse(sandbox.path(source).as_os_str()).unwrap();
    KernelSet::only(spec, &Cache::default()).unwrap()
}

/// Returns the name and the bytes of each module that `name` takes, in order.
#[track_caller]
fn modules(kernel: &Kernel, name: &str) -> Vec<(String, Vec<u8>)> {
    let modules = kernel.boot_files().unwrap().modules(&[name]).unwrap();
    modules
        .into_iter()
        .map(|module| (module.name, module.bytes.to_vec()))
        .collect()
}

fn stock_modules(sandbox: &Sandbox) -> [(String, Vec<u8>); 2] {
    ["lower", "upper"].map(|name| (name.to_owned(), sandbox.read(format!("{name}.ko"))))
}

#[test]
fn every_form_of_a_root_gives_the_same_image_modules_and_ids() {
    let sandbox = with_root();
    let script = r#"
        tar -caf root.tar.zst root; zip -qr root.zip root; tar -caf nested.tar.gz root.zip
        cp -r root linked; mkdir linked/opt; mv linked/boot/vmlinuz-* linked/opt/real
        ln -s /opt/real linked/boot/vmlinuz-6.1.0-1-arm64
        tar -cf linked.tar linked; zip -q linked.zip linked.tar
        mkdir debs; for part in boot lib; do
            mkdir -p $part/DEBIAN; cp -r root/$part $part/
            printf 'Package: k\nVersion: 1\nArchitecture: arm64\nMaintainer: m\nDescription: d\n' >$part/DEBIAN/control
            dpkg-deb --build $part debs/$part.deb
        done
        printf 'Name: kernel\nVersion: 1\nRelease: 1\nSummary: k\nLicense: GPL\nAutoReqProv: no\n%%description\n' >k.spec
        printf '%%install\ncp -r %s/root/* %%{buildroot}\n%%files\n/boot\n/lib\n' "$PWD" >>k.spec
        rpmbuild --quiet -bb -D "_topdir $PWD/rpm" -D '__os_install_post %{nil}' k.spec"#;
    shell(&sandbox, script);
    sandbox
        .kcompat("import root --image --modules * --into fleet")
        .assert_status(0);
    shell(
        &sandbox,
        "mkdir unpacked; tar -xf fleet/* -C unpacked; zip -qr fleet.zip fleet",
    );

    let ids = |kernel: &Kernel| {
        let files = kernel.boot_files().unwrap();
        (files.image_id(), files.modules_id())
    };
    let expected = ids(&open(&sandbox, "root"));
    let forms = "root root.tar.zst root.zip nested.tar.gz linked linked.tar linked.zip debs rpm/RPMS fleet fleet.zip unpacked";
    for form in forms.split(' ') {
        let kernel = open(&sandbox, form);
        assert_eq!(
            *kernel.boot_files().unwrap().image().unwrap(),
            kernel_image(4),
            "{form}"
        );
        assert_eq!(modules(&kernel, "upper"), stock_modules(&sandbox), "{form}");
        assert_eq!(modules(&kernel, "inside"), [], "{form}");
        assert_eq!(ids(&kernel), expected, "{form}");
    }
}

#[test]
fn a_wrapped_image_is_unwrapped() {
    let sandbox = Sandbox::new();
    sandbox.write("plain", kernel_image(4));
    let zboot = r"printf 'MZ\0\0zimg\0\020\0\0'; head -c 4084 /dev/zero";
    for recipe in [
        "gzip <plain".to_owned(),
        format!("{zboot}; xz <plain; echo signature"),
        format!(
            "{{ {zboot}; zstd <plain; }} >inner
             objcopy -I binary -O pei-x86-64 --rename-section .data=.linux inner unified; cat unified"
        ),
    ] {
        shell(
            &sandbox,
            &format!("mkdir -p boot; {{ {recipe}; }} >boot/vmlinuz-{RELEASE}"),
        );
        for source in ["boot".to_owned(), format!("boot/vmlinuz-{RELEASE}")] {
            let image = open(&sandbox, &source).boot_files().unwrap().image();
            assert_eq!(*image.unwrap(), kernel_image(4), "{recipe}");
        }
    }
}

#[test]
fn updates_and_overlays_win_over_the_stock_module() {
    let sandbox = with_root();
    let stock_id = open(&sandbox, "root").boot_files().unwrap().modules_id();
    let update = format!("root/lib/modules/{RELEASE}/updates/upper.ko");
    module(&sandbox, &update, r"name=upper\0depends=other");
    let updated = open(&sandbox, "root");
    let expected = [("other", "other.ko"), ("upper", &update)];
    let expected = expected.map(|(name, path)| (name.to_owned(), sandbox.read(path)));
    assert_eq!(modules(&updated, "upper"), expected);
    assert_ne!(updated.boot_files().unwrap().modules_id(), stock_id);

    let overlaid = |overlay: &str| {
        let mut set = KernelSet::default();
        set.overlay = Overlay::read(&[sandbox.path(overlay)], &Cache::default()).unwrap();
        set.add(
            &[Spec::parse(sandbox.path("root").as_os_str()).unwrap()],
            &Cache::default(),
        );
        set.kernels.remove(0)
    };
    assert_eq!(
        modules(&overlaid("upper.ko"), "upper"),
        stock_modules(&sandbox)
    );

    // The stock file is not the module that bare BTF describes.
    let mut types = types(4).module();
    types.int("in_other", 4);
    sandbox.write("other.btf", types.bytes());
    assert_eq!(
        overlaid("other.btf")
            .boot_files()
            .unwrap()
            .modules(&["upper"])
            .unwrap_err()
            .to_string(),
        "the module other, which upper needs, is not among the kernel's files"
    );
}

#[test]
fn a_build_tree_boots_its_image_only_if_that_has_the_types_of_its_vmlinux() {
    let sandbox = Sandbox::new();
    sandbox.write("types", types(4).bytes());
    sandbox.write(
        "banner.c",
        format!(r#"const char banner[] = "Linux version {RELEASE} (a@b)";"#),
    );
    let script = "mkdir tree; cd tree; touch Makefile vmlinux.o; echo CONFIG_ARM64=y >.config
        gcc -nostdlib -static -e 0 -o vmlinux ../banner.c; objcopy --add-section .BTF=../types vmlinux";
    shell(&sandbox, script);
    let obstacle = |source| open(&sandbox, source).boot_files().err();
    assert_eq!(obstacle("tree"), Some(Unbootable::Elf));

    let path = sandbox.write("tree/arch/arm64/boot/Image", kernel_image(8));
    assert_eq!(obstacle("tree"), Some(Unbootable::OtherBuild(path.clone())));

    fs::write(path, kernel_image(4)).unwrap();
    shell(&sandbox, "tar -cf tree.tar tree");
    for source in ["tree", "tree.tar"] {
        let image = open(&sandbox, source).boot_files().unwrap().image();
        assert_eq!(*image.unwrap(), kernel_image(4), "{source}");
    }
}

#[test]
fn a_source_that_has_changed_or_gone_gives_no_bytes() {
    let sandbox = with_root();
    shell(&sandbox, "tar -cf root.tar root");
    let kernels = ["root", "root.tar"].map(|source| open(&sandbox, source));
    sandbox.write(format!("root/boot/vmlinuz-{RELEASE}"), kernel_image(8));
    shell(
        &sandbox,
        "rm root/lib/modules/*/kernel/lower.ko.xz; tar -cf root.tar root",
    );
    for kernel in &kernels {
        let files = kernel.boot_files().unwrap();
        assert!(matches!(files.image(), Err(BootFileError::Changed(_))));
        assert!(matches!(
            files.modules(&["upper"]),
            Err(BootFileError::Changed(_))
        ));
        assert_eq!(files.modules(&["other"]).unwrap().len(), 1);
    }
}

#[test]
fn a_kernel_that_does_not_boot_says_why() {
    let sandbox = with_root();
    let bundled =
        |label: &str| KernelSet::only(Spec::parse(label.as_ref()).unwrap(), &Cache::default());
    let obstacle = |label| bundled(label).unwrap().boot_files().err();
    assert!(matches!(obstacle("5.10"), Some(Unbootable::NotFetched(_))));
    sandbox.write("bare.btf", types(4).bytes());
    let bare = open(&sandbox, "bare.btf");
    assert_eq!(bare.boot_files().err(), Some(Unbootable::NoImage));
    assert_eq!(
        obstacle("s390x"),
        Some(Unbootable::Architecture(Some(Arch::S390x)))
    );
    assert_eq!(kernels(&sandbox, "-k root")[0]["bootable"], true);
    let piped = format!(
        "KCOMPAT_CACHE=cache {} kernels --format json -k <(cat root/boot/*)",
        KCOMPAT
    );
    assert!(shell(&sandbox, &piped).contains("cannot be read twice"));
    sandbox
        .kcompat("import 5.10 --image --into fleet")
        .assert_status(2)
        .assert_stderr_has("was not imported with --image: it has no boot image");
}

#[test]
fn a_fixture_keeps_the_named_modules_with_their_dependencies_and_the_same_bytes_each_time() {
    let sandbox = with_root();
    let import = |flags: &str, folder: &str| {
        let run = sandbox.kcompat(&format!("import {flags} --into {folder}"));
        sandbox.read(run.assert_status(0).stdout.trim())
    };
    let names = |folder| {
        let kernel = open(&sandbox, folder);
        Vec::from_iter(kernel.boot_files().unwrap().module_names()).join(" ")
    };
    let fixture = import("root --image --modules upper", "named");
    assert_eq!(names("named"), "lower upper");
    // The modules now come from the cache.
    assert_eq!(import("root --image --modules upper", "again"), fixture);
    assert_eq!(import("named --image --modules upper", "copy"), fixture);

    import("root --image", "none");
    assert_eq!(names("none"), "");
    import("root", "plain");
    assert_eq!(
        open(&sandbox, "plain").boot_files().err(),
        Some(Unbootable::NoImage)
    );
    for (folder, version) in [("plain", 2), ("none", 3)] {
        let manifest = shell(
            &sandbox,
            &format!("tar -xOf {folder}/* kcompat-fixture.json"),
        );
        assert!(
            manifest.contains(&format!("\"schema\": {version}")),
            "{manifest}"
        );
    }
}
