//! Converts the kernel's monotonic clock to Unix time.

use std::fs;

use anyhow::Result;
use nix::time::{ClockId, clock_gettime};

const SECOND_NS: i128 = 1_000_000_000;

/// The offsets are measured once, so a step of the wall clock never reorders a recording.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    /// Unix time minus the eBPF program's clock.
    pub unix_offset_ns: i128,
    /// This process's monotonic clock minus the eBPF program's. It is nonzero in a time namespace.
    namespace_offset_ns: i128,
}

impl Clock {
    pub fn new() -> Result<Self> {
        let namespace_offset_ns = namespace_offset_ns().unwrap_or(0);
        // Preemption between the readings would shift every time, so take the quickest of a few.
        let (mut unix_offset_ns, mut quickest) = (0, i128::MAX);
        for _ in 0..8 {
            let before = read(ClockId::CLOCK_MONOTONIC)?;
            let unix = read(ClockId::CLOCK_REALTIME)?;
            let span = read(ClockId::CLOCK_MONOTONIC)? - before;
            if span < quickest {
                quickest = span;
                unix_offset_ns = unix - (before + span / 2 - namespace_offset_ns);
            }
        }
        Ok(Self {
            unix_offset_ns,
            namespace_offset_ns,
        })
    }

    /// Returns the current Unix time.
    pub fn now_ns(self) -> u64 {
        let monotonic = read(ClockId::CLOCK_MONOTONIC).unwrap_or(0);
        u64::try_from(monotonic - self.namespace_offset_ns + self.unix_offset_ns).unwrap_or(0)
    }
}

fn read(clock: ClockId) -> nix::Result<i128> {
    let time = clock_gettime(clock)?;
    Ok(i128::from(time.tv_sec()) * SECOND_NS + i128::from(time.tv_nsec()))
}

fn namespace_offset_ns() -> Option<i128> {
    let offsets = fs::read_to_string("/proc/self/timens_offsets").ok()?;
    let line = (offsets.lines()).find_map(|line| line.strip_prefix("monotonic"))?;
    let mut numbers = (line.split_whitespace()).map(|number| number.parse::<i128>().ok());
    Some(numbers.next()?? * SECOND_NS + numbers.next()??)
}
