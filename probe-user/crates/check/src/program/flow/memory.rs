//! Interprets loads and stores.

use super::{
    facts::ContextWord,
    interpreter::Interpreter,
    reachability::{AddressBase, ContextRead, FixedRead, InvalidAccess},
    scalar::{Origin, Scalar},
    state::{StackSlot, State},
    value::{Address, AddressType, Value},
};
use crate::program::insn::{Insn, class, mode};

// Operations in the `imm` of an atomic instruction.
const FETCH: i32 = 0x01;
const CMPXCHG: i32 = 0xf1;
const LOAD_ACQUIRE: i32 = 0x100;

impl Interpreter<'_> {
    pub(super) fn access(
        &mut self,
        at: usize,
        insn: Insn,
        relocated: Option<Scalar>,
        state: &mut State,
    ) {
        let is_atomic = insn.class() == class::STX && insn.mode() == mode::ATOMIC;
        let is_load = insn.class() == class::LDX || (is_atomic && insn.imm == LOAD_ACQUIRE);
        let (dst, src) = (usize::from(insn.dst), usize::from(insn.src));
        let pointer = state.registers[if is_load { src } else { dst }];
        self.record_invalid_access(at, pointer);
        let offset = relocated.unwrap_or(Scalar::exactly(insn.offset.into()));
        let address = self.add_offset(at, pointer, offset);
        self.record_pt_regs_access(at, address);
        if is_load {
            let value = self.load(at, address, insn.size(), state);
            let is_signed = insn.mode() == mode::MEMSX;
            state.registers[dst] = if is_signed {
                Value::Scalar(value.scalar().sign_extended(insn.size()))
            } else {
                value
            };
            return;
        }
        let value = match insn.class() {
            _ if is_atomic => Value::ANY,
            class::ST if insn.imm != 0 && !self.verifier.keeps_immediates => Value::ANY,
            class::ST => Value::Scalar(Scalar::exactly(insn.imm.into())),
            _ => state.registers[src],
        };
        let is_spill = matches!(address, Value::Stack { offset, .. } if offset.is_some());
        self.pt_regs_use.is_incomplete |= value.is_pt_regs() && !is_spill;
        self.store(address, insn.size(), value, state);
        if is_atomic && insn.imm & FETCH != 0 {
            let fetched = if insn.imm == CMPXCHG { 0 } else { src };
            state.registers[fetched] = Value::ANY;
        }
    }

    fn record_invalid_access(&mut self, at: usize, pointer: Value) {
        let fault = match pointer {
            Value::Context { offset, .. } if offset != 0 => InvalidAccess::MovedContext,
            Value::Address(address) => match address.ty {
                AddressType::Pointer => return,
                AddressType::Scalar => InvalidAccess::Scalar(address.base),
                AddressType::Forgotten => InvalidAccess::Forgotten,
            },
            _ => return,
        };
        self.reach.faults.insert((at, fault));
    }

    fn load(&mut self, at: usize, address: Value, size: u8, state: &State) -> Value {
        // Any 8-byte load may give an address.
        let word = |base, ty| {
            if size == 8 {
                Value::address(base, ty)
            } else {
                Value::Scalar(Scalar::of_size(size))
            }
        };
        match address {
            _ if self.holds_pt_regs(address) => Value::PtRegs(Some(0)),
            Value::Context {
                offset,
                is_relocated,
            } => {
                let read = ContextRead {
                    at,
                    offset,
                    size: size.into(),
                    is_direct: true,
                    is_relocated,
                };
                self.reach.context_reads.insert(read);
                match self.facts.context(offset) {
                    ContextWord::Scalar => word(AddressBase::Context(offset), AddressType::Scalar),
                    ContextWord::Pointer => {
                        word(AddressBase::Context(offset), AddressType::Pointer)
                    }
                    // Even a 4-byte field of such a context can be a packet pointer.
                    ContextWord::Unknown => Value::ANY,
                }
            }
            Value::Stack {
                frame,
                offset: Some(offset),
            } => {
                let mut slots = state.stack.iter();
                let slot = slots.find(|slot| slot.overlaps(frame, offset, size.into()));
                match slot.filter(|slot| slot.offset <= offset) {
                    Some(&StackSlot {
                        value: Value::Copy(copy),
                        offset: start,
                        ..
                    }) => {
                        self.load_from_copy(at, copy, offset - start, size);
                        word(AddressBase::Read(at as u32), AddressType::Scalar)
                    }
                    Some(slot) => self
                        .fill(slot, offset, size)
                        .unwrap_or(Value::Scalar(Scalar::of_size(size))),
                    None => word(AddressBase::Untracked, AddressType::Pointer),
                }
            }
            Value::Data {
                source,
                offset: Some(offset),
            } => {
                let known = offset
                    .try_into()
                    .ok()
                    .and_then(|offset| self.facts.constant(source, offset, size.into()));
                known.map_or_else(
                    || word(AddressBase::Untracked, AddressType::Pointer),
                    |scalar| Value::Scalar(scalar.with_origin(Origin::Load)),
                )
            }
            Value::Address(Address { base, offset, .. }) if base != AddressBase::Untracked => {
                self.reach
                    .fixed_reads
                    .extend(offset.map(|offset| FixedRead {
                        at,
                        base,
                        offset,
                        size: size.into(),
                    }));
                word(AddressBase::Read(at as u32), AddressType::Pointer)
            }
            _ => word(AddressBase::Untracked, AddressType::Pointer),
        }
    }

    /// Returns the result of a load from within `slot`, if the verifier knows it.
    fn fill(&self, slot: &StackSlot, offset: i32, size: u8) -> Option<Value> {
        let bytes_after = slot.size - (offset - slot.offset) - i32::from(size);
        let lower_bytes = if self.object.is_big_endian {
            bytes_after
        } else {
            offset - slot.offset
        };
        match slot.value {
            _ if bytes_after < 0 => None,
            whole if slot.size == i32::from(size) => Some(whole),
            Value::Scalar(zero) if zero.value() == Some(0) => Some(slot.value),
            Value::Scalar(scalar) if lower_bytes == 0 && self.verifier.keeps_narrow_spills => {
                Some(Value::Scalar(scalar.truncated(size)))
            }
            _ => None,
        }
    }

    /// Records a load from a copy of kernel memory as a read of that part alone.
    fn load_from_copy(&mut self, at: usize, copy: u32, distance: i32, size: u8) {
        let copy = &mut self.copies[copy as usize];
        copy.is_loaded_from = true;
        let whole = copy.read;
        let size = u32::from(size).min(whole.size - distance.cast_unsigned());
        let offset = whole.offset.saturating_add(distance);
        self.reach.fixed_reads.insert(FixedRead {
            at,
            offset,
            size,
            ..whole
        });
    }

    fn store(&self, address: Value, size: u8, value: Value, state: &mut State) {
        let Value::Stack { frame, offset } = address else {
            return;
        };
        let Some(offset) = offset else {
            return state.clear_buffers(frame, i32::MIN);
        };
        let scalar = value.scalar().truncated(size);
        let is_aligned = offset % 8 == 0;
        let spilled = match value {
            _ if size == 8 && is_aligned => Some(value),
            _ if scalar.value() == Some(0) => Some(Value::Scalar(scalar)),
            Value::Scalar(_) if is_aligned && self.verifier.keeps_narrow_spills => {
                Some(Value::Scalar(scalar))
            }
            _ => None,
        };
        match spilled.filter(|&value| value != Value::ANY) {
            Some(value) => state.write_stack(StackSlot {
                frame,
                offset,
                size: size.into(),
                value,
            }),
            None => state.clear_stack(frame, offset, size.into()),
        }
    }
}
