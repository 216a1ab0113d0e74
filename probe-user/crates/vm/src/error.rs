//! The ways in which a guest fails to start, refuses a request, or is lost.

use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;
use std::{fmt, io};

use crate::qemu::Arch;

/// Why a guest did not start.
#[derive(Debug, thiserror::Error)]
pub enum BootError {
    /// The host is not Linux.
    #[error("booting a kernel needs a Linux host")]
    UnsupportedHost,
    /// The image was rejected without starting QEMU.
    #[error(transparent)]
    Image(#[from] ImageError),
    /// QEMU could not be run.
    #[error("cannot run {}", program.display())]
    Qemu {
        /// QEMU's binary.
        program: PathBuf,
        /// The host's error.
        source: io::Error,
    },
    /// QEMU ran, but the guest's init never answered.
    #[error(transparent)]
    Lost(#[from] Lost),
}

/// What is wrong with a kernel image.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum ImageError {
    /// It has none of the formats that [`Machine::new`](crate::Machine::new) lists.
    #[error("the file is not a bootable {0} kernel image")]
    Unrecognized(Arch),
    /// It is shorter than its header says.
    #[error("the kernel image is truncated")]
    Truncated,
}

/// Why a request to a running guest failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A system call failed in the guest, which is still usable.
    #[error("cannot {action} in the guest")]
    Refused {
        /// What was asked, such as `read /etc/passwd`.
        action: String,
        /// The guest kernel's error.
        source: io::Error,
    },
    /// The guest is gone. Every later request fails in the same way.
    #[error(transparent)]
    Lost(#[from] Lost),
}

/// A guest that has died or hung. Its QEMU has been killed.
///
/// It displays as its cause. The alternate form, `{:#}`, adds the console's last lines.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Lost {
    /// What happened.
    pub cause: Cause,
    /// The last lines of its console.
    pub console: String,
}

impl fmt::Display for Lost {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.cause)?;
        if f.alternate() && !self.console.is_empty() {
            write!(f, "\nits console ends:")?;
            for line in self.console.lines() {
                write!(f, "\n  {line}")?;
            }
        }
        Ok(())
    }
}

/// How a guest was lost.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum Cause {
    /// It did not answer within this limit, nor, if it was running a command, to a kill after that.
    #[error("the guest did not answer in {0:?}")]
    TimedOut(Duration),
    /// Its kernel panicked, with this message. An oops is a panic too.
    #[error("the kernel crashed: {0}")]
    Panicked(String),
    /// It rebooted or powered off.
    #[error("the guest shut down")]
    ShutDown,
    /// QEMU failed or was killed.
    #[error("QEMU ended with {status}{}{stderr}", if stderr.is_empty() { "" } else { ": " })]
    QemuFailed {
        /// QEMU's exit status.
        status: ExitStatus,
        /// The end of its standard error.
        stderr: String,
    },
    /// It sent something that its init never sends.
    #[error("the guest corrupted its channel to the host")]
    Corrupt,
}
