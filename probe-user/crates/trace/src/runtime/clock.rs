//! From the kernel's monotonic clock to Unix time.

use std::fs;

use anyhow::Result;
use nix::time::{ClockId, clock_gettime};

const SECOND: i128 = 1_000_000_000;

/// The two clocks are compared once, so a step of the wall clock never reorders a recording.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    /// From the program's clock to Unix time.
    to_unix: i128,
    /// From the program's clock to ours, which differ in a time namespace.
    to_ours: i128,
}

impl Clock {
    pub fn new() -> Result<Self> {
        let offsets = fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
        let to_ours = namespace_offset(&offsets).unwrap_or(0);
        // Being preempted between the readings would shift every time, so take the tightest of a few.
        let (mut to_unix, mut tightest) = (0, i128::MAX);
        for _ in 0..8 {
            let before = read(ClockId::CLOCK_MONOTONIC)?;
            let unix = read(ClockId::CLOCK_REALTIME)?;
            let span = read(ClockId::CLOCK_MONOTONIC)? - before;
            if span < tightest {
                (to_unix, tightest) = (unix - (before + span / 2 - to_ours), span);
            }
        }
        Ok(Self { to_unix, to_ours })
    }

    /// The Unix time of a timestamp from the program.
    pub fn unix_ns(self, monotonic_ns: u64) -> u64 {
        u64::try_from(i128::from(monotonic_ns) + self.to_unix).unwrap_or(0)
    }

    pub fn now_ns(self) -> u64 {
        let ours = read(ClockId::CLOCK_MONOTONIC).unwrap_or(0);
        u64::try_from(ours - self.to_ours + self.to_unix).unwrap_or(0)
    }
}

fn read(clock: ClockId) -> nix::Result<i128> {
    clock_gettime(clock).map(|time| i128::from(time.tv_sec()) * SECOND + i128::from(time.tv_nsec()))
}

fn namespace_offset(offsets: &str) -> Option<i128> {
    let line = offsets
        .lines()
        .find_map(|line| line.strip_prefix("monotonic"))?;
    let mut numbers = line
        .split_whitespace()
        .map(|number| number.parse::<i128>().ok());
    Some(numbers.next()?? * SECOND + numbers.next()??)
}
