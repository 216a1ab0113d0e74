//! Finds a program's accesses to `struct pt_regs`, whose layout differs between architectures.
//!
//! A `pt_regs` pointer is tracked as a taint: it survives every join and any offset, and is
//! followed into global subprograms too.

use super::{
    facts::{LoadFacts, PtRegsSource},
    interpreter::Interpreter,
    reachability::PtRegsUse,
    value::Value,
};
use crate::program::{Object, Program};

/// Returns the accesses of `program` to the `pt_regs` that `source` describes.
pub fn pt_regs_use(
    object: &Object,
    program: &Program,
    facts: &dyn LoadFacts,
    source: &PtRegsSource,
) -> PtRegsUse {
    let mut interpreter = Interpreter::new(object, facts, 1);
    interpreter.pt_regs_source = Some(source);
    let context = match source {
        PtRegsSource::Context => Value::PtRegs(Some(0)),
        PtRegsSource::Arguments(_) => Value::CONTEXT,
    };
    interpreter.run_program(program, context);
    PtRegsUse {
        instructions: interpreter.reach.instructions,
        limit: interpreter.reach.limit,
        ..interpreter.pt_regs_use
    }
}

impl Interpreter<'_> {
    /// Whether `address` is that of a context word that points to a `pt_regs`.
    pub(super) fn holds_pt_regs(&self, address: Value) -> bool {
        match (self.pt_regs_source, address) {
            (Some(PtRegsSource::Arguments(offsets)), Value::Context { offset, .. }) => {
                offsets.contains(&offset)
            }
            _ => false,
        }
    }

    pub(super) fn record_pt_regs_access(&mut self, at: usize, address: Value) {
        if let Value::PtRegs(offset) = address {
            self.pt_regs_use.fixed.insert((at, offset));
        }
    }
}
