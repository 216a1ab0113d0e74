//! Writes recordings to real files, and reads them back as `report` does.

use std::{
    cell::Cell,
    fs::{self, File},
    io,
    os::unix::fs::PermissionsExt as _,
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use kcompat_trace::{
    recording::{Counter, End, Process, Read, Record, Start},
    summary::Summary,
};

use super::{Folder, SingleFile, Store, Writer};

const KEEP_BYTES: u64 = 64 << 10;

fn writer(store: impl Store + 'static, start_ns: u64) -> Writer {
    let mut writer = Writer::new(Box::new(store), "test".as_ref(), true);
    writer.push(Record::Start(Start {
        schema: 1,
        time_ns: Some(start_ns),
        host: Some("node".into()),
        boot_id: Some("boot".into()),
        ..Start::default()
    }));
    writer.flush().unwrap();
    writer
}

fn call(time_ns: u64) -> Read<'static> {
    Read {
        probe: "mad".into(),
        time_ns: Some(time_ns),
        pid: Some(7),
        process: Some(Arc::new(Process::in_cgroup("/a.service"))),
        counters: vec![Counter::new("A", fastrand::u64(..))],
        ..Read::default()
    }
}

fn finish(mut writer: Writer) -> u64 {
    writer.push(Record::End(End {
        time_ns: None,
        events: 0,
        lost: 0,
    }));
    writer.close().unwrap()
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.sort();
    files
}

/// Returns the summary of `files`, and the time of each call. Each call must have its process.
fn read_back(files: &[PathBuf]) -> (Summary, Vec<u64>) {
    let (mut summary, mut times) = (Summary::default(), Vec::new());
    for file in files {
        let observe = |_: &str, record: &Record<'_>| {
            assert!(record.call().unwrap().process.is_some());
            times.extend(record.time_ns());
            Ok(())
        };
        summary
            .add("file", File::open(file).unwrap(), observe)
            .unwrap();
    }
    assert_eq!(summary.errors, [""; 0]);
    (summary, times)
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn a_folder_stays_under_its_size_and_keeps_the_latest_records_and_other_files() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("new");
    let mut writer = writer(Folder::new(&folder, "node", KEEP_BYTES), 0);
    let others = [
        "kcompat-node-2-20200101T000000.000000Z.jsonl.zst",
        "kcompat-node-saved.jsonl.zst",
    ];
    others
        .iter()
        .for_each(|name| fs::write(folder.join(name), "").unwrap());
    for time_ns in 1..=20_000 {
        writer.push(Record::Read(call(time_ns)));
        if time_ns % 2_500 == 0 {
            writer.flush().unwrap();
            let total: u64 = files(&folder)
                .iter()
                .map(|file| file.metadata().unwrap().len())
                .sum();
            assert!(
                total <= KEEP_BYTES && (time_ns < 10_000 || total > KEEP_BYTES * 3 / 4),
                "{total}"
            );
        }
    }
    assert_eq!(finish(writer), 0);
    others
        .iter()
        .for_each(|name| fs::remove_file(folder.join(name)).unwrap());

    let files = files(&folder);
    let (summary, times) = read_back(&files);
    assert_eq!(
        summary
            .warnings()
            .iter()
            .filter(|text| !text.contains("fall"))
            .count(),
        0
    );
    assert_eq!(times, Vec::from_iter(times[0]..=20_000));
    assert!(files.len() > 8 && times[0] > 1);
    assert_eq!([mode(&folder), mode(&files[0])], [0o700, 0o600]);
}

#[test]
fn a_file_begins_again_after_it_is_truncated_or_moved_and_a_restart_adds_to_it() {
    let folder = tempfile::tempdir().unwrap();
    let [copied, moved, path] = ["1", "2", "3"].map(|name| folder.path().join(name));
    let record = |writer: &mut Writer, time_ns| {
        writer.push(Record::Read(call(time_ns)));
        writer.flush().unwrap();
    };
    let mut first = writer(SingleFile::new(&path, true), 0);
    record(&mut first, 10);
    fs::copy(&path, &copied).unwrap();
    File::create(&path).unwrap();
    record(&mut first, 20);
    fs::rename(&path, &moved).unwrap();
    record(&mut first, 30);
    finish(first);
    let mut second = writer(SingleFile::new(&path, true), 35);
    record(&mut second, 40);
    finish(second);

    let (summary, times) = read_back(&files(folder.path()));
    assert_eq!(times, [10, 20, 30, 40]);
    assert!(
        summary
            .recordings
            .iter()
            .all(|recording| recording.host == "node")
    );
    assert_eq!(mode(&path), 0o600);
}

/// A file on a disk that is full while the flag is set.
struct FillingDisk(SingleFile, Rc<Cell<bool>>);

impl Store for FillingDisk {
    fn delay(&self) -> Duration {
        self.0.delay()
    }

    fn chunk_bytes(&self) -> usize {
        self.0.chunk_bytes()
    }

    fn is_full(&self) -> bool {
        self.0.is_full()
    }

    fn is_gone(&self) -> bool {
        self.0.is_gone()
    }

    fn begin(&mut self) -> io::Result<()> {
        self.0.begin()
    }

    fn append(&mut self, lines: &[u8], is_precious: bool) -> io::Result<()> {
        if self.1.get() {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.0.append(lines, is_precious)
    }
}

#[test]
fn a_full_disk_delays_resets_and_counts_the_reads_that_it_loses() {
    for is_full_at_start in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let (path, is_full) = (
            folder.path().join("file"),
            Rc::new(Cell::new(is_full_at_start)),
        );
        let mut writer = writer(
            FillingDisk(SingleFile::new(&path, false), Rc::clone(&is_full)),
            0,
        );
        is_full.set(true);
        writer.push(Record::Read(call(10)));
        writer.push(Record::Reset(call(20)));
        writer.push(Record::Read(call(30)));
        assert_eq!(writer.flush().unwrap().len(), 1);
        assert!(writer.is_failing());
        is_full.set(false);
        writer.push(Record::Read(call(40)));
        assert_eq!(finish(writer), 2);

        let (summary, times) = read_back(&[path]);
        assert_eq!(times, [20, 40]);
        let losses = Vec::from_iter(summary.losses);
        assert_eq!(
            losses,
            [(["node", "mad", "write-failed"].map(str::to_owned), 2)]
        );
    }
}
