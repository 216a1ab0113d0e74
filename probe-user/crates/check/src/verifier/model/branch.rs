//! Jumps, and what each outcome shows about scalars, null pointers and packets: `check_cond_jmp_op`.

use kcompat_releases::verifier as rule;

use super::{
    checkpoints,
    scalar::{self, Bounds, Comparison},
    state::State,
    stop::{Step, require},
    value::{MemoryKind, PacketRange, Trust, Ty, Value},
    verifier::Verifier,
};
use crate::{
    diagnostic::{ModelGap, VerifierFault},
    program::insn::{Insn, alu, class, jump},
};

/// `MAX_PACKET_OFF`.
const MAX_PACKET_OFFSET: u64 = 0xffff;

impl Verifier<'_> {
    pub fn branch(&mut self, insn: Insn) -> Step {
        let target = insn.target(self.at).ok_or(ModelGap::Instruction)?;
        let is_reserved_zero = match insn.op() {
            jump::JA if insn.class() == class::JMP32 => {
                (insn.dst, insn.src, insn.offset) == (0, 0, 0)
            }
            jump::JA | jump::MAY_GOTO => (insn.dst, insn.src, insn.imm) == (0, 0, 0),
            _ if insn.uses_src() => insn.imm == 0,
            _ => insn.src == 0,
        };
        require(is_reserved_zero, || VerifierFault::InvalidOperand)?;
        match insn.op() {
            jump::JA => self.state.at = target,
            jump::MAY_GOTO => {
                self.queue_next_turn(self.state.clone());
                self.state.at = target;
            }
            _ => {
                let left = self.read(insn.dst)?;
                let right = match insn.uses_src() {
                    true => self.read(insn.src)?,
                    false => Value::scalar(Bounds::exactly(insn.imm.into())),
                };
                if left.is_scalar() && right.is_scalar() {
                    self.compare_scalars(insn, target, [left, right]);
                } else {
                    self.compare_pointers(insn, target, left, right);
                }
            }
        }
        Ok(())
    }

    /// Queues `state` as one more turn of the loop whose head is the current instruction.
    pub fn queue_next_turn(&mut self, mut state: State) {
        state.turns += 1;
        if let Some(earlier) = self.checkpoints.earlier_turn(self.at, &state, 1) {
            checkpoints::widen(earlier, &mut state, &self.usage);
        }
        self.waiting.push(state);
    }

    /// Queues the taken side, and goes on with the other. `learn` gets each with whether it is taken.
    fn fork(&mut self, target: usize, learn: impl Fn(&mut Self, bool)) {
        let not_taken = self.state.clone();
        self.state.at = target;
        learn(self, true);
        let taken = std::mem::replace(&mut self.state, not_taken);
        self.waiting.push(taken);
        learn(self, false);
    }

    fn compare_scalars(&mut self, insn: Insn, target: usize, operands: [Value; 2]) {
        let mut bounds = operands.map(|operand| operand.bounds);
        let is_self_comparison = insn.uses_src() && insn.src == insn.dst && insn.op() != jump::JSET;
        if is_self_comparison && self.has(rule::SELF_COMPARISONS) {
            bounds = [Bounds::ZERO; 2];
        }
        match scalar::compare(insn, bounds, &|feature| self.has(feature)) {
            Comparison {
                taken: Some(taken),
                not_taken: Some(not_taken),
            } => {
                self.fork(target, |this, is_taken| {
                    let refined = if is_taken { taken } else { not_taken };
                    if insn.uses_src() {
                        this.refine(insn.src, refined[1], &operands[0]);
                    }
                    this.refine(insn.dst, refined[0], &operands[1]);
                });
            }
            Comparison { taken, .. } => {
                operands.iter().for_each(|operand| self.need(operand));
                if taken.is_some() {
                    self.state.at = target;
                }
            }
        }
    }

    /// Gives `register` and its copies the `bounds` that a comparison with `other` showed.
    fn refine(&mut self, register: u8, bounds: Bounds, other: &Value) {
        let known = &mut self
            .state
            .frames
            .last_mut()
            .map(|frame| &mut frame.registers[usize::from(register)]);
        let Some(known) = known.as_deref_mut().filter(|known| known.bounds != bounds) else {
            return;
        };
        (known.bounds, known.node) = (bounds, self.usage.join(known.node, other.node));
        let known = *known;
        if known.id == 0 {
            return;
        }
        let sum = Insn::decode([alu::ADD | class::ALU64, 0, 0, 0, 0, 0, 0, 0], false);
        for copy in self
            .state
            .values_mut()
            .filter(|value| value.is_scalar() && value.id == known.id)
        {
            let difference = Bounds::exactly(i64::from(copy.offset) - i64::from(known.offset));
            copy.node = self.usage.join(copy.node, known.node);
            copy.bounds = match copy.offset == known.offset {
                true => bounds,
                false => scalar::compute(sum, bounds, difference, false, &|feature| {
                    self.env.has(feature)
                }),
            };
        }
    }

    fn compare_pointers(&mut self, insn: Insn, target: usize, left: Value, right: Value) {
        let is_wide = insn.class() == class::JMP;
        let is_equality = matches!(insn.op(), jump::JEQ | jump::JNE);
        let is_equal_if = |is_taken: bool| is_taken == (insn.op() == jump::JEQ);
        let (pointer, other) = if left.is_scalar() {
            (right, left)
        } else {
            (left, right)
        };
        if is_equality
            && other.is_null()
            && self.is_never_null(&pointer)
            && (is_wide || !self.has(rule::NON_NULL_MAPS))
        {
            self.need(&other);
            if !is_equal_if(true) {
                self.state.at = target;
            }
        } else if is_wide && is_equality && left.may_be_null && self.is_null_test(insn, &right) {
            self.fork(target, |this, is_taken| {
                this.settle_null(&left, is_equal_if(is_taken))
            });
        } else if let Some(test) = PacketTest::new(insn, &left, &right).filter(|_| is_wide) {
            match test.known_outcome() {
                Some(true) => self.state.at = target,
                Some(false) => {}
                None => self.fork(target, |this, is_taken| {
                    test.apply(&mut this.state, is_taken)
                }),
            }
        } else {
            let is_plain = |value: &Value| !matches!(value.ty, Ty::Scalar | Ty::Struct(..));
            let settles = is_wide
                && is_equality
                && is_plain(&left)
                && is_plain(&right)
                && left.may_be_null != right.may_be_null
                && self.has(rule::EQUAL_POINTERS);
            self.fork(target, |this, is_taken| {
                if settles && is_equal_if(is_taken) {
                    this.settle_null(if left.may_be_null { &left } else { &right }, false);
                }
            });
        }
    }

    fn is_null_test(&mut self, insn: Insn, other: &Value) -> bool {
        let is_test = other.is_null() && (!insn.uses_src() || self.has(rule::NULL_IN_A_REGISTER));
        if is_test {
            self.need(other);
        }
        is_test
    }

    /// `reg_not_null`.
    fn is_never_null(&self, pointer: &Value) -> bool {
        !pointer.may_be_null
            && self.has(match pointer.ty {
                Ty::Socket(_) | Ty::MapValue(_) | Ty::MapKey(_) => rule::NON_NULL_POINTERS,
                Ty::Memory {
                    kind: MemoryKind::Untrusted,
                    ..
                } => return false,
                Ty::Memory { .. } => rule::NON_NULL_MEMORY,
                Ty::Struct(..) if pointer.is_trusted() => rule::NON_NULL_TRUSTED,
                Ty::Map(_) | Ty::Buffer { .. } => rule::NON_NULL_MAPS,
                _ => return false,
            })
    }

    /// Marks `tested` and its copies as null, or as not null: `mark_ptr_or_null_regs`.
    fn settle_null(&mut self, tested: &Value, is_null: bool) {
        if is_null && tested.reference == tested.id {
            self.state.references.retain(|&(id, _)| id != tested.id);
        }
        // The id of what may hold a lock stays, to tell which lock is held.
        let keeps_id = match tested.ty {
            Ty::MapValue(map) => self.maps.get(map).is_ok_and(|map| !map.fields.is_empty()),
            ty => matches!(ty, Ty::Struct(_, Trust::Owned | Trust::Linked) | Ty::Map(_)),
        };
        for value in self
            .state
            .values_mut()
            .filter(|value| value.may_be_null && value.id == tested.id)
        {
            let node = self.usage.join(value.node, tested.node);
            *value = match is_null {
                true => Value {
                    node,
                    ..Value::scalar(Bounds::ZERO)
                },
                false => Value {
                    node,
                    may_be_null: false,
                    id: if keeps_id { value.id } else { 0 },
                    ..*value
                },
            };
        }
    }
}

/// A comparison of a pointer into a packet with the end of that part: `try_match_pkt_pointers`.
#[derive(Clone, Copy)]
struct PacketTest {
    pointer: Value,
    register: u8,
    /// The outcome on which the pointer is at or before the end.
    is_inside_if_taken: bool,
    /// Whether it is then strictly before the end.
    is_strict: bool,
}

impl PacketTest {
    fn new(insn: Insn, left: &Value, right: &Value) -> Option<Self> {
        let ends = |pointer: &Value, end: &Value| match (pointer.ty, end.ty) {
            (Ty::Packet { is_meta: false, .. }, Ty::PacketEnd) => true,
            (Ty::Packet { is_meta: true, .. }, Ty::Packet { is_meta: false, .. }) => {
                end.id == 0 && end.is_unmoved()
            }
            _ => false,
        };
        let (is_below_if_taken, is_strict) = match insn.op() {
            jump::JLT => (true, true),
            jump::JLE => (true, false),
            jump::JGT => (false, false),
            jump::JGE => (false, true),
            _ => return None,
        };
        let (pointer, register, is_inside_if_taken, is_strict) = if ends(left, right) {
            (*left, insn.dst, is_below_if_taken, is_strict)
        } else if ends(right, left) {
            (*right, insn.src, !is_below_if_taken, !is_strict)
        } else {
            return None;
        };
        Some(Self {
            pointer,
            register,
            is_inside_if_taken,
            is_strict,
        })
    }

    /// Returns whether the jump is taken, if an earlier test found the pointer outside.
    fn known_outcome(self) -> Option<bool> {
        let Ty::Packet {
            is_meta: false,
            checked,
        } = self.pointer.ty
        else {
            return None;
        };
        let is_outside = checked == PacketRange::PastEnd
            || (checked == PacketRange::AtOrPastEnd && self.is_strict);
        is_outside.then_some(!self.is_inside_if_taken)
    }

    fn apply(self, state: &mut State, is_taken: bool) {
        let Ty::Packet { is_meta, .. } = self.pointer.ty else {
            return;
        };
        if is_taken != self.is_inside_if_taken {
            let checked = if self.is_strict {
                PacketRange::AtOrPastEnd
            } else {
                PacketRange::PastEnd
            };
            state.frame_mut().registers[usize::from(self.register)].ty =
                Ty::Packet { is_meta, checked };
            return;
        }
        let Ok(offset) = u64::try_from(self.pointer.offset) else {
            return;
        };
        if (offset == 0 && self.is_strict)
            || self.pointer.bounds.wide.umax.saturating_add(offset) > MAX_PACKET_OFFSET
        {
            return;
        }
        let bytes = (offset as u16).saturating_add(self.is_strict.into());
        for value in state
            .values_mut()
            .filter(|value| value.id == self.pointer.id)
        {
            if let Ty::Packet {
                is_meta: own,
                checked,
            } = &mut value.ty
                && *own == is_meta
                && !matches!(*checked, PacketRange::Bytes(known) if known >= bytes)
            {
                *checked = PacketRange::Bytes(bytes);
            }
        }
    }
}
