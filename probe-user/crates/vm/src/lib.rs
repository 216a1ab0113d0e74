//! Boots a Linux kernel image in QEMU, and runs commands in it.
//!
//! ```no_run
//! use std::time::Duration;
//! use kcompat_vm::{Arch, Command, Machine, Qemu};
//!
//! let qemu = Qemu::find(Arch::Amd64).ok_or("QEMU is not installed")?;
//! let machine = Machine::new(qemu, std::fs::read("vmlinuz")?);
//! let mut guest = machine.start(Some("snapshots".as_ref()))?;
//! guest.write_file("/bin/busybox", &std::fs::read("busybox")?, 0o755)?;
//! let uname = Command::new("busybox").args(["uname", "-r"]);
//! let output = guest.run(&uname, Duration::from_secs(10))?;
//! assert!(output.status.success());
//! # Ok::<_, Box<dyn std::error::Error>>(())
//! ```
//!
//! A guest needs no root, no KVM, no disk image and no module: only an initramfs, a serial console
//! and PCI, which every distribution builds in. It has no network and none of the host's files.
//! Its only program is an embedded init, which mounts the kernel's file systems and `/tmp`, raises
//! `lo`, and then serves the methods of [`Guest`]
//! through `kcompat-vm-protocol`.
//!
//! A boot takes seconds under emulation, so [`Machine::start`] saves the booted guest as a snapshot
//! and restores that the next time.
//!
//! Every wait has a time limit. QEMU ends with its [`Guest`], or with this process however that
//! ends. All that QEMU reads and writes is in anonymous files, so nothing is left behind.
//!
//! Guests start only on Linux hosts. Elsewhere the crate compiles, and [`IS_SUPPORTED`] is false.

#![warn(missing_docs)]
#![cfg_attr(
    not(target_os = "linux"),
    allow(dead_code, reason = "no guest starts on this host")
)]

mod console;
#[cfg_attr(not(target_os = "linux"), path = "emulator/unsupported.rs")]
mod emulator;
mod error;
mod guest;
mod image;
mod initramfs;
mod machine;
mod qemu;
mod start;

pub use kcompat_vm_protocol::{Command, Stream};

pub use self::console::Console;
pub use self::error::{BootError, Cause, Error, ImageError, Lost};
pub use self::guest::{Guest, Output, Status};
pub use self::machine::{Accelerator, Machine};
pub use self::qemu::{Arch, Qemu};

/// Whether this host's operating system can start guests.
pub const IS_SUPPORTED: bool = cfg!(target_os = "linux");
