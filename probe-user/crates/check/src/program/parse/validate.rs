//! The checks that the verifier makes before it follows any path.
//!
//! The analysis in `flow` relies on them: it never enters a function that has a defect.

use std::{mem, ops::Range};

use crate::program::{
    DefectKind, DefectScope, Object,
    complexity::InsnCounter,
    insn::{Insn, MAX_VERIFIED_INSNS, REGISTERS},
};

/// Records the defects in each function, and marks the prune points.
pub fn check_code(object: &mut Object) {
    for index in 0..object.functions.len() {
        let function = object.functions[index].code.clone();
        if let Err((at, cause)) = check_function(&mut object.code, function) {
            object.add_defect(Some(at), DefectScope::Function, cause);
        }
    }
}

/// Records the programs that are too long. That depends on which functions are global.
pub fn check_complexity(object: &mut Object) {
    (object.defects).retain(|_, defect| defect.cause != DefectKind::TooComplex);
    // An exception ends a path in any frame, so the shortest path is not known.
    if object
        .externs
        .iter()
        .any(|symbol| symbol.name == "bpf_throw")
    {
        return;
    }
    let mut counter = InsnCounter::new(object);
    let too_complex: Vec<_> = (object.programs.iter())
        .map(|program| program.function)
        .filter(|&function| {
            counter.total(function, &|_| true, 0) > MAX_VERIFIED_INSNS
                && counter.shortest_path(function, 0) > MAX_VERIFIED_INSNS
        })
        .collect();
    for function in too_complex {
        let start = object.functions[function].code.start;
        object.add_defect(Some(start), DefectScope::Function, DefectKind::TooComplex);
    }
}

fn check_function(code: &mut [Insn], function: Range<usize>) -> Result<(), (usize, DefectKind)> {
    // With a jump table, any instruction may be the target of a jump.
    let has_jump_table = code[function.clone()]
        .iter()
        .any(|insn| insn.is_indirect_jump());
    let mut at = function.start;
    while at < function.end {
        check_insn(code, &function, at).map_err(|cause| (at, cause))?;
        if let Some(target) = code[at].target(at) {
            code[target].is_prune_point = true;
        }
        code[at].is_prune_point |= has_jump_table;
        at += code[at].slots();
    }
    match first_unreachable(code, function) {
        Some(at) if !has_jump_table => Err((at, DefectKind::Unreachable)),
        _ => Ok(()),
    }
}

fn check_insn(code: &[Insn], function: &Range<usize>, at: usize) -> Result<(), DefectKind> {
    let insn = code[at];
    let (next, register) = (at + insn.slots(), insn.dst.max(insn.src));
    Err(match insn.target(at) {
        _ if !insn.has_known_opcode() => DefectKind::UnknownOpcode(insn.code),
        _ if usize::from(register) >= REGISTERS => DefectKind::UnknownRegister(register),
        _ if insn.is_ld_imm64() && (next > function.end || !code[at + 1].is_second_half()) => {
            DefectKind::IncompleteLdImm64
        }
        Some(target) if !function.contains(&target) => DefectKind::JumpOutOfFunction,
        Some(target) if target > function.start && code[target - 1].is_ld_imm64() => {
            DefectKind::JumpIntoLdImm64
        }
        _ if next == function.end && !insn.ends_block() => DefectKind::FallsOffEnd,
        _ => return Ok(()),
    })
}

/// Mirrors `check_cfg` in kernel/bpf/verifier.c. The jumps of `function` must stay within it.
fn first_unreachable(code: &[Insn], mut function: Range<usize>) -> Option<usize> {
    let start = function.start;
    let (mut is_reached, mut pending) = (vec![false; function.len()], vec![start]);
    while let Some(at) = pending.pop() {
        if function.contains(&at) && !mem::replace(&mut is_reached[at - start], true) {
            pending.extend(code[at].target(at));
            pending.extend((!code[at].ends_block()).then_some(at + 1));
        }
    }
    function.find(|at| !is_reached[at - start])
}
