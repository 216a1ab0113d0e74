//! Stock Debian kernels in QEMU, with a test RDMA device and no network.
//!
//! ```no_run
//! let outcome = xtask::lab::Guest::new("6.12")?.run("uverbs-reader read:2")?;
//! assert_eq!(outcome.status, 0, "{}", outcome.stderr);
//! # anyhow::Ok(())
//! ```

mod arch;
mod device;
mod guest;
mod image;
mod job;
mod machine;
mod reader;
mod toolchain;
mod vendor;

use std::{panic, thread};

use anyhow::Result;

pub use self::arch::{Arch, PACKAGES};
pub use self::guest::Guest;
pub use self::image::Image;
pub use self::job::Outcome;

/// The series that the demo and every run of the tests boot.
pub const MAIN_SERIES: [&str; 2] = ["6.1", "6.12"];

/// Downloads and builds everything that guests of these series need, in parallel.
pub fn prepare(series: &[&str]) -> Result<()> {
    thread::scope(|scope| {
        let threads: Vec<_> = series
            .iter()
            .map(|series| scope.spawn(|| Guest::new(series)?.prepare()))
            .collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap_or_else(|e| panic::resume_unwind(e)))
    })
}
