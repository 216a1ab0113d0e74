//! The cache of unpacked kernels never changes a result, even if it is damaged or unavailable.

use std::{fs, path::PathBuf, thread, time::Duration};

use crate::{
    common::{Run, Sandbox},
    tools::{shell, vmlinux},
};

/// A file is not indexed until another write would change its times.
const SETTLING_TIME: Duration = Duration::from_millis(50);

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
fn damage_anywhere_in_the_entries_and_indexes_of_real_kernels_changes_no_answer() {
    let sandbox = Sandbox::with_programs();
    sandbox.unpack("6.12", "folder");
    thread::sleep(SETTLING_TIME);
    let answers = || {
        [
            "show task_struct ib_device vfs_read BPF_MAP_TYPE_HASH nf_conn",
            "check probe.o features.o",
        ]
        .map(|line| {
            let run = sandbox.kcompat(&format!("{line} -k 6.1 -k folder --format json"));
            assert_eq!(run.stderr, "");
            run.stdout
        })
    };
    let expected = answers();
    let originals = entries(&sandbox).into_iter().map(|path| {
        let bytes = fs::read(&path).unwrap();
        (path, bytes)
    });
    let originals: Vec<_> = originals.collect();
    assert!(originals.len() >= 9, "{} entries", originals.len());
    // First in every block, and then in a few, which a run may come to late or never.
    for stride in [4096, 100_003, 1_000_003] {
        for (path, original) in &originals {
            let mut damaged = original.clone();
            let body = &mut damaged[..original.len() * 9 / 10];
            body.iter_mut().step_by(stride).for_each(|byte| *byte ^= 1);
            let modified = fs::metadata(path).unwrap().modified().unwrap();
            fs::write(path, damaged).unwrap();
            fs::File::open(path)
                .unwrap()
                .set_modified(modified)
                .unwrap();
        }
        assert!(answers() == expected, "a stride of {stride}");
        let is_repaired = |(path, original): &(_, Vec<u8>)| fs::read(path).unwrap() == *original;
        assert!(stride > 4096 || originals.iter().all(is_repaired));
    }
}

#[test]
fn the_index_of_raw_btf_is_used_until_the_file_changes() {
    let sandbox = Sandbox::new();
    for (count, names) in [(1, ["one", "two"]), (2, ["two", "one"])] {
        let mut btf = vmlinux(4);
        (0..10_000).for_each(|number| _ = btf.structure(&format!("filler{number}"), 0, &[]));
        btf.structure(names[0], 24, &[]);
        btf.structure(names[1], 32, &[]);
        sandbox.write("k", btf.bytes());
        shell(&sandbox, "touch -d 2020-01-01 k");
        for _ in 0..2 {
            let run = sandbox.kcompat(&format!("show {} -k k", names[0]));
            run.assert_status(0).assert_stdout_has("24 bytes");
            assert_eq!(entries(&sandbox).len(), count);
        }
    }
}

#[test]
fn a_limit_that_is_too_low_is_reported_and_keeps_a_part_of_the_fleet() {
    let sandbox = Sandbox::new();
    let run = |limit| {
        let mut command = sandbox.command();
        command.env("KCOMPAT_CACHE_MIB", limit);
        Run::of(command.args(["show", "mutex", "-k", "6.12"])).assert_status(0)
    };
    let large_entries = || {
        let all = entries(&sandbox)
            .into_iter()
            .map(|path| fs::metadata(path).unwrap());
        let large = all.filter(|entry| entry.len() > 4 << 20);
        Vec::from_iter(large.map(|entry| entry.modified().unwrap()))
    };
    run("40").assert_stderr_has("only 40 MiB are kept");
    assert!(!large_entries().is_empty());
    assert_eq!(run("400").stderr, "");
    let kept = large_entries();
    assert_eq!((run("400").stderr.as_str(), large_entries()), ("", kept));
    run("40").assert_stderr_has("only 40 MiB are kept");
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
fn concurrent_processes_get_the_same_output_and_share_their_entries() {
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
    let count = entries(&sandbox).len();
    fs::remove_dir_all(sandbox.cache()).unwrap();
    assert_eq!(outputs, [(); 6].map(|()| run()));
    assert_eq!(entries(&sandbox).len(), count);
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
