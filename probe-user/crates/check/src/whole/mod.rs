//! What holds of programs because they are loaded together, and the verdict on a whole object.

mod companions;
mod program_arrays;
mod verdict;

pub use self::verdict::judge_objects;
use self::{companions::share_failures, program_arrays::check_owners};
use crate::{
    diagnostic::{self, Diagnostic},
    load::{ObjectLoad, ProgramLoad},
    policy::Policy,
};

/// Adds to each program's diagnostics those that are due to the programs that are loaded with it.
pub(crate) fn check(
    resolved: &ObjectLoad<'_>,
    programs: &[Vec<ProgramLoad<'_>>],
    policy: &Policy,
    found: &mut [Vec<Diagnostic>],
) {
    let (kernel, object) = (resolved.facts.kernel, resolved.object);
    let is_loaded: Vec<_> = (object.programs.iter())
        .map(|program| !policy.skips_program(kernel, &object.name, &program.name))
        .collect();
    share_failures(resolved, &is_loaded, found);

    let (indices, loads): (Vec<_>, Vec<_>) = (programs.iter().map(|loads| &loads[0]).enumerate())
        .filter(|(index, load)| {
            policy.loads_with_object(kernel, object, load.program)
                && !diagnostic::has_failure(&found[*index])
        })
        .map(|(index, load)| {
            (
                index,
                (
                    load,
                    !policy.is_alternative(&object.name, &load.program.name),
                ),
            )
        })
        .unzip();
    for (position, warning) in check_owners(&loads) {
        found[indices[position]].push(warning);
    }
}
