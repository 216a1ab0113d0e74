//! Whether a kernel keeps the layouts that a lock pins.

use std::collections::BTreeSet;

use anyhow::Result;
use kcompat_btf::layout::Member;
use kcompat_kernel::{
    Kernel,
    lookup::{self, Definition, Presence},
};
use kcompat_report::{CheckResult, Code, Finding};

use crate::{
    lock::{self, Lock, Pin},
    type_diff::{self, Change, describe},
};

const MOST_NOTES: usize = 12;
const HELP: &str =
    "make the code that depends on it right for this kernel, then run `kcompat lock` again with it";

/// `depth` limits how far inside a type a change counts, as the lock's own limit does.
pub fn judge(kernel: &Kernel, lock: &Lock, depth: Option<usize>) -> Result<Vec<CheckResult>> {
    let depth = depth
        .into_iter()
        .chain(lock.depth)
        .min()
        .unwrap_or(usize::MAX);
    let found = lookup::look_up(
        kernel,
        lock.pins.iter().map(|pin| (pin.name.as_str(), pin.kind)),
    )?;
    let judge = |(pin, presence): (&Pin, Presence)| {
        let title = format!("{} {}", pin.kind.word(), pin.name);
        let check = Check {
            kernel,
            lock,
            pin,
            title: &title,
            depth,
        };
        let findings = match &presence {
            Presence::Unknown { why } => vec![check.unknown(why)],
            Presence::Absent => {
                let message = format!("the kernel has no {title}");
                vec![Finding::fail(Code::LockMissing, message, HELP)]
            }
            Presence::Present(all) if all.is_empty() => vec![check.unknown("no BTF describes it")],
            Presence::Present(all) => check.definitions(&lock.checked(pin.kind, all)),
        };
        let is_alone = lock
            .pins
            .iter()
            .filter(|other| other.name == pin.name)
            .count()
            == 1;
        CheckResult::new(
            &lock.name,
            if is_alone { &pin.name } else { &title },
            kernel,
            findings,
        )
    };
    Ok(lock.pins.iter().zip(found).map(judge).collect())
}

/// One pinned name on one kernel.
struct Check<'a> {
    kernel: &'a Kernel,
    lock: &'a Lock,
    pin: &'a Pin,
    title: &'a str,
    depth: usize,
}

impl Check<'_> {
    /// Each of the kernel's definitions must be pinned, and it must have all of one pinned set.
    fn definitions(&self, found: &[&Definition]) -> Vec<Finding> {
        let layouts = &self.pin.layouts;
        let mut is_matched = vec![false; layouts.len()];
        let mut unmatched = Vec::new();
        for &definition in found {
            let member = self.lock.comparable(&definition.member);
            let changes: Vec<_> = layouts
                .iter()
                .map(|one| self.changes(one, &member))
                .collect();
            for (is_matched, changes) in is_matched.iter_mut().zip(&changes) {
                *is_matched |= changes.is_empty();
            }
            if !changes.iter().any(Vec::is_empty) {
                unmatched.push((definition, changes));
            }
        }
        let missing = self.missing(&is_matched);
        let mut findings = Vec::new();
        for (definition, changes) in &unmatched {
            // Another module's type of the same name says nothing of the one that was pinned.
            let is_elsewhere = |layout: &lock::Layout| {
                let is_own = |module| layout.modules.contains(module);
                self.unseen_module(layout).is_some()
                    && !definition.modules.is_empty()
                    && !definition.modules.iter().any(is_own)
                    && !type_diff::are_related(&layout.member.shape, &definition.member.shape)
            };
            let nearest = (0..layouts.len())
                .filter(|&index| !is_elsewhere(&layouts[index]))
                .min_by_key(|&index| (is_matched[index], changes[index].len()));
            findings.push(match nearest {
                None => self.lacks(&layouts[0]),
                Some(index) if is_matched[index] && definition.modules.is_empty() => {
                    self.added(&definition.member, &layouts[index])
                }
                Some(index) => self.changed(definition, &layouts[index], &changes[index]),
            });
        }
        // A pinned layout that changed is missing too, and has been told of.
        let untold = missing.len().saturating_sub(unmatched.len());
        findings.extend(missing[..untold].iter().map(|layout| self.lacks(layout)));
        findings
    }

    fn changes(&self, layout: &lock::Layout, found: &Member) -> Vec<Change> {
        let mut changes = type_diff::compare(&layout.member, found);
        changes.retain(|change| change.depth <= self.depth);
        changes
    }

    /// What the kernel lacks of the pinned set that it comes nearest to, the certain first.
    fn missing(&self, is_matched: &[bool]) -> Vec<&lock::Layout> {
        let layouts = &self.pin.layouts;
        let sets: BTreeSet<_> = layouts.iter().flat_map(|one| &one.sets).collect();
        let is_certain = |layout: &lock::Layout| self.unseen_module(layout).is_none();
        let lacking = sets.into_iter().map(|set| -> Vec<_> {
            let each = layouts.iter().zip(is_matched);
            let lacks = each.filter(|&(one, is_matched)| !is_matched && one.sets.contains(set));
            lacks.map(|(one, _)| one).collect()
        });
        let certain = |all: &[&lock::Layout]| all.iter().filter(|one| is_certain(one)).count();
        let mut nearest = (lacking.min_by_key(|all| (certain(all), all.len()))).unwrap_or_default();
        nearest.sort_by_key(|one| !is_certain(one));
        nearest
    }

    fn unseen_module<'l>(&self, layout: &'l lock::Layout) -> Option<&'l String> {
        let mut modules = layout.modules.iter();
        modules.find(|module| type_diff::lacks_module_btf(self.kernel, module))
    }

    fn unknown(&self, why: &str) -> Finding {
        Finding::unknown(
            Code::LockMissing,
            format!("nothing shows {}: {why}", self.title),
            "give the kernel's packages, or import it with the BTF of the module that has it",
        )
    }

    fn lacks(&self, layout: &lock::Layout) -> Finding {
        let finding = match self.unseen_module(layout) {
            Some(module) => self.unknown(&format!("no BTF for the module {module}")),
            None => {
                let message = format!("the kernel lacks one of the definitions of {}", self.title);
                Finding::fail(Code::LockMissing, message, HELP)
                    .note(describe::definition(&layout.member))
            }
        };
        finding.at(Some(layout.location.clone()))
    }

    fn added(&self, found: &Member, beside: &lock::Layout) -> Finding {
        let message = format!("{} has a definition that was not pinned", self.title);
        Finding::fail(Code::LockChanged, message, HELP)
            .note(describe::definition(found))
            .at(Some(beside.location.clone()))
    }

    fn changed(&self, found: &Definition, pinned: &lock::Layout, changes: &[Change]) -> Finding {
        let mut notes = Vec::new();
        if !found.modules.is_empty() && found.modules != pinned.modules {
            notes.push(format!(
                "it is in {}",
                kcompat_report::words::join_limited(&found.modules, 3, ", ")
            ));
        }
        if pinned.member.size() != found.member.size() {
            notes.push(format!(
                "it has {}, and the lock {}",
                describe::size(found.member.size()),
                describe::size(pinned.member.size())
            ));
        }
        let every = describe::each_change(changes);
        notes.extend(if every.len() <= MOST_NOTES {
            every
        } else {
            describe::summary(changes)
        });
        let message = format!("{} is not as it was pinned", self.title);
        Finding::fail(Code::LockChanged, message, HELP)
            .notes(notes)
            .at(Some(pinned.location.clone()))
    }
}
