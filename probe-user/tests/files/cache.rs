//! The cache of unpacked kernels never changes a result, even if it is damaged or unavailable.

use std::{fs, path::PathBuf, thread};

use crate::{
    common::{Run, Sandbox},
    tools::{shell, vmlinux},
};

/// Writes `k.gz`, always with the same length and modification time.
fn write_kernel(sandbox: &Sandbox, size: u32) {
    sandbox.write("k", vmlinux(size).bytes());
    shell(sandbox, "gzip -n <k >k.gz; touch -d 2020-01-01 k.gz");
}

fn entries(sandbox: &Sandbox) -> Vec<PathBuf> {
    let entries = fs::read_dir(sandbox.cache()).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_file_is_unpacked_once_until_it_changes() {
    let sandbox = Sandbox::new();
    write_kernel(&sandbox, 20);
    let entry_times = || {
        sandbox
            .kcompat("show s -k k.gz")
            .assert_status(0)
            .assert_stdout_has("20 bytes");
        let times = entries(&sandbox)
            .into_iter()
            .map(|entry| fs::metadata(entry)?.modified());
        times.map(Result::unwrap).collect::<Vec<_>>()
    };
    let first = entry_times();
    assert_eq!((first.len(), &first), (1, &entry_times()));
    write_kernel(&sandbox, 24);
    sandbox
        .kcompat("show s -k k.gz")
        .assert_status(0)
        .assert_stdout_has("24 bytes");
}

#[test]
fn a_damaged_entry_is_rebuilt() {
    let sandbox = Sandbox::new();
    write_kernel(&sandbox, 20);
    sandbox.kcompat("show s -k k.gz").assert_status(0);
    let entry = &entries(&sandbox)[0];
    let original = fs::read(entry).unwrap();
    let resized = original
        .iter()
        .map(|&byte| if byte == 20 { 28 } else { byte });
    for damaged in [
        Vec::new(),
        original[..original.len() / 2].to_vec(),
        resized.collect(),
    ] {
        fs::write(entry, damaged).unwrap();
        sandbox
            .kcompat("show s -k k.gz")
            .assert_status(0)
            .assert_stdout_has("20 bytes");
        assert_eq!(fs::read(entry).unwrap(), original);
    }
}

#[test]
fn everything_works_without_a_cache() {
    let sandbox = Sandbox::new();
    write_kernel(&sandbox, 20);
    fs::write(sandbox.cache(), "a file, where a folder should be").unwrap();
    assert_eq!(
        sandbox
            .kcompat("show s -k k.gz")
            .assert_status(0)
            .assert_stdout_has("20 bytes")
            .stderr,
        ""
    );
}

#[test]
fn eviction_enforces_the_size_limit_and_spares_other_files() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.cache()).unwrap();
    fs::write(sandbox.cache().join("notes"), "mine").unwrap();
    let mut command = sandbox.command();
    command
        .env("KCOMPAT_CACHE_MIB", "40")
        .args(["show", "mutex", "-k", "bundled"]);
    Run::of(&mut command).assert_status(0);
    let sizes = entries(&sandbox)
        .into_iter()
        .map(|entry| fs::metadata(entry).unwrap().len());
    // The limit holds a few of the bundled kernels, but not all.
    let cached = sizes.sum::<u64>() - "mine".len() as u64;
    assert!((1..=40 << 20).contains(&cached), "{cached} bytes");
    assert!(sandbox.cache().join("notes").exists());
}

#[test]
fn concurrent_processes_get_the_same_output_and_share_one_entry() {
    let sandbox = Sandbox::new();
    let run = || {
        sandbox
            .kcompat("show rdma_port_counter -k 6.1")
            .assert_status(0)
            .stdout
    };
    let outputs = thread::scope(|scope| {
        [(); 6]
            .map(|()| scope.spawn(run))
            .map(|thread| thread.join().unwrap())
    });
    assert_eq!(outputs, [(); 6].map(|()| run()));
    assert_eq!(entries(&sandbox).len(), 1);
}

#[test]
fn a_world_writable_entry_is_rebuilt() {
    use std::os::unix::fs::PermissionsExt as _;

    let sandbox = Sandbox::new();
    write_kernel(&sandbox, 20);
    sandbox.kcompat("show s -k k.gz").assert_status(0);
    let entry = &entries(&sandbox)[0];
    fs::set_permissions(entry, fs::Permissions::from_mode(0o666)).unwrap();
    sandbox
        .kcompat("show s -k k.gz")
        .assert_status(0)
        .assert_stdout_has("20 bytes");
    assert_eq!(
        fs::metadata(entry).unwrap().permissions().mode() & 0o777,
        0o600
    );
}

#[test]
fn saved_guests_count_towards_the_size_limit() {
    let sandbox = Sandbox::new();
    write_kernel(&sandbox, 20);
    let guest = sandbox.cache().join("guests/old.snapshot");
    fs::create_dir_all(guest.parent().unwrap()).unwrap();
    fs::write(&guest, vec![0; 2 << 20]).unwrap();
    let mut command = sandbox.command();
    command.env("KCOMPAT_CACHE_MIB", "1");
    Run::of(command.args(["show", "s", "-k", "k.gz"])).assert_status(0);
    assert!(!guest.exists());
}
