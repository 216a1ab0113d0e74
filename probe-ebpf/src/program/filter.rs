//! `--pid`, `--comm` and `--device`, applied before anything reaches the ring buffer.

use aya_ebpf::{Global, macros::map, maps::HashMap};
use kcompat_ebpf::{COMM_LEN, Call, DEVICE_NAME_LEN, filter};

#[unsafe(no_mangle)]
static FILTERS: Global<u32> = Global::new(0);

// User space sizes these maps to fit the filter.
#[map]
static WANTED_PIDS: HashMap<u32, u8> = HashMap::with_max_entries(1, 0);
#[map]
static WANTED_COMMS: HashMap<[u8; COMM_LEN], u8> = HashMap::with_max_entries(1, 0);
#[map]
static WANTED_DEVICES: HashMap<[u8; DEVICE_NAME_LEN], u8> = HashMap::with_max_entries(1, 0);

/// Whether `--pid` or `--comm` is in use.
#[inline(always)]
pub fn selects_callers() -> bool {
    FILTERS.load() & (filter::PID | filter::COMM) != 0
}

#[inline(always)]
pub fn wants_caller(call: &Call) -> bool {
    let filters = FILTERS.load();
    let pid = (call.thread >> 32) as u32;
    (filters & filter::PID == 0 || contains(&WANTED_PIDS, &pid))
        && (filters & filter::COMM == 0 || contains(&WANTED_COMMS, &call.comm))
}

/// Whether the call passes `--device`. An unnamed device does: user space names and filters it.
#[inline(always)]
pub fn wants_device(call: &Call) -> bool {
    FILTERS.load() & filter::DEVICE == 0
        || call.device[0] == 0
        || contains(&WANTED_DEVICES, &call.device)
}

#[inline(always)]
fn contains<K>(set: &HashMap<K, u8>, key: &K) -> bool {
    set.get_ptr(key).is_some()
}
