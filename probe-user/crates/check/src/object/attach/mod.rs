//! Whether the kernel has what a program is attached to, and what it then passes.

mod kprobe;
mod struct_ops;
mod tracepoint;
mod trampoline;

use kcompat_btf::{Btf, Type, TypeId, layout};
use kcompat_releases::{config, options};
use kcompat_report::{Code, Finding};

use super::{Load, Target, target::Doubt};
use crate::program::{
    Program,
    flow::ContextWord,
    section::{Hook, Section},
};

/// What a program's first argument points to.
pub(super) enum Context<'k> {
    /// Nothing is known of it.
    Opaque,
    /// Numbers, with no more known.
    Numbers,
    /// The arguments of a function or a tracepoint whose prototype is not at hand.
    Undescribed { name: String, doubt: Doubt },
    /// The registers on entry to a function.
    Registers(Signature<'k>),
    /// A tracepoint's record.
    Record(super::record::Event<'k>),
    /// A tracepoint's arguments as numbers.
    Words(Signature<'k>),
    /// Arguments with their types, and perhaps the result after them.
    Typed {
        signature: Signature<'k>,
        has_result: bool,
    },
}

/// The arguments of a function or a tracepoint.
pub(super) struct Signature<'k> {
    pub name: String,
    pub btf: &'k Btf,
    pub parameters: Vec<(&'k str, TypeId)>,
    pub returns: TypeId,
    pub is_variadic: bool,
}

impl<'k> Signature<'k> {
    fn new(name: &str, btf: &'k Btf, prototype: TypeId) -> Option<Self> {
        let prototype = match btf.get(btf.resolve(prototype).ok()?).ok()? {
            Type::Pointer(function) => btf.get(btf.resolve(function).ok()?).ok()?,
            other => other,
        };
        let Type::Prototype {
            returns,
            parameters,
            variadic,
        } = prototype
        else {
            return None;
        };
        Some(Self {
            name: name.to_owned(),
            btf,
            parameters,
            returns,
            is_variadic: variadic,
        })
    }

    /// The index of the parameter in each 8-byte word. A struct can take two.
    pub fn words(&self) -> Vec<usize> {
        let count = |ty| {
            self.btf
                .size_of(ty)
                .map_or(1, |size| size.0.div_ceil(8).clamp(1, 2) as usize)
        };
        let each = self.parameters.iter().enumerate();
        each.flat_map(|(index, &(_, ty))| std::iter::repeat_n(index, count(ty)))
            .collect()
    }

    /// The outline of what a value of `ty` points to, if it is a pointer.
    pub fn pointee(&self, ty: TypeId) -> Option<(TypeId, Type<'k>)> {
        let Type::Pointer(target) = self.btf.get(self.btf.resolve(ty).ok()?).ok()? else {
            return None;
        };
        let target = self.btf.resolve(target).ok()?;
        Some((target, self.btf.get_shallow(target).ok()?))
    }

    fn has_result(&self) -> bool {
        self.btf
            .resolve(self.returns)
            .is_ok_and(|id| id.number() != 0)
    }

    pub fn describe(&self) -> String {
        let declared = self
            .parameters
            .iter()
            .map(|&(name, ty)| layout::declare(self.btf, ty, name));
        format!(
            "the kernel has `{}({})`",
            self.name,
            declared.collect::<Vec<_>>().join(", ")
        )
    }
}

impl Context<'_> {
    /// `doubt` says which BTF is missing, if any may have the prototype of `name`.
    fn undescribed(target: &Target<'_>, name: &str, doubt: Option<Doubt>) -> Self {
        let doubt = target.vmlinux_gap().or(doubt).unwrap_or_else(|| Doubt {
            why: format!("neither the kernel's BTF nor any module's describes {name}"),
            help: "compare the arguments with the kernel's source, and accept this finding if they agree",
        });
        Self::Undescribed {
            name: name.to_owned(),
            doubt,
        }
    }

    pub fn slot(&self, offset: i32) -> ContextWord {
        match self {
            Self::Opaque => ContextWord::Unknown,
            Self::Typed {
                signature,
                has_result,
            } => {
                let (words, word) = (signature.words(), (offset / 8) as usize);
                let ty = match words.get(word) {
                    Some(&index) => signature.parameters[index].1,
                    None if *has_result && word == words.len() => signature.returns,
                    None => return ContextWord::Unknown,
                };
                match signature.pointee(ty) {
                    Some((_, Type::Record { .. })) => ContextWord::Pointer,
                    _ => ContextWord::Scalar,
                }
            }
            _ => ContextWord::Scalar,
        }
    }
}

pub(super) fn check<'k>(
    load: &Load<'k>,
    program: &Program,
    section: &Section,
) -> (Context<'k>, Vec<Finding>) {
    let (target, hook) = (load.target, section.hook());
    let features: &[_] = match hook {
        Hook::Kprobe | Hook::Syscall => &[config::KPROBE_EVENTS],
        Hook::Kretprobe => &[config::KPROBE_EVENTS, options::KRETPROBES],
        Hook::Uprobe => &[options::UPROBES],
        Hook::Fentry | Hook::Fexit | Hook::ModifyReturn | Hook::Lsm => {
            &[config::BPF_JIT, config::DYNAMIC_FTRACE_WITH_DIRECT_CALLS]
        }
        _ => &[],
    };
    let needs_btf = matches!(section.program_type(), "TRACING" | "LSM" | "STRUCT_OPS");
    let mut findings = Vec::from_iter(needs_btf.then(|| target.require_own_btf()).flatten());
    findings.extend(
        features
            .iter()
            .filter_map(|&one| target.require_option(one)),
    );
    let is_malformed = |place: &&str| match hook {
        Hook::Kretprobe => place
            .split_once('+')
            .is_some_and(|(_, offset)| !matches!(offset, "0" | "0x0")),
        Hook::Tracepoint => !place.contains('/') && !load.object.is_rust,
        _ => false,
    };
    if let Some(place) = section.target.as_deref().filter(is_malformed) {
        let help = "write a tracepoint as SYSTEM/EVENT, and a return probe with no offset";
        findings.push(Finding::fail(
            Code::SectionUnknown,
            format!("libbpf cannot attach to {place}"),
            help,
        ));
    }
    let found = &mut findings;
    let context = match (hook, section.target.as_deref()) {
        (Hook::StructOps, _) => struct_ops::check(load, program, found),
        (Hook::Kprobe | Hook::Kretprobe, Some(name)) => {
            kprobe::check(target, name, hook == Hook::Kprobe, found)
        }
        (Hook::Syscall, Some(name)) => kprobe::check_syscall(target, name, found),
        (Hook::Functions, Some(pattern)) => kprobe::check_many(target, pattern, section, found),
        (Hook::Tracepoint, Some(name)) => tracepoint::check_event(target, name, found),
        (Hook::RawTracepoint | Hook::BtfTracepoint, Some(name)) => {
            tracepoint::check_raw(target, name, section, found).or_else(|| {
                let is_untyped = section.program_type() == "RAW_TRACEPOINT";
                is_untyped.then(|| Context::undescribed(target, name, target.unseen_type(name)))
            })
        }
        (Hook::Fentry | Hook::Fexit | Hook::ModifyReturn, Some(name)) => {
            trampoline::check(target, name, section, found)
        }
        (Hook::Lsm | Hook::Iterator, Some(name)) => {
            trampoline::check_named(target, name, section, found)
        }
        _ => None,
    };
    let is_numbers = matches!(
        section.program_type(),
        "KPROBE" | "TRACEPOINT" | "RAW_TRACEPOINT" | "PERF_EVENT"
    );
    let start = load
        .object
        .location(load.object.functions[program.function].code.start);
    let findings = findings
        .into_iter()
        .map(|finding| finding.at(start.clone()));
    (
        context.unwrap_or(if is_numbers {
            Context::Numbers
        } else {
            Context::Opaque
        }),
        findings.collect(),
    )
}
