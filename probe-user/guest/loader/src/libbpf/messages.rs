//! Collects libbpf's warnings, which are all that it tells of where a load failed.

use std::{cell::RefCell, io};

use kcompat_loader_protocol::{Refusal, Stage};
use libbpf_rs::PrintLevel;

/// Only the last ones are kept: a failure is reported last.
const MAX_MESSAGES: usize = 20;

thread_local! {
    static MESSAGES: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// Starts collecting afresh.
pub fn reset() {
    MESSAGES.take();
    libbpf_rs::set_print(Some((PrintLevel::Warn, |_, message| {
        let text = message.strip_prefix("libbpf: ").unwrap_or(&message);
        MESSAGES.with_borrow_mut(|messages| messages.push(text.trim_end().to_owned()));
    })));
}

/// Returns a refusal with the messages since [`reset`]. `stage` is that of the call that failed,
/// which the messages may narrow down.
pub fn refusal(stage: Stage, error: &io::Error) -> Refusal {
    let mut messages = MESSAGES.take();
    messages.drain(..messages.len().saturating_sub(MAX_MESSAGES));
    let program = messages.iter().find_map(|message| {
        let (name, rest) = message.strip_prefix("prog '")?.split_once('\'')?;
        rest.starts_with(": BPF program load failed")
            .then(|| name.to_owned())
    });
    let last_is_about_map = messages
        .last()
        .is_some_and(|last| last.starts_with("map '"));
    let lacks_target =
        (messages.iter()).any(|text| text.contains("failed to find kernel BTF type"));
    let stage = match stage {
        Stage::Relocation if last_is_about_map => Stage::Maps,
        Stage::Verifier if program.is_none() && lacks_target => Stage::Target,
        Stage::Verifier if program.is_none() => Stage::Relocation,
        stage => stage,
    };
    Refusal {
        stage,
        errno: error.raw_os_error(),
        program,
        messages,
        log: String::new(),
    }
}
