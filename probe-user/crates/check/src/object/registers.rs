//! Whether an object reads saved registers, and of which architecture.
//!
//! Only such a read ties an object to an architecture. Having `pt_regs` among its types, or passing
//! the context to a helper, does not.

use std::collections::BTreeSet;

use kcompat_btf::{Btf, Kind, Type};
use kcompat_kernel::{Arch, arch};
use kcompat_report::{Code, Finding, Verdict};
use rayon::prelude::*;

use super::{
    Attempt, Load, arguments, attach::Context, defects, externs::Value, paths, relocations,
};
use crate::{
    Policy,
    program::{
        Object, Program, Reference,
        core_relo::RelocationKind,
        flow::{
            self, ContextWord, DataSource, LoadFacts, PtRegsSource, PtRegsUse, Scalar,
            VerifierFeatures,
        },
        section::Hook,
    },
};

/// `MAX_BPF_FUNC_ARGS`.
const MAX_ARGUMENTS: i32 = 12;

/// How an object's reads of registers fit a kernel.
pub(super) enum Fit {
    /// No program is judged, for this reason.
    Not(Finding),
    /// The programs are judged. This is what stays in doubt for each; it may be empty.
    Judged(Vec<Option<Finding>>),
}

/// What one program reads of the saved registers.
#[derive(Default)]
struct Reads {
    /// For the structs that it reads with CO-RE, the architectures that each can be of.
    relocated: Vec<&'static [Arch]>,
    /// The first read at a fixed offset, and the offsets of all.
    first_fixed: Option<usize>,
    offsets: Vec<Option<i32>>,
    /// Whether it may make other such reads.
    is_incomplete: bool,
    limit: Option<flow::Limit>,
}

pub(super) fn fit(load: &Load<'_>, policy: &Policy) -> Fit {
    let (object, kernel) = (load.object, load.target.kernel.identity().arch);
    let is_native = |arches: &[Arch]| kernel.is_some_and(|arch| arches.contains(&arch));
    let declared = object.btf.as_ref().map(declared).unwrap_or_default();
    if !declared.is_empty() && declared.iter().all(|(_, arches)| is_native(arches)) {
        return Fit::Judged(Vec::new());
    }
    let read = |program| reads(load, policy, program, !declared.is_empty());
    let all: Vec<_> = object.programs.par_iter().map(read).collect();

    // An object may have a CO-RE flavour for each architecture, of which the loader picks one.
    let relocated = || all.iter().flat_map(|reads| &reads.relocated);
    if let Some(arches) = relocated().find(|_| !relocated().any(|arches| is_native(arches))) {
        return Fit::Not(foreign(arches, kernel));
    }
    let is_fixed =
        |reads: &Reads| reads.first_fixed.is_some() || reads.is_incomplete || reads.limit.is_some();
    if !all.iter().any(is_fixed) {
        return Fit::Judged(Vec::new());
    }
    let owners = compiled_for(object, &declared);
    if is_native(&owners) {
        return Fit::Judged(Vec::new());
    }
    if !owners.is_empty() && all.iter().any(|reads| reads.first_fixed.is_some()) {
        return Fit::Not(foreign(&owners, kernel));
    }
    let offsets: Option<Vec<_>> = all
        .iter()
        .flat_map(|reads| &reads.offsets)
        .copied()
        .collect();
    let likely = offsets.and_then(|all| arch::of_register_offsets(&all, object.is_big_endian));
    if likely.is_some() && likely == kernel {
        return Fit::Judged(Vec::new());
    }
    let doubt = |reads: &Reads| is_fixed(reads).then(|| undecided(object, reads, likely));
    Fit::Judged(all.iter().map(doubt).collect())
}

fn foreign(owners: &[Arch], kernel: Option<Arch>) -> Finding {
    let names: Vec<_> = owners.iter().map(|arch| arch.name()).collect();
    let reads = format!("the object reads the registers of {}", names.join(" or "));
    match kernel {
        Some(kernel) => Finding::new(
            Verdict::Skipped,
            Code::ArchOther,
            format!("{reads}, and the kernel is {kernel}"),
            "build the object for this architecture too",
        ),
        None => Finding::unknown(
            Code::ArchUnknown,
            format!("{reads}, and the kernel's architecture is not known"),
            "give the kernel's whole BTF, or skip the object on a kernel that it is not meant for",
        ),
    }
}

fn undecided(object: &Object, reads: &Reads, likely: Option<Arch>) -> Finding {
    let finding = match (reads.first_fixed, reads.limit) {
        (None, Some(limit)) => return paths::incomplete(limit),
        (Some(at), _) => Finding::unknown(
            Code::ArchUnknown,
            "the program reads saved registers at fixed offsets, and the object does not say of which architecture",
            if object.is_rust {
                "build it with -C debuginfo=2 -C link-arg=--btf, and check it before it is stripped"
            } else {
                "build it with -g, and read them through the architecture's struct pt_regs"
            },
        )
        .at(object.location(at)),
        (None, None) => Finding::unknown(
            Code::ArchUnknown,
            "the program may read the saved registers of another architecture, through a pointer that cannot be followed",
            "build the object for this architecture, and name the program's target",
        ),
    };
    finding.notes(likely.map(|arch| format!("its offsets are those of {arch}")))
}

/// The object's structs of saved registers that tell an architecture.
fn declared(btf: &Btf) -> Vec<(&str, &'static [Arch])> {
    let structs = btf.definitions().filter(|one| one.kind == Kind::Struct);
    let registers = structs.filter(|one| arch::is_registers(btf.name_of(one.id)));
    let each = registers.map(|one| (btf.name_of(one.id), arch::of_registers(btf, one.id)));
    each.filter(|(_, arches)| !arches.is_empty()).collect()
}

/// The architectures whose layout the object's fixed offsets can be from; none if it does not tell.
fn compiled_for(object: &Object, declared: &[(&str, &'static [Arch])]) -> Vec<Arch> {
    let unflavoured = declared.iter().filter(|(name, _)| !name.contains("___"));
    let mut each: Vec<_> = unflavoured.map(|&(_, arches)| arches).collect();
    // Only DWARF has a struct that is used just in a cast.
    if let Some(compiled) = each.is_empty().then(|| object.compiled().ok()).flatten() {
        for registers in compiled
            .structs
            .iter()
            .filter(|one| arch::is_registers(&one.name))
        {
            let names: Vec<_> = registers.members.iter().map(|one| &*one.name).collect();
            each.extend(Some(arch::of_register_names(&names)).filter(|found| !found.is_empty()));
        }
    }
    let first = each.first().copied().unwrap_or_default().iter().copied();
    first
        .filter(|arch| each.iter().all(|other| other.contains(arch)))
        .collect()
}

fn reads(load: &Load<'_>, policy: &Policy, program: &Program, has_types: bool) -> Reads {
    let object = load.object;
    if defects::in_code(object, program).next().is_some() {
        return Reads::default();
    }
    let attempt = Attempt::new(load, program, policy).0;
    // The loader may attach it to sys_enter, or to a system call's wrapper.
    let is_guess = has_types && attempt.section.target.is_none() && takes_arguments(&attempt);
    let source = if is_guess {
        PtRegsSource::Arguments(vec![0])
    } else {
        source(&attempt)
    };
    let relocation_at = |at: usize| match object.references[at] {
        Reference::Relocation(index) => Some(&object.relocations[index]),
        _ => None,
    };
    let is_source = |at: usize| {
        object.code[at].helper() == Some(flow::TASK_PT_REGS)
            || relocation_at(at)
                .is_some_and(|one| one.pt_regs_type.is_some() || one.is_pt_regs_field)
    };
    let functions = object.functions_of(program);
    let has_source = source != PtRegsSource::Arguments(Vec::new())
        || functions.iter().any(|one| one.code.clone().any(is_source));
    if !has_source {
        return Reads::default();
    }
    let PtRegsUse {
        instructions,
        mut fixed,
        is_incomplete,
        limit,
    } = flow::pt_regs_use(object, program, &AnyLoad(load), &source);
    // A copy from their start relies on no layout if the source names no struct for them.
    let is_plain_copy = |&(at, offset): &(usize, _)| offset == Some(0) && object.code[at].is_call();
    if !has_types
        && !fixed.is_empty()
        && fixed.iter().all(is_plain_copy)
        && names_no_registers(&attempt)
    {
        fixed.clear();
    }
    let named = instructions.into_iter().filter_map(relocation_at);
    let named =
        named.filter(|one| one.kind == RelocationKind::FieldOffset && !one.is_pt_regs_field);
    let mut structs: Vec<_> = named.filter_map(|one| one.pt_regs_type).collect();
    structs.sort_unstable_by_key(|id| id.number());
    structs.dedup();
    let owners = structs
        .into_iter()
        .filter_map(|id| Some(arch::of_registers(object.btf.as_ref()?, id)));
    // `struct pt_regs` is smaller than this everywhere.
    let offset =
        |&(_, offset): &(usize, Option<i32>)| offset.filter(|offset| (0..512).contains(offset));
    let offsets: BTreeSet<_> = fixed.iter().map(offset).collect();
    Reads {
        relocated: owners.filter(|arches| !arches.is_empty()).collect(),
        first_fixed: fixed.first().map(|&(at, _)| at).filter(|_| !is_guess),
        offsets: offsets.into_iter().collect(),
        is_incomplete: is_incomplete || (is_guess && !fixed.is_empty()),
        limit,
    }
}

/// Whether the object has types, and neither they nor the program's prototype name saved registers.
fn names_no_registers(attempt: &Attempt<'_>) -> bool {
    let object = attempt.load.object;
    let structs = object.compiled().map(|compiled| &compiled.structs);
    !object.is_rust
        && declares_registers(attempt) == Some(false)
        && structs.is_ok_and(|all| !all.iter().any(|one| arch::is_registers(&one.name)))
}

fn takes_arguments(attempt: &Attempt<'_>) -> bool {
    matches!(
        attempt.section.hook(),
        Hook::RawTracepoint | Hook::BtfTracepoint | Hook::Fentry | Hook::Fexit | Hook::ModifyReturn
    )
}

fn source(attempt: &Attempt<'_>) -> PtRegsSource {
    let is_registers = match attempt.section.program_type() {
        "KPROBE" | "PERF_EVENT" => true,
        "EXT" | "" => declares_registers(attempt).unwrap_or(false),
        _ => false,
    };
    if is_registers {
        return PtRegsSource::Context;
    }
    // Another architecture's wrapper, such as `__x64_sys_read`, has no prototype in this kernel.
    let is_syscall = |name: &str| {
        let wrapper = name
            .strip_prefix("__")
            .and_then(|rest| rest.split_once("_sys_"));
        matches!(name, "sys_enter" | "sys_exit")
            || wrapper.is_some_and(|(arch, _)| {
                matches!(arch, "x64" | "ia32" | "arm64" | "riscv" | "s390x")
            })
    };
    let has_signature = matches!(attempt.context, Context::Words(_) | Context::Typed { .. });
    let target = attempt.section.target.as_deref();
    if !has_signature && takes_arguments(attempt) && target.is_some_and(is_syscall) {
        return PtRegsSource::Arguments(vec![0]);
    }
    let offsets = (0..MAX_ARGUMENTS).map(|word| 8 * word);
    let points_to_registers =
        |&offset: &i32| arguments::pointee_at(attempt, offset).is_some_and(arch::is_registers);
    PtRegsSource::Arguments(offsets.filter(points_to_registers).collect())
}

/// Whether the program's own prototype says that its context begins with saved registers.
fn declares_registers(attempt: &Attempt<'_>) -> Option<bool> {
    let btf = attempt.load.object.btf.as_ref()?;
    let Type::Prototype { parameters, .. } = btf.get(btf.prototype(&attempt.program.name)?).ok()?
    else {
        return None;
    };
    let name = btf.name_of(btf.resolve(btf.pointee(parameters.first()?.1)?).ok()?);
    Some(arch::is_registers(name) || name == "bpf_perf_event_data")
}

/// A load with any globals and kconfig values. Only a CO-RE test of the registers' own struct
/// keeps a read of them from counting.
struct AnyLoad<'a>(&'a Load<'a>);

impl LoadFacts for AnyLoad<'_> {
    fn relocated(&self, at: usize, index: usize) -> Option<u64> {
        let relocation = &self.0.object.relocations[index];
        if relocation.kind == RelocationKind::FieldOffset {
            return Some(relocation.local.value);
        }
        relocation
            .pt_regs_type
            .and_then(|_| relocations::patched(self.0, at, index))
    }

    fn has_extern(&self, index: usize) -> bool {
        matches!(self.0.externs[index].value, Value::Found(_))
    }

    fn constant(&self, _: DataSource, _: usize, _: usize) -> Option<Scalar> {
        None
    }

    fn context(&self, _: i32) -> ContextWord {
        ContextWord::Unknown
    }

    fn verifier(&self) -> VerifierFeatures {
        VerifierFeatures {
            follows_unknown_operands: true,
            keeps_narrow_spills: true,
            keeps_immediates: true,
            forgets_read_numbers: false,
            forgets_read_pointers: false,
            verifies_every_global: false,
        }
    }
}
