//! Finds where one program reads saved registers.

use std::collections::BTreeSet;

use kcompat_btf::Type;
use kcompat_kernel::{Arch, arch};
use kcompat_releases::uapi::ProgramType;

use crate::{
    access::arguments,
    attach::{Context, MAX_ARGUMENTS},
    externs::ExternValue,
    load::{ObjectLoad, ProgramLoad},
    program::{
        Object, Reference,
        core_relo::{Relocation, RelocationKind},
        flow::{self, ContextWord, DataSource, LoadFacts, PtRegsSource, Scalar, VerifierFeatures},
        section::Hook,
    },
};

/// `struct pt_regs` is smaller than this on every architecture.
const MAX_PT_REGS_SIZE: i32 = 512;

#[derive(Default)]
pub struct RegisterReads {
    /// For each struct that is read with CO-RE, the architectures that it can be from.
    pub relocated: Vec<&'static [Arch]>,
    /// The first instruction that reads at a fixed offset.
    pub first_fixed: Option<usize>,
    /// The offsets of all such reads; `None` for one that is not known.
    pub offsets: BTreeSet<Option<i32>>,
    /// Whether the program may make other such reads.
    pub is_incomplete: bool,
    pub limit: Option<flow::Limit>,
}

impl RegisterReads {
    /// `declares_registers` says whether the object's BTF has an architecture's register struct.
    pub fn of(load: &ProgramLoad<'_>, declares_registers: bool) -> Self {
        let (object, program) = (load.object, load.program);
        if object.defects_of(program).next().is_some() {
            return Self::default();
        }
        // The loader may attach such a program to sys_enter, or to a system call's wrapper.
        let is_guess = declares_registers && load.section.target.is_none() && takes_arguments(load);
        let source = if is_guess {
            PtRegsSource::Arguments(vec![0])
        } else {
            pt_regs_source(load)
        };
        if source == PtRegsSource::Arguments(Vec::new()) && !obtains_pt_regs(load) {
            return Self::default();
        }
        let mut usage = flow::pt_regs_use(object, program, &AnyConfig(load.resolved), &source);

        // A copy from offset 0 relies on no layout if the source names no register struct.
        let is_plain_copy =
            |&(at, offset): &(usize, _)| offset == Some(0) && object.code[at].is_call();
        if !declares_registers
            && !usage.fixed.is_empty()
            && usage.fixed.iter().all(is_plain_copy)
            && names_no_register_struct(load)
        {
            usage.fixed.clear();
        }
        let mut structs: Vec<_> = (usage.instructions.into_iter())
            .filter_map(|at| relocation_at(object, at))
            .filter(|relocation| {
                relocation.kind == RelocationKind::FieldOffset && !relocation.is_pt_regs_field
            })
            .filter_map(|relocation| relocation.pt_regs_type)
            .collect();
        structs.sort_unstable_by_key(|id| id.number());
        structs.dedup();
        let is_plausible = |offset: &i32| (0..MAX_PT_REGS_SIZE).contains(offset);
        Self {
            relocated: (structs.into_iter())
                .filter_map(|id| Some(arch::of_registers(object.btf.as_ref()?, id)))
                .filter(|arches| !arches.is_empty())
                .collect(),
            first_fixed: usage.fixed.first().map(|&(at, _)| at).filter(|_| !is_guess),
            offsets: (usage.fixed.iter())
                .map(|(_, offset)| offset.filter(is_plausible))
                .collect(),
            is_incomplete: usage.is_incomplete || (is_guess && !usage.fixed.is_empty()),
            limit: usage.limit,
        }
    }

    pub fn may_use_fixed_offsets(&self) -> bool {
        self.first_fixed.is_some() || self.is_incomplete || self.limit.is_some()
    }
}

fn relocation_at(object: &Object, at: usize) -> Option<&Relocation> {
    match object.references[at] {
        Reference::Relocation(index) => Some(&object.relocations[index]),
        _ => None,
    }
}

/// Whether the program's code gets at saved registers by a helper or a CO-RE relocation.
fn obtains_pt_regs(load: &ProgramLoad<'_>) -> bool {
    let object = load.object;
    let functions = object.functions_of(load.program).into_iter();
    functions
        .flat_map(|function| function.code.clone())
        .any(|at| {
            object.code[at].helper() == Some(flow::TASK_PT_REGS)
                || relocation_at(object, at).is_some_and(|relocation| {
                    relocation.pt_regs_type.is_some() || relocation.is_pt_regs_field
                })
        })
}

/// Whether the object has C types, and neither they nor the program's prototype name saved registers.
fn names_no_register_struct(load: &ProgramLoad<'_>) -> bool {
    !load.object.is_built_by_rustc
        && takes_pt_regs(load) == Some(false)
        && load.object.compiled().is_ok_and(|compiled| {
            !(compiled.structs.iter()).any(|candidate| arch::is_registers(&candidate.name))
        })
}

fn takes_arguments(load: &ProgramLoad<'_>) -> bool {
    matches!(
        load.section.hook(),
        Hook::RawTracepoint | Hook::BtfTracepoint | Hook::Fentry | Hook::Fexit | Hook::ModifyReturn
    )
}

/// Returns where the program's context has saved registers.
fn pt_regs_source(load: &ProgramLoad<'_>) -> PtRegsSource {
    let is_context = match load.section.program_type() {
        Some(ProgramType::Kprobe | ProgramType::PerfEvent) => true,
        Some(ProgramType::Ext) | None => takes_pt_regs(load) == Some(true),
        _ => false,
    };
    if is_context {
        return PtRegsSource::Context;
    }
    // Another architecture's wrapper, such as `__x64_sys_read`, has no prototype in this kernel.
    let has_prototype = matches!(
        load.context,
        Context::RawArguments(_) | Context::TypedArguments { .. }
    );
    let target = load.section.target.as_deref();
    if !has_prototype && takes_arguments(load) && target.is_some_and(is_syscall_entry) {
        return PtRegsSource::Arguments(vec![0]);
    }
    let offsets = (0..).step_by(8).take(MAX_ARGUMENTS);
    let is_pt_regs =
        |&offset: &i32| arguments::pointee_at(load, offset).is_some_and(arch::is_registers);
    PtRegsSource::Arguments(offsets.filter(is_pt_regs).collect())
}

fn is_syscall_entry(name: &str) -> bool {
    let wrapper = name
        .strip_prefix("__")
        .and_then(|rest| rest.split_once("_sys_"));
    matches!(name, "sys_enter" | "sys_exit")
        || matches!(
            wrapper,
            Some(("x64" | "ia32" | "arm64" | "riscv" | "s390x", _))
        )
}

/// Whether the program's own prototype says that its context begins with saved registers.
fn takes_pt_regs(load: &ProgramLoad<'_>) -> Option<bool> {
    let btf = load.object.btf.as_ref()?;
    let Type::Prototype { parameters, .. } = btf.get(btf.prototype(&load.program.name)?).ok()?
    else {
        return None;
    };
    let name = btf.name_of(btf.resolve(btf.pointee(parameters.first()?.1)?).ok()?);
    Some(arch::is_registers(name) || name == "bpf_perf_event_data")
}

/// A load whose globals and kconfig values may be anything. Only a CO-RE test of the register struct
/// itself makes a read of it unreachable.
struct AnyConfig<'a>(&'a ObjectLoad<'a>);

impl LoadFacts for AnyConfig<'_> {
    fn relocated(&self, at: usize, index: usize) -> Option<u64> {
        let relocation = &self.0.object.relocations[index];
        if relocation.kind == RelocationKind::FieldOffset {
            return Some(relocation.local.value);
        }
        (relocation.pt_regs_type).and_then(|_| self.0.relocations.patched_value(at, index))
    }

    fn has_extern(&self, index: usize) -> bool {
        matches!(self.0.externs[index].value, ExternValue::Symbol(_))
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
