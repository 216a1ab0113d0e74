//! A struct_ops that sets only data. One with programs is checked with each of them, in `attach`.

use crate::object::target::Unless as _;
use kcompat_btf::Kind;
use kcompat_releases::releases;
use kcompat_report::{Code, Finding};

use super::Load;
use crate::program::{StructOps, core_relo};

/// libbpf fills in every struct_ops map when it loads the object, whichever programs it loads.
pub(super) fn check(load: &Load<'_>) -> Vec<Finding> {
    let is_checked = |table: &&StructOps| {
        let has_program = table.members.iter().any(|(_, function)| function.is_some());
        !has_program && (!table.is_optional || load.object.programs.is_empty())
    };
    let tables = load.object.struct_ops.iter().filter(is_checked);
    tables.flat_map(|table| check_table(load, table)).collect()
}

/// `bpf_map__init_kern_struct_ops` in libbpf.c.
fn check_table(load: &Load<'_>, table: &StructOps) -> Vec<Finding> {
    let (target, kind) = (load.target, &table.kind);
    let mut findings = Vec::from_iter(target.require_own_btf());
    if table.uses_link {
        let help = "use the section .struct_ops";
        findings.extend(target.require(releases::LINKED_STRUCT_OPS, Code::FeatureMissing, help));
    }
    let wrapper = format!("bpf_struct_ops_{kind}");
    let found = target.find(|btf| {
        let wrapper = btf.find(Kind::Struct, &wrapper).next()?;
        Some(core_relo::find_member(btf, wrapper, "data").ok()??.ty)
    });
    let (Some((unit, operations)), Some(local)) = (found, &load.object.btf) else {
        let message = format!("the kernel takes no {kind} from eBPF");
        let failure = Finding::fail(Code::HookMissing, message, "skip the object on this kernel");
        findings.push(failure.unless(target.unseen_type(&wrapper)));
        return findings;
    };
    findings.extend(target.needs_module(kind, unit.module));
    for (name, _) in &table.members {
        let member = |btf, within| core_relo::find_member(btf, within, name).ok().flatten();
        let help = "have the loader clear the member on this kernel";
        let Some(theirs) = member(unit.btf, operations) else {
            let message = format!("the kernel has no {kind}.{name}");
            let failure = Finding::fail(Code::HookMissing, message, help);
            findings.push(failure.unless(target.vmlinux_gap()));
            continue;
        };
        let fits = || {
            let own = local.resolve(member(local, table.ty)?.ty).ok()?;
            let theirs = unit.btf.resolve(theirs.ty).ok()?;
            let is_same_size = local.size_of(own).ok()? == unit.btf.size_of(theirs).ok()?;
            Some(is_same_size && local.is_same_kind(own, unit.btf, theirs))
        };
        if fits() == Some(false) {
            let message =
                format!("{kind}.{name} is not of the kind or size that the object declares");
            let declared = kcompat_btf::layout::declare(unit.btf, theirs.ty, name);
            let failure =
                Finding::fail(Code::FieldChanged, message, "declare it as the kernel does");
            findings.push(failure.note(format!("it has `{declared}`")));
        }
    }
    findings
}
