//! Condenses what the verifier and the library printed about a refusal.

use kcompat_loader_protocol::{Refusal, Stage};

use super::verifier_log::VerifierLog;

/// Returns the refusal in one line: the verifier's last words, or else the library's.
pub fn reason(refusal: &Refusal) -> String {
    let reason = VerifierLog::parse(&refusal.log).reason;
    let message = messages(refusal).next().unwrap_or("it gives no reason");
    match &reason[reason.len().saturating_sub(2)..] {
        [] if refusal.stage == Stage::Verifier => {
            let errno = message.trim_start_matches("BPF program load failed: ");
            format!("{errno}, with an empty log")
        }
        [] => message.to_owned(),
        lines => lines.join("; "),
    }
}

/// Returns the lines that matter of the verifier's log, or else the library's messages.
pub fn excerpt(refusal: &Refusal) -> Vec<String> {
    let excerpt = VerifierLog::parse(&refusal.log).excerpt();
    if excerpt.is_empty() {
        return messages(refusal).map(str::to_owned).collect();
    }
    excerpt
}

/// Returns the library's messages about the failure, without the program's name in front, so that
/// programs which fail alike share a diagnostic.
fn messages(refusal: &Refusal) -> impl Iterator<Item = &str> {
    const MAX_MESSAGES: usize = 4;
    // libbpf warns of what it works around, and reports a failure again at each level.
    const NOISE: [&str; 6] = [
        "is optional, ignoring",
        "Retrying without BTF",
        "skipping",
        "failed to load: ",
        "failed to load object",
        "failed to prepare load attributes",
    ];
    let lines = refusal.messages.iter().flat_map(|message| message.lines());
    let relevant = lines.filter(|line| !NOISE.iter().any(|noise| line.contains(noise)));
    relevant.take(MAX_MESSAGES).map(|line| {
        let rest = line
            .strip_prefix("prog '")
            .and_then(|rest| rest.split_once("': "));
        rest.map_or(line, |(_, rest)| rest)
    })
}

/// Whether the guest's memory or the loader's buffers are to blame, and not the program. The
/// verifier also returns ENOMEM when its stack of branches overflows, and then says so.
pub fn is_guest_fault(refusal: &Refusal) -> bool {
    refusal.is_for_lack_of_room() && !refusal.log.contains("too complex")
}

/// Whether libbpf could not fill a program array, because a program was tried without those in it.
pub fn lacks_array_programs(refusal: &Refusal) -> bool {
    (refusal.messages.iter())
        .any(|message| message.contains("failed to initialize slot") && message.contains("fd=-"))
}

/// Whether the verifier would refuse the program with any modules loaded. A missing module shows
/// only as a poisoned CO-RE relocation or kfunc call, or as a bad attach target.
pub fn is_regardless_of_modules(refusal: &Refusal) -> bool {
    const SIGNS: [&str; 7] = [
        "CO-RE",
        "#195896080",
        "kfunc",
        "#2002000",
        "ldimm64",
        "attach",
        "Attach",
    ];
    let reason = VerifierLog::parse(&refusal.log).reason.join("\n");
    refusal.stage == Stage::Verifier
        && !reason.is_empty()
        && !SIGNS.iter().any(|sign| reason.contains(sign))
}
