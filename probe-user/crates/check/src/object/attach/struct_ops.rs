//! Programs that are members of a table of callbacks.

use crate::object::target::Unless as _;
use kcompat_btf::Kind;
use kcompat_releases::releases;
use kcompat_report::{Code, Finding};

use super::{Context, Signature};
use crate::{
    object::Load,
    program::{Program, core_relo},
};

/// A table is registered whole, so each of its programs needs all that it sets.
pub(super) fn check<'k>(
    load: &Load<'k>,
    program: &Program,
    findings: &mut Vec<Finding>,
) -> Option<Context<'k>> {
    let (target, own) = (load.target, Some(program.function));
    let mut tables = load.object.struct_ops.iter();
    let Some(table) =
        tables.find(|table| table.members.iter().any(|(_, function)| *function == own))
    else {
        let message =
            "the program is a member of no struct_ops, so nothing says what it is called with";
        findings.push(Finding::unknown(
            Code::HookMissing,
            message,
            "put it in a variable in the section .struct_ops.link",
        ));
        return None;
    };
    if table.uses_link {
        findings.extend(target.require(
            releases::LINKED_STRUCT_OPS,
            Code::FeatureMissing,
            "use the section .struct_ops",
        ));
    }
    let (kind, wrapper) = (&table.kind, format!("bpf_struct_ops_{}", table.kind));
    let found = target.find(|btf| btf.find(Kind::Struct, &wrapper).next());
    let found = found.and_then(|(unit, id)| {
        Some((unit, core_relo::find_member(unit.btf, id, "data").ok()??.ty))
    });
    let Some((unit, operations)) = found else {
        let failure = Finding::fail(
            Code::HookMissing,
            format!("the kernel takes no {kind} from eBPF"),
            "skip the program on this kernel",
        );
        findings.push(failure.unless(target.unseen_type(&wrapper)));
        return None;
    };
    findings.extend(target.needs_module(kind, unit.module));
    let mut context = None;
    for (name, function) in &table.members {
        match core_relo::find_member(unit.btf, operations, name)
            .ok()
            .flatten()
        {
            Some(member) if *function == own => {
                let signature = Signature::new(&format!("{kind}.{name}"), unit.btf, member.ty);
                context = signature.map(|signature| Context::Typed {
                    signature,
                    has_result: false,
                });
            }
            Some(_) => {}
            None => {
                let failure = Finding::fail(
                    Code::HookMissing,
                    format!("the kernel has no {kind}.{name}"),
                    "have the loader clear the member on this kernel",
                );
                let failure = failure.notes(target.instead(unit.btf, operations, name, 8));
                findings.push(failure.unless(target.vmlinux_gap()));
            }
        }
    }
    context
}
