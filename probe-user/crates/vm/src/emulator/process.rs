//! A child process that cannot outlive its handle or this process.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc;
use std::thread;

use nix::errno::Errno;
use nix::libc;
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{getpid, getppid};

use super::memfd;

/// How much of the end of the child's standard error is reported.
const STDERR_TAIL_SIZE: u64 = 2048;

#[derive(Debug)]
pub struct Process {
    child: Child,
    stderr: File,
    /// Dropping this ends the thread that spawned the child.
    _parent_thread: mpsc::Sender<()>,
}

impl Process {
    /// Starts `command`, with the descriptors `inherited` open in it under the same numbers.
    pub fn spawn(mut command: Command, inherited: &[BorrowedFd]) -> io::Result<Self> {
        let stderr = memfd::sparse("stderr", 0)?;
        command.stderr(stderr.try_clone()?);
        set_up_child(
            &mut command,
            inherited.iter().map(AsRawFd::as_raw_fd).collect(),
        );

        // The parent-death signal comes when the spawning thread ends, not its process. The caller's
        // thread may be a pool's, so the child gets a thread that lives exactly as long as it does.
        let (send_child, child) = mpsc::channel();
        let (parent_thread, dropped) = mpsc::channel();
        thread::Builder::new().name("qemu".into()).spawn(move || {
            // The process's signals are for its other threads.
            let _ = SigSet::all().thread_block();
            let spawned = command.spawn();
            // This closes the child's ends of its pipes.
            drop(command);
            let _ = send_child.send(spawned);
            let _ = dropped.recv();
        })?;
        Ok(Self {
            child: child.recv().map_err(io::Error::other)??,
            stderr,
            _parent_thread: parent_thread,
        })
    }

    /// Returns the exit status, if the child has ended.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        // Waiting fails if SIGCHLD is ignored and the child is gone, along with its status.
        (self.child.try_wait()).unwrap_or(Some(ExitStatus::default()))
    }

    /// Returns the end of the child's standard error.
    pub fn stderr(&self) -> String {
        let size = self.stderr.metadata().map_or(0, |metadata| metadata.len());
        let mut tail = vec![0; size.min(STDERR_TAIL_SIZE) as usize];
        match (self.stderr).read_exact_at(&mut tail, size.saturating_sub(STDERR_TAIL_SIZE)) {
            Ok(()) => String::from_utf8_lossy(&tail).trim().to_owned(),
            Err(_) => String::new(),
        }
    }

    pub fn kill(&mut self) {
        // Both fail only for a child that is already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

#[expect(
    unsafe_code,
    reason = "these settings must be made between fork and exec"
)]
fn set_up_child(command: &mut Command, inherited: Vec<RawFd>) {
    let parent = getpid();
    let set_up = move || {
        set_pdeathsig(Signal::SIGKILL)?;
        // The parent may have died before that call.
        if getppid() != parent {
            return Err(Errno::ESRCH.into());
        }
        for &fd in &inherited {
            // SAFETY: This only clears the close-on-exec flag, in the child's own table.
            Errno::result(unsafe { libc::fcntl(fd, libc::F_SETFD, 0) })?;
        }
        Ok(SigSet::empty().thread_set_mask()?)
    };
    // SAFETY: The closure makes only async-signal-safe system calls, and does not allocate.
    unsafe { command.pre_exec(set_up) };
}
