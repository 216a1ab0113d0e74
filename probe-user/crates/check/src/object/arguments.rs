//! Whether the kernel passes the arguments that a program reads, of the types that it expects.

use kcompat_btf::{Btf, Kind, Type, TypeId, essential_name, layout};
use kcompat_kernel::Arch;
use kcompat_releases::releases;
use kcompat_report::{Code, Finding};

use super::{
    Attempt,
    attach::{Context, Signature},
    target::Doubt,
};
use crate::program::{
    core_relo,
    flow::{AddressBase, ContextRead, InvalidAccess, Reachability},
};

const CHOOSE: &str =
    "choose the argument by a test of the kernel, or build a program for each form";

pub(super) fn check(attempt: &Attempt<'_>, reach: &Reachability) -> Vec<Finding> {
    let object = attempt.load.object;
    let reads = reach.context_reads.iter().map(|read| {
        (
            read.at,
            undecided(attempt, read).or_else(|| unpassed(attempt, read)),
        )
    });
    let casts = reach.casts.iter().map(|cast| {
        let root = object.relocations[cast.relocation].root;
        let name = object
            .btf
            .as_ref()
            .and_then(|btf| Some(btf.name_of(btf.resolve(root).ok()?)));
        (
            cast.at,
            name.and_then(|name| miscast(attempt, cast.context_offset, essential_name(name))),
        )
    });
    let faults = reach
        .faults
        .iter()
        .map(|&(at, fault)| (at, refused(attempt, fault)));
    let all = reads.chain(casts).chain(faults);
    all.filter_map(|(at, finding)| Some(finding?.at(object.location(at))))
        .collect()
}

/// What follows if `read` may be of an argument, and the evidence to check it by is missing.
fn undecided(attempt: &Attempt<'_>, read: &ContextRead) -> Option<Finding> {
    let target = attempt.load.target;
    let no_registers = || {
        let no_arch = || target.kernel.identity().arch.is_none().then(Doubt::no_arch);
        target.vmlinux_gap().or_else(no_arch)
    };
    let is_argument = || {
        attempt.section.program_type() != "KPROBE"
            || no_registers().is_some()
            || register_at(attempt, read.offset).is_some()
    };
    let (name, doubt) = match &attempt.context {
        Context::Undescribed { name, doubt } if is_argument() => (name, doubt.clone()),
        Context::Registers(signature) => (&signature.name, no_registers()?),
        _ => return None,
    };
    let message = format!("the program reads arguments of {name}, which cannot be checked");
    Some(doubt.finding(Code::TypesUnknown, message).about(name))
}

/// The function, and which of its words the context has at `offset`.
fn word_at<'a>(attempt: &'a Attempt<'_>, offset: i32) -> Option<(&'a Signature<'a>, usize)> {
    match &attempt.context {
        Context::Words(signature) | Context::Typed { signature, .. } => {
            Some((signature, usize::try_from(offset).ok()? / 8))
        }
        Context::Registers(signature) => Some((signature, register_at(attempt, offset)?)),
        _ => None,
    }
}

/// The parameter that the context has at `offset`, by its index.
fn parameter_at<'a>(attempt: &'a Attempt<'_>, offset: i32) -> Option<(&'a Signature<'a>, usize)> {
    let (signature, word) = word_at(attempt, offset)?;
    Some((signature, *signature.words().get(word)?))
}

/// The name of the struct that the argument at `offset` points to.
pub(super) fn pointee_at<'a>(attempt: &'a Attempt<'_>, offset: i32) -> Option<&'a str> {
    let (signature, index) = parameter_at(attempt, offset)?;
    match signature.pointee(signature.parameters[index].1)?.1 {
        Type::Record { name, .. } | Type::Forward { name, .. } => Some(name),
        _ => None,
    }
}

/// Which argument is in the register at `offset` of `pt_regs`, by each calling convention.
fn register_at(attempt: &Attempt<'_>, offset: i32) -> Option<usize> {
    let target = attempt.load.target;
    let (btf, offset) = (target.vmlinux(), u64::try_from(offset).ok()?);
    let registers = btf.find(Kind::Struct, "pt_regs").next()?;
    let place = |name| Some(core_relo::find_member(btf, registers, name).ok()??.offset.0 / 8);
    let named = |names: &[&'static str]| names.iter().position(|name| place(name) == Some(offset));
    let numbered = |array, first: u64, count| {
        let index = (offset.checked_sub(place(array)?)? / btf.pointer_size().0.max(1))
            .checked_sub(first)?;
        (index < count).then_some(index as usize)
    };
    match target.kernel.identity().arch? {
        Arch::Amd64 => named(&["di", "si", "dx", "cx", "r8", "r9"]),
        Arch::I386 => named(&["ax", "dx", "cx"]),
        Arch::Riscv64 => named(&["a0", "a1", "a2", "a3", "a4", "a5", "a6", "a7"]),
        Arch::Arm64 => numbered("regs", 0, 8),
        Arch::Armhf => numbered("uregs", 0, 4),
        Arch::Ppc64el => numbered("gpr", 3, 8),
        Arch::S390x => numbered("gprs", 2, 5),
    }
}

fn unpassed(attempt: &Attempt<'_>, read: &ContextRead) -> Option<Finding> {
    let (signature, word) = word_at(attempt, read.offset)?;
    let has_result = matches!(
        attempt.context,
        Context::Typed {
            has_result: true,
            ..
        }
    );
    if word < signature.words().len() + usize::from(has_result) || signature.is_variadic {
        return unreadable(attempt, read).map(|finding| finding.note(signature.describe()));
    }
    let (name, count) = (&signature.name, signature.parameters.len());
    let message = format!(
        "the program reads argument {} of {name}, which has {count}",
        word + 1
    );
    // A register is there to be read, whatever it holds.
    let is_refused = read.is_direct && !matches!(attempt.context, Context::Registers(_));
    let finding = if is_refused {
        Finding::fail(Code::ArgumentMissing, message, CHOOSE)
    } else {
        Finding::warn(Code::ArgumentMissing, message, CHOOSE)
    };
    Some(finding.note(signature.describe()))
}

/// `btf_ctx_access` in kernel/bpf/btf.c refuses pointers to some types.
fn unreadable(attempt: &Attempt<'_>, read: &ContextRead) -> Option<Finding> {
    let (signature, index) = parameter_at(attempt, read.offset)?;
    let is_checked = read.is_direct && matches!(attempt.context, Context::Typed { .. });
    let (btf, ty) = (signature.btf, signature.parameters[index].1);
    let (_, pointee) = signature.pointee(ty).filter(|_| is_checked)?;
    let declared = btf.pointee(ty)?;
    let is_character = || {
        let unqualified = match btf.get(declared) {
            Ok(Type::Qualified {
                word: Some("const"),
                target,
            }) => btf.get(target),
            other => other,
        };
        matches!(unqualified, Ok(Type::Int { size, .. }) if size.0 == 1)
    };
    let ability = match pointee {
        Type::Record { .. } => return None,
        Type::Void if declared.number() == 0 => return None,
        Type::Void => releases::CONST_VOID_ARGUMENT,
        Type::Int { .. } if is_character() => return None,
        Type::Int { .. } => releases::INTEGER_POINTER_ARGUMENT,
        _ => releases::ANY_POINTER_ARGUMENT,
    };
    let help = "copy the argument with bpf_probe_read_kernel(&value, 8, &ctx[N])";
    attempt
        .load
        .target
        .require(ability, Code::ArgumentChanged, help)
}

/// Warns if the argument at `offset` cannot be a pointer to the struct `expected`.
pub(super) fn miscast(attempt: &Attempt<'_>, offset: i32, expected: &str) -> Option<Finding> {
    let (signature, index) = parameter_at(attempt, offset).filter(|_| !expected.is_empty())?;
    let (btf, (name, ty)) = (signature.btf, signature.parameters[index]);
    let fits = match signature.pointee(ty) {
        Some((id, Type::Record { name, .. } | Type::Forward { name, .. })) => {
            // Whether one struct lies inside the other takes the layouts of both.
            let target = attempt.load.target;
            let mut both = [name, expected].into_iter().filter(|_| name != expected);
            if let Some(doubt) = both.find_map(|one| target.replaced_type(one)) {
                let message = format!(
                    "argument {} of {} is a struct {name}, which the program may not read as struct {expected}",
                    index + 1,
                    signature.name
                );
                return Some(doubt.finding(Code::TypesUnknown, message).about(expected));
            }
            let own = target.find(|btf| btf.find(Kind::Struct, expected).next());
            name == expected
                || begins_with(btf, id, expected, 0)
                || own.is_some_and(|(unit, own)| holds(unit.btf, own, name))
        }
        Some(_) => true,
        None => btf.size_of(ty).is_ok_and(|size| size >= btf.pointer_size()),
    };
    let message = || {
        format!(
            "argument {} of {} is `{}`, and the program reads it as struct {expected}",
            index + 1,
            signature.name,
            layout::declare(btf, ty, name)
        )
    };
    (!fits)
        .then(|| Finding::warn(Code::ArgumentChanged, message(), CHOOSE).note(signature.describe()))
}

/// Whether a struct `inner` lies at the start of `outer`, as one that is derived from it has it.
fn begins_with(btf: &Btf, outer: TypeId, inner: &str, depth: usize) -> bool {
    let Ok(Type::Record { name, fields, .. }) = btf.resolve(outer).and_then(|id| btf.get(id))
    else {
        return false;
    };
    let mut first = fields
        .iter()
        .filter(|field| field.offset.0 == 0 && depth < 6)
        .take(8);
    name == inner || first.any(|field| begins_with(btf, field.ty, inner, depth + 1))
}

/// The same, or as any direct member, from which `container_of` leads back.
fn holds(btf: &Btf, outer: TypeId, inner: &str) -> bool {
    let is_inner = |ty| btf.resolve(ty).is_ok_and(|id| btf.name_of(id) == inner);
    begins_with(btf, outer, inner, 0)
        || matches!(btf.get(outer), Ok(Type::Record { fields, .. }) if fields.iter().any(|field| is_inner(field.ty)))
}

fn refused(attempt: &Attempt<'_>, fault: InvalidAccess) -> Option<Finding> {
    let invalid =
        |message: &str, help: &str| Some(Finding::fail(Code::PointerInvalid, message, help));
    match fault {
        InvalidAccess::MovedContext if attempt.section.program_type() == "SYSCALL" => None,
        InvalidAccess::MovedContext => invalid(
            "the program reads through a pointer to its context that has been moved",
            "read each word at a constant offset; a barrier keeps the compiler from merging two such reads",
        ),
        InvalidAccess::Forgotten => invalid(
            "this kernel takes a pointer for a plain number once a helper has read it on the stack, as a map's key",
            "copy the pointer to another variable for the key, or read through it with BPF_CORE_READ",
        ),
        InvalidAccess::Scalar(base) => {
            let argument = match (base, &attempt.context) {
                (AddressBase::Context(offset), Context::Typed { .. }) => {
                    parameter_at(attempt, offset)
                }
                _ => None,
            };
            let Some((signature, index)) = argument else {
                return invalid(
                    "the program reads through an address that is only a number to the verifier",
                    "read it with bpf_probe_read_kernel",
                );
            };
            let message = format!(
                "argument {} of {} is no pointer to a struct, and the program reads through it",
                index + 1,
                signature.name
            );
            Some(Finding::fail(Code::ArgumentChanged, message, CHOOSE).note(signature.describe()))
        }
    }
}
