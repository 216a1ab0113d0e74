//! Whether the kernel passes the arguments that a program reads, with the types that it expects.

use kcompat_btf::{Btf, Kind, Qualifier, Type, TypeId, essential_name, layout};
use kcompat_kernel::Arch;
use kcompat_releases::{feature, hooks, uapi::ProgramType};
use kcompat_report::Verdict;

use super::declared;
use crate::{
    attach::{Context, Signature},
    diagnostic::{
        ArgumentFault, Diagnostic, FeatureUser, MissingEvidence, Problem, ProgramFault, TypeFault,
    },
    kernel::KernelFacts,
    load::ProgramLoad,
    program::{
        core_relo,
        flow::{AddressBase, ContextCast, ContextRead, InvalidAccess, Reachability},
    },
};

/// How deep, and through how many members at each level, a struct's first member is searched for.
const MAX_EMBEDDING_DEPTH: usize = 6;
const MAX_FIRST_MEMBERS: usize = 8;

pub fn check(
    load: &ProgramLoad<'_>,
    reachability: &Reachability,
) -> impl Iterator<Item = Diagnostic> {
    let names = declared::parameter_names(load);
    let reads = reachability.context_reads.iter().map(move |read| {
        let found = check_evidence(load, read).or_else(|| check_read(load, read));
        (
            read.at,
            found.or_else(|| check_position(load, read, &names)),
        )
    });
    let casts = (reachability.casts.iter()).map(|cast| (cast.at, check_core_cast(load, cast)));
    let faults =
        (reachability.faults.iter()).map(|&(at, access)| (at, check_invalid_access(load, access)));
    let all = reads.chain(casts).chain(faults);
    all.filter_map(|(at, diagnostic)| Some(diagnostic?.at(load.object.location(at))))
}

fn report(signature: &Signature<'_>, fault: ArgumentFault, verdict: Verdict) -> Diagnostic {
    let problem = Problem::Argument(signature.name.clone(), fault);
    problem.with_verdict(verdict).with_note(signature.note())
}

/// Reports a read that may be of an argument, if the evidence to check it is missing.
fn check_evidence(load: &ProgramLoad<'_>, read: &ContextRead) -> Option<Diagnostic> {
    let facts = load.facts;
    let pt_regs_gap = || {
        let is_arch_unknown = facts.kernel.identity().arch.is_none();
        facts
            .vmlinux_gap()
            .or(is_arch_unknown.then_some(MissingEvidence::Arch))
    };
    let may_be_argument = || {
        load.section.program_type() != Some(ProgramType::Kprobe)
            || pt_regs_gap().is_some()
            || argument_register(facts, read.offset).is_some()
    };
    let (name, missing) = match &load.context {
        Context::Undescribed { name, missing } if may_be_argument() => (name, missing.clone()),
        Context::Registers(signature) => (&signature.name, pt_regs_gap()?),
        _ => return None,
    };
    Some(Problem::Argument(name.clone(), ArgumentFault::Unchecked).uncertain(missing))
}

/// Returns the prototype, and which word of its arguments the context has at `offset`.
fn word_at<'a>(load: &'a ProgramLoad<'_>, offset: i32) -> Option<(&'a Signature<'a>, usize)> {
    match &load.context {
        Context::RawArguments(signature) | Context::TypedArguments { signature, .. } => {
            Some((signature, usize::try_from(offset).ok()? / 8))
        }
        Context::Registers(signature) => Some((signature, argument_register(load.facts, offset)?)),
        _ => None,
    }
}

/// Returns the prototype, and the index of the parameter that the context has at `offset`.
fn parameter_at<'a>(load: &'a ProgramLoad<'_>, offset: i32) -> Option<(&'a Signature<'a>, usize)> {
    let (signature, word) = word_at(load, offset)?;
    Some((signature, *signature.words().get(word)?))
}

/// Returns the name of the struct that the argument at `offset` points to.
pub fn pointee_at<'a>(load: &'a ProgramLoad<'_>, offset: i32) -> Option<&'a str> {
    let (signature, index) = parameter_at(load, offset)?;
    match signature.pointee(signature.parameters[index].1)?.1 {
        Type::Record { name, .. } | Type::Forward { name, .. } => Some(name),
        _ => None,
    }
}

/// Returns which argument the calling convention puts in the register at `offset` of `pt_regs`.
fn argument_register(facts: &KernelFacts<'_>, offset: i32) -> Option<usize> {
    let (btf, offset) = (facts.vmlinux(), u64::try_from(offset).ok()?);
    let pt_regs = btf.find(Kind::Struct, "pt_regs").next()?;
    let offset_of = |name| Some(core_relo::find_member(btf, pt_regs, name).ok()??.offset.0 / 8);
    let named = |names: &[&'static str]| {
        names
            .iter()
            .position(|name| offset_of(name) == Some(offset))
    };
    let in_array = |array, first: u64, count| {
        let element = offset.checked_sub(offset_of(array)?)? / btf.pointer_size().0.max(1);
        let index = element.checked_sub(first)?;
        (index < count).then_some(index as usize)
    };
    match facts.kernel.identity().arch? {
        Arch::Amd64 => named(&["di", "si", "dx", "cx", "r8", "r9"]),
        Arch::I386 => named(&["ax", "dx", "cx"]),
        Arch::Riscv64 => named(&["a0", "a1", "a2", "a3", "a4", "a5", "a6", "a7"]),
        Arch::Arm64 => in_array("regs", 0, 8),
        Arch::Armhf => in_array("uregs", 0, 4),
        Arch::Ppc64el => in_array("gpr", 3, 8),
        Arch::S390x => in_array("gprs", 2, 5),
    }
}

fn check_read(load: &ProgramLoad<'_>, read: &ContextRead) -> Option<Diagnostic> {
    let (signature, word) = word_at(load, read.offset)?;
    let has_return_value = matches!(
        load.context,
        Context::TypedArguments {
            has_return_value: true,
            ..
        }
    );
    if word < signature.words().len() + usize::from(has_return_value) || signature.is_variadic {
        return Some(check_pointee(load, read)?.with_note(signature.note()));
    }
    // A register can always be read, whatever it holds.
    let is_refused = read.is_direct && !matches!(load.context, Context::Registers(_));
    let fault = ArgumentFault::Missing {
        number: word + 1,
        count: signature.parameters.len(),
    };
    Some(report(
        signature,
        fault,
        if is_refused {
            Verdict::Fail
        } else {
            Verdict::Warn
        },
    ))
}

/// Warns if the kernel has the argument that the program reads at another position. `names` are
/// the program's own for its parameters.
fn check_position(
    load: &ProgramLoad<'_>,
    read: &ContextRead,
    names: &[String],
) -> Option<Diagnostic> {
    let (signature, word) = word_at(load, read.offset)?;
    let name = names.get(word)?;
    let position = |&index: &usize| signature.parameters[index].0 == name;
    let words = signature.words();
    let actual = words.iter().position(position)?;
    // A struct in two words has its name in both.
    (!words.get(word).is_some_and(position)).then(|| {
        let fault = ArgumentFault::Moved {
            name: name.clone(),
            number: word + 1,
            actual: actual + 1,
        };
        report(signature, fault, Verdict::Warn)
    })
}

/// `btf_ctx_access` in kernel/bpf/btf.c refuses arguments that point to some types.
fn check_pointee(load: &ProgramLoad<'_>, read: &ContextRead) -> Option<Diagnostic> {
    if !read.is_direct || !matches!(load.context, Context::TypedArguments { .. }) {
        return None;
    }
    let (signature, index) = parameter_at(load, read.offset)?;
    if hooks::RETYPED_ARGUMENTS.contains(&(&signature.name, index)) {
        return None;
    }
    let (btf, ty) = (signature.btf, signature.parameters[index].1);
    let declared = btf.pointee(ty)?;
    let feature = match signature.pointee(ty)?.1 {
        Type::Record { .. } => return None,
        Type::Void if declared.number() == 0 => return None,
        Type::Void => feature::CONST_VOID_ARGUMENT,
        Type::Int { .. } if is_char(btf, declared) => return None,
        Type::Int { .. } => feature::INTEGER_POINTER_ARGUMENT,
        _ => feature::ANY_POINTER_ARGUMENT,
    };
    (load.facts).require_feature(feature, FeatureUser::Argument(signature.name.clone()))
}

/// Whether `ty` is a one-byte integer, with at most a `const` and no typedef.
fn is_char(btf: &Btf, ty: TypeId) -> bool {
    let unqualified = match btf.get(ty) {
        Ok(Type::Qualified {
            qualifier: Some(Qualifier::Const),
            target,
        }) => btf.get(target),
        other => other,
    };
    matches!(unqualified, Ok(Type::Int { size, .. }) if size.0 == 1)
}

fn check_core_cast(load: &ProgramLoad<'_>, cast: &ContextCast) -> Option<Diagnostic> {
    let (btf, root) = (
        load.object.btf.as_ref()?,
        load.object.relocations[cast.relocation].root,
    );
    let name = essential_name(btf.name_of(btf.resolve(root).ok()?));
    check_cast(load, cast.context_offset, name)
}

/// Warns if the argument at `offset` cannot be a pointer to the struct `expected`.
pub fn check_cast(load: &ProgramLoad<'_>, offset: i32, expected: &str) -> Option<Diagnostic> {
    let (signature, index) = parameter_at(load, offset).filter(|_| !expected.is_empty())?;
    let (facts, btf, number) = (load.facts, signature.btf, index + 1);
    let (parameter, ty) = signature.parameters[index];
    let fits = match signature.pointee(ty) {
        Some((id, Type::Record { name, .. } | Type::Forward { name, .. })) if name != expected => {
            // Whether one struct lies inside the other depends on the layouts of both.
            if let Some(missing) = facts
                .layout_gap(name)
                .or_else(|| facts.layout_gap(expected))
            {
                let (function, actual) = (signature.name.clone(), name.into());
                let fault = TypeFault::CastUnchecked {
                    function,
                    number,
                    actual,
                };
                return Some(Problem::Type(expected.into(), fault).uncertain(missing));
            }
            begins_with(btf, id, expected, 0)
                || (facts.definition(Kind::Struct, expected))
                    .is_some_and(|(unit, container)| embeds(unit.btf, container, name))
        }
        Some(_) => true,
        None => btf.size_of(ty).is_ok_and(|size| size >= btf.pointer_size()),
    };
    (!fits).then(|| {
        let (declaration, expected) = (layout::declare(btf, ty, parameter), expected.into());
        let fault = ArgumentFault::Miscast {
            number,
            declaration,
            expected,
        };
        report(signature, fault, Verdict::Warn)
    })
}

/// Whether the struct `inner` lies at offset 0 of `outer`, as a base struct does.
fn begins_with(btf: &Btf, outer: TypeId, inner: &str, depth: usize) -> bool {
    let Ok(Type::Record { name, fields, .. }) = btf.resolve(outer).and_then(|id| btf.get(id))
    else {
        return false;
    };
    let mut first = (fields.iter())
        .filter(|field| field.offset.0 == 0 && depth < MAX_EMBEDDING_DEPTH)
        .take(MAX_FIRST_MEMBERS);
    name == inner || first.any(|field| begins_with(btf, field.ty, inner, depth + 1))
}

/// Whether `outer` begins with the struct `inner` or has it as a direct member, so that
/// `container_of` leads from `inner` to `outer`.
fn embeds(btf: &Btf, outer: TypeId, inner: &str) -> bool {
    let Ok(Type::Record { fields, .. }) = btf.get(outer) else {
        return false;
    };
    let is_inner = |ty| btf.resolve(ty).is_ok_and(|id| btf.name_of(id) == inner);
    begins_with(btf, outer, inner, 0) || fields.iter().any(|field| is_inner(field.ty))
}

fn check_invalid_access(load: &ProgramLoad<'_>, access: InvalidAccess) -> Option<Diagnostic> {
    let fault = match access {
        InvalidAccess::MovedContext
            if load.section.program_type() == Some(ProgramType::Syscall) =>
        {
            return None;
        }
        InvalidAccess::MovedContext => ProgramFault::ModifiedContext,
        InvalidAccess::Forgotten => ProgramFault::ClobberedPointer,
        InvalidAccess::Scalar(base) => {
            if let (AddressBase::Context(offset), Context::TypedArguments { .. }) =
                (base, &load.context)
                && let Some((signature, index)) = parameter_at(load, offset)
            {
                let fault = ArgumentFault::NotAStructPointer { number: index + 1 };
                return Some(report(signature, fault, Verdict::Fail));
            }
            ProgramFault::ScalarDereference
        }
    };
    Some(Problem::Program(fault).fail())
}
