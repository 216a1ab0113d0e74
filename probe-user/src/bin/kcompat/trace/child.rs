//! The command that is run under a trace.

use std::{
    ffi::OsString,
    io,
    os::unix::process::ExitStatusExt as _,
    process::{self, Command, ExitStatus},
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

/// How long the command may take to exit by itself after the trace, and then after a signal.
const EXIT_GRACE: Duration = Duration::from_secs(1);
const SIGNAL_GRACE: Duration = Duration::from_secs(5);

pub struct Child(process::Child);

impl Child {
    /// Starts `program`. With `quiet_stdout`, its standard output is redirected to standard error.
    pub fn spawn(
        program: &OsString,
        arguments: &[OsString],
        quiet_stdout: bool,
    ) -> io::Result<Self> {
        let mut command = Command::new(program);
        if quiet_stdout {
            command.stdout(io::stderr());
        }
        command.args(arguments).spawn().map(Self)
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.0.try_wait(), Ok(None))
    }

    /// Stops the command if it is still running, and returns its exit status as a shell would.
    ///
    /// `received` is the signal that ended the trace, which is passed on. If the trace ended by
    /// itself, a command that dies of our signal counts as successful.
    pub fn finish(mut self, received: Option<Signal>) -> io::Result<u8> {
        if let Some(status) = self.wait_up_to(EXIT_GRACE)? {
            return Ok(code(status));
        }
        kill(
            Pid::from_raw(self.0.id().cast_signed()),
            received.unwrap_or(Signal::SIGTERM),
        )?;
        if self.wait_up_to(SIGNAL_GRACE)?.is_none() {
            self.0.kill()?;
        }
        let status = self.0.wait()?;
        let died_of_ours = [Signal::SIGTERM, Signal::SIGKILL]
            .iter()
            .any(|&ours| status.signal() == Some(ours as i32));
        Ok(if received.is_none() && died_of_ours {
            0
        } else {
            code(status)
        })
    }

    fn wait_up_to(&mut self, limit: Duration) -> io::Result<Option<ExitStatus>> {
        let begun = Instant::now();
        while !self.has_ended() && begun.elapsed() < limit {
            std::thread::sleep(Duration::from_millis(10));
        }
        self.0.try_wait()
    }
}

fn code(status: ExitStatus) -> u8 {
    status
        .code()
        .unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8
}
