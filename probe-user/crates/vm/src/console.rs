//! Collects a guest's serial console, and recognises the kernel's panics, oopses and warnings.

use std::collections::VecDeque;
use std::mem;

/// Older lines are dropped, so that a guest that floods its console cannot exhaust the host.
const MAX_LINES: usize = 10_000;
/// A longer line is broken.
const MAX_LINE_SIZE: usize = 2048;
/// The number of lines in an error: enough for an oops with its stack trace.
const TAIL_LINES: usize = 60;

const PANIC: &str = "Kernel panic - not syncing: ";
/// The start of the panic's message when an oops caused it. On arm64 the oops's name comes first.
const PANIC_ON_OOPS: &str = "Fatal exception";
/// What the x86 decompressor prints, two lines after its reason, before it stops for good.
const DECOMPRESSOR_HALTED: &str = "-- System halted";
/// How the x86 setup code refuses a CPU.
const WRONG_CPU: &str = "Unable to boot - please use a kernel appropriate for your CPU";

/// The starts of the first line of an oops.
const OOPSES: &[&str] = &[
    "BUG:",
    "Internal error:",
    "Oops",
    "Unable to handle kernel",
    "general protection fault",
    "kernel BUG at",
];
/// The starts of the first line of a report that the kernel survives.
const WARNINGS: &[&str] = &["WARNING:", "watchdog: BUG:"];

/// What a guest has printed on its console since it was booted or restored: the kernel's warnings
/// and worse.
#[derive(Debug, Default)]
pub struct Console {
    lines: VecDeque<String>,
    unfinished: Vec<u8>,
    first_splat: Option<String>,
    first_oops: Option<String>,
    crash: Option<String>,
}

impl Console {
    /// Returns the text. Of a flood, only the end is kept.
    pub fn text(&self) -> String {
        self.last_lines(usize::MAX)
    }

    /// Returns the last lines, as many as an error should show.
    pub fn tail(&self) -> String {
        self.last_lines(TAIL_LINES)
    }

    /// Returns the first line of the kernel's first warning, oops or panic.
    pub fn first_splat(&self) -> Option<&str> {
        self.first_splat.as_deref()
    }

    /// Returns why the kernel has stopped, if it has said so.
    pub(crate) fn crash(&self) -> Option<&str> {
        self.crash.as_deref()
    }

    /// Adds output, which may end anywhere in a line. Control characters, such as doorbells, are
    /// dropped.
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if byte == b'\t' || !byte.is_ascii_control() {
                self.unfinished.push(byte);
            }
            // The decompressor's last line has no newline.
            let is_halt = self.unfinished.ends_with(DECOMPRESSOR_HALTED.as_bytes());
            if byte == b'\n' || is_halt || self.unfinished.len() >= MAX_LINE_SIZE {
                self.finish_line();
            }
        }
    }

    fn finish_line(&mut self) {
        let line = String::from_utf8_lossy(&mem::take(&mut self.unfinished)).into_owned();
        if line.trim().is_empty() {
            return;
        }
        self.classify(without_prefixes(&line));
        if self.lines.len() == MAX_LINES {
            self.lines.pop_front();
        }
        self.lines.push_back(line);
    }

    fn classify(&mut self, message: &str) {
        let starts_with_any = |starts: &[&str]| starts.iter().any(|s| message.starts_with(s));
        if starts_with_any(OOPSES) {
            self.first_oops.get_or_insert_with(|| message.to_owned());
        }
        if [OOPSES, WARNINGS, &[PANIC]]
            .into_iter()
            .any(starts_with_any)
        {
            self.first_splat.get_or_insert_with(|| message.to_owned());
        }
        let crash = match message.strip_prefix(PANIC) {
            Some(reason) if reason.contains(PANIC_ON_OOPS) => {
                self.first_oops.as_deref().or(Some(reason))
            }
            Some(reason) => Some(reason),
            None if message == DECOMPRESSOR_HALTED => self.lines.back().map(String::as_str),
            None => message.starts_with(WRONG_CPU).then_some(message),
        };
        self.crash = self.crash.take().or(crash.map(str::to_owned));
    }

    fn last_lines(&self, count: usize) -> String {
        let unfinished = String::from_utf8_lossy(&self.unfinished);
        let lines: Vec<_> = (self.lines.iter().map(String::as_str))
            .chain((!unfinished.is_empty()).then_some(&*unfinished))
            .collect();
        lines[lines.len().saturating_sub(count)..].join("\n")
    }
}

/// Removes the timestamp, and the caller's ID that `CONFIG_PRINTK_CALLER` adds.
fn without_prefixes(mut line: &str) -> &str {
    while let Some((_, rest)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
        line = rest;
    }
    line.trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Feeds the text a byte at a time, as a serial port does.
    fn console(text: &str) -> Console {
        let mut console = Console::default();
        text.bytes().for_each(|byte| console.push(&[byte]));
        console
    }

    #[test]
    fn a_doorbell_inside_a_panic_does_not_hide_it() {
        let console = console("[  1.5][  T1] Kernel pa\x06nic - not syncing: no init\r\n");
        assert_eq!(console.crash(), Some("no init"));
        assert_eq!(
            console.text(),
            "[  1.5][  T1] Kernel panic - not syncing: no init"
        );
    }

    #[test]
    fn an_oops_is_the_reason_for_the_panic_that_it_causes() {
        for (oops, panic) in [
            (
                "BUG: kernel NULL pointer dereference",
                "Fatal exception in interrupt",
            ),
            (
                "Unable to handle kernel paging request",
                "Oops: Fatal exception",
            ),
        ] {
            let text = format!("[ 9.1] {oops}\n[ 9.1] Oops: 0002\n[ 9.2] {PANIC}{panic}\n");
            assert_eq!(console(&text).crash(), Some(oops));
        }
    }

    #[test]
    fn a_halted_decompressor_is_a_crash() {
        let console = console("\r\n\r\nXZ-compressed data is corrupt\r\n\r\n -- System halted");
        assert_eq!(console.crash(), Some("XZ-compressed data is corrupt"));
    }

    #[test]
    fn a_warning_is_a_splat_but_a_mitigation_notice_is_not() {
        let console = console(
            "[ 0.1] RETBleed: WARNING: Spectre v2 mitigation leaves CPU vulnerable\n\
             [ 9.1] WARNING: CPU: 1 PID: 7 at mm/page_alloc.c:1\n",
        );
        assert_eq!(
            console.first_splat(),
            Some("WARNING: CPU: 1 PID: 7 at mm/page_alloc.c:1")
        );
        assert_eq!(console.crash(), None);
    }

    #[test]
    fn a_flood_is_bounded_and_keeps_the_first_splat() {
        let flood = "x\n".repeat(2 * MAX_LINES) + &"y".repeat(3 * MAX_LINE_SIZE);
        let console = console(&format!("WARNING: early\n{flood}last"));
        assert_eq!(console.text().lines().count(), MAX_LINES + 1);
        assert_eq!(console.tail().lines().count(), TAIL_LINES);
        assert!(console.tail().ends_with("y\nlast"));
        assert_eq!(console.first_splat(), Some("WARNING: early"));
    }
}
