//! The signals that end a trace.

use std::{
    io::{self, Read as _},
    os::{
        fd::{AsFd as _, BorrowedFd},
        unix::net::UnixStream,
    },
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use nix::sys::signal::Signal;

/// Records SIGINT, SIGTERM and SIGHUP, and wakes `poll` through a self-pipe for them and SIGCHLD.
pub struct Signals {
    wake: UnixStream,
    stop: Arc<AtomicUsize>,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let (wake, waker) = UnixStream::pair()?;
        wake.set_nonblocking(true)?;
        let stop = Arc::new(AtomicUsize::new(0));
        // `nohup` asks to outlive the terminal by ignoring SIGHUP.
        let hang_up = (!is_ignored(Signal::SIGHUP)).then_some(Signal::SIGHUP);
        for signal in [Signal::SIGINT, Signal::SIGTERM].into_iter().chain(hang_up) {
            signal_hook::flag::register_usize(signal as i32, Arc::clone(&stop), signal as usize)?;
            signal_hook::low_level::pipe::register(signal as i32, waker.try_clone()?)?;
        }
        signal_hook::low_level::pipe::register(Signal::SIGCHLD as i32, waker)?;
        Ok(Self { wake, stop })
    }

    pub fn wake_fd(&self) -> BorrowedFd<'_> {
        self.wake.as_fd()
    }

    /// The signal that asked us to stop, if one has come.
    pub fn stop_request(&self) -> Option<Signal> {
        let _ = (&self.wake).read(&mut [0; 64]);
        Signal::try_from(self.stop.load(Ordering::SeqCst) as i32).ok()
    }
}

fn is_ignored(signal: Signal) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal as u32 - 1) & 1 == 1)
}
