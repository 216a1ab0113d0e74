//! Interprets one instruction: arithmetic, `ld_imm64` and jumps.

use super::{
    facts::DataSource,
    interpreter::Interpreter,
    reachability::{AddressBase, ContextCast},
    scalar::{Origin, Scalar},
    state::State,
    value::{Address, AddressType, Value},
};
use crate::program::{
    ExternKind, Reference,
    core_relo::RelocationKind,
    insn::{Insn, alu, class, jump},
};

impl Interpreter<'_> {
    /// Applies the instruction `at` to `state`, and returns the next instruction on this path.
    pub(super) fn step(&mut self, at: usize, state: &mut State) -> Option<usize> {
        let insn = self.object.code[at];
        let relocated = self.relocated(at);
        match insn.class() {
            class::JMP | class::JMP32 => return self.jump(at, insn, state),
            class::ALU | class::ALU64 => {
                state.registers[usize::from(insn.dst)] =
                    self.arithmetic(at, insn, relocated, state);
            }
            class::LD if insn.is_ld_imm64() => {
                state.registers[usize::from(insn.dst)] =
                    relocated.map_or_else(|| self.ld_imm64(at), Value::Scalar);
                return Some(at + 2);
            }
            // `LD_ABS` and `LD_IND` clobber registers as a call does.
            class::LD => state.clobber_caller_saved(),
            _ => self.access(at, insn, relocated, state),
        }
        Some(at + 1)
    }

    /// Returns the constant that CO-RE patches into the instruction `at`, if it is relocated.
    fn relocated(&self, at: usize) -> Option<Scalar> {
        let Reference::Relocation(index) = self.object.references[at] else {
            return None;
        };
        // The verifier stops at a poisoned instruction. Going on finds the program's other ones.
        let Some(value) = self.facts.relocated(at, index) else {
            return Some(Scalar::ANY.with_origin(Origin::Load));
        };
        let origin = match self.object.relocations[index].kind {
            RelocationKind::FieldOffset => Origin::Offset(index as u32),
            _ => Origin::Load,
        };
        Some(Scalar::exactly(value.cast_signed()).with_origin(origin))
    }

    fn ld_imm64(&self, at: usize) -> Value {
        match self.object.references[at] {
            Reference::Data { section, offset } => Value::Data {
                source: DataSource::Section(section as u32),
                offset: Some(offset),
            },
            Reference::Extern(index) => match self.object.externs[index].kind {
                ExternKind::Kconfig(_) => Value::Data {
                    source: DataSource::Kconfig(index as u32),
                    offset: Some(0),
                },
                _ if !self.facts.has_extern(index) => {
                    Value::Scalar(Scalar::exactly(0).with_origin(Origin::Load))
                }
                ExternKind::Address => {
                    Value::Scalar(Scalar::between(i64::MIN, -1).with_origin(Origin::Load))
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
            Some(scalar) => Value::Scalar(scalar.sign_extended(4)),
            None if insn.uses_src() && insn.op() != alu::END => {
                state.registers[usize::from(insn.src)]
            }
            None => Value::Scalar(Scalar::exactly(insn.imm.into())),
        };
        let is_64_bit = insn.class() == class::ALU64;
        let size = if is_64_bit { 8 } else { 4 };
        match (insn.op(), left, right) {
            (alu::MOV, ..) if is_64_bit && insn.offset == 0 => right,
            (alu::MOV, ..) => {
                let moved = match insn.offset {
                    0 => right.scalar(),
                    bits @ (8 | 16 | 32) => right.scalar().sign_extended(bits as u8 / 8),
                    _ => Scalar::ANY,
                };
                Value::Scalar(moved.truncated(size))
            }
            (alu::OR | alu::XOR | alu::MUL, Value::Scalar(_), Value::Scalar(right))
                if right.value().is_none() && !self.verifier.follows_unknown_operands =>
            {
                Value::Scalar(Scalar::ANY.with_origin(right.origin).truncated(size))
            }
            (_, Value::Scalar(left), Value::Scalar(right)) => {
                Value::Scalar(left.compute(insn, right, self.object.is_big_endian))
            }
            (alu::ADD, pointer, Value::Scalar(by)) | (alu::ADD, Value::Scalar(by), pointer)
                if is_64_bit =>
            {
                self.add_offset(at, pointer, by)
            }
            (alu::SUB, pointer, Value::Scalar(by)) if is_64_bit => {
                self.add_offset(at, pointer, Scalar::exactly(0).compute(insn, by, false))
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
            _ => Value::Scalar(left.scalar().compute(
                insn,
                right.scalar(),
                self.object.is_big_endian,
            )),
        }
    }

    /// Returns `pointer` advanced by `by` bytes.
    pub(super) fn add_offset(&mut self, at: usize, pointer: Value, by: Scalar) -> Value {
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
            Value::Data { source, offset } => Value::Data {
                source,
                offset: shift(offset),
            },
            Value::Context {
                offset,
                is_relocated: was_relocated,
            } => shift(Some(offset)).map_or(Value::ANY, |offset| Value::Context {
                offset,
                is_relocated: was_relocated || is_relocated,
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
                    // The other operand may be the real pointer, and this one the offset.
                    ty: if by.value().is_some() {
                        address.ty
                    } else {
                        AddressType::Pointer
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
            (jump::EXIT, _) => self.exit(state),
            (jump::JA, Some(target)) => Some(target),
            (_, Some(target)) => self.branch(at, target, insn, state),
            (_, None) => {
                // The cases of a jump table are the blocks that no instruction falls through to.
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

    /// Follows the outcomes of a conditional jump that are possible. If both are, the taken one is queued.
    fn branch(&mut self, at: usize, target: usize, insn: Insn, state: &mut State) -> Option<usize> {
        let dst = usize::from(insn.dst);
        let left = state.registers[dst];
        let right = if insn.uses_src() {
            state.registers[usize::from(insn.src)].scalar()
        } else {
            Scalar::exactly(insn.imm.into())
        };
        let is_null_test = insn.class() == class::JMP
            && matches!(insn.op(), jump::JEQ | jump::JNE)
            && right.value() == Some(0);
        let outcome = |is_taken: bool| match left {
            _ if insn.op() == jump::MAY_GOTO => Some(left),
            Value::Scalar(scalar) => scalar.refined(insn, right, is_taken).map(Value::Scalar),
            _ if is_null_test && left.is_never_null() => {
                (is_taken == (insn.op() == jump::JNE)).then_some(left)
            }
            _ => Scalar::ANY.refined(insn, right, is_taken).map(|_| left),
        };
        let (taken, not_taken) = (outcome(true), outcome(false));
        if let (Some(taken), Some(_)) = (taken, not_taken) {
            state.registers[dst] = taken;
            self.queue(target, state);
        }
        state.registers[dst] = not_taken.or(taken)?;
        Some(if not_taken.is_some() { at + 1 } else { target })
    }
}
