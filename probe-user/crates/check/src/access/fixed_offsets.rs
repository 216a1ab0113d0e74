//! Reads of kernel structs without CO-RE, as all Rust programs make them: whether the kernel has
//! each member at the offset that was compiled in.
//!
//! The code has only offsets. A read is attributed to a struct by where its pointer came from, or
//! else by which of the structs that the program points to has a member at exactly those bytes.

use std::ops::Range;

use kcompat_btf::{Btf, Kind, TypeId};
use kcompat_report::{Location, Verdict};

use super::{arguments, enum_values};
use crate::{
    attach::Context,
    diagnostic::{
        Diagnostic, MissingEvidence, Note, ObjectFault, Problem, ProgramFault, TypeFault,
    },
    load::ProgramLoad,
    program::{
        Object,
        compiled::{CompiledTypes, Leaf, MembersRead},
        core_relo,
        flow::{AddressBase, FixedRead, Reachability},
        section::Hook,
    },
};

/// How many pointers are followed back to find which struct a read is of.
const MAX_POINTER_CHAIN: usize = 8;

struct Checker<'a> {
    load: &'a ProgramLoad<'a>,
    compiled: &'a CompiledTypes,
    reachability: &'a Reachability,
}

/// A struct that a read may be of, and the members that it would then read.
struct Candidate<'a> {
    name: &'a str,
    members: MembersRead<'a>,
}

/// The saved registers are a user ABI, and bindings give their members other names.
fn is_pt_regs(name: &str) -> bool {
    matches!(name, "pt_regs" | "user_pt_regs")
}

/// Checks the offsets, and the enumerators' values, that were compiled into the program.
pub fn check(load: &ProgramLoad<'_>, reachability: &Reachability) -> Vec<Diagnostic> {
    let mut found = check_offsets(load, reachability);
    found.extend(enum_values::check(load, reachability));
    found
}

fn check_offsets(load: &ProgramLoad<'_>, reachability: &Reachability) -> Vec<Diagnostic> {
    let object = load.object;
    if !object.relocations.is_empty() || reachability.fixed_reads.is_empty() {
        return Vec::new();
    }
    // An object that could have used CO-RE may well be built for each kernel, so it only gets warnings.
    let weigh = |mut diagnostic: Diagnostic| {
        if !object.is_built_by_rustc {
            diagnostic.verdict = Verdict::Warn;
        }
        diagnostic
    };
    let checker = match object.compiled() {
        Ok(compiled) => Checker {
            load,
            compiled,
            reachability,
        },
        Err(error) => {
            let fault = ObjectFault::StructsUnreadable(format!("{error:#}"));
            return vec![weigh(Problem::Object(fault).unknown())];
        }
    };
    let check = |read: &FixedRead| {
        let diagnostic = match checker.missing_evidence(read) {
            Some(missing) => Problem::Program(ProgramFault::LayoutsUnchecked).uncertain(missing),
            None => weigh(checker.check_read(read)?),
        };
        Some(diagnostic.at(caller_location(object, read.at)))
    };
    (reachability.fixed_reads.iter())
        .filter(|read| checker.depends_on_layout(read))
        .filter_map(check)
        .collect()
}

/// Returns the last line up to `at` that is in its function's own file. The read itself is inlined
/// from aya's helpers.
fn caller_location(object: &Object, at: usize) -> Option<Location> {
    let start = object.functions.get(object.function_at(at))?.code.start;
    let file = object.location(start)?.file;
    let mut lines = (start..=at).rev().filter_map(|at| object.location(at));
    lines.find(|line| line.file == file)
}

impl<'a> Checker<'a> {
    fn depends_on_layout(&self, read: &FixedRead) -> bool {
        let pointee = self.pointee(read.base, 0);
        // A string, or a plain value, at the address itself.
        let is_plain = read.offset == 0
            && (read.size == 0 || (pointee.is_none() && matches!(read.base, AddressBase::Read(_))));
        !is_plain && !pointee.is_some_and(is_pt_regs) && !self.is_user_memory(read.base, 0)
    }

    /// Whether `base` is an argument of a system call or a uprobe, or was read through one.
    fn is_user_memory(&self, base: AddressBase, depth: usize) -> bool {
        match base {
            AddressBase::Context(_) => {
                self.load.section.hook() == Hook::Uprobe
                    || matches!(&self.load.context, Context::Record(event) if event.is_syscall())
            }
            AddressBase::Read(at) if depth < MAX_POINTER_CHAIN => {
                (self.read_at(at)).is_some_and(|source| self.is_user_memory(source.base, depth + 1))
            }
            _ => false,
        }
    }

    fn read_at(&self, at: u32) -> Option<&'a FixedRead> {
        (self.reachability.fixed_reads.iter()).find(|read| read.at == at as usize)
    }

    /// Returns why the kernel's side of `read` is not known, if it is not.
    fn missing_evidence(&self, read: &FixedRead) -> Option<MissingEvidence> {
        let facts = self.load.facts;
        if let (Context::Undescribed { missing, .. }, AddressBase::Context(_)) =
            (&self.load.context, read.base)
        {
            return Some(missing.clone());
        }
        let candidates = self.candidates(read, 0);
        if candidates.is_empty() {
            return (facts.vmlinux_gap()).or_else(|| facts.layout_gap(self.pointee(read.base, 0)?));
        }
        let mut structs = candidates
            .iter()
            .filter(|candidate| !is_pt_regs(candidate.name));
        structs.find_map(|Candidate { name, members }| match self.kernel_type(name) {
            None => (facts.name_gap(name))
                .or_else(|| facts.type_gap(name))
                .or_else(|| facts.foreign_type_gap()),
            // Trimmed BTF decides only if it has every member that is read.
            Some((btf, root)) => (facts.vmlinux_gap())
                .filter(|_| (members.leaves().iter()).any(|leaf| locate(btf, root, leaf).is_err()))
                .or_else(|| facts.layout_gap(name)),
        })
    }

    fn check_read(&self, read: &FixedRead) -> Option<Diagnostic> {
        let candidates = self.candidates(read, 0);
        if candidates.is_empty() {
            let within = self.pointee(read.base, 0);
            return (read.offset != 0 || within.is_some()).then(|| {
                let problem = Problem::UnattributedRead {
                    within: within.map(str::to_owned),
                    offset: read.offset,
                    loader: self.load.object.loader,
                    has_dwarf: self.compiled.is_from_dwarf,
                };
                problem.unknown()
            });
        }
        let mut differences = candidates
            .iter()
            .filter_map(|candidate| self.compare(candidate));
        match (differences.next(), read.base, &candidates[..]) {
            (Some(first), ..) => {
                let all_differ = 1 + differences.count() == candidates.len();
                let names = candidates.iter().map(|candidate| candidate.name.into());
                let missing = (!all_differ).then(|| MissingEvidence::StructOfRead(names.collect()));
                Some(first.with_missing(missing))
            }
            (None, AddressBase::Context(offset), [only]) => {
                arguments::check_cast(self.load, offset, only.name)
            }
            _ => None,
        }
    }

    /// Returns the struct that `base` points to, by where the pointer came from.
    fn pointee(&self, base: AddressBase, depth: usize) -> Option<&'a str> {
        match base {
            AddressBase::Task => Some("task_struct"),
            AddressBase::Context(offset) => arguments::pointee_at(self.load, offset),
            AddressBase::Read(at) if depth < MAX_POINTER_CHAIN => {
                let [only] = &self.candidates(self.read_at(at)?, depth + 1)[..] else {
                    return None;
                };
                let index = (only.members.leaves().iter()).find_map(|leaf| leaf.points_to)?;
                Some(&self.compiled.structs[index].name)
            }
            _ => None,
        }
    }

    fn candidates(&self, read: &FixedRead, depth: usize) -> Vec<Candidate<'a>> {
        let Ok(start) = u64::try_from(read.offset) else {
            return Vec::new();
        };
        let (bytes, structs) = (
            start..start + u64::from(read.size.max(1)),
            &self.compiled.structs,
        );
        let candidate = |index: usize| Candidate {
            name: &structs[index].name,
            members: self.compiled.members_read(index, &bytes),
        };
        let pointee = self.pointee(read.base, depth);
        let known = (0..structs.len())
            .filter(|&index| Some(structs[index].name.as_str()) == pointee)
            .map(candidate)
            .find(|candidate| !candidate.members.leaves().is_empty());
        if known.is_some() || read.base == AddressBase::Task {
            return Vec::from_iter(known);
        }
        let fits = |candidate: &Candidate<'_>| {
            let leaves = candidate.members.leaves();
            leaves.iter().any(|leaf| leaf.bytes.start == bytes.start)
                && (read.size == 0 || leaves.iter().any(|leaf| leaf.bytes.end == bytes.end))
                && self.kernel_type(candidate.name).is_some()
        };
        let roots = self.compiled.roots.iter().copied();
        let mut found: Vec<_> = roots.map(candidate).filter(fits).collect();
        if found.iter().any(|candidate| !is_pt_regs(candidate.name)) {
            found.retain(|candidate| !is_pt_regs(candidate.name));
        }
        found.dedup_by_key(|candidate| candidate.name);
        found
    }

    fn kernel_type(&self, name: &str) -> Option<(&'a Btf, TypeId)> {
        let kinds = [Kind::Struct, Kind::Union, Kind::Typedef];
        let find = |btf: &Btf| kinds.iter().find_map(|&kind| btf.find(kind, name).next());
        self.load
            .facts
            .find(name, find)
            .map(|(unit, id)| (unit.btf, id))
    }

    /// Reports the first member of `candidate` that the kernel has elsewhere, or lacks.
    fn compare(&self, candidate: &Candidate<'_>) -> Option<Diagnostic> {
        let name = Some(candidate.name).filter(|name| !is_pt_regs(name))?;
        let Some((btf, root)) = self.kernel_type(name) else {
            let fault = TypeFault::TypeMissing {
                is_relocated: false,
            };
            return Some(Problem::Type(name.into(), fault).fail());
        };
        let is_in_place =
            |leaf: &Leaf<'_>| locate(btf, root, leaf).is_ok_and(|bytes| bytes == leaf.bytes);
        let leaf = candidate.members.first_mismatch(&is_in_place)?;
        let path = format!("{name}.{}", leaf.path.join("."));
        let moved = Problem::Type(path, TypeFault::Moved).fail();
        let moved = moved.with_note(Note::ProgramBytes(leaf.bytes.clone()));
        Some(match locate(btf, root, leaf) {
            Ok(bytes) => moved.with_note(Note::KernelBytes(bytes)),
            Err((within, member)) => {
                let size = leaf.bytes.end - leaf.bytes.start;
                let similar = self.load.facts.similar_members(btf, within, member, size);
                moved
                    .with_note(Note::NoMember(member.into()))
                    .with_notes(similar)
            }
        })
    }
}

/// Returns the bytes of `leaf` in the kernel's type `root`, or else the type that lacks a member on
/// the way, and that member.
fn locate<'a>(btf: &Btf, root: TypeId, leaf: &Leaf<'a>) -> Result<Range<u64>, (TypeId, &'a str)> {
    let (mut start, mut ty) = (0, root);
    for &name in &leaf.path {
        let member = core_relo::find_member(btf, ty, name).ok().flatten();
        let member = member.ok_or((ty, name))?;
        (start, ty) = (start + member.offset.0 / 8, member.ty);
    }
    Ok(start..start + btf.size_of(ty).map_or(0, |size| size.0))
}
