//! What an object and its programs need of a kernel, whichever of their code runs.

use std::ops::Range;

use kcompat_kernel::Coverage;
use kcompat_releases::{
    options,
    releases::{self, Ability},
    uapi::Uapi,
};
use kcompat_report::{Code, Finding};

use super::{Attempt, Load, bounded, externs::Value, instructions, maps, target::Doubt};
use crate::program::{ExternKind, Object, Reference, section::Hook};

const OLD_SIZE_LIMIT: usize = 4096;

/// Every map is created, whichever programs are loaded.
pub(super) fn of_object(load: &Load<'_>) -> Vec<Finding> {
    let (target, object) = (load.target, load.object);
    let mut findings = Vec::new();
    let coverage = target.kernel.coverage();
    if target.kernel.identity().arch.is_none() && coverage == Coverage::Missing {
        let message = "the object may be built for another architecture or byte order";
        findings.push(Doubt::no_arch().finding(Code::ArchUnknown, message));
    }
    if coverage != Coverage::Whole {
        findings.extend(target.require_option(options::SYSCALL));
    } else if !target.lists_names() {
        findings.push(
            target
                .require_option(options::SYSCALL)
                .filter(|found| found.code == Code::ConfigMissing)
                .unwrap_or_else(|| {
                    let message =
                        "the BTF does not list the kernel's types of programs, maps and helpers";
                    Finding::unknown(
                        Code::MapTypesUnknown,
                        message,
                        "give the kernel's whole BTF",
                    )
                }),
        );
    }
    findings.extend(
        object
            .maps
            .iter()
            .flat_map(|map| maps::if_created(target, map)),
    );
    findings.extend(kernel_btf(load));
    findings
}

/// `obj_needs_vmlinux_btf` in libbpf. A loader can bring BTF for CO-RE, and for nothing else.
fn kernel_btf(load: &Load<'_>) -> Option<Finding> {
    let (target, object) = (load.target, load.object);
    let is_typed = |kind| matches!(kind, ExternKind::Kfunc(_) | ExternKind::Variable(_));
    if let Some(symbol) = object.externs.iter().find(|one| is_typed(one.kind)) {
        let note = format!(
            "{} is a typed __ksym, which needs the kernel's own BTF even if it is weak",
            symbol.name
        );
        return Some(target.require_own_btf()?.note(note));
    }
    if object.relocations.is_empty() {
        return None;
    }
    match target.has_own_btf() {
        Some(false) => Some(Finding::warn(
            Code::BtfExternal,
            "CO-RE needs BTF, and the running kernel has none of its own",
            "have the loader bring this kernel's BTF, as libbpf's btf_custom_path does",
        )),
        _ => target.require_own_btf(),
    }
}

pub(super) fn of_program(attempt: &Attempt<'_>) -> Vec<Finding> {
    let (load, mut findings) = (attempt.load, of_section(attempt));
    let (target, object) = (load.target, load.object);
    let require = |ability, help| target.require(ability, Code::FeatureMissing, help);
    let functions = object.functions_of(attempt.program);
    let code = functions.iter().flat_map(|function| function.code.clone());
    let needs = code.filter_map(|at| {
        let insn = object.code[at];
        let finding = match object.references[at] {
            Reference::Function(_) if insn.is_call() => {
                require(releases::SUBPROGRAMS, "mark the function __always_inline")
            }
            Reference::Function(_) => require(
                releases::CALLBACKS,
                "keep the callback to a program that only newer kernels load",
            ),
            Reference::Data { .. } => require(
                releases::GLOBAL_DATA,
                "keep the value in a map, or build with BPF_NO_GLOBAL_DATA",
            ),
            Reference::Map(index) => maps::if_used(attempt, &object.maps[index]),
            Reference::Extern(index) => match (object.externs[index].kind, &load.externs[index].value) {
                (ExternKind::Kconfig(_), _) => {
                    require(releases::GLOBAL_DATA, "pass the value in a map")
                }
                (ExternKind::Kfunc(_), Value::Found(_)) if !insn.is_call() => require(
                    releases::KFUNC_ADDRESSES,
                    "on this kernel, have the loader look for the kfunc and set a read-only global",
                ),
                (ExternKind::Kfunc(_), Value::Missing(_)) if !insn.is_call() => {
                    let doubt = load.externs[index].doubt.as_ref();
                    let failure = require(releases::KFUNC_ADDRESSES, "");
                    doubt
                        .zip(failure)
                        .map(|(doubt, failure)| doubt.soften(failure))
                }
                (ExternKind::Variable(_), Value::Found(_)) => {
                    require(releases::TYPED_KSYMS, "declare it as `const void`")
                }
                _ => None,
            },
            _ => instructions::if_present(target, insn),
        };
        finding.map(|found| found.at(object.location(at)))
    });
    findings.extend(bounded::distinct(needs, bounded::PER_PROGRAM));
    if functions
        .iter()
        .map(|function| function.code.len())
        .sum::<usize>()
        > OLD_SIZE_LIMIT
    {
        findings.extend(require(
            releases::LARGE_PROGRAMS,
            "split it with tail calls",
        ));
    }
    if let Some(finding) = require(releases::LOOPS, "unroll the loop")
        && let Some(at) = functions
            .iter()
            .find_map(|function| find_loop(object, function.code.clone()))
    {
        findings.push(finding.at(object.location(at)));
    }
    findings
}

fn of_section(attempt: &Attempt<'_>) -> Vec<Finding> {
    let (target, section) = (attempt.load.target, &attempt.section);
    let Some(kind) = section.kind else {
        let message = format!(
            "the section {} does not say what type of program it holds",
            section.name
        );
        return vec![Finding::unknown(
            Code::SectionUnknown,
            message,
            "name the section as libbpf does, such as `xdp` or `kprobe/vfs_read`",
        )];
    };
    let no_program_type = || {
        Finding::fail(
            Code::ProgramTypeMissing,
            format!("the kernel has no BPF_PROG_TYPE_{}", kind.program_type),
            "fall back on another type of program for this kernel",
        )
    };
    if let Some(finding) =
        target.require_name(Uapi::ProgramType, kind.program_type, no_program_type)
    {
        return vec![finding];
    }
    let attach_type = kind.needed_attach_type();
    let no_attach_type = |name| {
        let message = format!(
            "the kernel has no BPF_{name}, which {} programs need",
            section.prefix
        );
        // The kernel looks at a program's attach type only for some types of program.
        let loads = match kind.program_type {
            "SCHED_CLS" | "SK_REUSEPORT" | "SK_SKB" => true,
            "KPROBE" => section.target.is_none(),
            _ => false,
        };
        if loads {
            Finding::warn(
                Code::AttachTypeMissing,
                message + "; it still loads",
                "attach it in the older way on this kernel",
            )
        } else {
            Finding::fail(
                Code::AttachTypeMissing,
                message,
                "fall back on another way of attaching for this kernel",
            )
        }
    };
    let lack = |name| target.require_name(Uapi::AttachType, name, || no_attach_type(name));
    if let Some(finding) = attach_type.and_then(lack) {
        return vec![finding];
    }
    let features = options::of_program_type(kind.program_type)
        .into_iter()
        .chain(attach_type.and_then(options::of_attach_type));
    let mut findings: Vec<_> = features
        .filter_map(|feature| target.require_option(feature))
        .collect();
    findings.extend(section_ability(attempt).and_then(|ability| {
        target.require(
            ability,
            Code::FeatureMissing,
            "use the plain kind of section for this kernel",
        )
    }));
    if section.is_legacy && !attempt.load.object.is_rust {
        let message = format!(
            "libbpf 1.0 and later do not know the section {}; it is taken for {}",
            section.name, section.prefix
        );
        findings.push(Finding::warn(
            Code::SectionUnknown,
            message,
            format!(
                "name the section {}, or set the type in the loader",
                section.prefix
            ),
        ));
    }
    findings
}

fn section_ability(attempt: &Attempt<'_>) -> Option<Ability> {
    let section = &attempt.section;
    Some(match section.hook() {
        _ if section.prefix.starts_with("xdp.frags") => releases::XDP_FRAGMENTS,
        _ if !section.is_sleepable() => return None,
        Hook::Uprobe => releases::SLEEPABLE_UPROBES,
        Hook::Iterator => releases::SLEEPABLE_ITERATORS,
        Hook::StructOps => releases::SLEEPABLE_STRUCT_OPS,
        Hook::Tracepoint | Hook::RawTracepoint | Hook::BtfTracepoint => {
            releases::SLEEPABLE_TRACEPOINTS
        }
        _ => releases::SLEEPABLE,
    })
}

/// A jump that closes a loop. One that merely goes backwards is none.
fn find_loop(object: &Object, code: Range<usize>) -> Option<usize> {
    // `Some(true)` for the instructions on the current path, `Some(false)` for those that are done.
    let mut marks = vec![None; code.len()];
    let mut path = vec![code.start];
    while let Some(&at) = path.last() {
        marks[at - code.start] = Some(true);
        let insn = object.code[at];
        let onward = Some(at + 1).filter(|next| !insn.ends_block() && code.contains(next));
        let next = onward
            .into_iter()
            .chain(insn.target(at))
            .find(|next| marks[next - code.start] != Some(false));
        match next {
            Some(next) if marks[next - code.start].is_some() => return Some(at),
            Some(next) => path.push(next),
            None => {
                marks[at - code.start] = Some(false);
                path.pop();
            }
        }
    }
    None
}
