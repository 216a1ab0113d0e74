//! Open-coded iterators: `process_iter_arg` and `process_iter_next_call`.

use kcompat_releases::kfuncs::KfuncFlags;

use super::argument::Argument;
use crate::{
    diagnostic::{ArgumentRefusal, CallFault, CriticalSection, Expected},
    verifier::model::{
        scalar::Bounds,
        state::Slot,
        stop::{Step, require},
        value::{IteratorSlot, StructId, Trust, Ty, Value},
        verifier::Verifier,
    },
};

/// The first slot of an iterator on the stack.
#[derive(Clone, Copy)]
pub struct IteratorPlace {
    frame: usize,
    index: usize,
    pub slot: IteratorSlot,
}

impl Verifier<'_> {
    /// Checks an argument that points to an iterator of type `ty`, and makes or destroys it.
    pub fn pass_iterator(
        &mut self,
        argument: &Argument,
        ty: StructId,
        flags: KfuncFlags,
    ) -> Step<IteratorPlace> {
        let count = (self.types.size(ty) / 8).max(1);
        let (frame, index) = self.object_slots(argument, count, Expected::Iterator)?;
        let indices = index + 1 - count as usize..=index;
        if flags.contains(KfuncFlags::ITER_NEW) {
            let trust = match flags.contains(KfuncFlags::RCU_PROTECTED) {
                false => Trust::Trusted,
                true if self.state.is_under_rcu() => Trust::Rcu,
                true => Trust::Untrusted,
            };
            let (slot, reference) = (
                IteratorSlot {
                    ty,
                    is_drained: false,
                    trust,
                },
                self.acquire(),
            );
            for each in indices {
                let is_free = !matches!(self.slot(frame, each).value.ty, Ty::Iterator(_));
                require(is_free, || self.refuse(argument, ArgumentRefusal::InUse))?;
                self.destroy_dynptr_at(frame, each)?;
                let reference = if each == index { reference } else { 0 };
                *self.slot(frame, each) = Slot::holding(Value {
                    reference,
                    ..Value::new(Ty::Iterator(slot))
                });
            }
            return Ok(IteratorPlace { frame, index, slot });
        }

        let first = self.slot(frame, index).value;
        let is_whole = indices.clone().all(|each| {
            matches!(self.state.frames[frame].stack[each].value.ty, Ty::Iterator(slot) if slot.ty.id == ty.id)
        });
        let (Ty::Iterator(slot), true) = (first.ty, is_whole && first.reference != 0) else {
            return Err(self.mismatch(argument, Expected::Iterator));
        };
        require(slot.trust != Trust::Untrusted, || {
            self.refuse_call(CallFault::OutsideSection(CriticalSection::Rcu))
        })?;
        if flags.contains(KfuncFlags::ITER_DESTROY) {
            self.release(first.reference);
            indices.for_each(|each| *self.slot(frame, each) = Slot::UNWRITTEN);
        }
        Ok(IteratorPlace { frame, index, slot })
    }

    /// Queues the turn on which `r0` holds an element, and goes on as if there were none left.
    pub fn advance_iterator(&mut self, place: IteratorPlace) {
        if !place.slot.is_drained {
            let mut next = self.state.clone();
            let element = &mut next.frame_mut().registers[0];
            (element.may_be_null, element.id) = (false, 0);
            self.queue_next_turn(next);
        }
        self.slot(place.frame, place.index).value.ty = Ty::Iterator(IteratorSlot {
            is_drained: true,
            ..place.slot
        });
        self.set_result(Value::scalar(Bounds::ZERO));
    }
}
