//! Where a program reads saved registers, whose layout differs between architectures.
//!
//! A pointer to them is tracked as a taint: it survives every merge of paths and any offset, and
//! is followed into global functions too.

use std::collections::BTreeSet;

use super::{
    Limit, LoadFacts, Walk,
    state::{State, Value},
};
use crate::program::{Object, Program};

/// `bpf_task_pt_regs`.
pub const TASK_PT_REGS: i32 = 175;
/// The helpers that copy kernel memory, each with the register that points to it: the four
/// `probe_read`s, `perf_event_output` and `ringbuf_output`.
const SOURCES: [(i32, usize); 6] = [(4, 3), (45, 3), (113, 3), (115, 3), (25, 4), (130, 2)];

/// How a program's context leads to saved registers.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum PtRegsSource {
    /// It begins with them.
    Context,
    /// It holds pointers to them at these offsets.
    Arguments(Vec<i32>),
}

/// What a program does with saved registers.
#[derive(Debug, Default)]
pub struct PtRegsUse {
    /// The instructions that can run, in no order.
    pub instructions: Vec<usize>,
    /// Each access without CO-RE: its instruction, and its offset if that is constant.
    pub fixed: BTreeSet<(usize, Option<i32>)>,
    /// Whether there may be more: a pointer to them was stored where it is not followed.
    pub is_incomplete: bool,
    pub limit: Option<Limit>,
}

/// Follows `program` for its accesses to saved registers.
pub fn pt_regs_use(
    object: &Object,
    program: &Program,
    facts: &dyn LoadFacts,
    source: &PtRegsSource,
) -> PtRegsUse {
    let mut walk = Walk::new(object, facts, 1);
    walk.pt_regs_source = Some(source);
    let context = match source {
        PtRegsSource::Context => Value::PtRegs(Some(0)),
        PtRegsSource::Arguments(_) => Value::CONTEXT,
    };
    walk.run_program(program, context);
    PtRegsUse {
        instructions: walk.reach.instructions,
        limit: walk.reach.limit,
        ..walk.pt_regs_use
    }
}

impl Walk<'_> {
    /// Whether `place` is a word of the context that points to saved registers.
    pub(super) fn holds_pt_regs(&self, place: Value) -> bool {
        match (self.pt_regs_source, place) {
            (Some(PtRegsSource::Arguments(offsets)), Value::Context { offset, .. }) => {
                offsets.contains(&offset)
            }
            _ => false,
        }
    }

    pub(super) fn note_register_access(&mut self, at: usize, place: Value) {
        if let Value::PtRegs(offset) = place {
            self.pt_regs_use.fixed.insert((at, offset));
        }
    }

    pub(super) fn note_register_copy(&mut self, at: usize, helper: i32, state: &State) {
        if let Some(&(_, register)) = SOURCES.iter().find(|entry| entry.0 == helper) {
            self.note_register_access(at, state.registers[register]);
        }
    }
}
