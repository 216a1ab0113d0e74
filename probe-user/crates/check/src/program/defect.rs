//! What is malformed in an object's code, and which programs that keeps from loading.

use std::ops::Range;

use super::{
    Object,
    complexity::{Counter, VERIFIER_INSNS},
    insn::{Insn, REGISTERS},
};

/// A fault that no kernel accepts.
#[derive(Debug)]
pub struct Defect {
    pub cause: String,
    /// The instruction, if it is in a function.
    pub at: Option<usize>,
    pub scope: DefectScope,
}

/// How far a defect reaches with libbpf. The widest is last.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum DefectScope {
    /// The programs that are linked with its function.
    Function,
    /// `bpf_object__load` fails, whichever programs are loaded.
    Load,
    /// `bpf_object__open` fails.
    Open,
}

impl Object {
    /// Keeps the first defect of each scope in a function. Code in no function is never loaded.
    pub(super) fn add_defect(
        &mut self,
        at: Option<usize>,
        scope: DefectScope,
        cause: impl ToString,
    ) {
        let function = at.and_then(|at| self.function_with(at));
        if at.is_none() || function.is_some() {
            let defect = || Defect {
                cause: cause.to_string(),
                at,
                scope,
            };
            self.defects.entry((function, scope)).or_insert_with(defect);
        }
    }

    /// The index of the function whose code contains `at`, if any does.
    pub(super) fn function_with(&self, at: usize) -> Option<usize> {
        let index = self.function_at(at);
        self.functions
            .get(index)?
            .code
            .contains(&at)
            .then_some(index)
    }

    /// The defects in the function with this index.
    pub fn defects_in(&self, function: usize) -> impl Iterator<Item = &Defect> {
        let scopes = (Some(function), DefectScope::Function)..=(Some(function), DefectScope::Open);
        self.defects.range(scopes).map(|(_, defect)| defect)
    }

    /// The defect that keeps every program from loading, if there is one.
    pub fn fatal_defect(&self) -> Option<&Defect> {
        let widest = self.defects.values().rev().max_by_key(|one| one.scope);
        widest.filter(|defect| defect.scope > DefectScope::Function)
    }

    /// Checks each function as the verifier does before it follows any path, and marks where paths
    /// meet. Later steps rely on it: they never enter a function with a defect.
    pub(super) fn check_code(&mut self) {
        for index in 0..self.functions.len() {
            let function = self.functions[index].code.clone();
            if let Err((at, cause)) = check_function(&mut self.code, function) {
                self.add_defect(Some(at), DefectScope::Function, cause);
            }
        }
        // An exception ends a path in any frame, so the shortest one is not known.
        if self.externs.iter().any(|one| one.name == "bpf_throw") {
            return;
        }
        let mut counter = Counter::new(self);
        let entries = self.programs.iter().map(|program| program.function);
        let too_long: Vec<_> = entries
            .filter(|&function| {
                counter.total(function, &|_| true, 0) > VERIFIER_INSNS
                    && counter.shortest_path(function, 0) > VERIFIER_INSNS
            })
            .collect();
        for function in too_long {
            let cause = format!(
                "with each call of a static function expanded, every path is longer than the verifier's limit of {VERIFIER_INSNS} instructions"
            );
            let start = self.functions[function].code.start;
            self.add_defect(Some(start), DefectScope::Function, cause);
        }
    }
}

fn check_function(code: &mut [Insn], function: Range<usize>) -> Result<(), (usize, String)> {
    let has_table = code[function.clone()]
        .iter()
        .any(|insn| insn.is_indirect_jump());
    let mut at = function.start;
    while at < function.end {
        let insn = code[at];
        let next = at + 1 + usize::from(insn.is_ld_imm64());
        let refuse = |cause: &str| Err((at, cause.to_owned()));
        if !insn.has_known_opcode() {
            return refuse(&format!("the opcode {:#04x} does not exist", insn.code));
        }
        let register = insn.dst.max(insn.src);
        if usize::from(register) >= REGISTERS {
            return refuse(&format!("the register r{register} does not exist"));
        }
        if insn.is_ld_imm64() && (next > function.end || !code[at + 1].is_second_half()) {
            return refuse("a 64-bit load lacks its second half");
        }
        if let Some(target) = insn.target(at) {
            if !function.contains(&target) {
                return refuse("a jump leaves its function");
            }
            if target > function.start && code[target - 1].is_ld_imm64() {
                return refuse("a jump goes into the middle of a 64-bit load");
            }
            code[target].is_junction = true;
        }
        if next == function.end && !insn.ends_block() {
            return refuse("the function ends with neither an exit nor a jump");
        }
        code[at].is_junction |= has_table;
        at = next;
    }
    match first_unreachable(code, function).filter(|_| !has_table) {
        Some(at) => Err((at, "no jump or instruction leads to it".to_owned())),
        None => Ok(()),
    }
}

/// `check_cfg` in kernel/bpf/verifier.c. The jumps of `function` must stay within it.
fn first_unreachable(code: &[Insn], mut function: Range<usize>) -> Option<usize> {
    let start = function.start;
    let (mut is_reached, mut open) = (vec![false; function.len()], vec![start]);
    while let Some(at) = open.pop() {
        if function.contains(&at) && !std::mem::replace(&mut is_reached[at - start], true) {
            open.extend(code[at].target(at));
            open.extend((!code[at].ends_block()).then_some(at + 1));
        }
    }
    function.find(|at| !is_reached[at - start])
}
