//! A call of a kfunc: `check_kfunc_call`.

use kcompat_btf::{Btf, Kind, Type, TypeId, essential_name};
use kcompat_releases::{
    helpers,
    kfuncs::{KfuncFlags, KfuncRule},
    verifier::{self as rule, SpecialKfunc},
};

use super::kfunc_argument::Arguments;
use crate::{
    diagnostic::{CallFault, CriticalSection},
    program::flow::LoadFacts as _,
    verifier::model::{
        stop::{Step, Stop, require},
        value::{DynptrKind, MemoryKind, Trust, Ty, Value},
        verifier::Verifier,
    },
};

pub struct Kfunc<'a> {
    pub special: Option<SpecialKfunc>,
    pub flags: KfuncFlags,
    pub btf: &'a Btf,
    pub parameters: Vec<(&'a str, TypeId)>,
    pub returns: TypeId,
}

impl<'a> Verifier<'a> {
    fn kfunc_name(&self, index: usize) -> &'a str {
        essential_name(&self.object.externs[index].name)
    }

    fn kfunc_rule(&self, index: usize) -> Option<KfuncRule> {
        self.env.choose(
            &self
                .load
                .facts
                .kfunc_rules(self.kfunc_name(index), self.program_type),
        )
    }

    /// Whether the kfunc with this index decides if a loop goes on.
    pub fn kfunc_repeats(&self, index: usize) -> bool {
        SpecialKfunc::named(self.kfunc_name(index)) == Some(SpecialKfunc::TreeAdd)
            || (self.kfunc_rule(index))
                .is_some_and(|rule| rule.flags.contains(KfuncFlags::ITER_NEXT))
    }

    pub fn kfunc_may_sleep(&self, index: usize) -> bool {
        (self.kfunc_rule(index)).is_some_and(|rule| rule.flags.contains(KfuncFlags::SLEEPABLE))
    }

    /// Returns whether the kfunc returns.
    pub fn call_kfunc(&mut self, index: usize) -> Step<bool> {
        let kfunc = self.find_kfunc(index)?;
        match kfunc.special {
            Some(SpecialKfunc::Throw) => self.throw().map(|()| false),
            _ => self.call_returning_kfunc(&kfunc).map(|()| true),
        }
    }

    fn call_returning_kfunc(&mut self, kfunc: &Kfunc<'a>) -> Step {
        use SpecialKfunc::*;
        if kfunc.flags.contains(KfuncFlags::SLEEPABLE) {
            self.check_may_sleep()?;
        }
        if self.state.lock.is_some() {
            let is_allowed = match kfunc.special {
                Some(special) if special.is_for_collections() => true,
                Some(NumberIterator) => self.has(rule::NUMBER_ITERATORS_UNDER_LOCK),
                _ => kfunc.flags.contains(KfuncFlags::SPINLOCK_SAFE),
            };
            require(is_allowed, || {
                self.refuse_call(CallFault::InSection(CriticalSection::SpinLock))
            })?;
        }
        if let Some(special) = kfunc
            .special
            .filter(|special| special.is_for_collections() || matches!(special, New | Drop))
        {
            return self.call_object_kfunc(special, kfunc);
        }

        let arguments = self.check_kfunc_arguments(kfunc)?;
        let needs_rcu = kfunc.flags.contains(KfuncFlags::RCU_PROTECTED);
        let is_protected = !needs_rcu || arguments.iterator.is_some() || self.state.is_under_rcu();
        require(is_protected, || {
            self.refuse_call(CallFault::OutsideSection(CriticalSection::Rcu))
        })?;
        match kfunc.special {
            Some(RcuLock) => self.enter_section(CriticalSection::Rcu)?,
            Some(RcuUnlock) => self.leave_section(CriticalSection::Rcu)?,
            Some(PreemptDisable) => self.enter_section(CriticalSection::Preemption)?,
            Some(PreemptEnable) => self.leave_section(CriticalSection::Preemption)?,
            Some(PullData) => self.invalidate_packets(),
            _ => {}
        }
        if let Some(reference) = arguments.released {
            self.release(reference);
        }
        let mut result = self.kfunc_result(kfunc, &arguments)?;
        if !matches!(result.ty, Ty::Unset | Ty::Scalar) {
            result = self.or_null(result, kfunc.flags.contains(KfuncFlags::RET_NULL));
            if kfunc.flags.contains(KfuncFlags::ACQUIRE) {
                result = self.acquired(result);
            }
        }
        self.set_result(result);
        if let Some(place) = arguments
            .iterator
            .filter(|_| kfunc.flags.contains(KfuncFlags::ITER_NEXT))
        {
            self.advance_iterator(place);
        }
        Ok(())
    }

    fn find_kfunc(&self, index: usize) -> Step<Kfunc<'a>> {
        let name = self.kfunc_name(index);
        require(self.env.has_extern(index), || Stop::Unresolved)?;
        let (unit, prototype) = self.load.facts.prototype(name).ok_or(Stop::Unresolved)?;
        require(helpers::is_gpl_compatible(&self.object.license), || {
            self.refuse_call(CallFault::NeedsGpl)
        })?;
        self.require_known_release()?;
        let special = SpecialKfunc::named(name);

        let rule = self
            .kfunc_rule(index)
            .ok_or_else(|| self.unmodelled_call())?;
        require(rule.is_allowed != Some(false), || {
            self.refuse_call(CallFault::NotForProgramType)
        })?;
        let unknown = KfuncFlags::OTHER
            | KfuncFlags::ARENA_RET
            | KfuncFlags::ARENA_ARG1
            | KfuncFlags::ARENA_ARG2;
        let is_modelled = rule.is_allowed.is_some()
            && !rule.flags.intersects(unknown)
            && special != Some(SpecialKfunc::Other);
        match unit.btf.get(prototype) {
            Ok(Type::Prototype {
                returns,
                parameters,
                ..
            }) if is_modelled && parameters.len() <= 5 => Ok(Kfunc {
                special,
                flags: rule.flags,
                btf: unit.btf,
                parameters,
                returns,
            }),
            _ => Err(self.unmodelled_call()),
        }
    }

    fn kfunc_result(&mut self, kfunc: &Kfunc<'a>, arguments: &Arguments) -> Step<Value> {
        use SpecialKfunc::*;
        let btf = kfunc.btf;
        let Some(pointee) = btf.pointee(kfunc.returns) else {
            let is_void = btf.resolve(kfunc.returns).is_ok_and(|id| id.number() == 0);
            return Ok(if is_void { Value::UNSET } else { Value::ANY });
        };
        let id = self.types.intern(btf, pointee);
        let constant = arguments
            .constant
            .and_then(|constant| u32::try_from(constant).ok());
        Ok(match (kfunc.special, constant, arguments.dynptr) {
            (Some(CastToKernelContext), ..) => {
                let id = self
                    .program_type
                    .context_types()
                    .1
                    .and_then(|name| self.types.find(Kind::Struct, name));
                Value::new(Ty::Struct(
                    id.ok_or_else(|| self.unmodelled_call())?,
                    Trust::Trusted,
                ))
            }
            (Some(ReadOnlyCast), Some(0), _) if self.has(rule::UNTRUSTED_MEMORY) => {
                Value::memory(0, MemoryKind::Untrusted)
            }
            (Some(ReadOnlyCast), Some(number), _) if btf.is_composite(TypeId::new(number)) => {
                Value::new(Ty::Struct(
                    self.types.intern(btf, TypeId::new(number)),
                    Trust::Untrusted,
                ))
            }
            (Some(special @ (Slice | WritableSlice)), Some(size), Some(dynptr)) => {
                let is_read_only = special == Slice;
                require(
                    is_read_only || self.program_type.may_write_packets(),
                    || self.refuse_call(CallFault::NotForProgramType),
                )?;
                let kind = match dynptr.dynptr_kind() {
                    Some(DynptrKind::Packet) => MemoryKind::PacketSlice { is_read_only },
                    _ if is_read_only => MemoryKind::ReadOnly,
                    _ => MemoryKind::Writable,
                };
                Value {
                    dynptr: dynptr.id,
                    reference: dynptr.reference,
                    ..Value::memory(size, kind)
                }
            }
            (Some(ReadOnlyCast | Slice | WritableSlice), ..) => return Err(self.unmodelled_call()),
            (Some(SessionCookie), ..) => Value::memory(8, MemoryKind::Writable),
            _ if id.id.number() == 0 => Value::ANY,
            (special, ..) => {
                let trust = match arguments.iterator {
                    _ if special == Some(UntrustedResult) => Trust::Untrusted,
                    Some(place) => place.slot.trust,
                    None if kfunc.flags.contains(KfuncFlags::RCU_PROTECTED) => Trust::Rcu,
                    None if self.has(rule::TRUSTED_KFUNC_RESULTS) => Trust::Trusted,
                    None => Trust::Legacy,
                };
                self.types.pointer_to(id, trust)
            }
        })
    }
}
