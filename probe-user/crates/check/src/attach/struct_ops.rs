//! Whether the kernel has a struct_ops and the members that the object sets. See
//! `bpf_map__init_kern_struct_ops` in libbpf.c.

use kcompat_btf::{Btf, Kind, TypeId, layout};
use kcompat_releases::feature;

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
    let mut signature = None;
    for (name, function) in &ops.members {
        match member_type(btf, kernel_type, name) {
            Some(ty) if *function == Some(program.function) => {
                signature = Signature::new(&path(ops, name), btf, ty);
            }
            Some(_) => {}
            None => {
                let similar = facts.similar_members(btf, kernel_type, name, 8);
                found.push(missing_member(facts, ops, name).with_notes(similar));
            }
        }
    }
    Some(Context::TypedArguments {
        signature: signature?,
        has_return_value: false,
    })
}

/// Checks each struct_ops that has no program to be checked with. libbpf fills in every struct_ops
/// map when it loads the object, whichever programs it loads.
pub fn check_data_only(facts: &KernelFacts<'_>, object: &Object) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    let Some(local) = &object.btf else {
        return found;
    };
    for ops in &object.struct_ops {
        if has_programs(ops) || (ops.is_optional && !object.programs.is_empty()) {
            continue;
        }
        found.extend(facts.require_own_btf());
        let Some((btf, kernel_type)) = find_kernel_type(facts, ops, &mut found) else {
            continue;
        };
        for (name, _) in &ops.members {
            let Some(ty) = member_type(btf, kernel_type, name) else {
                found.push(missing_member(facts, ops, name));
                continue;
            };
            let local_ty = member_type(local, ops.ty, name);
            if local_ty.and_then(|local_ty| are_alike((local, local_ty), (btf, ty))) == Some(false)
            {
                let failure = Problem::Hook(path(ops, name), HookFault::MemberChanged).fail();
                let declaration = layout::declare(btf, ty, name);
                found.push(failure.with_note(Note::MemberDeclaration(declaration)));
            }
        }
    }
    found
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
    let Some((unit, ty)) = facts.find(data) else {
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

fn missing_member(facts: &KernelFacts<'_>, ops: &StructOps, name: &str) -> Diagnostic {
    let problem = Problem::Hook(path(ops, name), HookFault::MemberMissing);
    problem.fail().with_missing(facts.vmlinux_gap())
}

/// Whether two types have the same kind and size; `None` if either is damaged.
fn are_alike((local, local_ty): (&Btf, TypeId), (btf, ty): (&Btf, TypeId)) -> Option<bool> {
    let (local_ty, ty) = (local.resolve(local_ty).ok()?, btf.resolve(ty).ok()?);
    let is_same_size = local.size_of(local_ty).ok()? == btf.size_of(ty).ok()?;
    Some(is_same_size && local.is_same_kind(local_ty, btf, ty))
}
