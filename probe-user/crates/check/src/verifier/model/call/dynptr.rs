//! Dynptrs on the stack: `process_dynptr_func` and `destroy_if_dynptr_stack_slot`.

use kcompat_releases::verifier as rule;

use super::argument::Argument;
use crate::{
    diagnostic::{ArgumentRefusal, Expected, ModelGap, Pointee, VerifierFault},
    verifier::model::{
        stack::position,
        state::Slot,
        stop::{Step, require},
        usage::Use,
        value::{DynptrKind, Id, Ty, Value},
        verifier::Verifier,
    },
};

impl Verifier<'_> {
    /// Returns the frame and the highest index of the `count` slots that the argument points to.
    pub fn object_slots(
        &mut self,
        argument: &Argument,
        count: i64,
        expected: Expected,
    ) -> Step<(usize, usize)> {
        let value = &argument.value;
        require(
            value.bounds.value().is_some() || self.has(rule::STRICT_DYNPTRS),
            || self.unmodelled_call(),
        )?;
        let (Ty::Stack { frame }, Some(0)) =
            (value.ty, value.fixed_offset().map(|offset| offset % 8))
        else {
            return Err(self.mismatch(argument, expected));
        };
        let span = self.stack_span(value, frame, 0, 8 * count, true)?;
        Ok((span.frame, position(span.bytes.start).0))
    }

    pub fn create_dynptr(&mut self, argument: &Argument, kind: DynptrKind, reference: Id) -> Step {
        let (frame, first) = self.object_slots(argument, 2, Expected::Dynptr)?;
        let id = self.new_id();
        for index in [first, first - 1] {
            let is_in_use = matches!(self.slot(frame, index).value.ty, Ty::Dynptr { .. });
            require(!is_in_use || self.has(rule::STRICT_DYNPTRS), || {
                self.refuse(argument, ArgumentRefusal::InUse)
            })?;
            self.destroy_dynptr_at(frame, index)?;
        }
        for index in [first, first - 1] {
            let ty = Ty::Dynptr {
                kind,
                is_first: index == first,
            };
            *self.slot(frame, index) = Slot::holding(Value {
                id,
                reference,
                ..Value::new(ty)
            });
        }
        Ok(())
    }

    /// Returns the dynptr that the argument points to, which has to be of `kind` if one is given.
    pub fn expect_dynptr(&mut self, argument: &Argument, kind: Option<DynptrKind>) -> Step<Value> {
        let mut dynptr = argument.value;
        if let Ty::ConstDynptr(_) = dynptr.ty {
            self.check(dynptr.is_unmoved(), VerifierFault::Moved, &dynptr)?;
        } else {
            let (frame, first) = self.object_slots(argument, 2, Expected::Dynptr)?;
            dynptr = self.slot(frame, first).value;
            self.usage.mark(dynptr.node, Use::Read);
            self.expect(
                argument,
                matches!(dynptr.ty, Ty::Dynptr { is_first: true, .. }),
                Expected::Dynptr,
            )?;
        }
        self.expect(
            argument,
            kind.is_none() || dynptr.dynptr_kind() == kind,
            Expected::Dynptr,
        )?;
        Ok(dynptr)
    }

    /// Releases a dynptr's reference, with its clones and slices.
    pub fn release_dynptr(&mut self, reference: Id) {
        self.release(reference);
        self.clear_slots(|value| value.reference == reference);
    }

    pub fn clear_slots(&mut self, matches: impl Fn(&Value) -> bool) {
        let slots = self
            .state
            .frames
            .iter_mut()
            .flat_map(|frame| &mut frame.stack);
        slots
            .filter(|slot| matches(&slot.value))
            .for_each(|slot| *slot = Slot::UNWRITTEN);
    }

    /// Ends the dynptr that has a part in a slot which is about to be written.
    pub fn destroy_dynptr_at(&mut self, frame: usize, index: usize) -> Step {
        let dynptr = self.slot(frame, index).value;
        if !matches!(dynptr.ty, Ty::Dynptr { .. }) {
            return Ok(());
        }
        // Older kernels notice the damage only at some later uses.
        require(self.has(rule::STRICT_DYNPTRS), || {
            ModelGap::Access(Pointee::Dynptr)
        })?;
        let is_dynptr = |value: &Value| matches!(value.ty, Ty::Dynptr { .. });
        let has_clone = self.state.values().any(|value| {
            is_dynptr(value) && value.reference == dynptr.reference && value.id != dynptr.id
        });
        let is_kept = dynptr.reference == 0 || (has_clone && self.has(rule::OVERWRITTEN_CLONES));
        require(is_kept, || VerifierFault::SpecialField(Pointee::Dynptr))?;
        self.clear_slots(|value| is_dynptr(value) && value.id == dynptr.id);
        self.state.invalidate(|value| value.dynptr == dynptr.id);
        Ok(())
    }
}
