//! Runs a command, forwards its output, and leaves none of its processes behind.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, ExitStatus, Stdio};

use kcompat_vm_protocol::{Command, Reply, Request, Stream};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, setsid};

use crate::files;
use crate::host::Host;

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The read end of one of the command's output streams.
struct Pipe {
    stream: Stream,
    file: File,
    is_open: bool,
}

impl Pipe {
    /// Returns the pipe and its write end.
    fn new(stream: Stream) -> io::Result<(Self, Stdio)> {
        let (reader, writer) = io::pipe()?;
        fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let pipe = Self {
            stream,
            file: OwnedFd::from(reader).into(),
            is_open: true,
        };
        Ok((pipe, writer.into()))
    }

    /// Sends the host one chunk. Returns false if there was nothing to send.
    fn forward(&mut self, host: &mut Host) -> io::Result<bool> {
        let chunk = files::read_chunk(&self.file)?;
        self.is_open = !chunk.at_end;
        if chunk.bytes.is_empty() {
            return Ok(false);
        }
        host.send(&Reply::Data(self.stream, chunk.bytes))?;
        Ok(true)
    }
}

/// Runs the command to its end, and returns the reply that says how it ended.
pub fn run(command: &Command, host: &mut Host) -> io::Result<Reply> {
    let sigchld = SigSet::from(Signal::SIGCHLD);
    sigchld.thread_block()?;
    let exits = SignalFd::with_flags(&sigchld, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
    let (stdout, stdout_writer) = Pipe::new(Stream::Stdout)?;
    let (stderr, stderr_writer) = Pipe::new(Stream::Stderr)?;
    let mut pipes = [stdout, stderr];

    let pid = spawn(command, stdout_writer, stderr_writer)?;
    let status = supervise(pid, &exits, &mut pipes, host);
    kill_all();
    while reap(0).is_some() {}
    for pipe in &mut pipes {
        while pipe.forward(host)? {}
    }
    let status = status?;
    Ok(match status.signal() {
        Some(signal) => Reply::Signaled(signal),
        None => Reply::Exited(status.code().unwrap_or(-1)),
    })
}

fn spawn(command: &Command, stdout: Stdio, stderr: Stdio) -> io::Result<u32> {
    fs::create_dir_all(&command.current_dir)?;
    let mut child = process::Command::new(&command.program);
    child
        .args(&command.args)
        .env_clear()
        .envs([("PATH", PATH), ("HOME", "/root")])
        .envs(command.env.iter().cloned())
        .current_dir(&command.current_dir)
        .stdin(Stdio::null())
        .stdout(stdout)
        .stderr(stderr);
    // SAFETY: The closure makes two system calls, and this process has one thread.
    unsafe {
        child.pre_exec(|| {
            setsid()?;
            Ok(SigSet::empty().thread_set_mask()?)
        });
    }
    Ok(child.spawn()?.id())
}

/// Forwards output and obeys the host until process `pid` has ended.
fn supervise(
    pid: u32,
    exits: &SignalFd,
    pipes: &mut [Pipe],
    host: &mut Host,
) -> io::Result<ExitStatus> {
    loop {
        if host.try_receive()? == Some(Request::Kill) {
            kill_all();
        }
        let open = pipes.iter().filter(|pipe| pipe.is_open);
        let fds: Vec<_> = (open.map(|pipe| pipe.file.as_fd()))
            .chain([exits.as_fd()])
            .collect();
        host.wait(&fds)?;

        for pipe in pipes.iter_mut() {
            pipe.forward(host)?;
        }
        if exits.read_signal()?.is_some() {
            // Orphans are this process's children too.
            while let Some((reaped, status)) = reap(libc::WNOHANG) {
                if reaped == pid {
                    return Ok(status);
                }
            }
        }
    }
}

/// Kills every process but this one.
fn kill_all() {
    // It fails only if there is none.
    let _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
}

/// Collects one child that has ended. nix's `waitpid` would lose one that a real-time signal killed.
fn reap(flags: libc::c_int) -> Option<(u32, ExitStatus)> {
    let mut status = 0;
    loop {
        // SAFETY: `status` is valid for the write.
        match Errno::result(unsafe { libc::waitpid(-1, &mut status, flags | libc::__WALL) }) {
            Err(Errno::EINTR) => {}
            Ok(0) | Err(_) => return None,
            Ok(pid) => return Some((pid.cast_unsigned(), ExitStatus::from_raw(status))),
        }
    }
}
