//! Names perf events in the form that `perf stat -e` takes.

use std::{
    borrow::Cow,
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

/// How long a name is cached. Tracepoints and PMUs come and go, and their ids are reused.
const CACHE_TIME: Duration = Duration::from_millis(200);
/// How often to search for an id that has no name.
const RESCAN_INTERVAL: Duration = Duration::from_secs(10);

/// A cache of sysfs or tracefs directories, by the id in one of their files.
#[derive(Debug, Default)]
struct NamesById {
    /// The file that holds each id, and when that was last confirmed.
    files: HashMap<u64, (PathBuf, Instant)>,
    scanned: Option<Instant>,
}

impl NamesById {
    /// Returns the last `depth` directories of the file that holds `id`, joined with colons.
    /// The first of `patterns` that matches any file decides where to search.
    fn name(&mut self, id: u64, patterns: &[&str], depth: usize) -> Option<String> {
        let read = |file: &Path| fs::read_to_string(file).ok()?.trim().parse().ok();
        let needs_scan = match self.files.get_mut(&id) {
            Some((_, seen)) if seen.elapsed() < CACHE_TIME => false,
            Some((file, seen)) => {
                *seen = Instant::now();
                read(file) != Some(id)
            }
            None => self.scanned.is_none_or(|at| at.elapsed() > RESCAN_INTERVAL),
        };
        if needs_scan {
            let scan = |pattern: &&str| {
                let files = glob::glob(pattern).ok()?.flatten();
                let entries = files.filter_map(|file| Some((read(&file)?, (file, Instant::now()))));
                Some(entries.collect::<HashMap<_, _>>()).filter(|all| !all.is_empty())
            };
            self.files = patterns.iter().find_map(scan).unwrap_or_default();
            self.scanned = Some(Instant::now());
        }
        let folders = self.files.get(&id)?.0.parent()?.iter();
        let folders: Vec<_> = folders.map(|folder| folder.to_string_lossy()).collect();
        Some(folders[folders.len().checked_sub(depth)?..].join(":"))
    }
}

#[derive(Debug, Default)]
pub struct EventNames {
    pmus: NamesById,
    tracepoints: NamesById,
    /// Whether the machine has several kinds of core, each with a PMU that lists its `cpus`.
    is_hybrid: Option<bool>,
}

impl EventNames {
    pub fn name(&mut self, event: PerfEvent) -> Cow<'static, str> {
        let PerfEvent {
            pmu,
            flags,
            config,
            owner,
            ..
        } = event;
        let name = self.symbolic_name(pmu, config, owner);
        let name =
            name.unwrap_or_else(|| format!("{}/config={config:#x}/", self.pmu_name(pmu)).into());
        let modifier = match flags & (EXCLUDE_USER | EXCLUDE_KERNEL) {
            EXCLUDE_USER => "k",
            EXCLUDE_KERNEL => "u",
            _ => return name,
        };
        let separator = if name.ends_with('/') { "" } else { ":" };
        format!("{name}{separator}{modifier}").into()
    }

    /// Returns the symbolic name of a generic, raw or tracepoint event.
    fn symbolic_name(&mut self, pmu: u32, config: u64, owner: u32) -> Option<Cow<'static, str>> {
        let byte = |index: u32| usize::from((config >> (8 * index)) as u8);
        let generic = match pmu {
            TYPE_HARDWARE => Cow::from(*HARDWARE.get(config as u32 as usize)?),
            TYPE_CACHE if byte(3) == 0 => {
                let result = CACHE_RESULTS.get(byte(1))?.get(byte(2))?;
                format!("{}-{result}", CACHES.get(byte(0))?).into()
            }
            TYPE_SOFTWARE => {
                return Some((*SOFTWARE.get(usize::try_from(config).ok()?)?).into());
            }
            TYPE_RAW => return Some(format!("r{config:x}").into()),
            TYPE_TRACEPOINT => {
                let patterns = [
                    "/sys/kernel/tracing/events/*/*/id",
                    "/sys/kernel/debug/tracing/events/*/*/id",
                ];
                return self.tracepoints.name(config, &patterns, 2).map(Cow::from);
            }
            _ => return None,
        };
        let cores =
            || glob::glob("/sys/bus/event_source/devices/*/cpus").map_or(0, Iterator::count);
        Some(if *self.is_hybrid.get_or_insert_with(|| cores() > 1) {
            format!("{}/{generic}/", self.pmu_name(owner)).into()
        } else {
            generic
        })
    }

    fn pmu_name(&mut self, id: u32) -> String {
        let patterns = ["/sys/bus/event_source/devices/*/type"];
        let name = self.pmus.name(id.into(), &patterns, 1);
        name.unwrap_or_else(|| format!("pmu{id}"))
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
        names
            .name(PerfEvent {
                pmu,
                flags,
                config,
                owner: 0xabcd,
                cpu: -1,
                id: 1,
            })
            .into_owned()
    }

    #[test]
    fn a_reused_id_gets_its_new_name() {
        let (folder, mut events) = (tempfile::tempdir().unwrap(), NamesById::default());
        let pattern = format!("{}/*/id", folder.path().display());
        for name in ["old", "new"] {
            let event = folder.path().join(name);
            fs::create_dir(&event).unwrap();
            fs::write(event.join("id"), "7\n").unwrap();
            assert_eq!(events.name(7, &[&pattern], 1).unwrap(), name);
            fs::remove_dir_all(event).unwrap();
            std::thread::sleep(CACHE_TIME);
        }
    }
}
