//! Whether a kernel keeps the layouts that a lock pins.

use anyhow::Result;

use super::{Code, Finding, Judgement};
use crate::{
    kernel::Kernel,
    layout::{self, Member, Presence, phrase},
    lock::{self, Lock, Pin},
};

const MOST_NOTES: usize = 12;
const HELP: &str =
    "make the code that depends on it right for this kernel, then run `kcompat lock` again with it";

/// `depth` limits how far inside a type a change counts, as the lock's own limit does.
pub fn judge(kernel: &Kernel, lock: &Lock, depth: Option<usize>) -> Result<Vec<Judgement>> {
    let depth = depth
        .into_iter()
        .chain(lock.depth)
        .min()
        .unwrap_or(usize::MAX);
    let found = layout::look_up(
        kernel,
        lock.pins.iter().map(|pin| (pin.name.as_str(), pin.kind)),
    )?;
    let judge = |(pin, presence): (&Pin, Presence)| {
        let title = format!("{} {}", pin.kind.word(), pin.name);
        let missing = |message: String| Finding::fail(Code::LockMissing, message, HELP);
        let unknown = |why: &str| {
            Finding::unknown(
                Code::LockMissing,
                format!("nothing shows {title}: {why}"),
                "give the kernel's packages, or import it with the module that has it",
            )
        };
        let findings = match &presence {
            Presence::Absent => vec![missing(format!("the kernel has no {title}"))],
            Presence::Unknown { why } => vec![unknown(why)],
            Presence::Present(all) if all.is_empty() => vec![unknown("no BTF describes it")],
            Presence::Present(all) => lock::pinnable(all)
                .filter_map(|member| drift(&title, pin, member, depth))
                .collect(),
        };
        let is_alone = lock
            .pins
            .iter()
            .filter(|other| other.name == pin.name)
            .count()
            == 1;
        Judgement::new(
            &lock.name,
            if is_alone { &pin.name } else { &title },
            kernel,
            findings,
        )
    };
    Ok(lock.pins.iter().zip(found).map(judge).collect())
}

/// How `found` differs from the nearest of the pinned layouts.
fn drift(title: &str, pin: &Pin, found: &Member, depth: usize) -> Option<Finding> {
    let compare = |layout: &lock::Layout| {
        let mut changes = layout::compare(&layout.member, found);
        changes.retain(|change| change.depth <= depth);
        changes
    };
    let (nearest, changes) = pin
        .layouts
        .iter()
        .map(|layout| (layout, compare(layout)))
        .min_by_key(|(_, changes)| changes.len())?;
    if changes.is_empty() {
        return None;
    }
    let sizes = (nearest.member.size(), found.size());
    let mut notes = Vec::new();
    if sizes.0 != sizes.1 {
        notes.push(format!(
            "it has {}, and the lock {}",
            phrase::amount(sizes.1),
            phrase::amount(sizes.0)
        ));
    }
    let every = phrase::every(&changes);
    notes.extend(if every.len() <= MOST_NOTES {
        every
    } else {
        phrase::summary(&changes)
    });
    Some(
        Finding::fail(
            Code::LockChanged,
            format!("{title} is not as it was pinned"),
            HELP,
        )
        .notes(notes)
        .at(Some(nearest.location.clone())),
    )
}
