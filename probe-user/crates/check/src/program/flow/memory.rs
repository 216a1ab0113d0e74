//! Loads and stores.

use super::{
    AddressBase, ContextRead, ContextWord, FixedRead, InvalidAccess, Origin, Scalar, Walk,
    state::{Address, Cell, State, Trust, Value},
};
use crate::program::insn::{Insn, class, mode};

/// In `imm` of an atomic instruction.
const FETCH: i32 = 0x01;
const COMPARE_AND_EXCHANGE: i32 = 0xf1;
const LOAD_ACQUIRE: i32 = 0x100;

impl Walk<'_> {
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
        self.note_fault(at, pointer);
        let place = self.moved(
            at,
            pointer,
            relocated.unwrap_or(Scalar::exactly(insn.offset.into())),
        );
        self.note_register_access(at, place);
        if is_load {
            let value = self.load(at, place, insn.size(), state);
            let is_signed = insn.mode() == mode::MEMSX;
            state.registers[dst] = if is_signed {
                Value::Scalar(value.number().extended(insn.size()))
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
        self.pt_regs_use.is_incomplete |= value.is_pt_regs()
            && !matches!(
                place,
                Value::Stack {
                    offset: Some(_),
                    ..
                }
            );
        self.store(place, insn.size(), value, state);
        if is_atomic && insn.imm & FETCH != 0 {
            state.registers[if insn.imm == COMPARE_AND_EXCHANGE {
                0
            } else {
                src
            }] = Value::ANY;
        }
    }

    fn note_fault(&mut self, at: usize, pointer: Value) {
        let fault = match pointer {
            Value::Context { offset, .. } if offset != 0 => InvalidAccess::MovedContext,
            Value::Address(Address {
                trust: Trust::Scalar,
                base,
                ..
            }) => InvalidAccess::Scalar(base),
            Value::Address(Address {
                trust: Trust::Forgotten,
                ..
            }) => InvalidAccess::Forgotten,
            _ => return,
        };
        self.reach.faults.insert((at, fault));
    }

    fn load(&mut self, at: usize, place: Value, size: u8, state: &State) -> Value {
        let word = |base, trust| {
            if size == 8 {
                Value::address(base, trust)
            } else {
                Value::Scalar(Scalar::of_size(size))
            }
        };
        match place {
            _ if self.holds_pt_regs(place) => Value::PtRegs(Some(0)),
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
                    ContextWord::Scalar => word(AddressBase::Context(offset), Trust::Scalar),
                    ContextWord::Pointer => word(AddressBase::Context(offset), Trust::Pointer),
                    // A word of 4 bytes there can be a pointer to a packet.
                    ContextWord::Unknown => Value::ANY,
                }
            }
            Value::Stack {
                frame,
                offset: Some(offset),
            } => {
                let mut cells = state.stack.iter();
                let cell = cells.find(|cell| cell.overlaps(frame, offset, size.into()));
                match cell.filter(|cell| cell.offset <= offset) {
                    Some(&Cell {
                        value: Value::Copy(copy),
                        offset: start,
                        ..
                    }) => {
                        self.pick(at, copy, offset - start, size);
                        word(AddressBase::Read(at as u32), Trust::Scalar)
                    }
                    Some(cell) => self
                        .fill(cell, offset, size)
                        .unwrap_or(Value::Scalar(Scalar::of_size(size))),
                    None => word(AddressBase::Untracked, Trust::Pointer),
                }
            }
            Value::Data {
                store,
                offset: Some(offset),
            } => {
                let known = offset
                    .try_into()
                    .ok()
                    .and_then(|offset| self.facts.constant(store, offset, size.into()));
                known.map_or_else(
                    || word(AddressBase::Untracked, Trust::Pointer),
                    |number| Value::Scalar(number.from(Origin::Load)),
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
                word(AddressBase::Read(at as u32), Trust::Pointer)
            }
            _ => word(AddressBase::Untracked, Trust::Pointer),
        }
    }

    /// What a load from within `cell` gives.
    fn fill(&self, cell: &Cell, offset: i32, size: u8) -> Option<Value> {
        let room = cell.size - (offset - cell.offset) - i32::from(size);
        let lower_bytes = if self.object.is_big_endian {
            room
        } else {
            offset - cell.offset
        };
        match cell.value {
            _ if room < 0 => None,
            whole if cell.size == i32::from(size) => Some(whole),
            Value::Scalar(zero) if zero.value() == Some(0) => Some(cell.value),
            Value::Scalar(number) if lower_bytes == 0 && self.verifier.keeps_narrow_spills => {
                Some(Value::Scalar(number.truncated(size)))
            }
            _ => None,
        }
    }

    /// Notes a load of a part of what was copied to the stack.
    fn pick(&mut self, at: usize, copy: u32, distance: i32, size: u8) {
        let (whole, is_picked) = &mut self.copies[copy as usize];
        *is_picked = true;
        let size = u32::from(size).min(whole.size - distance.cast_unsigned());
        let offset = whole.offset.saturating_add(distance);
        self.reach.fixed_reads.insert(FixedRead {
            at,
            offset,
            size,
            ..*whole
        });
    }

    fn store(&self, place: Value, size: u8, value: Value, state: &mut State) {
        let Value::Stack { frame, offset } = place else {
            return;
        };
        let Some(offset) = offset else {
            return forget_buffers(state, frame, i32::MIN);
        };
        let number = value.number().truncated(size);
        let is_aligned = offset % 8 == 0;
        let kept = match value {
            _ if size == 8 && is_aligned => Some(value),
            _ if number.value() == Some(0) => Some(Value::Scalar(number)),
            Value::Scalar(_) if is_aligned && self.verifier.keeps_narrow_spills => {
                Some(Value::Scalar(number))
            }
            _ => None,
        };
        match kept.filter(|&value| value != Value::ANY) {
            Some(value) => state.remember(Cell {
                frame,
                offset,
                size: size.into(),
                value,
            }),
            None => state.forget(frame, offset, size.into()),
        }
    }
}

/// Forgets what a write of unknown extent from `start` on can have changed. A buffer holds the
/// program's own constants; a pointer or a fact of the load there is a spilled register.
pub(super) fn forget_buffers(state: &mut State, frame: u8, start: i32) {
    state.stack.retain(|cell| {
        let is_buffer = matches!(
            cell.value,
            Value::Copy(_)
                | Value::Scalar(Scalar {
                    origin: Origin::Code,
                    ..
                })
        );
        !(cell.overlaps(frame, start, 8)
            || (cell.frame == frame && cell.offset >= start && is_buffer))
    });
}
