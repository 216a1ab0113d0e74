//! Messages on standard error.

use std::io::{self, Write as _};

use anstyle::{AnsiColor, Style};
use kcompat_report::escape_controls;

use crate::progress;

pub fn error(message: &str) {
    say(AnsiColor::Red.on_default().bold(), "error", message);
}

pub fn warning(message: &str) {
    say(AnsiColor::Yellow.on_default().bold(), "warning", message);
}

pub fn note(message: &str) {
    say(Style::new().bold(), "note", message);
}

/// Whether `stream` is a terminal, and `NO_COLOR` and `CLICOLOR` allow colour.
pub fn wants_colour<S: anstream::stream::RawStream>(stream: &S) -> bool {
    anstream::AutoStream::choice(stream) != anstream::ColorChoice::Never
}

/// Prints a line with no prefix.
pub fn status(message: &str) {
    write(&format!("{}\n", escape_controls(message)));
}

fn say(style: Style, prefix: &str, message: &str) {
    let style = if wants_colour(&io::stderr()) {
        style
    } else {
        Style::new()
    };
    // The verifier's log comes as lines of one message.
    let lines: Vec<_> = message.lines().map(escape_controls).collect();
    write(&format!(
        "{style}{prefix}:{style:#} {}\n",
        lines.join("\n  ")
    ));
}

/// Writes in one call, since a traced command may share the stream. An error is ignored,
/// because there is nowhere to report it.
fn write(text: &str) {
    let _ = progress::suspend(|| io::stderr().write_all(text.as_bytes()));
}

/// Enables the log of kcompat's crates, aya and the eBPF program.
pub fn enable_log() {
    struct Logger;

    impl log::Log for Logger {
        fn enabled(&self, source: &log::Metadata<'_>) -> bool {
            // aya logs every relocation at debug level, and the others every step of a request.
            let is_wordy = |name: &&str| source.target().starts_with(name);
            source.level() <= log::Level::Warn || !["aya", "rustls", "ureq"].iter().any(is_wordy)
        }

        fn log(&self, record: &log::Record<'_>) {
            if !self.enabled(record.metadata()) {
                return;
            }
            let prefix = format!(
                "{} {}",
                record.level().as_str().to_lowercase(),
                record.target()
            );
            say(Style::new().dimmed(), &prefix, &record.args().to_string());
        }

        fn flush(&self) {}
    }

    if log::set_logger(&Logger).is_ok() {
        log::set_max_level(log::LevelFilter::Debug);
    }
}
