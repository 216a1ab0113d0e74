//! Floating-point types in the BTF that a loader passes to a kernel which lacks them.
//!
//! A loader that does not replace them passes only the types of maps, global variables and functions.

use foldhash::HashSet;
use kcompat_btf::{Btf, Type, TypeId};
use kcompat_releases::Release;

use crate::{
    diagnostic::{self, Diagnostic, MissingEvidence},
    load::{ObjectLoad, ProgramLoad},
    loader::Construct,
};

/// The release that added `BTF_KIND_FLOAT`.
const FLOATS: Release = Release(5, 13);

/// Checks the types of the object's maps and global variables.
pub fn check_object(load: &ObjectLoad<'_>) -> Option<Diagnostic> {
    let (object, btf) = (load.object, load.object.btf.as_ref()?);
    let maps = (object
        .maps
        .iter()
        .zip(&object.map_definitions)
        .zip(&load.left_out_maps))
    .filter(|(_, left_out)| left_out.is_none())
    .flat_map(|((map, definition), _)| {
        let types = definition.key_type.into_iter().chain(definition.value_type);
        types.map(|ty| (map.name.as_str(), ty))
    });
    let variables = (btf.datasec_entries().into_iter())
        .filter(|entry| {
            [".bss", ".data", ".rodata"]
                .iter()
                .any(|base| entry.section.starts_with(base))
        })
        .map(|entry| (entry.name, entry.ty));
    check(load, btf, maps.chain(variables))
}

/// Checks the prototypes of a program's functions.
pub fn check_program(load: &ProgramLoad<'_>) -> Option<Diagnostic> {
    let btf = load.object.btf.as_ref()?;
    let functions = load.object.functions_of(load.program).into_iter();
    let prototypes = functions.filter_map(|each| Some((&*each.name, btf.prototype(&each.name)?)));
    check(load.resolved, btf, prototypes)
}

fn check<'a>(
    load: &ObjectLoad<'_>,
    btf: &Btf,
    mut items: impl Iterator<Item = (&'a str, TypeId)>,
) -> Option<Diagnostic> {
    let (loader, has_floats) = (load.object.loader, load.facts.releases.reaches(FLOATS));
    if has_floats == Some(true) || !loader.refuses(&Construct::Float(String::new())) {
        return None;
    }
    let mut seen = HashSet::default();
    let (name, _) = items.find(|&(_, ty)| leads_to_float(btf, ty, &mut seen))?;
    let refusal = diagnostic::refusal(loader, &[Construct::Float(name.into())])?;
    Some(refusal.with_missing(has_floats.is_none().then_some(MissingEvidence::EbpfRelease)))
}

fn leads_to_float(btf: &Btf, root: TypeId, seen: &mut HashSet<TypeId>) -> bool {
    let mut pending = vec![root];
    while let Some(id) = pending.pop() {
        if seen.insert(id) {
            if matches!(btf.get_shallow(id), Ok(Type::Float { .. })) {
                return true;
            }
            pending.extend(btf.referenced(id));
        }
    }
    false
}
