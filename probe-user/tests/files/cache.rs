//! The cache only ever saves time.

use std::{fs, path::PathBuf, thread};

use crate::{
    common::{Run, Sandbox},
    tools::{shell, vmlinux},
};

/// Writes `k.gz`, always with the same length and time of modification.
fn write(sandbox: &Sandbox, size: u32) {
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
    write(&sandbox, 20);
    let made = || {
        sandbox
            .kcompat("show s -k k.gz")
            .exits(0)
            .prints("20 bytes");
        let times = entries(&sandbox)
            .into_iter()
            .map(|entry| fs::metadata(entry)?.modified());
        times.map(Result::unwrap).collect::<Vec<_>>()
    };
    let first = made();
    assert_eq!((first.len(), &first), (1, &made()));
    write(&sandbox, 24);
    sandbox
        .kcompat("show s -k k.gz")
        .exits(0)
        .prints("24 bytes");
}

#[test]
fn a_damaged_entry_is_made_anew() {
    let sandbox = Sandbox::new();
    write(&sandbox, 20);
    sandbox.kcompat("show s -k k.gz").exits(0);
    let entry = &entries(&sandbox)[0];
    let whole = fs::read(entry).unwrap();
    let resized = whole.iter().map(|&byte| if byte == 20 { 28 } else { byte });
    for damaged in [
        Vec::new(),
        whole[..whole.len() / 2].to_vec(),
        resized.collect(),
    ] {
        fs::write(entry, damaged).unwrap();
        sandbox
            .kcompat("show s -k k.gz")
            .exits(0)
            .prints("20 bytes");
        assert_eq!(fs::read(entry).unwrap(), whole);
    }
}

#[test]
fn everything_works_without_a_cache() {
    let sandbox = Sandbox::new();
    write(&sandbox, 20);
    fs::write(sandbox.cache(), "a file, where a folder should be").unwrap();
    assert_eq!(
        sandbox
            .kcompat("show s -k k.gz")
            .exits(0)
            .prints("20 bytes")
            .stderr,
        ""
    );
}

#[test]
fn the_cache_keeps_to_its_size_and_to_its_own_files() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.cache()).unwrap();
    fs::write(sandbox.cache().join("notes"), "mine").unwrap();
    let mut command = sandbox.command();
    command
        .env("KCOMPAT_CACHE_MIB", "12")
        .args(["show", "mutex", "-k", "bundled"]);
    Run::of(&mut command).exits(0);
    let sizes = entries(&sandbox)
        .into_iter()
        .map(|entry| fs::metadata(entry).unwrap().len());
    assert!(sizes.sum::<u64>() <= (12 << 20) + 4);
    assert!(sandbox.cache().join("notes").exists());
}

#[test]
fn processes_that_race_all_get_the_answer() {
    let sandbox = Sandbox::new();
    let run = || {
        sandbox
            .kcompat("show rdma_port_counter -k 6.1")
            .exits(0)
            .stdout
    };
    let pages = thread::scope(|scope| {
        [(); 6]
            .map(|()| scope.spawn(run))
            .map(|one| one.join().unwrap())
    });
    assert_eq!(pages, [(); 6].map(|()| run()));
    assert_eq!(entries(&sandbox).len(), 1);
}

#[test]
fn an_entry_that_others_can_write_to_is_made_anew() {
    use std::os::unix::fs::PermissionsExt as _;

    let sandbox = Sandbox::new();
    write(&sandbox, 20);
    sandbox.kcompat("show s -k k.gz").exits(0);
    let entry = &entries(&sandbox)[0];
    fs::set_permissions(entry, fs::Permissions::from_mode(0o666)).unwrap();
    sandbox
        .kcompat("show s -k k.gz")
        .exits(0)
        .prints("20 bytes");
    assert_eq!(
        fs::metadata(entry).unwrap().permissions().mode() & 0o777,
        0o600
    );
}
