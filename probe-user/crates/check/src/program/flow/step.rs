//! What one instruction does to a state.

use super::{
    AddressBase, ContextCast, DataSource, Origin, Scalar, Walk,
    state::{Address, State, Trust, Value},
};
use crate::program::{
    ExternKind, Reference,
    core_relo::RelocationKind,
    insn::{Insn, alu, class, jump},
};

impl Walk<'_> {
    /// Carries out the instruction `at`, and gives the next one on this path.
    pub(super) fn step(&mut self, at: usize, state: &mut State) -> Option<usize> {
        let insn = self.object.code[at];
        let relocated = match self.object.references[at] {
            // The verifier stops at an invalid instruction. Going on finds the program's others.
            Reference::Relocation(index) => Some(self.facts.relocated(at, index).map_or(
                Scalar::ANY.from(Origin::Load),
                |value| {
                    let is_offset =
                        self.object.relocations[index].kind == RelocationKind::FieldOffset;
                    let origin = if is_offset {
                        Origin::Offset(index as u32)
                    } else {
                        Origin::Load
                    };
                    Scalar::exactly(value.cast_signed()).from(origin)
                },
            )),
            _ => None,
        };
        match insn.class() {
            class::JMP | class::JMP32 => return self.jump(at, insn, state),
            class::ALU | class::ALU64 => {
                state.registers[usize::from(insn.dst)] =
                    self.arithmetic(at, insn, relocated, state);
            }
            class::LD if insn.is_ld_imm64() => {
                state.registers[usize::from(insn.dst)] =
                    relocated.map_or_else(|| self.wide(at), Value::Scalar);
                return Some(at + 2);
            }
            // The old loads from a packet are calls in disguise.
            class::LD => state.registers[..=5].fill(Value::ANY),
            _ => self.access(at, insn, relocated, state),
        }
        Some(at + 1)
    }

    fn wide(&self, at: usize) -> Value {
        match self.object.references[at] {
            Reference::Data { section, offset } => Value::Data {
                store: DataSource::Section(section as u32),
                offset: Some(offset),
            },
            Reference::Extern(index) => match self.object.externs[index].kind {
                ExternKind::Kconfig(_) => Value::Data {
                    store: DataSource::Kconfig(index as u32),
                    offset: Some(0),
                },
                _ if !self.facts.has_extern(index) => {
                    Value::Scalar(Scalar::exactly(0).from(Origin::Load))
                }
                ExternKind::Address => {
                    Value::Scalar(Scalar::between(i64::MIN, -1).from(Origin::Load))
                }
                _ => Value::Pointer,
            },
            Reference::Function(index) => Value::Function(index as u32),
            Reference::Map(_) => Value::Pointer,
            _ => {
                let [low, high] =
                    [at, at + 1].map(|at| self.object.code.get(at).map_or(0, |half| half.imm));
                Value::Scalar(Scalar::exactly(
                    i64::from(high) << 32 | i64::from(low.cast_unsigned()),
                ))
            }
        }
    }

    fn arithmetic(
        &mut self,
        at: usize,
        insn: Insn,
        relocated: Option<Scalar>,
        state: &State,
    ) -> Value {
        let left = state.registers[usize::from(insn.dst)];
        let right = match relocated {
            Some(number) => Value::Scalar(number.extended(4)),
            None if insn.uses_src() && insn.op() != alu::END => {
                state.registers[usize::from(insn.src)]
            }
            None => Value::Scalar(Scalar::exactly(insn.imm.into())),
        };
        let is_wide = insn.class() == class::ALU64;
        match (insn.op(), left, right) {
            (alu::MOV, ..) if is_wide && insn.offset == 0 => right,
            (alu::MOV, ..) => {
                let moved = match insn.offset {
                    0 => right.number(),
                    bits @ (8 | 16 | 32) => right.number().extended(bits as u8 / 8),
                    _ => Scalar::ANY,
                };
                Value::Scalar(moved.truncated(if is_wide { 8 } else { 4 }))
            }
            (alu::OR | alu::XOR | alu::MUL, Value::Scalar(_), Value::Scalar(right))
                if right.value().is_none() && !self.verifier.follows_unknown_operands =>
            {
                Value::Scalar(
                    Scalar::ANY
                        .from(right.origin)
                        .truncated(if is_wide { 8 } else { 4 }),
                )
            }
            (_, Value::Scalar(left), Value::Scalar(right)) => {
                Value::Scalar(left.compute(insn, right, self.object.is_big_endian))
            }
            (alu::ADD, pointer, Value::Scalar(by)) | (alu::ADD, Value::Scalar(by), pointer)
                if is_wide =>
            {
                self.moved(at, pointer, by)
            }
            (alu::SUB, pointer, Value::Scalar(by)) if is_wide => {
                self.moved(at, pointer, Scalar::exactly(0).compute(insn, by, false))
            }
            (alu::ADD | alu::SUB | alu::AND | alu::OR, ..)
                if left.is_pt_regs() || right.is_pt_regs() =>
            {
                Value::PtRegs(None)
            }
            (alu::ADD, Value::Stack { frame, .. }, _)
            | (alu::ADD, _, Value::Stack { frame, .. }) => Value::Stack {
                frame,
                offset: None,
            },
            _ => Value::Scalar(left.number().compute(
                insn,
                right.number(),
                self.object.is_big_endian,
            )),
        }
    }

    /// `pointer`, `by` bytes further on.
    pub(super) fn moved(&mut self, at: usize, pointer: Value, by: Scalar) -> Value {
        let shift = |offset: Option<i32>| offset?.checked_add(by.value()?.try_into().ok()?);
        let is_relocated = by.origin != Origin::Code;
        if let (Some(_), Origin::Offset(index)) = (self.pt_regs_source, by.origin) {
            // CO-RE names the register, so what is read there is at no fixed offset.
            if self.object.relocations[index as usize].is_pt_regs_field {
                return Value::PtRegs(Some(0));
            } else if pointer.is_pt_regs() {
                return Value::Pointer;
            }
        }
        match pointer {
            Value::PtRegs(offset) => Value::PtRegs(shift(offset)),
            Value::Stack { frame, offset } => Value::Stack {
                frame,
                offset: shift(offset),
            },
            Value::Data { store, offset } => Value::Data {
                store,
                offset: shift(offset),
            },
            Value::Context {
                offset,
                is_relocated: was,
            } => shift(Some(offset)).map_or(Value::ANY, |offset| Value::Context {
                offset,
                is_relocated: was || is_relocated,
            }),
            Value::Address(address) => {
                if let (AddressBase::Context(context_offset), Some(0), Origin::Offset(relocation)) =
                    (address.base, address.offset, by.origin)
                {
                    self.reach.casts.insert(ContextCast {
                        at,
                        context_offset,
                        relocation: relocation as usize,
                    });
                }
                Value::Address(Address {
                    offset: shift(address.offset).filter(|_| !is_relocated),
                    // What is added may be the pointer, and this the distance.
                    trust: if by.value().is_some() {
                        address.trust
                    } else {
                        Trust::Pointer
                    },
                    ..address
                })
            }
            Value::Pointer => Value::Pointer,
            _ => Value::ANY,
        }
    }

    fn jump(&mut self, at: usize, insn: Insn, state: &mut State) -> Option<usize> {
        match (insn.op(), insn.target(at)) {
            (jump::CALL, _) => self.call(at, insn, state),
            (jump::EXIT, _) => {
                self.reach.return_values.extend(
                    state.registers[0]
                        .number()
                        .value()
                        .filter(|_| state.callers.is_empty())
                        .map(|value| (at, value)),
                );
                self.exit(state)
            }
            (jump::JA, Some(target)) => Some(target),
            (_, Some(target)) => self.branch(at, target, insn, state),
            (_, None) => {
                // A jump table's cases are the blocks that nothing runs into.
                let code = self
                    .object
                    .functions
                    .get(self.object.function_at(at))?
                    .code
                    .clone();
                for case in code.skip(1) {
                    if self.object.code[case - 1].ends_block() {
                        self.steps += 1;
                        self.queue(case, state);
                    }
                }
                None
            }
        }
    }

    fn branch(&mut self, at: usize, target: usize, insn: Insn, state: &mut State) -> Option<usize> {
        let dst = usize::from(insn.dst);
        let left = state.registers[dst];
        let right = if insn.uses_src() {
            state.registers[usize::from(insn.src)].number()
        } else {
            Scalar::exactly(insn.imm.into())
        };
        let is_null_test = insn.class() == class::JMP
            && matches!(insn.op(), jump::JEQ | jump::JNE)
            && right.value() == Some(0);
        let outcome = |is_taken: bool| match left {
            _ if insn.op() == jump::MAY_GOTO => Some(left),
            Value::Scalar(number) => number.given(insn, right, is_taken).map(Value::Scalar),
            _ if is_null_test && left.is_never_null() => {
                (is_taken == (insn.op() == jump::JNE)).then_some(left)
            }
            _ => Scalar::ANY.given(insn, right, is_taken).map(|_| left),
        };
        let (taken, passed) = (outcome(true), outcome(false));
        if let (Some(taken), Some(_)) = (taken, passed) {
            state.registers[dst] = taken;
            self.queue(target, state);
        }
        state.registers[dst] = passed.or(taken)?;
        Some(if passed.is_some() { at + 1 } else { target })
    }
}
