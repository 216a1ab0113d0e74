//! Programs that cannot be loaded without others: the members of a struct_ops, and the programs in
//! a program array's initialiser.

use kcompat_report::Verdict;

use crate::{
    diagnostic::{Diagnostic, LoaderNote, Note},
    load::ObjectLoad,
    loader::Scope,
    program::Reference,
    stage,
};

/// Gives each program the load failure of any companion. `found` has each program's diagnostics,
/// and `is_loaded` is false for those that the config skips.
pub fn share_failures(load: &ObjectLoad<'_>, is_loaded: &[bool], found: &mut [Vec<Diagnostic>]) {
    let object = load.object;
    let obstacles: Vec<_> = (object.programs.iter().zip(&*found).zip(is_loaded))
        .map(|((program, own), &is_loaded)| {
            stage::load_obstacle(own, &program.section)
                .filter(|_| is_loaded)
                .cloned()
        })
        .collect();
    // Returns the worst obstacle among the programs with these entry functions, and its program.
    let worst_of = |functions: &mut dyn Iterator<Item = usize>| {
        let each = functions.filter_map(|function| {
            let programs = &object.programs;
            let index = programs
                .binary_search_by_key(&function, |each| each.function)
                .ok()?;
            Some((obstacles[index].as_ref()?, programs[index].name.clone()))
        });
        each.min_by_key(|(obstacle, _)| std::cmp::Reverse(obstacle.verdict))
    };
    let mut give = |index: usize, shared: &Diagnostic| {
        let own = obstacles[index]
            .as_ref()
            .map_or(Verdict::Ok, |own| own.verdict);
        if shared.verdict > own
            && !found[index]
                .iter()
                .any(|each| each.problem == shared.problem)
        {
            found[index].push(shared.clone());
        }
    };

    for (index, program) in object.programs.iter().enumerate() {
        let maps = object.struct_ops_of(program).into_iter();
        let mut members = maps.flat_map(|ops| ops.members.iter().filter_map(|member| member.1));
        if let Some((obstacle, name)) = worst_of(&mut members) {
            give(
                index,
                &obstacle.clone().with_note(Note::RefusedSibling(name)),
            );
        }
    }
    for (map, definition) in object.map_definitions.iter().enumerate() {
        let worst = worst_of(&mut definition.programs.iter().copied());
        let Some((obstacle, program)) = worst.filter(|_| load.left_out_maps[map].is_none()) else {
            continue;
        };
        let shared = obstacle
            .clone()
            .with_loader_note(LoaderNote::InProgramArray {
                program,
                map: object.maps[map].name.clone(),
            });
        for (index, program) in object.programs.iter().enumerate() {
            if object.loader.rules().program_array_scope == Scope::Object
                || (object.references_of(program)).any(|(_, each)| each == Reference::Map(map))
            {
                give(index, &shared);
            }
        }
    }
}
