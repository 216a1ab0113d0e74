//! The guest's serial port, on QEMU's standard input and output.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::process::Command;
use std::thread;
use std::time::Duration;

use kcompat_vm_protocol::DOORBELL;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::console::Console;

/// The capacity of a pipe, so that one read empties it.
const READ_SIZE: usize = 64 << 10;

#[derive(Debug)]
pub struct Serial {
    input: PipeWriter,
    /// Held open so that writing to a dead QEMU does not raise SIGPIPE.
    _input_reader: PipeReader,
    output: PipeReader,
    is_closed: bool,
    buffer: Vec<u8>,
    console: Console,
}

impl Serial {
    pub fn attach(qemu: &mut Command) -> io::Result<Self> {
        let (input_reader, input) = io::pipe()?;
        let (output, output_writer) = io::pipe()?;
        for end in [input.as_fd(), output.as_fd()] {
            fcntl(end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        }
        qemu.stdin(input_reader.try_clone()?).stdout(output_writer);
        Ok(Self {
            input,
            _input_reader: input_reader,
            output,
            is_closed: false,
            buffer: vec![0; READ_SIZE],
            console: Console::default(),
        })
    }

    pub fn console(&self) -> &Console {
        &self.console
    }

    /// Wakes the guest's init.
    pub fn ring(&mut self) {
        // A full pipe is full of doorbells.
        let _ = self.input.write(&[DOORBELL]);
    }

    /// Adds what the guest has printed to the console, without blocking.
    pub fn read(&mut self) {
        if let Ok(size) = self.output.read(&mut self.buffer) {
            self.is_closed = size == 0;
            self.console.push(&self.buffer[..size]);
        }
    }

    /// Sleeps until the guest prints or rings, QEMU exits, or `limit` has passed.
    pub fn wait(&self, limit: Duration) {
        let tick = Duration::from_millis(1);
        if self.is_closed {
            // QEMU is exiting, and polling would return at once until it has.
            return thread::sleep(tick);
        }
        let timeout = PollTimeout::try_from(limit.max(tick)).unwrap_or(PollTimeout::MAX);
        let _ = poll(
            &mut [PollFd::new(self.output.as_fd(), PollFlags::POLLIN)],
            timeout,
        );
    }
}
