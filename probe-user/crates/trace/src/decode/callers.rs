//! Assembles the descriptions of callers, and keeps them for the calls that refer to them.

use std::{collections::BTreeMap, sync::Arc};

use kcompat_ebpf::{Call, Caller, Payload};

use super::{bytes::c_string, payloads::CallPayloads};
use crate::recording::Process;

/// Above this total, the oldest descriptions are dropped. Calls refer only to recent ones.
const MAX_BYTES: usize = 8 << 20;

#[derive(Debug, Default)]
pub struct Callers {
    /// By the time of the description and then its thread.
    described: BTreeMap<(u64, u64), Arc<Process>>,
    size: usize,
}

impl Callers {
    pub fn add(&mut self, header: &Payload, caller: &Caller, parts: &CallPayloads) {
        while self.size > MAX_BYTES
            && let Some((_, oldest)) = self.described.pop_first()
        {
            self.size -= oldest.size();
        }
        let cmdline = parts.values.as_deref();
        let place = match caller.has_cgroup {
            0 => Process::default(),
            _ if parts.names.is_empty() => Process::in_cgroup("/"),
            _ => Process::in_cgroup(&String::from_utf8_lossy(&parts.names)),
        };
        let process = Process {
            process_comm: Some(c_string(&caller.comm)),
            uid: Some(caller.uid),
            ppid: Some(caller.ppid),
            parent_comm: Some(c_string(&caller.parent_comm)),
            cmdline: cmdline.map(words),
            cmdline_truncated: cmdline
                .is_some_and(|bytes| bytes.len() < caller.cmdline_len as usize),
            ..place
        };
        self.size += process.size();
        (self.described).insert((header.start_ns, header.thread), Arc::new(process));
    }

    pub fn of(&self, call: &Call) -> Option<Arc<Process>> {
        self.described
            .get(&(call.described_ns, call.thread))
            .cloned()
    }
}

/// Splits a command line, in which each word ends with a NUL. A process that has overwritten its
/// own leaves more of them at the end.
fn words(cmdline: &[u8]) -> Vec<String> {
    let end = match cmdline {
        [.., 0, 0, 0] => cmdline
            .iter()
            .rposition(|&byte| byte != 0)
            .map_or(0, |last| last + 1),
        _ => cmdline.len(),
    };
    cmdline[..end]
        .split_inclusive(|&byte| byte == 0)
        .map(c_string)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_words_are_kept_and_padding_is_not() {
        assert_eq!(words(b"a\0\0b c\0\0"), ["a", "", "b c", ""]);
        assert_eq!(words(b"worker: idle\0\0\0\0\0"), ["worker: idle"]);
        assert_eq!(words(b"a\0cut sho"), ["a", "cut sho"]);
    }
}
