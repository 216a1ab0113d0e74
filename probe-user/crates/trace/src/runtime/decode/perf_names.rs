//! Names for perf events, in the form that `perf stat -e` takes.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use kcompat_ebpf::PerfEvent;

// Each list is in the order of its enum in `include/uapi/linux/perf_event.h`.
const HARDWARE: [&str; 10] = [
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];
const SOFTWARE: [&str; 12] = [
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
    "dummy",
    "bpf-output",
    "cgroup-switches",
];
const CACHES: [&str; 7] = [
    "L1-dcache",
    "L1-icache",
    "LLC",
    "dTLB",
    "iTLB",
    "branch",
    "node",
];
/// For each operation, its accesses and its misses.
const CACHE_RESULTS: [[&str; 2]; 3] = [
    ["loads", "load-misses"],
    ["stores", "store-misses"],
    ["prefetches", "prefetch-misses"],
];

const TYPE_HARDWARE: u32 = 0;
const TYPE_SOFTWARE: u32 = 1;
const TYPE_TRACEPOINT: u32 = 2;
const TYPE_CACHE: u32 = 3;
const TYPE_RAW: u32 = 4;
const EXCLUDE_USER: u32 = 1 << 4;
const EXCLUDE_KERNEL: u32 = 1 << 5;

/// Tracepoints and PMUs come and go, and their numbers are used again. A name is trusted this
/// long, and a number that has none is looked for this often.
const LIFE: Duration = Duration::from_millis(200);
const RESCAN: Duration = Duration::from_secs(10);

/// Folders that are named by the number in one of their files.
#[derive(Debug, Default)]
struct Numbered {
    /// The file that has each number, and when it was last seen to.
    files: HashMap<u64, (PathBuf, Instant)>,
    scanned: Option<Instant>,
}

impl Numbered {
    /// `patterns` match the files; a name is made of the last `depth` folders.
    fn name(&mut self, number: u64, patterns: &[&str], depth: usize) -> Option<String> {
        let read = |file: &Path| fs::read_to_string(file).ok()?.trim().parse().ok();
        let is_due = match self.files.get_mut(&number) {
            Some((_, seen)) if seen.elapsed() < LIFE => false,
            Some((file, seen)) => {
                *seen = Instant::now();
                read(file) != Some(number)
            }
            None => self.scanned.is_none_or(|at| at.elapsed() > RESCAN),
        };
        if is_due {
            let scan = |pattern: &&str| {
                let files = glob::glob(pattern).ok()?.flatten();
                let entries = files.filter_map(|file| Some((read(&file)?, (file, Instant::now()))));
                Some(entries.collect::<HashMap<_, _>>()).filter(|all| !all.is_empty())
            };
            self.files = patterns.iter().find_map(scan).unwrap_or_default();
            self.scanned = Some(Instant::now());
        }
        let folders = self.files.get(&number)?.0.parent()?.iter();
        let folders: Vec<_> = folders.map(|one| one.to_string_lossy()).collect();
        Some(folders[folders.len().checked_sub(depth)?..].join(":"))
    }
}

#[derive(Debug, Default)]
pub struct EventNames {
    pmus: Numbered,
    tracepoints: Numbered,
    /// Whether the machine has several kinds of core, each with a PMU that lists its `cpus`.
    is_hybrid: Option<bool>,
}

impl EventNames {
    /// The name of each [`PerfEvent`] in `bytes`.
    pub fn of(&mut self, bytes: &[u8]) -> Vec<String> {
        let events = bytes.chunks_exact(size_of::<PerfEvent>());
        let events = events.map(bytemuck::pod_read_unaligned);
        events.map(|event| self.name(event)).collect()
    }

    fn name(&mut self, event: PerfEvent) -> String {
        let PerfEvent {
            pmu,
            flags,
            config,
            owner,
        } = event;
        let name = self.known(pmu, config, owner as u32);
        let name = name.unwrap_or_else(|| format!("{}/config={config:#x}/", self.pmu(pmu)));
        let modifier = match flags & (EXCLUDE_USER | EXCLUDE_KERNEL) {
            EXCLUDE_USER => "k",
            EXCLUDE_KERNEL => "u",
            _ => return name,
        };
        let separator = if name.ends_with('/') { "" } else { ":" };
        format!("{name}{separator}{modifier}")
    }

    fn known(&mut self, pmu: u32, config: u64, owner: u32) -> Option<String> {
        let byte = |index: u32| usize::from((config >> (8 * index)) as u8);
        let generic = match pmu {
            TYPE_HARDWARE => (*HARDWARE.get(config as u32 as usize)?).to_owned(),
            TYPE_CACHE if byte(3) == 0 => {
                let result = CACHE_RESULTS.get(byte(1))?.get(byte(2))?;
                format!("{}-{result}", CACHES.get(byte(0))?)
            }
            TYPE_SOFTWARE => {
                return Some((*SOFTWARE.get(usize::try_from(config).ok()?)?).to_owned());
            }
            TYPE_RAW => return Some(format!("r{config:x}")),
            TYPE_TRACEPOINT => {
                let places = [
                    "/sys/kernel/tracing/events/*/*/id",
                    "/sys/kernel/debug/tracing/events/*/*/id",
                ];
                return self.tracepoints.name(config, &places, 2);
            }
            _ => return None,
        };
        let cores =
            || glob::glob("/sys/bus/event_source/devices/*/cpus").map_or(0, Iterator::count);
        Some(if *self.is_hybrid.get_or_insert_with(|| cores() > 1) {
            format!("{}/{generic}/", self.pmu(owner))
        } else {
            generic
        })
    }

    fn pmu(&mut self, number: u32) -> String {
        let places = ["/sys/bus/event_source/devices/*/type"];
        let name = self.pmus.name(number.into(), &places, 1);
        name.unwrap_or_else(|| format!("pmu{number}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hardware_events_have_the_names_that_perf_lists() {
        for (pmu, flags, config, name) in [
            (0, 0, 1, "instructions"),
            (0, 0x61, 0, "cycles:u"),
            (3, 0x10, 0x1_0000, "L1-dcache-load-misses:k"),
            (3, 0, 0x102, "LLC-stores"),
            (4, 0, 0x1a8, "r1a8"),
            (0xabcd, 0, 16, "pmu43981/config=0x10/"),
        ] {
            assert_eq!(name_on(false, pmu, flags, config), name);
        }
        assert_eq!(name_on(true, 0, 0x20, 4), "pmu43981/branches/u");
    }

    fn name_on(is_hybrid: bool, pmu: u32, flags: u32, config: u64) -> String {
        let mut names = EventNames {
            is_hybrid: Some(is_hybrid),
            ..EventNames::default()
        };
        names.name(PerfEvent {
            pmu,
            flags,
            config,
            owner: 0xabcd,
        })
    }

    #[test]
    fn a_number_that_is_used_again_gets_its_new_name() {
        let (folder, mut events) = (tempfile::tempdir().unwrap(), Numbered::default());
        let pattern = format!("{}/*/id", folder.path().display());
        for name in ["old", "new"] {
            let event = folder.path().join(name);
            fs::create_dir(&event).unwrap();
            fs::write(event.join("id"), "7\n").unwrap();
            assert_eq!(events.name(7, &[&pattern], 1).unwrap(), name);
            fs::remove_dir_all(event).unwrap();
            std::thread::sleep(LIFE);
        }
    }
}
