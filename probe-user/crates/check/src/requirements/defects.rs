//! Reports malformed code for the programs that it keeps from loading.

use crate::{
    diagnostic::{Diagnostic, Note, Problem},
    program::{Defect, Object, Program},
};

const MAX_DEFECTS: usize = 10;

/// Returns the defects in `program`, or else one in a program that is registered with it as one
/// struct_ops.
pub fn program_defects(object: &Object, program: &Program) -> Vec<Diagnostic> {
    let own = object.defects_of(program).take(MAX_DEFECTS);
    let mut found: Vec<_> = own.map(|defect| report(object, defect)).collect();
    if found.is_empty() {
        let mut owners = object
            .struct_ops
            .iter()
            .filter(|ops| ops.has_member(program));
        found.extend(owners.find_map(|ops| {
            let mut members = object.programs.iter().filter(|other| ops.has_member(other));
            let defect = members.find_map(|member| object.defects_of(member).next())?;
            Some(report(object, defect).with_note(Note::SameStructOps(ops.kind.clone())))
        }));
    }
    found
}

pub fn report(object: &Object, defect: &Defect) -> Diagnostic {
    let problem = Problem::Defect {
        place: defect.at.map(|at| {
            let function = &object.functions[object.function_at(at)];
            (function.name.clone(), at - function.code.start)
        }),
        cause: defect.cause.clone(),
        scope: object.scope_of(defect),
        loader: object.loader,
    };
    problem
        .fail()
        .at(defect.at.and_then(|at| object.location(at)))
}
