//! Malformed code, and the programs that it keeps from loading.

use kcompat_report::{Code, Finding};

use crate::program::{Defect, DefectScope, Object, Program};

/// The defects in the code that is linked into `program`.
pub(super) fn in_code<'a>(
    object: &'a Object,
    program: &Program,
) -> impl Iterator<Item = &'a Defect> {
    let functions = object.linked_functions(program).into_iter();
    functions.flat_map(|function| object.defects_in(function))
}

/// What fails every program of the object.
pub(super) fn of_object(object: &Object) -> Option<Finding> {
    object.fatal_defect().map(|defect| finding(object, defect))
}

/// The defects in `program`, and in the programs that are registered with it as one struct_ops.
pub(super) fn of_program(object: &Object, program: &Program) -> Vec<Finding> {
    let own = in_code(object, program).map(|defect| finding(object, defect));
    let mut findings: Vec<_> = own.take(10).collect();
    for table in &object.struct_ops {
        let has = |one: &Program| {
            table
                .members
                .iter()
                .any(|member| member.1 == Some(one.function))
        };
        if findings.is_empty() && has(program) {
            let mut members = object.programs.iter().filter(|one| has(one));
            let defect = members.find_map(|member| in_code(object, member).next());
            let note = format!(
                "both are members of one {}, which is registered whole",
                table.kind
            );
            findings.extend(defect.map(|defect| finding(object, defect).note(note)));
        }
    }
    findings
}

fn finding(object: &Object, defect: &Defect) -> Finding {
    let place = defect.at.map(|at| {
        let function = &object.functions[object.function_at(at)];
        format!(
            "{} is invalid at instruction {}: ",
            function.name,
            at - function.code.start
        )
    });
    let effect = match defect.scope {
        DefectScope::Function => "",
        DefectScope::Load => "; libbpf then loads no program of the object",
        DefectScope::Open => "; libbpf then cannot open the object",
    };
    let message = format!("{}{}{effect}", place.unwrap_or_default(), defect.cause);
    let help = "correct the source, or build and link the object again if the file is damaged";
    let location = defect.at.and_then(|at| object.location(at));
    Finding::fail(Code::ProgramInvalid, message, help).at(location)
}
