//! Programs without CO-RE, as all in Rust are: whether the kernel has what they read where they read it.
//!
//! Code has only offsets. Each read is put down to a struct by where its pointer came from, or else
//! by which of the structs that the program points to has a member at just that place.

use crate::object::target::Unless as _;
use std::ops::Range;

use kcompat_btf::{Btf, Kind, TypeId};
use kcompat_report::{Code, Finding, Location, Verdict};

use super::{Attempt, arguments, attach::Context, target::Doubt};
use crate::program::{
    compiled::{CompiledTypes, Leaf, MembersRead},
    core_relo,
    flow::{AddressBase, FixedRead, Reachability},
};

/// The saved registers are a user ABI, and bindings give them other names.
const REGISTERS: [&str; 2] = ["pt_regs", "user_pt_regs"];
const MAX_CHAIN: usize = 8;

struct Reads<'a> {
    attempt: &'a Attempt<'a>,
    compiled: &'a CompiledTypes,
    reach: &'a Reachability,
}

/// One struct that a read may be of.
struct Reading<'a> {
    name: &'a str,
    members_read: MembersRead<'a>,
}

pub(super) fn check(attempt: &Attempt<'_>, reach: &Reachability) -> Vec<Finding> {
    let object = attempt.load.object;
    if !object.relocations.is_empty() || reach.fixed_reads.is_empty() {
        return Vec::new();
    }
    // C can have CO-RE, so an object without it may well be built for each kernel.
    let graded = |finding: Finding| Finding {
        verdict: if object.is_rust {
            finding.verdict
        } else {
            Verdict::Warn
        },
        ..finding
    };
    let reads = match object.compiled() {
        Ok(compiled) => Reads {
            attempt,
            compiled,
            reach,
        },
        Err(error) => {
            let message = format!("the object's structs cannot be read: {error:#}");
            return vec![graded(Finding::unknown(
                Code::LayoutUnknown,
                message,
                "build it again",
            ))];
        }
    };
    let judge = |read: &FixedRead| {
        let finding = match reads.missing_types(read) {
            Some(doubt) => {
                let message = "the layouts that the program was compiled with cannot be compared with the kernel's";
                doubt.finding(Code::TypesUnknown, message)
            }
            None => graded(reads.judge(read)?),
        };
        Some(finding.at(own_line(attempt, read.at)))
    };
    let checked = reach
        .fixed_reads
        .iter()
        .filter(|read| !reads.needs_no_layout(read));
    checked.filter_map(judge).collect()
}

/// A read is inlined from aya's helpers, so the last line before it in the program's own file says more.
fn own_line(attempt: &Attempt<'_>, at: usize) -> Option<Location> {
    let object = attempt.load.object;
    let code = &object
        .functions
        .iter()
        .find(|function| function.code.contains(&at))?
        .code;
    let file = object.location(code.start)?.file;
    (code.start..=at)
        .rev()
        .filter_map(|at| object.location(at))
        .find(|line| line.file == file)
}

fn bytes(read: &FixedRead) -> Option<Range<u64>> {
    let start = u64::try_from(read.offset).ok()?;
    Some(start..start + u64::from(read.size.max(1)))
}

impl<'a> Reads<'a> {
    fn needs_no_layout(&self, read: &FixedRead) -> bool {
        let expected = self.expected(read.base, 0);
        // A string, or a plain value, at the address itself.
        let is_plain = read.offset == 0
            && (read.size == 0
                || (expected.is_none() && matches!(read.base, AddressBase::Read(_))));
        is_plain || expected.is_some_and(|name| REGISTERS.contains(&name))
    }

    /// Why the kernel's side of `read` is not at hand, if it is not.
    fn missing_types(&self, read: &FixedRead) -> Option<Doubt> {
        let target = self.attempt.load.target;
        if let (Context::Undescribed { doubt, .. }, AddressBase::Context(_)) =
            (&self.attempt.context, read.base)
        {
            return Some(doubt.clone());
        }
        let readings = self.readings(read, 0);
        let doubt = |reading: &Reading<'_>| match self.definition(reading.name) {
            _ if REGISTERS.contains(&reading.name) => None,
            None => target
                .unseen(reading.name)
                .or_else(|| target.unseen_type(reading.name))
                .or_else(|| target.foreign_type()),
            // Trimmed BTF decides only if it has every member that is read.
            Some((btf, root)) => {
                let mut leaves = reading.members_read.leaves().into_iter();
                target
                    .vmlinux_gap()
                    .filter(|_| leaves.any(|leaf| place(btf, root, leaf).is_err()))
                    .or_else(|| target.replaced_type(reading.name))
            }
        };
        if readings.is_empty() {
            let replaced = || target.replaced_type(self.expected(read.base, 0)?);
            return target.vmlinux_gap().or_else(replaced);
        }
        readings.iter().find_map(doubt)
    }

    fn judge(&self, read: &FixedRead) -> Option<Finding> {
        let expected = self.expected(read.base, 0);
        let readings = self.readings(read, 0);
        let mut differences = readings.iter().map(|reading| self.difference(reading));
        let Some(first) = differences.next() else {
            return (read.offset != 0 || expected.is_some())
                .then(|| self.unattributed(read, expected));
        };
        let differences: Vec<_> = std::iter::once(first).chain(differences).collect();
        let is_certain = differences.iter().all(Option::is_some);
        let names = || {
            readings
                .iter()
                .map(|reading| reading.name)
                .collect::<Vec<_>>()
                .join(" or ")
        };
        match (
            differences.into_iter().flatten().next(),
            read.base,
            &readings[..],
        ) {
            (Some(finding), ..) => {
                let why = format!(
                    "the read is of {}, and the object does not say which",
                    names()
                );
                Some(finding.unless((!is_certain).then_some(Doubt {
                    why,
                    help: "name the program's target in its section or in kcompat.toml",
                })))
            }
            (None, AddressBase::Context(offset), [only]) => {
                arguments::miscast(self.attempt, offset, only.name)
            }
            _ => None,
        }
    }

    fn unattributed(&self, read: &FixedRead, expected: Option<&str>) -> Finding {
        let what = expected.map_or("kernel memory".to_owned(), |name| format!("struct {name}"));
        let message = format!(
            "the program reads {what} at the fixed offset {}, and the object does not say which member that is",
            read.offset
        );
        let help = match (
            self.attempt.load.object.is_rust,
            self.compiled.is_from_dwarf,
        ) {
            (true, false) => {
                "build it with -C debuginfo=2 -C link-arg=--btf, and check it before it is stripped"
            }
            (true, true) => {
                "read a named member, or pass the offset in a global with kcompat::offset_of"
            }
            (false, _) => "read it with BPF_CORE_READ",
        };
        Finding::unknown(Code::LayoutUnknown, message, help)
    }

    /// The struct that `base` points to, by where it came from.
    fn expected(&self, base: AddressBase, depth: usize) -> Option<&'a str> {
        match base {
            AddressBase::Task => Some("task_struct"),
            AddressBase::Context(offset) => arguments::pointee_at(self.attempt, offset),
            AddressBase::Read(at) if depth < MAX_CHAIN => {
                let source = self
                    .reach
                    .fixed_reads
                    .iter()
                    .find(|read| read.at == at as usize)?;
                let [only] = &self.readings(source, depth + 1)[..] else {
                    return None;
                };
                let index = only
                    .members_read
                    .leaves()
                    .iter()
                    .find_map(|leaf| leaf.points_to)?;
                Some(&self.compiled.structs[index].name)
            }
            _ => None,
        }
    }

    fn readings(&self, read: &FixedRead, depth: usize) -> Vec<Reading<'a>> {
        let Some(bytes) = bytes(read) else {
            return Vec::new();
        };
        let reading = |index: usize| Reading {
            name: &self.compiled.structs[index].name,
            members_read: self.compiled.members_read(index, &bytes),
        };
        let expected = self.expected(read.base, depth);
        let structs = 0..self.compiled.structs.len();
        let named =
            structs.filter(|&index| Some(self.compiled.structs[index].name.as_str()) == expected);
        if let Some(known) = named
            .map(reading)
            .find(|reading| !reading.members_read.leaves().is_empty())
        {
            return vec![known];
        }
        let fits = |reading: &Reading<'_>| {
            let leaves = reading.members_read.leaves();
            leaves.iter().any(|leaf| leaf.bytes.start == bytes.start)
                && (read.size == 0 || leaves.iter().any(|leaf| leaf.bytes.end == bytes.end))
        };
        let is_candidate = |reading: &Reading<'_>| {
            read.base != AddressBase::Task
                && fits(reading)
                && self.definition(reading.name).is_some()
        };
        let mut found: Vec<_> = self
            .compiled
            .roots
            .iter()
            .copied()
            .map(reading)
            .filter(is_candidate)
            .collect();
        if found
            .iter()
            .any(|reading| !REGISTERS.contains(&reading.name))
        {
            found.retain(|reading| !REGISTERS.contains(&reading.name));
        }
        found.dedup_by_key(|reading| reading.name);
        found
    }

    fn definition(&self, name: &str) -> Option<(&'a Btf, TypeId)> {
        let kinds = [Kind::Struct, Kind::Union, Kind::Typedef];
        let found = (self.attempt.load.target)
            .find(|btf| kinds.iter().find_map(|&kind| btf.find(kind, name).next()));
        found.map(|(unit, id)| (unit.btf, id))
    }

    fn difference(&self, reading: &Reading<'_>) -> Option<Finding> {
        let name = Some(reading.name).filter(|name| !REGISTERS.contains(name))?;
        let help = "build against this kernel's bindings, or pass the offset in a global with kcompat::offset_of";
        let Some((btf, root)) = self.definition(name) else {
            let message = format!("the kernel has no type {name}");
            return Some(Finding::fail(Code::TypeMissing, message, help));
        };
        let leaf = reading.members_read.first_mismatch(&|leaf| {
            place(btf, root, leaf).is_ok_and(|found| found == leaf.bytes)
        })?;
        let describe = |bytes: &Range<u64>| {
            format!(
                "{} bytes at offset {}",
                bytes.end - bytes.start,
                bytes.start
            )
        };
        let path = format!("{name}.{}", leaf.path.join("."));
        let finding = Finding::fail(
            Code::LayoutChanged,
            format!("{path} is not where the program was compiled to read it"),
            help,
        );
        let finding = finding.note(format!("the program has {}", describe(&leaf.bytes)));
        Some(match place(btf, root, leaf) {
            Ok(found) => finding.note(format!("the kernel has {}", describe(&found))),
            Err((within, member)) => {
                let instead = self.attempt.load.target.instead(
                    btf,
                    within,
                    member,
                    leaf.bytes.end - leaf.bytes.start,
                );
                finding
                    .note(format!("the kernel has no {member}"))
                    .notes(instead)
            }
        })
    }
}

/// Where the kernel has `leaf`, or else the type that lacks a step to it and that step.
fn place<'a>(btf: &Btf, root: TypeId, leaf: &Leaf<'a>) -> Result<Range<u64>, (TypeId, &'a str)> {
    let (mut start, mut ty) = (0, root);
    for &name in &leaf.path {
        let member = core_relo::find_member(btf, ty, name)
            .ok()
            .flatten()
            .ok_or((ty, name))?;
        (start, ty) = (start + member.offset.0 / 8, member.ty);
    }
    Ok(start..start + btf.size_of(ty).map_or(0, |size| size.0))
}
