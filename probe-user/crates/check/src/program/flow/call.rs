//! Calls of subprograms, helpers and kernel functions.

use super::{
    AddressBase, ContextRead, FixedRead, Limit, Origin, TASK_PT_REGS, Walk,
    limit::MAX_CALLS,
    memory::forget_buffers,
    state::{Address, Cell, State, Trust, Value},
};
use crate::program::{Reference, insn::Insn};

const STACK_SIZE: i64 = 512;

// Helpers, by their numbers in `include/uapi/linux/bpf.h`.
const CURRENT_TASK: i32 = 35;
const CURRENT_TASK_BTF: i32 = 158;
/// `probe_read` and `probe_read_kernel`.
const READS_MEMORY: [i32; 2] = [4, 113];
/// `probe_read_str` and `probe_read_kernel_str`.
const READS_STRING: [i32; 2] = [45, 115];
/// The three map operations, `map_push_elem` and `map_lookup_percpu_elem`, which get no sizes.
const READS_KEY: [i32; 5] = [1, 2, 3, 87, 195];
/// The helpers that print, and those that write to a ring.
const READS_BUFFER: [i32; 8] = [6, 25, 111, 121, 126, 127, 130, 177];
/// For each helper that hands a pointer on to a callback: its register, and the callback's.
const HANDS_ON: [(i32, usize, usize); 4] = [(164, 3, 4), (180, 4, 3), (181, 3, 2), (209, 3, 2)];

impl Walk<'_> {
    pub(super) fn call(&mut self, at: usize, insn: Insn, state: &mut State) -> Option<usize> {
        self.hand_over_copies(state);
        if let Reference::Function(index) = self.object.references[at] {
            let callee = &self.object.functions[index];
            if callee.is_global && self.pt_regs_source.is_none() {
                self.begin_global(index);
            } else if self.has_room_for_frame(state) {
                if self.call_by_summary(at, index, state) {
                    return None;
                }
                state.enter(at, false);
                return Some(callee.code.start);
            }
        }
        let helper = insn.helper().unwrap_or(0);
        self.note_register_copy(at, helper, state);
        if let Some(start) = callback(state).map(|index| self.object.functions[index].code.start) {
            // The callback returns to this very call, as it may run any number of times.
            if !self.arrive_once(at, state) {
                return None;
            }
            self.call_back(at, start, helper, state);
        } else if READS_KEY.contains(&helper) || READS_BUFFER.contains(&helper) {
            self.after_reading(helper, state);
        } else {
            self.after_writing(at, helper, state);
        }
        state.registers[..=5].fill(Value::ANY);
        state.registers[0] = match helper {
            CURRENT_TASK => Value::address(AddressBase::Task, Trust::Scalar),
            CURRENT_TASK_BTF => Value::address(AddressBase::Task, Trust::Pointer),
            TASK_PT_REGS if self.pt_regs_source.is_some() => Value::PtRegs(Some(0)),
            _ => Value::ANY,
        };
        Some(at + 1)
    }

    pub(super) fn exit(&mut self, state: &mut State) -> Option<usize> {
        if state.callers.is_empty() && self.outer_frames > 0 {
            self.note_return(state.registers[0]);
        }
        let caller = state.leave()?;
        Some(caller.at + usize::from(!caller.is_callback))
    }

    fn has_room_for_frame(&mut self, state: &State) -> bool {
        let has_room = self.outer_frames + state.callers.len() < MAX_CALLS;
        if !has_room {
            self.reach.limit.get_or_insert(Limit::CallDepth);
        }
        has_room
    }

    fn call_back(&mut self, at: usize, start: usize, helper: i32, state: &State) {
        if !self.has_room_for_frame(state) {
            return;
        }
        let mut inner = state.clone();
        inner.enter(at, true);
        if let Some(&(_, from, to)) = HANDS_ON.iter().find(|entry| entry.0 == helper) {
            inner.registers[to] = state.registers[from];
        }
        self.queue(start, &inner);
    }

    /// A copy of kernel memory that a callee gets to see may be used in any part.
    fn hand_over_copies(&mut self, state: &State) {
        for (_, frame, offset) in stack_arguments(state) {
            for cell in state
                .stack
                .iter()
                .filter(|cell| cell.overlaps(frame, offset, 1))
            {
                if let Value::Copy(copy) = cell.value {
                    self.reach.fixed_reads.insert(self.copies[copy as usize].0);
                }
            }
        }
    }

    fn after_reading(&self, helper: i32, state: &mut State) {
        let verifier = self.verifier;
        for (register, frame, offset) in stack_arguments(state) {
            let size = size_after(state, register).filter(|_| READS_BUFFER.contains(&helper));
            for cell in &mut state.stack {
                match &mut cell.value.clone() {
                    _ if !cell.overlaps(frame, offset, size.unwrap_or(1)) => {}
                    Value::Scalar(_) if verifier.forgets_read_numbers => cell.value = Value::ANY,
                    // Only a pointer that the kernel gave is known to have been one.
                    Value::Address(
                        address @ Address {
                            trust: Trust::Pointer,
                            base: AddressBase::Context(_) | AddressBase::Task | AddressBase::Read(_),
                            ..
                        },
                    ) if verifier.forgets_read_pointers => {
                        address.trust = Trust::Forgotten;
                        cell.value = Value::Address(*address);
                    }
                    _ => {}
                }
            }
        }
    }

    fn after_writing(&mut self, at: usize, helper: i32, state: &mut State) {
        let is_read = READS_MEMORY.contains(&helper);
        for (register, frame, offset) in stack_arguments(state) {
            // The registers after a helper's last argument hold leftovers.
            if register > 1 && (is_read || READS_STRING.contains(&helper)) {
                break;
            }
            match size_after(state, register).filter(|_| helper != 0) {
                Some(size) => state.forget(frame, offset, size),
                None => forget_buffers(state, frame, offset),
            }
        }
        if READS_STRING.contains(&helper) {
            self.note_read(at, state.registers[3], 0);
        } else if is_read && let Some(size) = size_after(state, 1) {
            self.copy(at, size, state);
        }
    }

    /// Copies `size` bytes of kernel memory, as `probe_read_kernel` does.
    fn copy(&mut self, at: usize, size: i32, state: &mut State) {
        let source = state.registers[3];
        let Value::Stack {
            frame,
            offset: Some(offset),
        } = state.registers[1]
        else {
            self.pt_regs_use.is_incomplete |= self.holds_pt_regs(source);
            return self.note_read(at, source, size);
        };
        if self.holds_pt_regs(source) {
            return state.remember(Cell {
                frame,
                offset,
                size: 8,
                value: Value::PtRegs(Some(0)),
            });
        }
        let value = match source {
            Value::Address(Address {
                base,
                offset: Some(offset),
                ..
            }) if size > 8 => {
                let read = FixedRead {
                    at,
                    base,
                    offset,
                    size: size.cast_unsigned(),
                };
                Value::Copy(*self.copy_indices.entry(read).or_insert_with(|| {
                    self.copies.push((read, false));
                    self.copies.len() as u32 - 1
                }))
            }
            Value::Context { offset, .. } => {
                Value::address(AddressBase::Context(offset), Trust::Scalar)
            }
            _ => Value::address(AddressBase::Read(at as u32), Trust::Scalar),
        };
        let is_copy = matches!(value, Value::Copy(_));
        if !is_copy {
            self.note_read(at, source, size);
        }
        if is_copy || size == 8 {
            state.remember(Cell {
                frame,
                offset,
                size,
                value,
            });
        }
    }

    fn note_read(&mut self, at: usize, source: Value, size: i32) {
        let size = size.cast_unsigned();
        match source {
            Value::Address(Address {
                base,
                offset: Some(offset),
                ..
            }) => {
                self.reach.fixed_reads.insert(FixedRead {
                    at,
                    base,
                    offset,
                    size,
                });
            }
            Value::Context {
                offset,
                is_relocated,
            } => {
                let read = ContextRead {
                    at,
                    offset,
                    size,
                    is_direct: false,
                    is_relocated,
                };
                self.reach.context_reads.insert(read);
            }
            _ => {}
        }
    }
}

fn callback(state: &State) -> Option<usize> {
    state.registers[1..=5]
        .iter()
        .find_map(|value| match *value {
            Value::Function(index) => Some(index as usize),
            _ => None,
        })
}

/// The register, the frame and the offset of each argument that points into a stack.
fn stack_arguments(state: &State) -> impl Iterator<Item = (usize, u8, i32)> + use<> {
    let registers = state.registers;
    (1..=5).filter_map(move |register| match registers[register] {
        Value::Stack { frame, offset } => Some((register, frame, offset.unwrap_or(i32::MIN))),
        _ => None,
    })
}

/// A buffer's size comes in the register after it.
fn size_after(state: &State, register: usize) -> Option<i32> {
    let size = state.registers[register + 1].number();
    let is_size = register < 5 && size.min >= 0 && (1..=STACK_SIZE * 64).contains(&size.max);
    let is_placed = !matches!(state.registers[register], Value::Stack { offset: None, .. });
    (is_size && is_placed && !matches!(size.origin, Origin::Offset(_))).then_some(size.max as i32)
}
