//! Spin locks, RCU read-side sections, and sections with preemption off.

use kcompat_releases::verifier as rule;

use crate::{
    diagnostic::{CallFault, CriticalSection},
    verifier::model::{
        state::Lock,
        stop::{Step, require},
        value::{Trust, Ty, Value},
        verifier::Verifier,
    },
};

/// Returns the lock of the allocation that `value` points into.
pub fn lock_of(value: &Value) -> Lock {
    let map = if let Ty::MapValue(map) = value.ty {
        Some(map)
    } else {
        None
    };
    Lock { map, id: value.id }
}

impl Verifier<'_> {
    /// `process_spin_lock`, for the lock in `r1`.
    pub fn lock_or_unlock(&mut self, is_lock: bool) -> Step {
        let lock = lock_of(&self.read(1)?);
        if is_lock {
            self.state.lock = Some(lock);
            return Ok(());
        }
        require(self.state.lock == Some(lock), || {
            self.refuse_call(CallFault::OutsideSection(CriticalSection::SpinLock))
        })?;
        self.state.lock = None;
        self.state
            .invalidate(|value| matches!(value.ty, Ty::Struct(_, Trust::Linked)));
        Ok(())
    }

    pub fn enter_section(&mut self, section: CriticalSection) -> Step {
        if section == CriticalSection::Preemption {
            self.state.preemption_depth += 1;
            return Ok(());
        }
        let may_enter = self.state.rcu_depth == 0 || self.has(rule::NESTED_RCU);
        require(may_enter, || {
            self.refuse_call(CallFault::InSection(section))
        })?;
        self.state.rcu_depth += 1;
        Ok(())
    }

    pub fn leave_section(&mut self, section: CriticalSection) -> Step {
        let is_rcu = section == CriticalSection::Rcu;
        let depth = if is_rcu {
            self.state.rcu_depth
        } else {
            self.state.preemption_depth
        };
        let depth = depth
            .checked_sub(1)
            .ok_or_else(|| self.refuse_call(CallFault::OutsideSection(section)))?;
        *(if is_rcu {
            &mut self.state.rcu_depth
        } else {
            &mut self.state.preemption_depth
        }) = depth;
        for value in self.state.values_mut().filter(|_| is_rcu && depth == 0) {
            match &mut value.ty {
                Ty::Struct(_, trust @ Trust::Rcu) => {
                    (*trust, value.may_be_null) = (Trust::Untrusted, false)
                }
                Ty::Iterator(slot) if slot.trust == Trust::Rcu => slot.trust = Trust::Untrusted,
                _ => {}
            }
        }
        Ok(())
    }
}
