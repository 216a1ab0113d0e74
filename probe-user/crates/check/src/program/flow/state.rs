//! The state of the registers and the stack at one point of one path.

use super::{
    scalar::{Origin, Scalar},
    value::Value,
};
use crate::program::insn::REGISTERS;

const FRAME_POINTER: usize = 10;
/// Nothing is tracked further below the frame pointer. The verifier allows 512 bytes.
const MAX_STACK: i32 = 1024;

/// A range of the stack whose contents are known.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) struct StackSlot {
    pub frame: u8,
    pub offset: i32,
    pub size: i32,
    pub value: Value,
}

impl StackSlot {
    pub fn overlaps(&self, frame: u8, offset: i32, size: i32) -> bool {
        self.frame == frame
            && self.offset < offset.saturating_add(size)
            && offset < self.offset.saturating_add(self.size)
    }

    fn key(&self) -> (u8, i32, i32) {
        (self.frame, self.offset, self.size)
    }
}

/// A suspended frame.
#[derive(Clone, Debug)]
pub(super) struct Caller {
    /// The call instruction.
    pub at: usize,
    /// Whether the callee is a helper's callback, which returns to the helper.
    pub is_callback: bool,
    pub registers: [Value; REGISTERS],
}

#[derive(Clone, Debug)]
pub(super) struct State {
    pub registers: [Value; REGISTERS],
    /// Sorted by frame and offset.
    pub stack: Vec<StackSlot>,
    pub callers: Vec<Caller>,
}

impl State {
    pub fn new() -> Self {
        Self {
            registers: initial_registers(0),
            stack: Vec::new(),
            callers: Vec::new(),
        }
    }

    /// Returns the bytes that a clone takes.
    pub fn memory(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.stack) + size_of_val(&*self.callers)
    }

    /// Returns a hash of the call sites of the suspended frames.
    pub fn call_chain(&self) -> u64 {
        let step = |sum: u64, caller: &Caller| {
            (sum ^ (caller.at as u64 + 1)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        self.callers.iter().fold(0, step)
    }

    /// Makes `r0` to `r5` unknown, as a call does.
    pub fn clobber_caller_saved(&mut self) {
        self.registers[..=5].fill(Value::ANY);
    }

    pub fn push_frame(&mut self, at: usize, is_callback: bool) {
        let initial = initial_registers(self.callers.len() as u8 + 1);
        let mut registers = std::mem::replace(&mut self.registers, initial);
        if !is_callback {
            self.registers[1..=5].copy_from_slice(&registers[1..=5]);
            registers[..=5].fill(Value::ANY);
        }
        self.callers.push(Caller {
            at,
            is_callback,
            registers,
        });
    }

    /// Restores and returns the caller, or returns `None` in the outermost frame.
    pub fn pop_frame(&mut self) -> Option<Caller> {
        let caller = self.callers.pop()?;
        let frame = self.callers.len();
        self.stack.retain(|slot| usize::from(slot.frame) <= frame);
        let result = std::mem::replace(&mut self.registers, caller.registers)[0];
        if !caller.is_callback {
            self.registers[0] = result;
        }
        Some(caller)
    }

    pub fn clear_stack(&mut self, frame: u8, offset: i32, size: i32) {
        self.stack
            .retain(|slot| !slot.overlaps(frame, offset, size));
    }

    /// Clears what a write of unknown length at `start` can have changed. Buffers hold copies and
    /// compile-time constants. A pointer or a load-time value is a spilled register, and is kept.
    pub fn clear_buffers(&mut self, frame: u8, start: i32) {
        self.stack.retain(|slot| {
            let is_buffer = matches!(
                slot.value,
                Value::Copy(_)
                    | Value::Scalar(Scalar {
                        origin: Origin::Code,
                        ..
                    })
            );
            let is_after = slot.frame == frame && slot.offset >= start;
            !(slot.overlaps(frame, start, 8) || (is_after && is_buffer))
        });
    }

    pub fn write_stack(&mut self, slot: StackSlot) {
        self.clear_stack(slot.frame, slot.offset, slot.size);
        if !(-MAX_STACK..0).contains(&slot.offset) {
            return;
        }
        let index = self.stack.partition_point(|other| other.key() < slot.key());
        self.stack.insert(index, slot);
    }

    /// Returns the value of the slot with the same position and size as `slot`.
    fn value_at(&self, slot: &StackSlot) -> Option<Value> {
        let index = self
            .stack
            .binary_search_by_key(&slot.key(), StackSlot::key)
            .ok()?;
        Some(self.stack[index].value)
    }

    fn all_registers(&self) -> impl Iterator<Item = &Value> {
        let saved = self.callers.iter().flat_map(|caller| &caller.registers);
        self.registers.iter().chain(saved)
    }

    /// Whether every path from `other` is also a path from this state, so that `other` can be pruned.
    pub fn subsumes(&self, other: &Self) -> bool {
        let mut pairs = self.all_registers().zip(other.all_registers());
        let is_subsumed = |slot: &StackSlot| {
            other
                .value_at(slot)
                .is_some_and(|value| slot.value.subsumes(value))
        };
        pairs.all(|(own, other)| own.subsumes(*other))
            && self.stack.iter().all(is_subsumed)
            && other
                .pt_regs_slots()
                .all(|slot| self.value_at(slot).is_some())
    }

    /// Returns the spilled `pt_regs` pointers. An unknown slot does not subsume this taint.
    fn pt_regs_slots(&self) -> impl Iterator<Item = &StackSlot> {
        self.stack.iter().filter(|slot| slot.value.is_pt_regs())
    }

    /// Makes this state subsume `other` too. See [`Value::joined`] for `widen`.
    pub fn join(&mut self, other: &Self, widen: bool) {
        let saved = self
            .callers
            .iter_mut()
            .flat_map(|caller| &mut caller.registers);
        for (own, other) in self
            .registers
            .iter_mut()
            .chain(saved)
            .zip(other.all_registers())
        {
            *own = own.joined(*other, widen);
        }
        self.stack.retain_mut(|slot| {
            slot.value = match other.value_at(slot) {
                Some(value) => slot.value.joined(value, widen),
                None if slot.value.is_pt_regs() => slot.value,
                None => Value::ANY,
            };
            slot.value != Value::ANY
        });
        for slot in other.pt_regs_slots() {
            if self.value_at(slot).is_none() {
                self.write_stack(*slot);
            }
        }
    }
}

fn initial_registers(frame: u8) -> [Value; REGISTERS] {
    let mut registers = [Value::ANY; REGISTERS];
    registers[FRAME_POINTER] = Value::Stack {
        frame,
        offset: Some(0),
    };
    registers
}
