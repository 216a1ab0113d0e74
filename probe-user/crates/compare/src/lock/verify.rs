//! Checks a kernel against a lock.

use std::collections::BTreeSet;

use anyhow::Result;
use kcompat_kernel::{
    Kernel,
    lookup::{self, Definition, Presence},
};
use kcompat_report::{CheckResult, Finding};

use super::{
    model::{Lock, Pin, PinnedLayout},
    problem::Problem,
};
use crate::{
    missing::{Missing, lacks_module_btf},
    type_diff::{self, Change},
};

/// Returns a result for each pin of `lock`. Changes deeper than `depth`, or than the lock's own
/// depth, are ignored.
pub fn judge(kernel: &Kernel, lock: &Lock, depth: Option<usize>) -> Result<Vec<CheckResult>> {
    let depth = depth.into_iter().chain(lock.depth).min();
    let names = lock.pins.iter().map(|pin| (pin.name.as_str(), pin.kind));
    let presences = lookup::look_up(kernel, names)?;
    let results = lock.pins.iter().zip(presences).map(|(pin, presence)| {
        let check = PinCheck {
            kernel,
            lock,
            pin,
            depth: depth.unwrap_or(usize::MAX),
        };
        let is_ambiguous = |other: &Pin| other.name == pin.name && other.kind != pin.kind;
        let name = if lock.pins.iter().any(is_ambiguous) {
            &pin.title()
        } else {
            &pin.name
        };
        CheckResult::new(&lock.name, name, kernel, check.findings(&presence))
    });
    Ok(results.collect())
}

/// The check of one pin on one kernel.
struct PinCheck<'a> {
    kernel: &'a Kernel,
    lock: &'a Lock,
    pin: &'a Pin,
    depth: usize,
}

/// One of the kernel's definitions, with its changes from each pinned layout.
type Comparison<'a> = (&'a Definition, Vec<Vec<Change>>);

impl<'a> PinCheck<'a> {
    fn findings(&self, presence: &Presence) -> Vec<Finding> {
        let comparisons: Vec<_> = (self.lock.covered(self.pin.kind, presence.definitions()))
            .into_iter()
            .map(|definition| self.compare(definition))
            .collect();
        let problems = match presence {
            Presence::Unknown { why } => vec![Problem::Unknown(Missing::Other(why), None)],
            Presence::Absent => vec![Problem::Absent],
            Presence::Present(all) if all.is_empty() => {
                vec![Problem::Unknown(Missing::NotInBtf, None)]
            }
            Presence::Present(_) => self.problems(&comparisons),
        };
        (problems.iter().enumerate())
            .filter(|&(index, problem)| !problems[..index].iter().any(|seen| problem.repeats(seen)))
            .map(|(_, problem)| problem.finding(self.pin))
            .collect()
    }

    fn compare<'d>(&self, definition: &'d Definition) -> Comparison<'d> {
        let member = self.lock.comparable(&definition.member);
        let changes = self.pin.layouts.iter().map(|layout| {
            let mut changes = type_diff::compare(&layout.member, &member);
            changes.retain(|change| change.depth <= self.depth);
            changes
        });
        (definition, changes.collect())
    }

    /// Each of the kernel's definitions must be pinned, and the kernel must have all of one set.
    fn problems(&self, comparisons: &'a [Comparison<'a>]) -> Vec<Problem<'a>> {
        let is_matched: Vec<_> = (0..self.pin.layouts.len())
            .map(|index| {
                comparisons
                    .iter()
                    .any(|(_, changes)| changes[index].is_empty())
            })
            .collect();
        let mut problems: Vec<_> = (comparisons.iter())
            .filter(|(_, changes)| !changes.iter().any(Vec::is_empty))
            .map(|comparison| self.unpinned(comparison, &is_matched))
            .collect();
        // A pinned layout that changed is absent too, and is already reported.
        let mut absent = self.absent_layouts(&is_matched);
        absent.truncate(absent.len().saturating_sub(problems.len()));
        problems.extend(absent.into_iter().map(|layout| self.absence(layout)));
        problems
    }

    /// Returns the problem with a definition that equals no pinned layout.
    fn unpinned(&self, (found, changes): &'a Comparison<'a>, is_matched: &[bool]) -> Problem<'a> {
        let layouts = &self.pin.layouts;
        // Another module's type of the same name says nothing about the type that was pinned.
        let is_unrelated = |layout: &'a PinnedLayout| {
            self.module_without_btf(layout).is_some()
                && !found.modules.is_empty()
                && !found
                    .modules
                    .iter()
                    .any(|module| layout.modules.contains(module))
                && !type_diff::are_related(&layout.member.shape, &found.member.shape)
        };
        let nearest = (0..layouts.len())
            .filter(|&index| !is_unrelated(&layouts[index]))
            .min_by_key(|&index| (is_matched[index], changes[index].len()));
        match nearest {
            None => self.absence(&layouts[0]),
            Some(index) if is_matched[index] && found.modules.is_empty() => {
                Problem::DefinitionAdded {
                    found: &found.member,
                    beside: &layouts[index],
                }
            }
            Some(index) => Problem::Changed {
                found,
                pinned: &layouts[index],
                changes: &changes[index],
            },
        }
    }

    /// Returns the layouts that the kernel lacks of the nearest pinned set, with those that are
    /// certainly absent first.
    fn absent_layouts(&self, is_matched: &[bool]) -> Vec<&'a PinnedLayout> {
        let layouts = &self.pin.layouts;
        let is_certain = |layout: &&'a PinnedLayout| self.module_without_btf(layout).is_none();
        let absent_from = |set| -> Vec<_> {
            (layouts.iter().zip(is_matched))
                .filter(|&(layout, is_matched)| !is_matched && layout.sets.contains(set))
                .map(|(layout, _)| layout)
                .collect()
        };
        let sets: BTreeSet<_> = layouts.iter().flat_map(|layout| &layout.sets).collect();
        let mut nearest = (sets.into_iter().map(absent_from))
            .min_by_key(|absent| {
                (
                    absent.iter().copied().filter(is_certain).count(),
                    absent.len(),
                )
            })
            .unwrap_or_default();
        nearest.sort_by_key(|layout| !is_certain(layout));
        nearest
    }

    fn absence(&self, layout: &'a PinnedLayout) -> Problem<'a> {
        match self.module_without_btf(layout) {
            Some(module) => Problem::Unknown(Missing::ModuleBtf(module), Some(layout)),
            None => Problem::DefinitionAbsent(layout),
        }
    }

    fn module_without_btf(&self, layout: &'a PinnedLayout) -> Option<&'a String> {
        (layout.modules.iter()).find(|module| lacks_module_btf(self.kernel, module))
    }
}
