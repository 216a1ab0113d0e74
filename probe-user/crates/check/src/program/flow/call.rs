//! Interprets calls of subprograms, helpers and kfuncs.

use super::{
    helper::{self, GET_CURRENT_TASK, GET_CURRENT_TASK_BTF, StackEffect, TASK_PT_REGS},
    interpreter::Interpreter,
    limit::{Limit, MAX_FRAMES},
    reachability::{AddressBase, ContextRead, FixedRead},
    scalar::Origin,
    state::{StackSlot, State},
    value::{Address, AddressType, Value},
};
use crate::program::{Reference, insn::Insn};

/// The largest argument that is taken for a buffer's size: 64 times the stack.
const MAX_BUFFER_SIZE: i64 = 64 * 512;

impl Interpreter<'_> {
    /// Returns the next instruction on this path, or `None` if the path ends or was queued.
    pub(super) fn call(&mut self, at: usize, insn: Insn, state: &mut State) -> Option<usize> {
        self.record_escaping_copies(state);
        if let Reference::Function(index) = self.object.references[at] {
            let callee = &self.object.functions[index];
            if callee.is_global && self.pt_regs_source.is_none() {
                self.queue_global(index);
            } else if self.has_room_for_frame(state) {
                if self.call_by_summary(at, index, state) {
                    return None;
                }
                state.push_frame(at, false);
                return Some(callee.code.start);
            }
        }
        let helper = insn.helper();
        if let Some(register) = helper.and_then(helper::source_register) {
            self.record_pt_regs_access(at, state.registers[register]);
        }
        match (callback(state), helper::stack_effect(helper)) {
            (Some(callback), _) => {
                // The callback returns to this very call, because it may run any number of times.
                if self.is_pruned_at_call(at, state) {
                    return None;
                }
                self.queue_callback(at, callback, helper, state);
            }
            (None, effect @ (StackEffect::ReadsMapEntry | StackEffect::ReadsBuffers)) => {
                self.helper_reads(effect, state)
            }
            (None, effect) => self.helper_writes(at, effect, state),
        }
        state.clobber_caller_saved();
        state.registers[0] = match helper {
            Some(GET_CURRENT_TASK) => Value::address(AddressBase::Task, AddressType::Scalar),
            Some(GET_CURRENT_TASK_BTF) => Value::address(AddressBase::Task, AddressType::Pointer),
            Some(TASK_PT_REGS) if self.pt_regs_source.is_some() => Value::PtRegs(Some(0)),
            _ => Value::ANY,
        };
        Some(at + 1)
    }

    /// Returns the instruction at which the caller continues, if there is a caller.
    pub(super) fn exit(&mut self, state: &mut State) -> Option<usize> {
        if state.callers.is_empty() && self.outer_frames > 0 {
            self.record_return(state.registers[0]);
        }
        let caller = state.pop_frame()?;
        Some(caller.at + usize::from(!caller.is_callback))
    }

    fn has_room_for_frame(&mut self, state: &State) -> bool {
        let has_room = self.outer_frames + state.callers.len() < MAX_FRAMES;
        if !has_room {
            self.reach.limit.get_or_insert(Limit::CallDepth);
        }
        has_room
    }

    fn queue_callback(&mut self, at: usize, callback: usize, helper: Option<i32>, state: &State) {
        // A timer's callback often sets itself again, which is no nested call.
        let code = &self.object.functions[callback].code;
        let is_running =
            code.contains(&at) || state.callers.iter().any(|caller| code.contains(&caller.at));
        if is_running || !self.has_room_for_frame(state) {
            return;
        }
        let mut inner = state.clone();
        inner.push_frame(at, true);
        if let Some((from, to)) = helper.and_then(helper::callback_context) {
            inner.registers[to] = state.registers[from];
        }
        self.queue(self.object.functions[callback].code.start, &inner);
    }

    /// A callee that gets a pointer to a copy of kernel memory may use any part of it.
    fn record_escaping_copies(&mut self, state: &State) {
        for (_, frame, offset) in stack_arguments(state) {
            for slot in &state.stack {
                if let Value::Copy(copy) = slot.value
                    && slot.overlaps(frame, offset, 1)
                {
                    self.reach
                        .fixed_reads
                        .insert(self.copies[copy as usize].read);
                }
            }
        }
    }

    /// Older verifiers forget the contents of stack slots that a helper only reads.
    fn helper_reads(&self, effect: StackEffect, state: &mut State) {
        let verifier = self.verifier;
        for (register, frame, offset) in stack_arguments(state) {
            let size = buffer_size(state, register).filter(|_| effect == StackEffect::ReadsBuffers);
            for slot in (state.stack.iter_mut())
                .filter(|slot| slot.overlaps(frame, offset, size.unwrap_or(1)))
            {
                match &mut slot.value {
                    Value::Scalar(_) if verifier.forgets_read_numbers => slot.value = Value::ANY,
                    // Only an address that came from the kernel is known to have been a pointer.
                    Value::Address(Address {
                        base,
                        ty: ty @ AddressType::Pointer,
                        ..
                    }) if verifier.forgets_read_pointers && *base != AddressBase::Untracked => {
                        *ty = AddressType::Forgotten;
                    }
                    _ => {}
                }
            }
        }
    }

    fn helper_writes(&mut self, at: usize, effect: StackEffect, state: &mut State) {
        let is_copy = matches!(
            effect,
            StackEffect::CopiesMemory | StackEffect::CopiesString
        );
        for (register, frame, offset) in stack_arguments(state) {
            // A copy writes only to `r1`. The registers after its last argument hold leftovers.
            if is_copy && register > 1 {
                break;
            }
            match buffer_size(state, register).filter(|_| effect != StackEffect::Unknown) {
                Some(size) => state.clear_stack(frame, offset, size),
                None => state.clear_buffers(frame, offset),
            }
        }
        match (effect, buffer_size(state, 1)) {
            (StackEffect::CopiesString, _) => self.record_helper_read(at, state.registers[3], 0),
            (StackEffect::CopiesMemory, Some(size)) => self.probe_read(at, size, state),
            _ => {}
        }
    }

    /// Interprets `bpf_probe_read_kernel` of `size` bytes.
    fn probe_read(&mut self, at: usize, size: i32, state: &mut State) {
        let source = state.registers[3];
        let Value::Stack {
            frame,
            offset: Some(offset),
        } = state.registers[1]
        else {
            self.pt_regs_use.is_incomplete |= self.holds_pt_regs(source);
            return self.record_helper_read(at, source, size);
        };
        let (size, value) = match source {
            _ if self.holds_pt_regs(source) => (8, Value::PtRegs(Some(0))),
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
                (size, Value::Copy(self.copy_index(read)))
            }
            _ => {
                self.record_helper_read(at, source, size);
                let base = match source {
                    _ if size != 8 => return,
                    Value::Context { offset, .. } => AddressBase::Context(offset),
                    _ => AddressBase::Read(at as u32),
                };
                (size, Value::address(base, AddressType::Scalar))
            }
        };
        state.write_stack(StackSlot {
            frame,
            offset,
            size,
            value,
        });
    }

    fn record_helper_read(&mut self, at: usize, source: Value, size: i32) {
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
                self.reach.context_reads.insert(ContextRead {
                    at,
                    offset,
                    size,
                    is_direct: false,
                    is_relocated,
                });
            }
            _ => {}
        }
    }
}

/// Returns the subprogram that is passed as an argument, if any.
fn callback(state: &State) -> Option<usize> {
    state.registers[1..=5]
        .iter()
        .find_map(|value| match *value {
            Value::Function(index) => Some(index as usize),
            _ => None,
        })
}

/// Returns the register, the frame and the offset of each argument that points into the stack.
fn stack_arguments(state: &State) -> impl Iterator<Item = (usize, u8, i32)> + use<> {
    let registers = state.registers;
    (1..=5).filter_map(move |register| match registers[register] {
        Value::Stack { frame, offset } => Some((register, frame, offset.unwrap_or(i32::MIN))),
        _ => None,
    })
}

/// Returns the size of the buffer in `register`, which helpers take in the next register.
fn buffer_size(state: &State, register: usize) -> Option<i32> {
    let size = state.registers[register + 1].scalar();
    let is_size = register < 5
        && size.min >= 0
        && (1..=MAX_BUFFER_SIZE).contains(&size.max)
        && !matches!(size.origin, Origin::Offset(_));
    let has_offset = !matches!(state.registers[register], Value::Stack { offset: None, .. });
    (is_size && has_offset).then_some(size.max as i32)
}
