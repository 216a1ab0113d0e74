//! The connection to the host: the ivshmem device for messages, and the console for doorbells.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use kcompat_vm_protocol::{Channel, DOORBELL, POLL_INTERVAL, Reply, Request};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{self, SetArg};

/// The PCI IDs of ivshmem, as sysfs prints them.
const IVSHMEM_IDS: [(&str, &str); 2] = [("vendor", "0x1af4\n"), ("device", "0x1110\n")];

pub struct Host {
    channel: Channel<Reply, Request>,
    console: File,
}

impl Host {
    pub fn connect() -> io::Result<Self> {
        let explain = |what: &str, error| io::Error::other(format!("cannot open {what}: {error}"));
        Ok(Self {
            channel: open_channel().map_err(|error| explain("the ivshmem device", error))?,
            console: open_console().map_err(|error| explain("the console", error))?,
        })
    }

    /// Sends a reply, waiting for room if the host is behind.
    pub fn send(&mut self, reply: &Reply) -> io::Result<()> {
        while !self.channel.try_send(reply).map_err(io::Error::other)? {
            self.wait(&[])?;
        }
        self.ring_if_due();
        Ok(())
    }

    /// Waits for the next request.
    pub fn receive(&mut self) -> io::Result<Request> {
        loop {
            match self.try_receive()? {
                Some(request) => return Ok(request),
                None => self.wait(&[])?,
            }
        }
    }

    pub fn try_receive(&mut self) -> io::Result<Option<Request>> {
        let request = self.channel.try_receive().map_err(io::Error::other)?;
        self.ring_if_due();
        Ok(request)
    }

    /// Sleeps until the host rings, one of `others` is readable, or the poll interval has passed.
    pub fn wait(&self, others: &[BorrowedFd]) -> io::Result<()> {
        let mut fds: Vec<_> = ([self.console.as_fd()].iter().chain(others))
            .map(|&fd| PollFd::new(fd, PollFlags::POLLIN))
            .collect();
        let timeout = PollTimeout::try_from(POLL_INTERVAL).map_err(io::Error::other)?;
        match poll(&mut fds, timeout) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        if fds[0].any() == Some(true) {
            let _ = (&self.console).read(&mut [0; 64]);
        }
        Ok(())
    }

    fn ring_if_due(&mut self) {
        if self.channel.take_doorbell() {
            // If the console is busy, the host finds the message at its next poll.
            let _ = self.console.write(&[DOORBELL]);
        }
    }
}

fn open_channel() -> io::Result<Channel<Reply, Request>> {
    for entry in fs::read_dir("/sys/bus/pci/devices")? {
        let device = entry?.path();
        if is_ivshmem(&device) {
            fs::write(device.join("enable"), "1")?;
            // BAR 2 is the shared memory.
            let bar = device.join("resource2");
            return Channel::guest(&File::options().read(true).write(true).open(bar)?);
        }
    }
    Err(io::Error::other("it is not on the PCI bus"))
}

fn is_ivshmem(device: &Path) -> bool {
    (IVSHMEM_IDS.iter())
        .all(|(name, id)| fs::read_to_string(device.join(name)).is_ok_and(|text| text == *id))
}

/// Opens the console in raw mode, so that a doorbell arrives without a newline and is not echoed.
fn open_console() -> io::Result<File> {
    let console = (File::options().read(true).write(true))
        .custom_flags(libc::O_NOCTTY | libc::O_NONBLOCK)
        .open("/dev/console")?;
    let mut settings = termios::tcgetattr(&console)?;
    termios::cfmakeraw(&mut settings);
    termios::tcsetattr(&console, SetArg::TCSANOW, &settings)?;
    Ok(console)
}
