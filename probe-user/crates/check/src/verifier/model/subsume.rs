//! Whether all that was proved from one state also holds from another: `states_equal`.

use super::{
    state::{Byte, Frame, Slot, State},
    usage::{Usage, Use},
    value::{Id, PacketRange, Ty, Value},
};

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Strictness {
    /// Only what the code after the old state used has to match.
    AsUsed,
    /// The old state is in a loop whose uses are not all known, so every value has to be within it.
    Within,
    Equal,
}

pub struct Subsumption<'a> {
    usage: &'a Usage,
    strictness: Strictness,
    checks_ids: bool,
    /// Which new id each old one stands for.
    ids: Vec<(Id, Id)>,
}

impl<'a> Subsumption<'a> {
    pub fn new(usage: &'a Usage, strictness: Strictness, checks_ids: bool) -> Self {
        let ids = Vec::new();
        Self {
            usage,
            strictness,
            checks_ids,
            ids,
        }
    }

    pub fn holds(mut self, old: &State, new: &State) -> bool {
        let sections = |state: &State| {
            let lock = state.lock.map(|lock| lock.map);
            (
                lock,
                state.rcu_depth,
                state.preemption_depth,
                state.may_sleep,
                state.references.len(),
            )
        };
        let lock_id = |state: &State| state.lock.map_or(0, |lock| lock.id);
        old.has_callers_of(new)
            && sections(old) == sections(new)
            && (old.frames.iter().zip(&new.frames).rev()).all(|(old, new)| self.frame(old, new))
            && (old.references.iter().zip(&new.references)).all(|(old, new)| self.id(old.0, new.0))
            && self.id(lock_id(old), lock_id(new))
    }

    fn id(&mut self, old: Id, new: Id) -> bool {
        if old == 0 || new == 0 {
            return old == new;
        }
        match self.ids.iter().find(|pair| pair.0 == old || pair.1 == new) {
            Some(&pair) => pair == (old, new),
            None => {
                self.ids.push((old, new));
                true
            }
        }
    }

    fn use_of(&self, value: &Value) -> Use {
        match self.strictness {
            Strictness::AsUsed => self.usage.of(value.node),
            _ => Use::Precise,
        }
    }

    fn frame(&mut self, old: &Frame, new: &Frame) -> bool {
        let mut registers = old.registers.iter().zip(&new.registers);
        let mut slots = old.stack.iter().enumerate();
        old.callback_runs <= new.callback_runs
            && registers.all(|(old, new)| self.use_of(old) == Use::Unused || self.value(old, new))
            && slots.all(|(index, old)| self.slot(old, new.stack.get(index)))
            && (self.strictness != Strictness::Equal || old.stack.len() == new.stack.len())
    }

    fn value(&mut self, old: &Value, new: &Value) -> bool {
        let has_bounds = match self.strictness {
            Strictness::Equal => old.bounds == new.bounds,
            _ => old.bounds.contains(new.bounds),
        };
        match (old.ty, new.ty) {
            (Ty::Unset, _) => true,
            (Ty::Scalar, Ty::Scalar) => {
                self.use_of(old) < Use::Precise
                    || has_bounds
                        && (old.id == 0 || old.offset == new.offset && self.id(old.id, new.id))
            }
            (Ty::Packet { .. }, _)
                if !self.checks_ids
                    && (old.ty, old.id, old.offset, old.bounds)
                        == (new.ty, new.id, new.offset, new.bounds) =>
            {
                true
            }
            (old_type, new_type) => {
                (old_type == new_type || is_less_checked(old_type, new_type))
                    && (old.offset, old.may_be_null) == (new.offset, new.may_be_null)
                    && has_bounds
                    && self.id(old.id, new.id)
                    && self.id(old.reference, new.reference)
                    && self.id(old.dynptr, new.dynptr)
            }
        }
    }

    fn slot(&mut self, old: &Slot, new: Option<&Slot>) -> bool {
        let is_object = |slot: &Slot| matches!(slot.value.ty, Ty::Dynptr { .. } | Ty::Iterator(_));
        let level = self.use_of(&old.value);
        if level == Use::Unused && !is_object(old) {
            return true;
        }
        let Some(new) = new else {
            return self.strictness != Strictness::AsUsed && old.bytes == Slot::UNWRITTEN.bytes;
        };
        if old.is_typed() || new.is_typed() {
            let is_unwritten =
                self.strictness == Strictness::Within && old.bytes == Slot::UNWRITTEN.bytes;
            return is_unwritten || old.is_typed() && self.value(&old.value, &new.value);
        }
        let is_as_written = |(&old, &new): (&Byte, &Byte)| match (old, level) {
            _ if self.strictness == Strictness::Equal => old == new,
            (Byte::Unwritten, _) => true,
            (Byte::Zero | Byte::Spill, Use::Precise) => old == new,
            _ => new != Byte::Unwritten,
        };
        let spilled = |slot: &Slot| slot.bytes.map(|byte| byte == Byte::Spill);
        old.bytes.iter().zip(&new.bytes).all(is_as_written)
            && (level < Use::Precise
                || !old.value.is_scalar()
                || spilled(old) == spilled(new) && self.value(&old.value, &new.value))
    }
}

/// Whether both are pointers into the packet, and fewer bytes were checked for `old`.
fn is_less_checked(old: Ty, new: Ty) -> bool {
    let checked = |ty| match ty {
        Ty::Packet {
            is_meta,
            checked: PacketRange::Bytes(bytes),
        } => Some((is_meta, bytes)),
        _ => None,
    };
    (checked(old).zip(checked(new))).is_some_and(|(old, new)| old.0 == new.0 && old.1 <= new.1)
}
