//! The ways in which distributions other than Debian lay out a kernel.

use serde_json::{Value, json};

use crate::{
    common::{
        Sandbox,
        image::{self, Kallsyms},
    },
    tools::{contents, kernels, shell, typed_module},
};

const RELEASE: &str = "6.11.0-21-generic";

/// Lays out the files `image`, `config` and `ib_core.ko` with `script`, in which `put` copies one
/// and `$R` is the release.
fn lay_out(script: &str) -> Sandbox {
    let (sandbox, types) = (Sandbox::new(), image::types(4));
    sandbox.write("image", image::kernel(RELEASE, Some(&types)));
    sandbox.write(
        "config",
        "# Linux/arm64 6.11.0 Kernel Configuration\nCONFIG_BPF=y\n",
    );
    typed_module(&sandbox, "ib_core.ko", "ib_core", &types, 8);
    shell(
        &sandbox,
        &format!(r#"R={RELEASE}; put() {{ install -D "$@"; }}; {script}"#),
    );
    sandbox
}

/// Returns the only kernel's release, extent and modules, and whether it has a config.
#[track_caller]
fn summary(sandbox: &Sandbox, flags: &str) -> Value {
    let [kernel] = &kernels(sandbox, flags)[..] else {
        panic!("{flags}: not one kernel");
    };
    let evidence = &kernel["evidence"];
    json!([
        kernel["release"],
        kernel["extent"],
        evidence["modules"],
        evidence["config"]
    ])
}

fn whole() -> Value {
    json!([RELEASE, "package", ["ib_core"], true])
}

#[test]
fn ubuntus_signed_image_goes_with_the_modules_of_its_build_and_no_other() {
    let sandbox = lay_out(
        r#"deb() {
               mkdir -p $1/DEBIAN
               printf 'Package: k\nVersion: %s\nArchitecture: arm64\nMaintainer: m\nDescription: d\n' $2 >$1/DEBIAN/control
               dpkg-deb --build $1 $3
           }
           put image a/boot/vmlinuz-$R; deb a 6.11.0-21.21+1 signed.deb; deb a 6.11.0-21.22+1 later.deb
           put config b/boot/config-$R; put ib_core.ko b/lib/modules/$R/kernel/ib_core.ko
           deb b 6.11.0-21.21 modules.deb"#,
    );
    assert_eq!(summary(&sandbox, "-k signed.deb -k modules.deb"), whole());
    (sandbox.kcompat("kernels -k later.deb -k modules.deb"))
        .assert_status(2)
        .assert_stderr_has("but not its image");
}

#[test]
fn suses_images_are_found_under_each_of_their_names() {
    for path in ["$M/Image", "$M/image", "$M/zImage", "root/boot/image-$R"] {
        let sandbox = lay_out(&format!(
            "M=root/usr/lib/modules/$R; put image {path}; put config $M/config
             put ib_core.ko $M/kernel/ib_core.ko; xz <image >$M/vmlinux.xz
             put /dev/null root/boot/image-dark.png; tar -cf both.tar root; rm $M/vmlinux.xz"
        ));
        assert_eq!(summary(&sandbox, "-k root"), whole(), "{path}");
        assert_eq!(summary(&sandbox, "-k both.tar"), whole(), "{path}");
    }
}

#[test]
fn alpines_files_are_named_after_the_flavour() {
    let sandbox = lay_out(
        "put image root/boot/vmlinuz-lts; put config root/boot/config-lts
         put ib_core.ko root/lib/modules/$R/kernel/ib_core.ko; gzip root/lib/modules/$R/kernel/*
         echo 'pkgname = linux-lts' >.PKGINFO
         # A package is gzip streams in a row, of which only the last ends the tar archive.
         { tar -b1 -c .PKGINFO | head -c -1024 | gzip; tar -C root -cz boot lib; } >linux-lts.apk",
    );
    assert_eq!(summary(&sandbox, "-k root"), whole());
    assert_eq!(summary(&sandbox, "-k linux-lts.apk"), whole());
}

#[test]
fn red_hats_internal_modules_are_not_missed_but_any_other_is() {
    for (image, listed, extent) in [
        ("$M/vmlinuz", "net/core/pktgen.ko", "package"),
        ("$M/vmlinuz", "lib/kunit/kunit.ko fs/afs/kafs.ko", "package"),
        ("$M/vmlinuz", "net/core/pktgen.ko fs/xfs/xfs.ko", "part"),
        ("root/boot/vmlinuz-$R", "net/core/pktgen.ko", "part"),
    ] {
        let sandbox = lay_out(&format!(
            r"M=root/lib/modules/$R; put image {image}; put ib_core.ko $M/kernel/ib_core.ko
              printf 'kernel/%s\n' ib_core.ko {listed} >$M/modules.order"
        ));
        assert_eq!(summary(&sandbox, "-k root")[1], extent, "{image} {listed}");
    }
}

#[test]
fn a_unified_image_gives_the_kernel_inside_it() {
    let sandbox = lay_out(
        r"unify() { objcopy -I binary -O pei-x86-64 --rename-section .data=$1 $2 $3; }
          { printf 'MZ\0\0zimg\0\020\0\0'; head -c 4084 /dev/zero; zstd <image; printf size; } >zboot
          gzip <image >gzipped
          for inner in image zboot gzipped; do unify .linux $inner $inner.efi; done
          unify .text image other.efi; head -c 4000 image.efi >cut.efi",
    );
    for name in ["image.efi", "zboot.efi", "gzipped.efi"] {
        assert_eq!(
            contents(&sandbox, name),
            contents(&sandbox, "image"),
            "{name}"
        );
    }
    for (name, cause) in [("other.efi", "not a kernel"), ("cut.efi", "cut short")] {
        (sandbox.kcompat(&format!("kernels -k {name}")))
            .assert_status(2)
            .assert_stderr_has(cause);
    }
}

#[test]
fn the_wide_kallsyms_of_linux_4_18_gives_the_same_lists() {
    let (sandbox, types) = (Sandbox::new(), image::types(4));
    let read = |layout| {
        sandbox.write("k", image::kernel_with(RELEASE, Some(&types), layout));
        contents(&sandbox, "k").remove(0)
    };
    let expected = read(Kallsyms::Current);
    for list in ["kallsyms", "available_filter_functions"] {
        assert!(expected[list].as_str().unwrap().contains("f598"), "{list}");
    }
    for alignment in [8, 256] {
        assert_eq!(read(Kallsyms::Wide { alignment }), expected, "{alignment}");
    }
}
