//! Whether the kernel has a struct_ops and the members that the object sets. See
//! `bpf_map__init_kern_struct_ops` in libbpf.c.

use kcompat_btf::{Btf, Kind, TypeId, layout};
use kcompat_releases::{feature, lists};

use super::context::{Context, Signature};
use crate::{
    diagnostic::{Diagnostic, FeatureUser, HookFault, Note, Problem, ProgramFault},
    kernel::KernelFacts,
    program::{Object, Program, StructOps, core_relo},
};

/// A struct_ops is registered whole, so each of its programs needs all the members that it sets.
pub fn check_program<'k>(
    facts: &KernelFacts<'k>,
    object: &Object,
    program: &Program,
    found: &mut Vec<Diagnostic>,
) -> Option<Context<'k>> {
    let Some(ops) = object.struct_ops.iter().find(|ops| ops.has_member(program)) else {
        found.push(Problem::Program(ProgramFault::NotInStructOps).unknown());
        return None;
    };
    let (btf, kernel_type) = find_kernel_type(facts, ops, found)?;
    found.extend(check_members(facts, object, ops, (btf, kernel_type)));
    let mut members = ops.members.iter();
    let (name, _) = members.rfind(|(_, function)| *function == Some(program.function))?;
    let signature = Signature::new(&path(ops, name), btf, member_type(btf, kernel_type, name)?);
    Some(Context::TypedArguments {
        signature: signature?,
        has_return_value: false,
    })
}

/// Checks each struct_ops that has no program to be checked with. libbpf fills in every struct_ops
/// map when it loads the object, whichever programs it loads.
pub fn check_data_only(facts: &KernelFacts<'_>, object: &Object) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for ops in &object.struct_ops {
        if has_programs(ops) || (ops.is_optional && !object.programs.is_empty()) {
            continue;
        }
        found.extend(facts.require_own_btf());
        if let Some(kernel_type) = find_kernel_type(facts, ops, &mut found) {
            found.extend(check_members(facts, object, ops, kernel_type));
        }
    }
    found
}

/// Checks that the kernel has each member that `ops` sets, as the object declares it.
fn check_members(
    facts: &KernelFacts<'_>,
    object: &Object,
    ops: &StructOps,
    (btf, kernel_type): (&Btf, TypeId),
) -> Vec<Diagnostic> {
    let check = |(name, function): &(String, Option<usize>)| {
        let problem = |fault| Problem::Hook(path(ops, name), fault);
        let Some(ty) = member_type(btf, kernel_type, name) else {
            let similar = function.map(|_| facts.similar_members(btf, kernel_type, name, 8));
            let failure = problem(HookFault::MemberMissing).fail();
            return Some(
                failure
                    .with_missing(facts.vmlinux_gap())
                    .with_notes(similar.unwrap_or_default()),
            );
        };
        let local = object.btf.as_ref()?;
        if are_alike((local, member_type(local, ops.ty, name)?), (btf, ty)) == Some(false) {
            let note = Note::MemberDeclaration(layout::declare(btf, ty, name));
            return Some(problem(HookFault::MemberChanged).fail().with_note(note));
        }
        function.as_ref()?;
        let is_unsupported = lists::is_unsupported_member(facts.releases, &ops.kind, name);
        problem(HookFault::MemberUnsupported)
            .fail_if(is_unsupported.ok_or_else(|| facts.table_gap()))
    };
    ops.members.iter().filter_map(check).collect()
}

/// Returns the kernel's definition of the struct that `ops` fills in, and checks that `ops` can be
/// registered.
fn find_kernel_type<'k>(
    facts: &KernelFacts<'k>,
    ops: &StructOps,
    found: &mut Vec<Diagnostic>,
) -> Option<(&'k Btf, TypeId)> {
    if ops.uses_link {
        found.extend(facts.require_feature(feature::LINKED_STRUCT_OPS, FeatureUser::Program));
    }
    let wrapper = format!("bpf_struct_ops_{}", ops.kind);
    let data = |btf: &Btf| member_type(btf, btf.find(Kind::Struct, &wrapper).next()?, "data");
    let Some((unit, ty)) = facts.find(&wrapper, data) else {
        let has_programs = has_programs(ops);
        let problem = Problem::Hook(
            ops.kind.clone(),
            HookFault::StructOpsMissing { has_programs },
        );
        found.push(problem.fail().with_missing(facts.type_gap(&wrapper)));
        return None;
    };
    found.extend(facts.require_module(&ops.kind, unit.module));
    Some((unit.btf, ty))
}

fn has_programs(ops: &StructOps) -> bool {
    ops.members.iter().any(|(_, function)| function.is_some())
}

fn path(ops: &StructOps, member: &str) -> String {
    format!("{}.{member}", ops.kind)
}

fn member_type(btf: &Btf, within: TypeId, name: &str) -> Option<TypeId> {
    Some(core_relo::find_member(btf, within, name).ok()??.ty)
}

/// Whether two types have the same kind and size; `None` if either is damaged.
fn are_alike((local, local_ty): (&Btf, TypeId), (btf, ty): (&Btf, TypeId)) -> Option<bool> {
    let (local_ty, ty) = (local.resolve(local_ty).ok()?, btf.resolve(ty).ok()?);
    // A pointer has 8 bytes in an object, whatever the kernel's has.
    let is_same_size =
        btf.pointee(ty).is_some() || local.size_of(local_ty).ok()? == btf.size_of(ty).ok()?;
    Some(is_same_size && local.is_same_kind(local_ty, btf, ty))
}
