//! Lists of findings of bounded length.

use kcompat_report::{Code, Finding, Verdict};

/// The most findings that one program gets on one kernel, and that an object's programs share.
pub(super) const PER_PROGRAM: usize = 1000;
const PER_OBJECT: usize = 20_000;

pub(super) fn share_of(programs: usize) -> usize {
    (PER_OBJECT / programs.max(1)).clamp(4, PER_PROGRAM)
}

/// The first `limit` distinct findings, and one with the worst verdict of the rest.
pub(super) fn distinct(all: impl IntoIterator<Item = Finding>, limit: usize) -> Vec<Finding> {
    let (mut kept, mut seen) = (Vec::new(), foldhash::HashSet::default());
    let (mut worst_kept, mut worst_left) = (Verdict::Skipped, None);
    for finding in all {
        let key = (finding.code, finding.verdict, finding.message.clone());
        if seen.contains(&key) {
            continue;
        }
        // The first finding with a worse verdict than all before it is the program's cause.
        if kept.len() < limit || finding.verdict > worst_kept {
            worst_kept = worst_kept.max(finding.verdict);
            seen.insert(key);
            kept.push(finding);
        } else {
            worst_left = worst_left.max(Some(finding.verdict));
        }
    }
    kept.extend(worst_left.map(|verdict| {
        let message = format!("there are more findings than the limit of {limit} that are listed");
        let help = "mend those that are listed, and check again";
        Finding::new(verdict, Code::AnalysisIncomplete, message, help)
    }));
    kept
}
