//! Kconfig values, kfuncs and ksyms, as libbpf's `bpf_object__resolve_externs` finds them.

use crate::object::target::Unless as _;
use kcompat_btf::{Btf, Type, TypeId, essential_name, layout};
use kcompat_releases::{releases, uapi::Uapi};
use kcompat_report::{Code, Finding};

use super::{Target, target::Doubt};
use crate::program::{Extern, ExternKind, Object, core_relo::are_compatible};

const WEAKEN: &str = "declare it __weak, and test for it with bpf_ksym_exists before each use";

/// What the loader finds for one external symbol.
pub(super) struct Linked<'k> {
    is_weak: bool,
    pub value: Value<'k>,
    /// Why it may be otherwise than `value` says.
    pub doubt: Option<Doubt>,
}

pub(super) enum Value<'k> {
    /// A function or a variable, in this module.
    Found(Option<&'k str>),
    /// The least and the greatest number that it may be.
    Number(i64, i64),
    /// The value of a numeric option, where no config gives it.
    AnyNumber,
    Text(&'k str),
    /// A weak symbol is then zero.
    Missing(Finding),
    /// The loader gives up, even on a weak symbol.
    Unfit(Finding),
    /// It may be [`Self::Unfit`], so even a weak symbol leaves the verdict open.
    Unknown(Finding),
}

impl Linked<'_> {
    /// Why the object does not load at all.
    pub fn objection(&self) -> Option<Finding> {
        match &self.value {
            Value::Missing(_) if self.is_weak => None,
            Value::Missing(finding) | Value::Unfit(finding) => {
                Some(finding.clone().unless(self.doubt.clone()))
            }
            Value::Unknown(finding) => Some(finding.clone()),
            _ => None,
        }
    }

    /// What follows if the program calls it.
    pub fn if_called(&self) -> Option<Finding> {
        match &self.value {
            Value::Missing(finding) if self.is_weak => Some(Finding {
                help: "test for it with bpf_ksym_exists before the call".to_owned(),
                ..finding.clone()
            }),
            _ => None,
        }
    }
}

pub(super) fn link<'k>(target: &Target<'k>, object: &Object, symbol: &Extern) -> Linked<'k> {
    let name = symbol.name.as_str();
    let (value, doubt) = match (symbol.kind, &object.btf) {
        (ExternKind::Kconfig(ty), Some(local)) => kconfig(target, symbol, local, ty),
        (ExternKind::Kfunc(ty), Some(local)) => kfunc(target, essential_name(name), (local, ty)),
        (ExternKind::Variable(ty), Some(local)) => variable(target, name, (local, ty)),
        (ExternKind::Address, _) => address(target, name),
        _ => {
            let message = format!("the object uses {name}, and neither defines nor declares it");
            (
                Value::Unfit(Finding::fail(
                    Code::KsymMissing,
                    message,
                    "link in its definition, or declare it __ksym and build with -g",
                )),
                None,
            )
        }
    };
    Linked {
        is_weak: symbol.is_weak,
        value,
        doubt,
    }
}

type Found<'k> = (Value<'k>, Option<Doubt>);

/// A typed symbol that no BTF at hand has. Where it is likely to exist, its type is the question.
fn undescribed<'k>(
    target: &Target<'k>,
    name: &str,
    missing: Finding,
    doubt: Option<Doubt>,
) -> Found<'k> {
    let value = match &doubt {
        Some(doubt) if target.vmlinux_gap().is_some() || target.kernel.has_symbol(name) => {
            Value::Unknown(doubt.finding(missing.code, format!("no BTF at hand describes {name}")))
        }
        _ => Value::Missing(missing),
    };
    (value, doubt)
}

fn kfunc<'k>(target: &Target<'k>, name: &str, own: (&Btf, TypeId)) -> Found<'k> {
    let failure = |message| Finding::fail(Code::KfuncMissing, message, WEAKEN);
    let Some((unit, prototype)) = target.find(|btf| btf.prototype(name)) else {
        let missing = failure(format!("the kernel has no kfunc {name}"));
        return undescribed(target, name, missing, target.unseen_prototype(name));
    };
    if !are_compatible(own, (unit.btf, prototype)).unwrap_or(false) {
        let finding = failure(format!(
            "the kfunc {name} is not declared as the program declares it"
        ));
        return (
            Value::Missing(finding.note(format!(
                "it is `{}`",
                layout::declare(unit.btf, prototype, name)
            ))),
            None,
        );
    }
    (Value::Found(unit.module), None)
}

/// What follows if the program calls a function that the kernel has.
pub(super) fn if_kfunc_is_called(
    target: &Target<'_>,
    name: &str,
    module: Option<&str>,
) -> Option<Finding> {
    let name = essential_name(name);
    let btf = module
        .and_then(|module| target.kernel.module(module))
        .map_or(target.vmlinux(), |unit| unit.btf);
    // Newer builds tag every kfunc. The kernel makes up an untagged `_impl` twin for some.
    let mut tagged = btf.tagged("bpf_kfunc").peekable();
    if tagged.peek().is_some()
        && !tagged.any(|other| other == name || Some(other) == name.strip_suffix("_impl"))
    {
        let message = format!("{name} is a function of the kernel, and no kfunc");
        return Some(Finding::fail(
            Code::KfuncMissing,
            message,
            "call only functions that are marked __bpf_kfunc",
        ));
    }
    target
        .require(
            releases::KFUNCS,
            Code::FeatureMissing,
            "use a helper on this kernel",
        )
        .or_else(|| target.needs_module(name, module))
}

fn variable<'k>(target: &Target<'k>, name: &str, own: (&Btf, TypeId)) -> Found<'k> {
    let failure = |message| Finding::fail(Code::KsymMissing, message, WEAKEN);
    let Some((unit, ty)) = target.find(|btf| btf.resolve(btf.variable(name)?).ok()) else {
        let missing = failure(format!("the kernel has no variable {name} in its BTF"));
        let unlisted = || target.unseen_data().and_then(|_| target.unseen_type(name));
        return undescribed(
            target,
            name,
            missing,
            target.unseen_prototype(name).or_else(unlisted),
        );
    };
    if !are_compatible(own, (unit.btf, ty)).unwrap_or(false) {
        let message = format!("{name} is not of the type that the program declares");
        let finding = Finding::fail(
            Code::KsymMissing,
            message,
            "declare it as `const void`, and cast its address",
        );
        return (
            Value::Unfit(finding.note(format!("it is `{}`", layout::declare(unit.btf, ty, name)))),
            None,
        );
    }
    (Value::Found(unit.module), None)
}

fn address<'k>(target: &Target<'k>, name: &str) -> Found<'k> {
    let missing = || {
        Value::Missing(Finding::fail(
            Code::KsymMissing,
            format!("the kernel has no symbol {name}"),
            WEAKEN,
        ))
    };
    let Some(list) = target.kernel.kallsyms() else {
        return (missing(), Some(Doubt::no_kallsyms()));
    };
    // A System.map has the variables that /proc/kallsyms has only with this option.
    let hides_data =
        (target.kernel.config()).is_some_and(|config| !config.is_enabled("KALLSYMS_ALL"));
    let symbols = list
        .named(name)
        .filter(|symbol| !hides_data || symbol.is_function() || symbol.module.is_some());
    let symbols: Vec<_> = symbols.collect();
    match symbols
        .iter()
        .min_by_key(|symbol| !target.is_there(symbol.module))
    {
        None => (missing(), target.unseen(name)),
        Some(_)
            if symbols
                .iter()
                .filter(|symbol| target.is_there(symbol.module))
                .count()
                > 1 =>
        {
            let message = format!("the kernel has several symbols called {name}");
            (
                Value::Unfit(Finding::fail(
                    Code::KsymMissing,
                    message,
                    "find the address in the loader, and pass it in a global",
                )),
                None,
            )
        }
        Some(symbol) => (Value::Found(symbol.module), None),
    }
}

fn kconfig<'k>(target: &Target<'k>, symbol: &Extern, local: &Btf, ty: TypeId) -> Found<'k> {
    let name = symbol.name.as_str();
    let flag = |answer: Result<bool, Doubt>| match answer {
        Ok(is_set) => (Value::Number(is_set.into(), is_set.into()), None),
        Err(doubt) => (Value::Number(0, 1), Some(doubt)),
    };
    let failure = |message: String| {
        Finding::fail(
            Code::KconfigMissing,
            message,
            "declare it __weak, with a type that takes every value of the option",
        )
    };
    let missing = || Value::Missing(failure(format!("the kernel's config does not set {name}")));
    match (name, name.strip_prefix("CONFIG_"), target.kernel.config()) {
        ("LINUX_KERNEL_VERSION", ..) => version(target),
        ("LINUX_HAS_BPF_COOKIE", ..) => flag(
            target
                .has(Uapi::Helper, "get_attach_cookie")
                .ok_or_else(Target::level_doubt),
        ),
        ("LINUX_HAS_SYSCALL_WRAPPER", ..) => {
            flag(target.syscall_wrapper().map(|start| start.is_some()))
        }
        (_, None, _) => {
            let message =
                format!("{name} is no option of the kernel, and no value that libbpf knows");
            (Value::Missing(failure(message)), None)
        }
        (_, Some(_), None) => {
            let doubt = Doubt::no_config();
            let finding = doubt.finding(
                Code::KconfigMissing,
                format!("the value of {name} is not known"),
            );
            let value = match local.resolve(ty).and_then(|id| local.get(id)) {
                _ if !symbol.is_weak => Value::Unknown(finding),
                // A bool cannot hold `m`, nor a narrow integer every number.
                Ok(Type::Int { size, .. }) if size.0 < 4 => Value::Unknown(finding),
                Ok(Type::Int { .. }) => Value::AnyNumber,
                _ => Value::Missing(finding),
            };
            (value, Some(doubt))
        }
        (_, Some(option), Some(config)) => {
            let Some(text) = config.value(option) else {
                return (missing(), None);
            };
            let unfit = || {
                Value::Unfit(failure(format!(
                    "{name} is {text}, which `{}` cannot hold",
                    layout::declare(local, ty, "")
                )))
            };
            (option_value(text, local, ty).unwrap_or_else(unfit), None)
        }
    }
}

fn option_value<'k>(text: &'k str, local: &Btf, ty: TypeId) -> Option<Value<'k>> {
    let number = match (local.get(local.resolve(ty).ok()?).ok()?, text) {
        (Type::Array { .. }, _) => return Some(Value::Text(text)),
        (Type::Enum { .. }, _) => ["n", "y", "m"].iter().position(|word| *word == text)? as i64,
        (Type::Int { name: "_Bool", .. }, "y" | "n") => (text == "y").into(),
        (Type::Int { name: "_Bool", .. }, _) => return None,
        (Type::Int { size, .. }, "y" | "m" | "n") if size.0 == 1 => text.as_bytes()[0].into(),
        _ => match text.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok()?.cast_signed(),
            None => text.parse().ok()?,
        },
    };
    let (size, id) = (local.size_of(ty).ok()?.0, local.resolve(ty).ok()?);
    let bits = 8 * size.clamp(1, 8);
    let range = if local.encoding(id).is_signed {
        -(1i128 << (bits - 1))..1 << (bits - 1)
    } else {
        0..1 << bits
    };
    let fits = size >= 8 || range.contains(&number.into());
    fits.then_some(Value::Number(number, number))
}

/// The upstream version, which a distribution's release often hides behind `.0`.
fn version<'k>(target: &Target<'k>) -> Found<'k> {
    let kernel = target.kernel;
    let code = |major: u64, minor: u64, patch: u64| {
        (major.min(255) << 16 | minor.min(255) << 8 | patch.min(255)) as i64
    };
    let stated = kernel.config().and_then(|config| config.version().cloned());
    let hides_patch = matches!(
        kernel.identity().distro.as_deref(),
        Some("debian" | "ubuntu")
    );
    let (least, most) = match stated.or_else(|| kernel.version()) {
        Some(version) => {
            let ((major, minor), patch) = (version.series(), version.patch());
            (
                code(major, minor, patch),
                code(
                    major,
                    minor,
                    if hides_patch && patch == 0 {
                        255
                    } else {
                        patch
                    },
                ),
            )
        }
        // A vendor's kernel is older than its eBPF.
        None => (
            code(3, 10, 0),
            code(target.level.highest.0, target.level.highest.1, 255),
        ),
    };
    let doubt = Doubt {
        why: "the exact LINUX_KERNEL_VERSION is not known".to_owned(),
        help: "put the kernel's config beside its vmlinux, as `config`",
    };
    (Value::Number(least, most), (least != most).then_some(doubt))
}
