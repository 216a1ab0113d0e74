//! Loads from and stores to the stack, and helpers' access to it.

use std::ops::Range;

use kcompat_releases::{
    feature,
    verifier::{self as rule, MAX_OFFSET, STACK_SIZE},
};

use super::{
    scalar::Bounds,
    state::{Byte, Slot},
    stop::{Step, require},
    usage::{Node, Use},
    value::{Ty, Value},
    verifier::Verifier,
};
use crate::diagnostic::{FeatureUser, Pointee, VerifierFault};

/// Bytes of one frame's stack, as offsets from its frame pointer.
pub struct Span {
    pub frame: usize,
    pub bytes: Range<i64>,
    pub is_fixed: bool,
}

/// How a helper uses memory.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Intent {
    Read,
    /// It writes, and may read.
    Update,
    /// It writes all of it, and reads none.
    Fill,
}

/// Returns the slot that has the byte at `offset`, and the byte's index in it.
pub fn position(offset: i64) -> (usize, usize) {
    (((-offset - 1) / 8) as usize, offset.rem_euclid(8) as usize)
}

impl Verifier<'_> {
    /// Returns the bytes that an access of `size` at `offset` from `pointer` may touch, and grows
    /// the frame to hold them.
    pub fn stack_span(
        &mut self,
        pointer: &Value,
        frame: u8,
        offset: i64,
        size: i64,
        is_write: bool,
    ) -> Step<Span> {
        let (frame, range) = (usize::from(frame), pointer.bounds.wide);
        let offset = offset + i64::from(pointer.offset);
        let is_bounded = -MAX_OFFSET < range.smin && range.smax < MAX_OFFSET;
        let reach = is_bounded.then(|| (range.smin + offset, range.smax + offset + size));
        let Some((start, end)) =
            reach.filter(|&(start, end)| (-STACK_SIZE..0).contains(&start) && end <= 0)
        else {
            return Err(VerifierFault::OutOfBounds {
                pointee: Pointee::Stack,
                size: STACK_SIZE,
                reach,
            }
            .into());
        };
        let slots = position(start).0 + 1;
        if size > 0 && self.state.frames[frame].stack.len() < slots {
            require(is_write || self.has(rule::STACK_GROWS_ON_READS), || {
                VerifierFault::UnwrittenStack
            })?;
            self.state.frames[frame]
                .stack
                .resize(slots, Slot::UNWRITTEN);
        }
        let deepest = self
            .stack_sizes
            .entry(self.state.frames[frame].function)
            .or_default();
        *deepest = (*deepest).max(-start);
        Ok(Span {
            frame,
            bytes: start..end,
            is_fixed: range.smin == range.smax,
        })
    }

    pub fn slot(&mut self, frame: usize, index: usize) -> &mut Slot {
        &mut self.state.frames[frame].stack[index]
    }

    /// Marks the bytes as read, and returns whether all are zero, with the node of their contents.
    fn read_bytes(&mut self, span: &Span) -> Step<(bool, Node)> {
        let (mut is_zero, mut node) = (true, Node::NONE);
        for offset in span.bytes.clone() {
            let (index, byte) = position(offset);
            let slot = &self.state.frames[span.frame].stack[index];
            if byte == 0 || offset == span.bytes.start {
                self.usage.mark(slot.value.node, Use::Read);
                node = if is_zero {
                    self.usage.join(node, slot.value.node)
                } else {
                    node
                };
            }
            is_zero &= match slot.bytes[byte] {
                Byte::Zero => true,
                Byte::Spill => slot.value.is_null(),
                Byte::Unknown => false,
                Byte::Unwritten => {
                    require(self.has(rule::UNWRITTEN_STACK), || {
                        VerifierFault::UnwrittenStack
                    })?;
                    false
                }
            };
            let is_object = matches!(slot.value.ty, Ty::Dynptr { .. } | Ty::Iterator(_));
            require(!is_object, || VerifierFault::SpecialField(Pointee::Stack))?;
        }
        Ok((is_zero, node))
    }

    pub fn load_from_stack(&mut self, span: &Span, size: u8) -> Step<Value> {
        if !span.is_fixed {
            self.require_feature(rule::VARIABLE_STACK_ACCESS, || FeatureUser::Program)?;
        }
        let (is_zero, node) = self.read_bytes(span)?;
        let (index, byte) = position(span.bytes.start);
        let slot = *self.slot(span.frame, index);
        let spilled = slot
            .bytes
            .iter()
            .filter(|&&byte| byte == Byte::Spill)
            .count() as u8;
        if span.is_fixed && slot.is_typed() {
            require(size == 8, || VerifierFault::PartialSpill)?;
            return Ok(slot.value);
        }
        let is_lowest_part = size < spilled && !self.object.is_big_endian;
        if span.is_fixed
            && byte == 0
            && (size == spilled || (is_lowest_part && self.has(rule::ALL_SPILLS)))
        {
            let bounds = slot.value.bounds.truncated(size);
            let narrowed = Value {
                node: slot.value.node,
                ..Value::scalar(bounds)
            };
            return Ok(if bounds == slot.value.bounds {
                slot.value
            } else {
                narrowed
            });
        }
        // Before zeros were spilled like other scalars, a slot with a spill hid its zero bytes.
        let is_known = is_zero && (spilled == 0 || self.has(rule::ALL_SPILLS));
        Ok(match is_known {
            true => Value {
                node,
                ..Value::scalar(Bounds::ZERO)
            },
            false => Value::scalar(Bounds::of_size(size)),
        })
    }

    /// Stores `value`, which is in the register `source` unless it is an immediate.
    pub fn store_to_stack(
        &mut self,
        span: &Span,
        size: u8,
        value: Value,
        source: Option<u8>,
    ) -> Step {
        if !span.is_fixed {
            self.require_feature(rule::VARIABLE_STACK_ACCESS, || FeatureUser::Program)?;
            let is_zero =
                value.is_null() && self.read_bytes(span).is_ok_and(|(is_zero, _)| is_zero);
            self.need(if is_zero { &value } else { &Value::UNSET });
            return self.overwrite(
                span,
                if is_zero { Byte::Zero } else { Byte::Unknown },
                Node::NONE,
            );
        }
        let (index, byte) = position(span.bytes.start);
        if !value.is_scalar() {
            require(size == 8, || VerifierFault::PartialSpill)?;
            let is_own_frame = span.frame + 1 == self.state.frames.len();
            require(
                is_own_frame || !matches!(value.ty, Ty::Stack { .. }),
                || VerifierFault::StackEscapes,
            )?;
        } else if !(byte == 0 && self.is_spilled(&value, size, source.is_some())) {
            let is_zero =
                value.is_null() && (source.is_some() || self.has(feature::STORED_IMMEDIATES));
            let (byte, node) = if is_zero {
                (Byte::Zero, value.node)
            } else {
                (Byte::Unknown, Node::NONE)
            };
            return self.overwrite(span, byte, node);
        }

        self.destroy_dynptr_at(span.frame, index)?;
        let mut spilled = value;
        if value.is_scalar() {
            let fits = value
                .bounds
                .wide
                .umax
                .checked_shr(8 * u32::from(size))
                .unwrap_or(0)
                == 0;
            match source {
                Some(source) if fits && self.has(rule::LINKED_SPILLS) => {
                    spilled = self.link(source)
                }
                // Older kernels update only the copies that fill a slot.
                _ if !fits || (size < 8 && !self.has(rule::ALL_SPILLS)) => {
                    (spilled.id, spilled.offset) = (0, 0)
                }
                _ => {}
            }
        }
        let (old, keeps_zeros) = (*self.slot(span.frame, index), self.has(rule::ALL_SPILLS));
        let mut slot = Slot::holding(spilled);
        for (byte, old) in slot.bytes.iter_mut().zip(old.bytes).skip(size.into()) {
            *byte = match old {
                Byte::Unwritten => old,
                Byte::Zero if keeps_zeros => old,
                _ => Byte::Unknown,
            };
        }
        if size < 8 {
            slot.value.node = self.usage.join(old.value.node, spilled.node);
        }
        *self.slot(span.frame, index) = slot;
        Ok(())
    }

    /// Whether the verifier keeps the bounds of a scalar that is stored at the start of a slot.
    fn is_spilled(&self, value: &Value, size: u8, is_register: bool) -> bool {
        let is_informative = value.bounds != Bounds::ANY && !value.is_null();
        (is_informative || self.has(rule::ALL_SPILLS))
            && (size == 8 || self.has(feature::NARROW_SPILLS))
            && (is_register || self.has(feature::STORED_IMMEDIATES))
    }

    /// Sets the bytes, and forgets what was spilled in their slots.
    fn overwrite(&mut self, span: &Span, content: Byte, node: Node) -> Step {
        for offset in span.bytes.clone() {
            let (index, byte) = position(offset);
            if byte == 0 || offset == span.bytes.start {
                self.destroy_dynptr_at(span.frame, index)?;
                let is_whole = span.is_fixed && byte == 0 && offset + 8 <= span.bytes.end;
                let kept = if is_whole {
                    Node::NONE
                } else {
                    self.slot(span.frame, index).value.node
                };
                let node = self.usage.join(kept, node);
                self.slot(span.frame, index).forget();
                self.slot(span.frame, index).value.node = node;
            }
            self.slot(span.frame, index).bytes[byte] = content;
        }
        Ok(())
    }

    /// `check_stack_range_initialized`.
    pub fn pass_stack(&mut self, pointer: &Value, frame: u8, size: i64, intent: Intent) -> Step {
        let span = self.stack_span(pointer, frame, 0, size, intent == Intent::Fill)?;
        if !span.is_fixed {
            self.require_feature(rule::VARIABLE_STACK_ARGUMENTS, || FeatureUser::Program)?;
        } else if intent == Intent::Fill {
            let mut slots = span.bytes.clone().map(|offset| {
                self.state.frames[span.frame].stack[position(offset).0]
                    .value
                    .ty
            });
            let has_dynptr = slots.any(|ty| matches!(ty, Ty::Dynptr { .. }));
            require(!has_dynptr, || VerifierFault::SpecialField(Pointee::Stack))?;
            return self.overwrite(&span, Byte::Unknown, Node::NONE);
        }
        self.read_bytes(&span)?;
        if intent == Intent::Read && self.has(feature::READ_ONLY_ARGUMENTS) {
            return Ok(());
        }
        for offset in span.bytes {
            let (index, byte) = position(offset);
            let is_struct = matches!(self.slot(span.frame, index).value.ty, Ty::Struct(..));
            if !is_struct || self.has(feature::CLOBBERS_READ_POINTERS) {
                let slot = self.slot(span.frame, index);
                if slot.bytes[byte] == Byte::Spill || slot.value.ty != Ty::Unset {
                    slot.forget();
                }
                slot.bytes[byte] = Byte::Unknown;
            }
        }
        Ok(())
    }
}
