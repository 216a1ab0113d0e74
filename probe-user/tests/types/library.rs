//! The public library: its errors, its dependencies, and that it writes no file.

use std::{env, fs, process::Command, time::SystemTime};

use kcompat::{Error, Layouts};

use crate::common::{
    Run, Sandbox,
    btf::{Btf, bitfield},
};

fn btf() -> Btf {
    let mut btf = Btf::new();
    let next = btf.pointer(Btf::LONG);
    let members = [
        ("next", next, 0),
        ("pid", Btf::INT, 64),
        ("flag", Btf::INT, bitfield(96, 1)),
    ];
    btf.structure("task", 16, &members);
    btf.structure("twin", 8, &[("id", Btf::INT, 0)]);
    btf.structure("twin", 8, &[("id", Btf::INT, 32)]);
    btf
}

fn error_of(path: &str) -> Error {
    let sandbox = Sandbox::new();
    let kernel = Layouts::open(sandbox.write("vmlinux", btf().bytes())).unwrap();
    assert_eq!(kernel.offset_of("task.pid").unwrap(), 8);
    kernel.offset_of(path).unwrap_err()
}

#[test]
fn a_missing_member_or_type_is_no_such_member() {
    for wanted in ["task.tgid", "file.f_op"] {
        let error = error_of(wanted);
        assert!(
            matches!(&error, Error::NoSuchMember { path, note: None, .. } if path == wanted),
            "{error:?}"
        );
    }
    let error = error_of("task->next->pid");
    assert!(
        matches!(error, Error::NoSuchMember { note: Some(_), .. }),
        "{error:?}"
    );
}

#[test]
fn a_bitfield_has_no_offset() {
    let error = error_of("task.flag");
    assert!(matches!(error, Error::Bitfield { .. }), "{error:?}");
}

#[test]
fn types_of_one_name_that_disagree_are_ambiguous() {
    let error = error_of("twin.id");
    assert!(matches!(error, Error::Ambiguous { .. }), "{error:?}");
}

#[test]
fn malformed_text_is_an_invalid_path() {
    for path in ["", "task..pid", "task.[", "uprobe:/bin/sh:main"] {
        let error = error_of(path);
        assert!(
            matches!(error, Error::InvalidPath { .. }),
            "{path}: {error:?}"
        );
    }
}

#[test]
fn a_member_is_unknown_in_a_kernel_without_btf() {
    let sandbox = Sandbox::new();
    sandbox.write("k/config", "CONFIG_X86_64=y\n");
    sandbox.write("k/kallsyms", "0 T vfs_read\n");
    let kernel = Layouts::open(sandbox.path("k")).unwrap();
    let error = kernel.offset_of("task.pid").unwrap_err();
    assert!(matches!(error, Error::Unknown { .. }), "{error:?}");
}

#[test]
fn a_source_without_exactly_one_kernel_is_unreadable() {
    let sandbox = Sandbox::new();
    let bytes = btf().bytes();
    sandbox.write("cut.btf", &bytes[..bytes.len() / 2]);
    sandbox.write("two/a.btf", &bytes);
    sandbox.write("two/b.btf", &bytes);
    for source in ["missing", "cut.btf", "two"] {
        let error = Layouts::open(sandbox.path(source)).unwrap_err();
        assert!(
            matches!(error, Error::UnreadableKernel { .. }),
            "{source}: {error:?}"
        );
    }
}

#[test]
fn an_error_converts_to_anyhow_and_back() {
    let error = anyhow::Error::from(error_of("task.flag"));
    assert!(matches!(error.downcast_ref(), Some(Error::Bitfield { .. })));
}

/// The test runs itself in a child process, whose folders for caches and temporary files are empty.
#[test]
fn the_library_writes_no_file() {
    const SOURCE: &str = "KCOMPAT_TEST_LIBRARY_SOURCE";
    if let Some(source) = env::var_os(SOURCE) {
        assert_eq!(
            Layouts::open(source)
                .unwrap()
                .offset_of("task.pid")
                .unwrap(),
            8
        );
        // The host may have no BTF, and must be left as it was either way.
        let _ = kcompat::offset_of("task_struct.pid");
        return;
    }
    let sandbox = Sandbox::new();
    let source = sandbox.write(
        "vmlinux.zst",
        zstd::encode_all(&btf().bytes()[..], 1).unwrap(),
    );
    let empty = sandbox.path("empty");
    fs::create_dir(&empty).unwrap();
    // A file that is made and deleted again would still change the folder's time.
    fs::File::open(&empty)
        .unwrap()
        .set_modified(SystemTime::UNIX_EPOCH)
        .unwrap();

    let mut child = Command::new(env::current_exe().unwrap());
    child
        .args(["--exact", "library::the_library_writes_no_file"])
        .env(SOURCE, source)
        .current_dir(&empty);
    for variable in ["HOME", "XDG_CACHE_HOME", "KCOMPAT_CACHE", "TMPDIR"] {
        child.env(variable, &empty);
    }
    Run::of(&mut child)
        .assert_status(0)
        .assert_stdout_has("1 passed");
    assert_eq!(fs::read_dir(&empty).unwrap().count(), 0);
    assert_eq!(
        fs::metadata(&empty).unwrap().modified().unwrap(),
        SystemTime::UNIX_EPOCH
    );
}

#[test]
fn the_library_alone_has_no_command_line_tracer_http_client_or_bundled_kernels() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args([
            "tree",
            "--offline",
            "-p",
            "kcompat",
            "--no-default-features",
        ])
        .args(["-e", "normal", "--prefix", "none", "--format", "{p} [{f}]"]);
    let tree = Run::of(&mut cargo)
        .assert_status(0)
        .assert_stdout_has("kcompat-kernel")
        .stdout;
    for package in tree.lines() {
        let is_heavy = ["clap", "aya", "prometheus", "ureq", "rustls"]
            .iter()
            .any(|name| package.starts_with(name));
        let (_, features) = package.rsplit_once('[').unwrap();
        assert!(!is_heavy && !features.contains("bundled"), "{package}");
    }
}
