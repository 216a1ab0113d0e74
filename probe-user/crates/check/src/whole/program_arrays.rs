//! A program array belongs to the kind of program that first uses it. See `bpf_prog_map_compatible`
//! in kernel/bpf/core.c.

use std::collections::{BTreeMap, BTreeSet};

use kcompat_btf::{Kind, TypeId};
use kcompat_releases::uapi::{AttachType, MapType, ProgramType};

use crate::{
    diagnostic::{Diagnostic, LoaderFault, OwnerDifference, Problem},
    kernel::KernelFacts,
    load::ProgramLoad,
    program::{
        Reference,
        core_relo::find_member,
        section::{Hook, Section},
    },
};

/// Returns a warning for each program that does not fit the owner of one of its program arrays,
/// with its position in `loads`. Those are the programs that are loaded together, in that order;
/// the flag is false for one that may turn out not to be, and so owns nothing.
pub fn check_owners(loads: &[(&ProgramLoad<'_>, bool)]) -> Vec<(usize, Diagnostic)> {
    let mut users = BTreeMap::<_, Vec<_>>::new();
    for (position, (load, _)) in loads.iter().enumerate() {
        for map in arrays_of(load) {
            users.entry(map).or_default().push(position);
        }
    }
    let mut found = Vec::new();
    for (map, users) in users {
        let Some(&(owner, _)) = users.iter().map(|&user| &loads[user]).find(|user| user.1) else {
            continue;
        };
        let object = owner.object;
        found.extend(users.into_iter().filter_map(|user| {
            let (load, _) = loads[user];
            let fault = LoaderFault::ForeignProgramArray {
                difference: difference(owner, load)?,
                map: object.maps[map].name.clone(),
                owner: owner.program.name.clone(),
            };
            let entry = object.location(object.functions[load.program.function].code.start);
            Some((user, Problem::Loader(fault).warn().at(entry)))
        }));
    }
    found
}

/// Returns the program arrays that the program refers to or is put into.
fn arrays_of(load: &ProgramLoad<'_>) -> BTreeSet<usize> {
    let object = load.object;
    let is_array = |index: &usize| {
        MapType::from_number(object.maps[*index].kind) == Some(MapType::ProgArray)
            && load.resolved.left_out_maps[*index].is_none()
    };
    // An extension takes the type of the program that it replaces.
    let is_typed = !matches!(load.section.program_type(), None | Some(ProgramType::Ext));
    if !is_typed || !(0..object.maps.len()).any(|index| is_array(&index)) {
        return BTreeSet::new();
    }
    let used = (object.references_of(load.program)).filter_map(|(_, reference)| match reference {
        Reference::Map(index) => Some(index),
        _ => None,
    });
    let filled = (0..object.maps.len()).filter(|&index| {
        object.map_definitions[index]
            .programs
            .contains(&load.program.function)
    });
    used.chain(filled).filter(is_array).collect()
}

fn difference(owner: &ProgramLoad<'_>, user: &ProgramLoad<'_>) -> Option<OwnerDifference> {
    let (first, second) = (&owner.section, &user.section);
    let compares = |member| owner_has(owner.facts, member);
    let prototypes = prototype(owner).zip(prototype(user));
    Some(if first.program_type() != second.program_type() {
        OwnerDifference::ProgramType
    } else if first.has_fragments() != second.has_fragments() && compares("xdp_has_frags") {
        OwnerDifference::Fragments
    } else if first.is_sleepable() != second.is_sleepable() && compares("sleepable") {
        OwnerDifference::Sleepable
    } else if attach_type(first) != attach_type(second) && compares("expected_attach_type") {
        OwnerDifference::AttachType
    } else if prototypes.is_some_and(|(first, second)| first != second)
        && compares("attach_func_proto")
    {
        OwnerDifference::Prototype
    } else {
        return None;
    })
}

/// A program without an attach type is loaded with the number of the first.
fn attach_type(section: &Section) -> AttachType {
    let attach_type = section.definition.and_then(|each| each.attach_type);
    attach_type.unwrap_or(AttachType::CgroupInetIngress)
}

/// Returns the prototype of the function that the program is loaded for, with its module.
fn prototype<'a>(load: &ProgramLoad<'a>) -> Option<(Option<&'a str>, TypeId)> {
    let target = load.section.target.as_deref()?;
    let function = match load.section.hook() {
        Hook::Fentry | Hook::Fexit | Hook::ModifyReturn => target.rsplit(':').next()?.to_owned(),
        Hook::Lsm => format!("bpf_lsm_{target}"),
        _ => return None,
    };
    let (unit, prototype) = load.facts.prototype(&function)?;
    Some((unit.module, prototype))
}

/// Whether the kernel's record of a map's owner has `member`. It compares what it records, and
/// stable series have gained members at different times.
fn owner_has(facts: &KernelFacts<'_>, member: &str) -> bool {
    let btf = facts.vmlinux();
    let member_of = |ty, name| Some(find_member(btf, ty, name).ok()??.ty);
    let nested = || member_of(btf.find(Kind::Struct, "bpf_map").next()?, "owner");
    let owner = btf
        .find(Kind::Struct, "bpf_map_owner")
        .next()
        .or_else(nested);
    owner.and_then(|owner| member_of(owner, member)).is_some()
}
