//! Progress bars, which are drawn only on a terminal.

use std::{
    borrow::Cow,
    io::{self, IsTerminal as _},
    sync::{
        LazyLock,
        mpsc::{self, RecvTimeoutError, Sender},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Work that finishes within this time shows no bar.
const SHOW_AFTER: Duration = Duration::from_millis(400);
const TICK: Duration = Duration::from_millis(100);

/// The bars that are shown, one below the other.
static SHOWN: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Hides the bars while `write` runs.
pub fn suspend<T>(write: impl FnOnce() -> T) -> T {
    match LazyLock::get(&SHOWN) {
        Some(bars) => bars.suspend(write),
        None => write(),
    }
}

/// A progress bar that is cleared on drop.
pub struct Progress {
    bar: ProgressBar,
    ticker: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Progress {
    /// Creates a bar for a known number of steps.
    pub fn of(what: &'static str, steps: usize) -> Self {
        Self::new(
            what,
            steps as u64,
            "{spinner} {msg} [{bar:30}] {pos}/{len} {elapsed}",
        )
    }

    pub fn unmeasured(what: impl Into<Cow<'static, str>>) -> Self {
        Self::new(what, 0, "{spinner} {msg} {elapsed}")
    }

    pub fn of_bytes(what: impl Into<Cow<'static, str>>, bytes: u64) -> Self {
        Self::new(
            what,
            bytes,
            "{spinner} {msg} [{bar:30}] {bytes}/{total_bytes} {elapsed}",
        )
    }

    fn new(what: impl Into<Cow<'static, str>>, len: u64, template: &str) -> Self {
        let bar = ProgressBar::with_draw_target(Some(len), ProgressDrawTarget::hidden());
        let ticker = io::stderr().is_terminal().then(|| {
            let style = ProgressStyle::with_template(template)
                .unwrap_or_else(|_| ProgressStyle::default_bar());
            let (bar, (stop, stopped)) = (
                bar.clone()
                    .with_style(style.progress_chars("=> "))
                    .with_message(what),
                mpsc::channel(),
            );
            let tick = move || {
                let mut wait = SHOW_AFTER;
                while stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                    if std::mem::replace(&mut wait, TICK) == SHOW_AFTER {
                        SHOWN.add(bar.clone());
                    }
                    bar.tick();
                }
            };
            (stop, thread::spawn(tick))
        });
        Self { bar, ticker }
    }

    /// Advances by one step, and returns `result` unchanged.
    pub fn after<T>(&self, result: T) -> T {
        self.bar.inc(1);
        result
    }

    pub fn bar(&self) -> &ProgressBar {
        &self.bar
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, ticker)) = self.ticker.take() {
            drop(stop);
            let _ = ticker.join();
        }
        self.bar.finish_and_clear();
    }
}
