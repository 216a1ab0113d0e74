//! Access through pointers to structs, and how far the pointers in them are trusted:
//! `check_ptr_to_btf_access` and `check_map_kptr_access`.

use kcompat_btf::{Kind, TypeId, essential_name};
use kcompat_releases::{helpers, uapi::ProgramType, verifier as rule};

use super::{
    fields::Kptr,
    memory::Access,
    scalar::Bounds,
    stop::{Step, require},
    types::Found,
    value::{MemoryKind, StructId, Trust, Ty, Value},
    verifier::Verifier,
};
use crate::diagnostic::{ModelGap, VerifierFault};

impl<'a> Verifier<'a> {
    pub fn access_struct(
        &mut self,
        pointer: &Value,
        (id, trust): (StructId, Trust),
        access: Access,
    ) -> Step<Value> {
        let found = self.member_at(pointer, (id, trust), access.offset, access.size.into())?;
        if access.is_write() {
            self.check_struct_write(pointer, trust, &found)?;
            return Ok(Value::ANY);
        }
        let btf = self.types.btf(id);
        let Some((ty, pointee)) = found
            .pointer
            .and_then(|ty| Some((ty, self.types.struct_behind(btf, ty)?)))
        else {
            let is_memory = found.pointer.is_some() && self.has(rule::UNTRUSTED_MEMORY);
            return Ok(if is_memory {
                Value::memory(0, MemoryKind::Untrusted)
            } else {
                access.unknown()
            });
        };
        let (trust, may_be_null) = self.trust_of_member(pointer, (id, trust), &found, ty)?;
        Ok(self.or_null(Value::new(Ty::Struct(pointee, trust)), may_be_null))
    }

    /// Returns the member that `size` bytes at `offset` from `pointer` lie in.
    pub fn member_at(
        &mut self,
        pointer: &Value,
        (id, trust): (StructId, Trust),
        offset: i64,
        size: i64,
    ) -> Step<Found<'a>> {
        let (name, offset) = (self.types.name(id), offset + i64::from(pointer.offset));
        if self.types.is_local(id) {
            let touches = self
                .maps
                .fields_of(id.id)
                .overlapping(offset..offset + size)
                .is_some();
            self.check(!touches, VerifierFault::SpecialField, pointer)?;
        } else {
            require(
                helpers::is_gpl_compatible(&self.object.license) || !self.has(rule::GPL_STRUCTS),
                || VerifierFault::StructNeedsGpl(name.into()),
            )?;
            let is_described = self.load.facts.layout_gap(name).is_none()
                && self.load.facts.vmlinux_gap().is_none();
            require(is_described, || ModelGap::Access(self.pointee(pointer)))?;
        }
        self.check(
            pointer.bounds == Bounds::ZERO,
            VerifierFault::Moved,
            pointer,
        )?;
        self.check(
            !matches!(trust, Trust::PerCpu | Trust::User),
            VerifierFault::NotAccessible,
            pointer,
        )?;
        let found = self.types.walk(id, offset, size).filter(|found| {
            let is_untrusted = trust == Trust::Untrusted || found.is_in_union;
            offset >= 0 && (!found.overruns || (is_untrusted && self.has(rule::UNTRUSTED_UNIONS)))
        });
        Ok(found.ok_or_else(|| VerifierFault::NoMemberAt {
            name: name.into(),
            offset,
            size,
        })?)
    }

    fn check_struct_write(&self, pointer: &Value, trust: Trust, found: &Found<'_>) -> Step {
        use ProgramType::*;
        let is_allowed = match (trust, self.program_type) {
            (Trust::Owned | Trust::Linked, _) => true,
            (Trust::Untrusted, _) => false,
            (_, StructOps)
                if self.is_congestion_control()
                    && rule::CONGESTION_CONTROL_WRITES.contains(&found.name) =>
            {
                true
            }
            // Each of these subsystems has its own list of members that programs may write.
            (_, StructOps | SchedCls | SchedAct | Xdp) => {
                return Err(ModelGap::Access(self.pointee(pointer)).into());
            }
            _ => false,
        };
        self.check(is_allowed, VerifierFault::ReadOnly, pointer)
    }

    /// Returns the trust in the pointer member `found`, of type `ty`, and whether it may be null.
    fn trust_of_member(
        &mut self,
        pointer: &Value,
        (id, trust): (StructId, Trust),
        found: &Found<'_>,
        ty: TypeId,
    ) -> Step<(Trust, bool)> {
        let tag = self.types.btf(id).pointee_tag(ty);
        let plain = match tag {
            Some("user") => Trust::User,
            Some("percpu") => Trust::PerCpu,
            _ if found.is_in_union && self.has(rule::UNTRUSTED_UNIONS) => Trust::Untrusted,
            _ => Trust::Legacy,
        };
        if trust == Trust::Untrusted || self.types.is_local(id) {
            return Ok((Trust::Untrusted, false));
        }
        let is_guarded =
            matches!(pointer.ty, Ty::Struct(..)) && (pointer.is_trusted() || trust == Trust::Rcu);
        if !is_guarded || !self.has(rule::UNTRUSTED_WALKS) {
            return Ok((plain, false));
        }
        self.require_known_release()?;
        // The kernel lists the members that it vouches for in structs of these names.
        let is_under_rcu = self.state.is_under_rcu();
        let mut is_listed = |suffix: &str| {
            let list = self.types.find(
                Kind::Struct,
                &format!("{}__safe_{suffix}", self.types.name(id)),
            );
            list.is_some_and(|list| {
                self.types
                    .members(list)
                    .iter()
                    .any(|member| member.name == found.name)
            })
        };
        Ok(if is_listed("trusted") {
            (Trust::Trusted, false)
        } else if is_listed("trusted_or_null") {
            (Trust::Trusted, true)
        } else if !is_under_rcu {
            (Trust::Untrusted, false)
        } else if is_listed("rcu") {
            (Trust::Rcu, false)
        } else if tag == Some("rcu") || is_listed("rcu_or_null") {
            (Trust::Rcu, true)
        } else {
            (plain, false)
        })
    }

    /// Returns the struct that a kptr points to: the kernel's of that name, or else the object's.
    pub fn kptr_target(&mut self, kptr: Kptr) -> Step<StructId> {
        let local = self.types.intern(
            self.object.btf.as_ref().ok_or(ModelGap::Instruction)?,
            kptr.ty,
        );
        let name = essential_name(self.types.name(local));
        Ok(self.types.find(Kind::Struct, name).unwrap_or(local))
    }

    pub fn access_kptr(&mut self, pointer: &Value, kptr: Kptr, access: Access) -> Step<Value> {
        let target = self.kptr_target(kptr)?;
        let name = self.types.name(target);
        if let Some(stored) = access.stored {
            let fits = match stored.ty {
                Ty::Struct(id, _) => self.types.has_struct_at(id, stored.offset.into(), name),
                _ => stored.is_null(),
            };
            self.check(
                fits && !kptr.holds_reference,
                VerifierFault::SpecialField,
                pointer,
            )?;
            return Ok(stored);
        }
        let is_protected = kptr.holds_reference && self.state.is_under_rcu();
        require(!(is_protected && self.types.is_local(target)), || {
            ModelGap::Access(self.pointee(pointer))
        })?;
        let is_rcu = is_protected
            && rule::RCU_PROTECTED_TYPES.contains(&name)
            && self.has(rule::UNTRUSTED_WALKS);
        let trust = if is_rcu { Trust::Rcu } else { Trust::Untrusted };
        Ok(self.or_null(Value::new(Ty::Struct(target, trust)), true))
    }
}
