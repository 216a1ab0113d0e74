//! Malicious input: decompression bombs, huge declared sizes, and path traversal.

use std::{fs, process::Command};

use crate::{
    common::{KCOMPAT, Run, Sandbox},
    tools::{field_per_kernel, shell, vmlinux},
};

/// Runs `kernels` on `source` with limits on memory and CPU time.
fn run_with_limits(sandbox: &Sandbox, source: &str) -> Run {
    let mut command = Command::new("prlimit");
    command.args([
        "--as=4000000000",
        "--cpu=60",
        KCOMPAT,
        "kernels",
        "-k",
        source,
    ]);
    Run::of(
        command
            .current_dir(sandbox.path(""))
            .env("KCOMPAT_CACHE", sandbox.cache()),
    )
}

#[test]
fn decompression_bombs_are_refused_within_memory_and_cpu_limits() {
    let sandbox = Sandbox::new();
    sandbox.write("raw", vmlinux(4).bytes());
    // Concatenated zstd frames form one stream, so a small file expands to many gigabytes.
    shell(
        &sandbox,
        "head -c 100M /dev/zero | zstd >frame; for _ in {1..200}; do cat frame; done >zeros",
    );
    for (recipe, cause) in [
        ("zstd <raw; cat zeros", "it unpacks to more than 2048 MiB"),
("{ zstd <raw; cat zeros; } | tee a >b; tar -c a b", "b: it unpacks to more than 2048 MiB"),
        ("truncate -s 9G big; { tar -c big || true; } | head -c 512 | zstd; cat zeros", "big: it unpacks to more"),
        (
            "cat frame frame >config; for n in {1..99}; do mkdir $n.d; cp config $n.d; done; tar -c ./*.d",
            "come to more than 2048 MiB",
        ),
        (
            "touch e; tar -c e | head -c 512 >0; for n in {1..14}; do cat $((n-1)) $((n-1)) >$n; done
             zstd <14 >many; for _ in {1..100}; do cat many; done",
            "more than 1048576 entries",
        ),
    ] {
        shell(&sandbox, &format!("set +o pipefail; {{ {recipe}; }} >input"));
        run_with_limits(&sandbox, "input").assert_status(2).assert_stderr_has("input: ").assert_stderr_has(cause);
    }
}

#[test]
fn an_oversized_file_is_refused_without_being_read() {
    let sandbox = Sandbox::new();
    sandbox.write("raw", vmlinux(4).bytes());
    let script = "cp raw vmlinux; cp /bin/true elf; truncate -s 2300M vmlinux elf; truncate -s 300M kallsyms
        mkdir -p root/{boot,lib/modules}; ln vmlinux root/boot/vmlinuz-6.1; mkdir k; ln raw kallsyms k
        tar -cSf gnu.tar vmlinux; tar -cS --format pax -f pax.tar vmlinux; tar -cSf text.tar kallsyms
        { bsdtar -c --format ustar -f - -C root boot | head -c 4096 >data.tar; } || true
        echo 2.0 >debian-binary; ar rc deb debian-binary data.tar; sed -i 's,debian-binary/,debian-binary ,' deb
        { printf '\\xed\\xab\\xee\\xdb'; head -c 92 /dev/zero
          for _ in 1 2; do printf '\\x8e\\xad\\xe8'; head -c 13 /dev/zero; done
          bsdtar -c --format newc -f - -C root boot | head -c 4096 || true; } >rpm
        zip -qX zip.zip raw";
    shell(&sandbox, script);
    // The member's size, in the zip's central directory.
    let mut zip = sandbox.read("zip.zip");
    let at = memchr::memmem::find(&zip, b"PK\x01\x02").unwrap() + 24;
    zip[at..at + 4].copy_from_slice(&(2300u32 << 20).to_le_bytes());
    sandbox.write("zip.zip", zip);

    let file = "more than 2048 MiB, the limit for one file";
    let text = "more than 256 MiB, the limit for one text file";
    let large = [
        "vmlinux", "elf", "root", "gnu.tar", "pax.tar", "deb", "rpm", "zip.zip",
    ];
    let large = large.map(|source| (source, file));
    for (source, limit) in large.into_iter().chain([("k", text), ("text.tar", text)]) {
        // The memory limit is too low to read any of these files.
        let mut command = Command::new("prlimit");
        command.args(["--data=200000000", KCOMPAT, "kernels", "-k", source]);
        command
            .current_dir(sandbox.path(""))
            .env("KCOMPAT_CACHE", sandbox.cache())
            .env("RAYON_NUM_THREADS", "2");
        Run::of(&mut command)
            .assert_status(2)
            .assert_stderr_has(limit);
    }
}

#[test]
fn paths_in_an_archive_are_never_written_to() {
    let sandbox = Sandbox::new();
    sandbox.write("raw", vmlinux(4).bytes());
    let outside = sandbox.path("escaped").display().to_string();
    let script = format!(
        "tar -cPf up.tar --transform 's,.*,../../escaped,' raw; tar -cPf top.tar --transform 's,.*,{outside},' raw"
    );
    shell(&sandbox, &script);
    let listing =
        "cd ..; find . -path ./cache -prune -o -path ./work/fleet -prune -o -type f -print | sort";
    let before = shell(&sandbox, listing);
    sandbox
        .kcompat("import up.tar top.tar --into fleet")
        .assert_status(0);
    assert_eq!(shell(&sandbox, listing), before);
    assert_eq!(field_per_kernel(&sandbox, "-k fleet", "label"), "top up");
}

#[test]
fn a_failed_import_leaves_the_existing_fixture_intact() {
    let sandbox = Sandbox::new();
    sandbox.write("raw", vmlinux(4).bytes());
    sandbox
        .kcompat("import k=raw --into fleet")
        .assert_status(0);
    let old = sandbox.read("fleet/k.kcompat.tar.zst");
    // The file size limit interrupts the import while it writes the fixture.
    sandbox.kcompat("kernels -k 5.10").assert_status(0);
    let mut command = Command::new("prlimit");
    command.args([
        "--fsize=100000",
        "--core=0",
        KCOMPAT,
        "import",
        "k=5.10",
        "--into",
        "fleet",
        "--force",
    ]);
    command
        .current_dir(sandbox.path(""))
        .env("KCOMPAT_CACHE", sandbox.cache());
    Run::of(&mut command)
        .assert_status(2)
        .assert_stderr_has("cannot write fleet/k.kcompat.tar.zst");
    assert_eq!(fs::read_dir(sandbox.path("fleet")).unwrap().count(), 1);
    assert_eq!(sandbox.read("fleet/k.kcompat.tar.zst"), old);
    assert_eq!(field_per_kernel(&sandbox, "-k fleet", "label"), "k");
}
