//! Process 1 of a guest: sets up the system, then serves the host's requests, one at a time.
//!
//! `kcompat-vm` embeds this program, and `kcompat-vm-protocol` defines the requests.

mod command;
mod files;
mod host;
mod setup;

use std::convert::Infallible;
use std::process::{self, ExitCode};
use std::{fs, io};

use kcompat_vm_protocol::{Reply, Request};
use nix::sys::reboot::{RebootMode, reboot};
use nix::time::{ClockId, clock_settime};

use crate::host::Host;

fn main() -> ExitCode {
    // Anywhere else it would mount over /proc and kill every process.
    if process::id() != 1 {
        eprintln!("kcompat-init runs only as process 1 of a guest");
        return ExitCode::FAILURE;
    }
    let Err(error) = serve();
    // The kernel's log reaches the console at once, whereas a terminal's buffer would be lost.
    if fs::write("/dev/kmsg", format!("<2>kcompat-init: {error}\n")).is_err() {
        eprintln!("kcompat-init: {error}");
    }
    // This ends QEMU, without the panic that would push the message off the console's last lines.
    let _ = reboot(RebootMode::RB_AUTOBOOT);
    ExitCode::FAILURE
}

fn serve() -> io::Result<Infallible> {
    setup::system()?;
    let mut host = Host::connect()?;
    host.send(&Reply::Ready)?;
    loop {
        let done = |()| Reply::Done;
        let result = match host.receive()? {
            Request::SetClock(time) => clock_settime(ClockId::CLOCK_REALTIME, time.into())
                .map(done)
                .map_err(io::Error::from),
            Request::WriteFile {
                path,
                mode,
                append,
                bytes,
            } => files::write(path.as_ref(), mode, append, &bytes).map(done),
            Request::ReadFile { path, max_size } => {
                files::send(path.as_ref(), max_size, &mut host).map(done)
            }
            Request::Symlink { target, path } => {
                files::symlink(target.as_ref(), path.as_ref()).map(done)
            }
            Request::CreateDir(path) => std::fs::create_dir_all(path).map(done),
            Request::LiftLimits => setup::lift_limits().map(done),
            Request::InsertModule(path) => files::insert_module(path.as_ref()).map(done),
            Request::Run(command) => command::run(&command, &mut host),
            // The command ended while this was on its way.
            Request::Kill => continue,
        };
        let failed = |error: io::Error| Reply::Failed(error.raw_os_error().unwrap_or(libc::EINVAL));
        host.send(&result.unwrap_or_else(failed))?;
    }
}
