//! Names for perf events, in the form that `perf stat -e` takes.

use std::{
    collections::HashMap,
    fs,
    path::Path,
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

/// Tracepoints and PMUs come with modules, so a number that is not known is looked for again.
const RESCAN: Duration = Duration::from_secs(10);

/// Folders that are named by the number in one of their files.
#[derive(Debug, Default)]
struct Numbered {
    names: HashMap<u64, String>,
    scanned: Option<Instant>,
}

impl Numbered {
    /// `pattern` matches the files; a name is made of the last `depth` folders.
    fn name(&mut self, number: u64, patterns: &[&str], depth: usize) -> Option<&str> {
        if !self.names.contains_key(&number) && self.scanned.is_none_or(|at| at.elapsed() > RESCAN)
        {
            let entry = |file: &Path| {
                let folders: Vec<_> = file
                    .parent()?
                    .iter()
                    .map(|one| one.to_string_lossy())
                    .collect();
                let name = folders[folders.len().checked_sub(depth)?..].join(":");
                Some((fs::read_to_string(file).ok()?.trim().parse().ok()?, name))
            };
            let scan = |pattern: &&str| {
                let files = glob::glob(pattern).ok()?.flatten();
                let names: HashMap<_, _> = files.filter_map(|file| entry(&file)).collect();
                (!names.is_empty()).then_some(names)
            };
            self.names = patterns.iter().find_map(scan).unwrap_or_default();
            self.scanned = Some(Instant::now());
        }
        self.names.get(&number).map(String::as_str)
    }
}

#[derive(Debug, Default)]
pub struct EventNames {
    pmus: Numbered,
    tracepoints: Numbered,
}

impl EventNames {
    /// The name of each [`PerfEvent`] in `bytes`.
    pub fn of(&mut self, bytes: &[u8]) -> Vec<String> {
        let events = bytes.chunks_exact(size_of::<PerfEvent>());
        let events = events.map(bytemuck::pod_read_unaligned);
        events.map(|event| self.name(event)).collect()
    }

    fn name(&mut self, event: PerfEvent) -> String {
        let PerfEvent { pmu, flags, config } = event;
        let name = self.known(pmu, config);
        let name = name.unwrap_or_else(|| format!("{}/config={config:#x}/", self.pmu(pmu)));
        let modifier = match flags & (EXCLUDE_USER | EXCLUDE_KERNEL) {
            EXCLUDE_USER => "k",
            EXCLUDE_KERNEL => "u",
            _ => return name,
        };
        let separator = if name.ends_with('/') { "" } else { ":" };
        format!("{name}{separator}{modifier}")
    }

    fn known(&mut self, pmu: u32, config: u64) -> Option<String> {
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
                return self.tracepoints.name(config, &places, 2).map(str::to_owned);
            }
            _ => return None,
        };
        // On a machine with several kinds of core, the high half says which.
        Some(match (config >> 32) as u32 {
            0 => generic,
            core => format!("{}/{generic}/", self.pmu(core)),
        })
    }

    fn pmu(&mut self, number: u32) -> String {
        let places = ["/sys/bus/event_source/devices/*/type"];
        let name = self.pmus.name(number.into(), &places, 1);
        name.map_or_else(|| format!("pmu{number}"), str::to_owned)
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
            (0, 0x20, 0xabcd << 32 | 4, "pmu43981/branches/u"),
            (0xabcd, 0, 16, "pmu43981/config=0x10/"),
        ] {
            assert_eq!(
                EventNames::default().name(PerfEvent { pmu, flags, config }),
                name
            );
        }
    }
}
