//! Which architecture an object was built for, by how it reads saved registers.
//!
//! Only such a read ties an object to an architecture. Having `pt_regs` among its types, or passing
//! the context to a helper, does not.

mod reads;

use kcompat_btf::{Btf, Kind};
use kcompat_kernel::{Arch, arch};
use kcompat_report::Verdict;
use rayon::prelude::*;

use self::reads::RegisterReads;
use crate::{
    diagnostic::{Diagnostic, Note, ObjectFault, Problem, ProgramFault},
    load::{ObjectLoad, ProgramLoad},
    program::Object,
};

/// How an object's architecture compares with the kernel's.
pub enum ArchMatch {
    /// The object is for this architecture, or for any.
    Same,
    /// It is for another, or the kernel's is not known, so none of its programs is checked.
    Other(Box<Diagnostic>),
    /// The object does not tell. For each program and attach target, this has a diagnostic if the
    /// architecture matters there.
    Undecided(Vec<Vec<Option<Diagnostic>>>),
}

/// A struct of saved registers in the object's BTF, and the architectures that it can be from.
type RegisterStruct<'a> = (&'a str, &'static [Arch]);

impl ArchMatch {
    /// `programs` has the loads of each program of the object.
    pub fn of(resolved: &ObjectLoad<'_>, programs: &[Vec<ProgramLoad<'_>>]) -> Self {
        let (object, kernel) = (resolved.object, resolved.facts.kernel.identity().arch);
        let is_native = |arches: &[Arch]| kernel.is_some_and(|arch| arches.contains(&arch));
        let declared = object.btf.as_ref().map_or_else(Vec::new, register_structs);
        let declares_registers = !declared.is_empty();
        if declares_registers && declared.iter().all(|(_, arches)| is_native(arches)) {
            return Self::Same;
        }
        let find_reads = |load| RegisterReads::of(load, declares_registers);
        let reads: Vec<Vec<_>> = (programs.par_iter())
            .map(|loads| loads.iter().map(find_reads).collect())
            .collect();
        let all = || reads.iter().flatten();

        // An object may have a CO-RE flavour for each architecture, of which the loader picks one.
        let relocated: Vec<_> = all().flat_map(|reads| &reads.relocated).collect();
        if let Some(arches) = relocated.first()
            && !relocated.iter().any(|arches| is_native(arches))
        {
            return Self::other(arches.to_vec(), kernel);
        }
        if !all().any(RegisterReads::may_use_fixed_offsets) {
            return Self::Same;
        }
        let built_for = arches_of_fixed_offsets(object, &declared);
        if is_native(&built_for) {
            return Self::Same;
        }
        if !built_for.is_empty() && all().any(|reads| reads.first_fixed.is_some()) {
            return Self::other(built_for, kernel);
        }
        let offsets: Option<Vec<_>> = all().flat_map(|reads| &reads.offsets).copied().collect();
        let likely =
            offsets.and_then(|offsets| arch::of_register_offsets(&offsets, object.is_big_endian));
        if likely.is_some() && likely == kernel {
            return Self::Same;
        }
        let report = |reads| undecided(object, reads, likely);
        Self::Undecided(
            reads
                .iter()
                .map(|each| each.iter().map(report).collect())
                .collect(),
        )
    }

    fn other(built_for: Vec<Arch>, kernel: Option<Arch>) -> Self {
        let diagnostic = match kernel {
            Some(kernel) => Problem::Object(ObjectFault::OtherArch { built_for, kernel })
                .with_verdict(Verdict::Skipped),
            None => Problem::Object(ObjectFault::KernelArchUnknown { built_for }).unknown(),
        };
        Self::Other(Box::new(diagnostic))
    }

    /// Returns the diagnostic for the program and the attach target with these indices.
    pub fn undecided(&self, program: usize, target: usize) -> Option<Diagnostic> {
        match self {
            Self::Undecided(all) => all[program][target].clone(),
            Self::Same | Self::Other(_) => None,
        }
    }
}

fn undecided(object: &Object, reads: &RegisterReads, likely: Option<Arch>) -> Option<Diagnostic> {
    let unknown = |fault| Problem::Program(fault).unknown();
    let diagnostic = match (reads.first_fixed, reads.limit) {
        (Some(at), _) => {
            unknown(ProgramFault::FixedRegisterOffsets(object.loader)).at(object.location(at))
        }
        (None, Some(limit)) => return Some(unknown(ProgramFault::LimitExceeded(limit))),
        (None, None) if reads.is_incomplete => unknown(ProgramFault::UntrackedRegisters),
        (None, None) => return None,
    };
    Some(diagnostic.with_notes(likely.map(Note::LikelyArch)))
}

/// Returns the object's structs of saved registers that identify an architecture.
fn register_structs(btf: &Btf) -> Vec<RegisterStruct<'_>> {
    (btf.definitions())
        .filter(|definition| definition.kind == Kind::Struct)
        .map(|definition| (btf.name_of(definition.id), definition.id))
        .filter(|(name, _)| arch::is_registers(name))
        .map(|(name, id)| (name, arch::of_registers(btf, id)))
        .filter(|(_, arches)| !arches.is_empty())
        .collect()
}

/// Returns the architectures that the object's fixed offsets can be from; none if it does not tell.
fn arches_of_fixed_offsets(object: &Object, declared: &[RegisterStruct<'_>]) -> Vec<Arch> {
    let unflavoured = declared.iter().filter(|(name, _)| !name.contains("___"));
    let mut sets: Vec<_> = unflavoured.map(|&(_, arches)| arches).collect();
    // Only DWARF has a struct that is used just in a cast.
    if sets.is_empty()
        && let Ok(compiled) = object.compiled()
    {
        let structs = compiled.structs.iter();
        for registers in structs.filter(|candidate| arch::is_registers(&candidate.name)) {
            let names: Vec<_> = registers
                .members
                .iter()
                .map(|member| &*member.name)
                .collect();
            sets.extend(Some(arch::of_register_names(&names)).filter(|set| !set.is_empty()));
        }
    }
    let first = sets.first().copied().unwrap_or_default().iter().copied();
    first
        .filter(|arch| sets.iter().all(|set| set.contains(arch)))
        .collect()
}
