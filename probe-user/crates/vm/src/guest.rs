//! A running guest, and the requests that it serves.

use std::time::{Duration, Instant, SystemTime};
use std::{fmt, io};

use kcompat_vm_protocol::{CHUNK_SIZE, ChannelError, Command, Reply, Request, Stream};

use crate::console::Console;
use crate::emulator::Emulator;
use crate::error::{Cause, Error, Lost};

/// How long the guest may take over a request other than a command.
const REQUEST_LIMIT: Duration = Duration::from_secs(120);
/// How long a killed command may take to end before the guest counts as hung.
const KILL_LIMIT: Duration = Duration::from_secs(5);
/// The most output that [`Guest::run`] collects.
const MAX_OUTPUT_SIZE: usize = 512 << 20;
/// Where a module is kept until it is loaded.
const MODULE_PATH: &str = "/run/module.ko";

/// How a command ended, in a guest that is still usable.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Status {
    /// It exited with this status.
    Exited(i32),
    /// This signal killed it.
    Signaled(i32),
    /// It was killed at its time limit.
    TimedOut,
}

impl Status {
    /// Returns whether it exited with status 0.
    pub fn success(self) -> bool {
        self == Self::Exited(0)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exited(status) => write!(f, "exit status {status}"),
            Self::Signaled(signal) => write!(f, "signal {signal}"),
            Self::TimedOut => write!(f, "timed out"),
        }
    }
}

/// A command's status and output.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Output {
    /// How it ended.
    pub status: Status,
    /// Its standard output.
    pub stdout: Vec<u8>,
    /// Its standard error.
    pub stderr: Vec<u8>,
    /// Whether the two came to more than 512 MiB, and the rest was dropped.
    pub truncated: bool,
}

/// A running guest, from [`Machine::start`](crate::Machine::start). Dropping it kills QEMU.
#[derive(Debug)]
pub struct Guest {
    pub(crate) emulator: Emulator,
    memory_size: u64,
    was_restored: bool,
    lost: Option<Lost>,
}

impl Guest {
    /// Waits for a booting guest's init.
    pub(crate) fn booted(
        emulator: Emulator,
        memory_size: u64,
        limit: Duration,
    ) -> Result<Self, Lost> {
        let mut guest = Self::new(emulator, memory_size, false);
        match guest.receive(deadline(limit))? {
            Some(Reply::Ready) => Ok(guest),
            Some(_) => Err(guest.lose(Cause::Corrupt)),
            None => Err(guest.lose(Cause::TimedOut(limit))),
        }
    }

    /// Corrects a restored guest's wall clock, which also shows that it answers.
    pub(crate) fn restored(emulator: Emulator, memory_size: u64) -> Result<Self, Error> {
        let mut guest = Self::new(emulator, memory_size, true);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        guest.request("set the clock", &Request::SetClock(now))?;
        Ok(guest)
    }

    fn new(emulator: Emulator, memory_size: u64, was_restored: bool) -> Self {
        Self {
            emulator,
            memory_size,
            was_restored,
            lost: None,
        }
    }

    /// Returns whether it came from a snapshot rather than a boot.
    pub fn was_restored(&self) -> bool {
        self.was_restored
    }

    /// Returns whether it has died or hung, so that every request fails.
    pub fn is_lost(&self) -> bool {
        self.lost.is_some()
    }

    /// Returns its console, up to the end of the last request.
    pub fn console(&self) -> &Console {
        self.emulator.console()
    }

    /// Creates or replaces a file, with the permission bits `mode` and any missing directories.
    pub fn write_file(&mut self, path: &str, bytes: &[u8], mode: u32) -> Result<(), Error> {
        let chunks = (bytes.chunks(CHUNK_SIZE)).chain(bytes.is_empty().then_some(bytes));
        for (index, chunk) in chunks.enumerate() {
            let request = Request::WriteFile {
                path: path.to_owned(),
                mode,
                append: index > 0,
                bytes: chunk.to_vec(),
            };
            self.request(&format!("write {path}"), &request)?;
        }
        Ok(())
    }

    /// Reads a file, which may be one of `/proc` or `/sys`. A file that would block ends there, and
    /// one that is larger than the guest's memory is refused.
    pub fn read_file(&mut self, path: &str) -> Result<Vec<u8>, Error> {
        let request = Request::ReadFile {
            path: path.to_owned(),
            max_size: self.memory_size,
        };
        self.request(&format!("read {path}"), &request)
    }

    /// Creates a directory, with any missing parents.
    pub fn create_dir(&mut self, path: &str) -> Result<(), Error> {
        let request = Request::CreateDir(path.to_owned());
        self.request(&format!("create {path}"), &request).map(drop)
    }

    /// Lifts the limits on locked memory and open files for later commands, which otherwise have the
    /// kernel's defaults.
    pub fn lift_limits(&mut self) -> Result<(), Error> {
        self.request("lift the limits", &Request::LiftLimits)
            .map(drop)
    }

    /// Creates a symbolic link at `path`, with any missing directories.
    pub fn symlink(&mut self, target: &str, path: &str) -> Result<(), Error> {
        let request = Request::Symlink {
            target: target.to_owned(),
            path: path.to_owned(),
        };
        self.request(&format!("link {path}"), &request).map(drop)
    }

    /// Loads a kernel module from its uncompressed ELF file. Its dependencies must be loaded first.
    /// A module that is already loaded is refused with [`io::ErrorKind::AlreadyExists`].
    pub fn insert_module(&mut self, module: &[u8]) -> Result<(), Error> {
        self.write_file(MODULE_PATH, module, 0o600)?;
        let request = Request::InsertModule(MODULE_PATH.to_owned());
        self.request("load a module", &request).map(drop)
    }

    /// Runs a command, and collects its output. Any process that it leaves running is killed.
    ///
    /// At `limit` the command is killed, and has [`Status::TimedOut`]. If the guest does not answer
    /// even to that, it is lost with [`Cause::TimedOut`].
    pub fn run(&mut self, command: &Command, limit: Duration) -> Result<Output, Error> {
        let (mut stdout, mut stderr, mut size) = (Vec::new(), Vec::new(), 0_usize);
        let status = self.stream(command, limit, |stream, bytes| {
            size = size.saturating_add(bytes.len());
            match stream {
                _ if size > MAX_OUTPUT_SIZE => {}
                Stream::Stdout => stdout.extend_from_slice(bytes),
                Stream::Stderr => stderr.extend_from_slice(bytes),
            }
        })?;
        Ok(Output {
            status,
            stdout,
            stderr,
            truncated: size > MAX_OUTPUT_SIZE,
        })
    }

    /// Like [`run`](Self::run), but passes the output to `on_output` as it comes, in pieces that
    /// need not be whole lines. With one CPU, that includes all that the command wrote before it
    /// hung or crashed the kernel.
    pub fn stream(
        &mut self,
        command: &Command,
        limit: Duration,
        on_output: impl FnMut(Stream, &[u8]),
    ) -> Result<Status, Error> {
        self.supervise(command, limit, false, on_output)
    }

    /// Like [`stream`](Self::stream), but `limit` starts anew with each piece of output.
    pub fn stream_until_silent(
        &mut self,
        command: &Command,
        limit: Duration,
        on_output: impl FnMut(Stream, &[u8]),
    ) -> Result<Status, Error> {
        self.supervise(command, limit, true, on_output)
    }

    fn supervise(
        &mut self,
        command: &Command,
        limit: Duration,
        is_renewed_by_output: bool,
        mut on_output: impl FnMut(Stream, &[u8]),
    ) -> Result<Status, Error> {
        let action = format!("run {}", command.program);
        self.send(&action, &Request::Run(command.clone()))?;
        let mut reply = self.final_reply(limit, is_renewed_by_output, &mut on_output)?;
        let is_late = reply.is_none();
        if is_late {
            self.send(&action, &Request::Kill)?;
            reply = self.final_reply(KILL_LIMIT, false, &mut on_output)?;
        }
        match reply {
            Some(Reply::Exited(status)) => Ok(Status::Exited(status)),
            Some(Reply::Signaled(_)) if is_late => Ok(Status::TimedOut),
            Some(Reply::Signaled(signal)) => Ok(Status::Signaled(signal)),
            other => Err(self.failure(&action, other, limit)),
        }
    }

    /// Sends a request whose final reply is `Done`, and returns the data that came before that.
    fn request(&mut self, action: &str, request: &Request) -> Result<Vec<u8>, Error> {
        self.send(action, request)?;
        let mut data = Vec::new();
        match self.final_reply(REQUEST_LIMIT, false, &mut |_, bytes| {
            data.extend_from_slice(bytes)
        })? {
            Some(Reply::Done) => Ok(data),
            other => Err(self.failure(action, other, REQUEST_LIMIT)),
        }
    }

    fn send(&mut self, action: &str, request: &Request) -> Result<(), Error> {
        if let Some(lost) = &self.lost {
            return Err(lost.clone().into());
        }
        match self.emulator.send(request) {
            Ok(true) => Ok(()),
            Err(ChannelError::TooLarge) => Err(Error::Refused {
                action: action.to_owned(),
                source: io::ErrorKind::ArgumentListTooLong.into(),
            }),
            // The ring cannot be full, since each request waits for its reply.
            Ok(false) | Err(_) => Err(self.lose(Cause::Corrupt).into()),
        }
    }

    /// Returns the first reply that is not data, or `None` at the time limit.
    fn final_reply(
        &mut self,
        limit: Duration,
        is_renewed_by_data: bool,
        on_data: &mut impl FnMut(Stream, &[u8]),
    ) -> Result<Option<Reply>, Lost> {
        let mut end = deadline(limit);
        loop {
            match self.receive(end)? {
                Some(Reply::Data(stream, bytes)) => on_data(stream, &bytes),
                other => return Ok(other),
            }
            if is_renewed_by_data {
                end = deadline(limit);
            } else if Instant::now() >= end {
                return Ok(None);
            }
        }
    }

    fn receive(&mut self, deadline: Instant) -> Result<Option<Reply>, Lost> {
        (self.emulator.receive(deadline)).map_err(|cause| self.lose(cause))
    }

    /// Returns the error for a final reply that is not a success.
    fn failure(&mut self, action: &str, reply: Option<Reply>, limit: Duration) -> Error {
        match reply {
            Some(Reply::Failed(errno)) => Error::Refused {
                action: action.to_owned(),
                source: io::Error::from_raw_os_error(errno),
            },
            Some(_) => self.lose(Cause::Corrupt).into(),
            None => self.lose(Cause::TimedOut(limit)).into(),
        }
    }

    fn lose(&mut self, cause: Cause) -> Lost {
        self.emulator.kill();
        let console = self.console().tail();
        self.lost.insert(Lost { cause, console }).clone()
    }
}

fn deadline(limit: Duration) -> Instant {
    // A century is as good as `Duration::MAX`, which would overflow.
    Instant::now() + limit.min(Duration::from_secs(100 * 365 * 24 * 60 * 60))
}
