//! Prints events for the host.

use kcompat_loader_protocol::{Event, Outcome, Refusal, Request, Step};

/// How much of the end of a verifier log is sent, unless the whole is asked for.
const MAX_LOG_TAIL: usize = 8 << 10;

pub fn started(step: Step) {
    print(&Event::Started(step));
}

pub fn refused_together(request: &Request, mut refusal: Refusal) {
    shorten(request, &mut refusal.log);
    print(&Event::RefusedTogether(refusal));
}

pub fn finished(request: &Request, trial: usize, mut outcome: Outcome) {
    if let Outcome::Refused(refusal) = &mut outcome {
        shorten(request, &mut refusal.log);
    }
    print(&Event::Finished(trial, outcome));
}

fn shorten(request: &Request, log: &mut String) {
    let excess = log.len().saturating_sub(MAX_LOG_TAIL);
    if excess > 0 && !request.keeps_whole_log {
        let line_end = log.bytes().skip(excess).position(|byte| byte == b'\n');
        log.drain(..line_end.map_or(0, |at| excess + at + 1));
    }
}

fn print(event: &Event) {
    let line = serde_json::to_string(event).expect("an event has no map with keys of its own");
    println!("{line}");
}
