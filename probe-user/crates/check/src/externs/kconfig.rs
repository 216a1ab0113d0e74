//! `__kconfig` externs: config options, and the `LINUX_*` values that the loader supplies.

use kcompat_btf::{Btf, Type, TypeId, layout};
use kcompat_releases::{
    Release, backports,
    uapi::{Enumerator, Helper},
};

use super::resolved::{ExternValue, ResolvedExtern};
use crate::{
    diagnostic::{self, ExternFault, MissingEvidence, Problem},
    kernel::KernelFacts,
    loader::{Construct, Loader},
    program::Extern,
};

pub fn resolve<'k>(
    facts: &KernelFacts<'k>,
    loader: Loader,
    symbol: &Extern,
    (local, ty): (&Btf, TypeId),
) -> ResolvedExtern<'k> {
    let name = symbol.name.as_str();
    if let Some(construct) = construct(facts, name, local, ty).filter(|each| loader.refuses(each))
        && let Some(refusal) =
            diagnostic::refusal(loader, &[construct, Construct::Extern(name.into())])
    {
        return ExternValue::Fatal(refusal).into();
    }
    let failure = |fault| Problem::Extern(name.into(), fault).fail();
    let Some(option) = name.strip_prefix("CONFIG_") else {
        let unrecognised = || ExternValue::Absent(failure(ExternFault::KconfigUnrecognised)).into();
        return builtin(facts, name).unwrap_or_else(unrecognised);
    };
    let Some(config) = facts.kernel.config() else {
        let unknown = failure(ExternFault::KconfigValueUnknown);
        let value = match local.resolve(ty).and_then(|id| local.get(id)) {
            // A bool cannot hold `m`, nor a narrow integer every number.
            Ok(Type::Int { size, .. }) if size.0 < 4 => ExternValue::Fatal(unknown),
            Ok(Type::Int { .. }) if symbol.is_weak => ExternValue::AnyNumber,
            _ => ExternValue::Absent(unknown),
        };
        return value.with_missing(Some(MissingEvidence::Config));
    };
    let Some(text) = config.value(option) else {
        return ExternValue::Absent(failure(ExternFault::KconfigUnset)).into();
    };
    let overflow = || {
        ExternValue::Fatal(failure(ExternFault::KconfigOverflow {
            value: text.into(),
            declaration: layout::declare(local, ty, ""),
        }))
    };
    convert(text, local, ty).unwrap_or_else(overflow).into()
}

/// Returns what is particular about the variable `name`, of the type `ty`.
fn construct(facts: &KernelFacts<'_>, name: &str, local: &Btf, ty: TypeId) -> Option<Construct> {
    let integer_size = |id| match local.get_shallow(id) {
        Ok(Type::Int { size, .. }) => Some(size.0),
        _ => None,
    };
    let construct = match name {
        "LINUX_HAS_BPF_COOKIE" => Construct::CookieKconfig,
        "LINUX_KERNEL_VERSION" if integer_size(ty) != Some(4) => Construct::IndirectKconfig,
        "LINUX_HAS_SYSCALL_WRAPPER" if integer_size(ty).is_none() => Construct::IndirectKconfig,
        _ => {
            let value = facts
                .kernel
                .config()?
                .value(name.strip_prefix("CONFIG_")?)?;
            let id = local.resolve(ty).ok()?;
            let is_char = integer_size(id) == Some(1) && !local.encoding(id).is_bool;
            (is_char && matches!(value, "y" | "m")).then_some(Construct::CharKconfig)?
        }
    };
    Some(construct(name.into()))
}

/// Returns the value of one of the loader's own variables.
fn builtin<'k>(facts: &KernelFacts<'k>, name: &str) -> Option<ResolvedExtern<'k>> {
    let is_set = match name {
        "LINUX_KERNEL_VERSION" => return Some(kernel_version(facts)),
        "LINUX_HAS_BPF_COOKIE" => facts
            .has_enumerator(Enumerator::Helper(Helper::GetAttachCookie))
            .ok_or(MissingEvidence::EbpfRelease),
        "LINUX_HAS_SYSCALL_WRAPPER" => facts
            .syscall_wrapper_prefix()
            .map(|prefix| prefix.is_some()),
        _ => return None,
    };
    Some(match is_set {
        Ok(is_set) => ExternValue::Number(is_set.into(), is_set.into()).into(),
        Err(missing) => ExternValue::Number(0, 1).with_missing(Some(missing)),
    })
}

/// Converts an option's `text` to the variable's type; `None` if that type cannot hold it.
fn convert<'k>(text: &'k str, local: &Btf, ty: TypeId) -> Option<ExternValue<'k>> {
    let id = local.resolve(ty).ok()?;
    let encoding = local.encoding(id);
    let number = match (local.get(id).ok()?, text) {
        (Type::Array { .. }, _) => return Some(ExternValue::Text(text)),
        (Type::Enum { .. }, _) => ["n", "y", "m"].iter().position(|word| *word == text)? as i64,
        _ if encoding.is_bool => ["n", "y"].iter().position(|word| *word == text)? as i64,
        (Type::Int { size, .. }, "y" | "m" | "n") if size.0 == 1 => text.as_bytes()[0].into(),
        _ => match text.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok()?.cast_signed(),
            None => text.parse().ok()?,
        },
    };
    let size = local.size_of(ty).ok()?.0;
    let bits = 8 * size.clamp(1, 8);
    let range = if encoding.is_signed {
        -(1i128 << (bits - 1))..1 << (bits - 1)
    } else {
        0..1 << bits
    };
    let fits = size >= 8 || range.contains(&number.into());
    fits.then_some(ExternValue::Number(number, number))
}

/// Returns the range of `LINUX_KERNEL_VERSION`, which has the upstream stable update.
fn kernel_version<'k>(facts: &KernelFacts<'k>) -> ResolvedExtern<'k> {
    const MAX_PART: u64 = 255;
    let encode = |Release(major, minor), update: u64| {
        (major.min(MAX_PART) << 16 | minor.min(MAX_PART) << 8 | update.min(MAX_PART)) as i64
    };
    let kernel = facts.kernel;
    let configured = kernel.config().and_then(|config| config.version().cloned());
    let (lowest, highest) = match configured.or_else(|| kernel.version()) {
        Some(version) => {
            let ((major, minor), update) = (version.series(), version.patch());
            let distro = kernel.identity().distro.as_deref();
            let is_hidden = update == 0 && distro.is_some_and(backports::hides_stable_update);
            let last_update = if is_hidden { MAX_PART } else { update };
            let release = Release(major, minor);
            (encode(release, update), encode(release, last_update))
        }
        // A vendor's kernel is older than its eBPF subsystem.
        None => (
            encode(backports::OLDEST_VENDOR_RELEASE, 0),
            encode(facts.releases.highest, MAX_PART),
        ),
    };
    let missing = (lowest != highest).then_some(MissingEvidence::KernelVersion);
    ExternValue::Number(lowest, highest).with_missing(missing)
}
