//! The arguments of a helper, against its prototype: `check_func_arg`.

use kcompat_releases::{
    helpers::{Kind, Prototype, Spec, TypeFlags},
    uapi::{Helper, MapType},
    verifier as rule,
};

use super::argument::Argument;
use crate::{
    diagnostic::{ArgumentRefusal, CallFault, Expected, ModelGap, VerifierFault},
    verifier::model::{
        fields::{FieldKind, Kptr},
        stack::Intent,
        stop::{Step, require},
        value::{DynptrKind, Id, MapId, MemoryKind, SocketKind, Trust, Ty, Value},
        verifier::Verifier,
    },
};

/// What the arguments tell about the call's effects and result: `bpf_call_arg_meta`.
#[derive(Default)]
pub struct Arguments {
    pub map: Option<MapId>,
    /// The size of an allocation, or the greatest size of a buffer.
    pub size: i64,
    pub callback: Option<usize>,
    /// The reference that an argument holds, and the one that the call releases.
    pub reference: Id,
    pub released: Option<Id>,
    pub kptr: Option<Kptr>,
    pub dynptr: Option<Value>,
}

impl Verifier<'_> {
    pub fn check_helper_arguments(
        &mut self,
        helper: Helper,
        prototype: &Prototype,
    ) -> Step<Arguments> {
        let mut found = Arguments::default();
        let specs = (1..).zip(&prototype.arguments);
        for (number, spec) in specs.take_while(|(_, spec)| spec.kind != Kind::Unused) {
            let argument = self.argument(number)?;
            let value = &argument.value;
            if spec.kind == Kind::Anything {
                continue;
            }
            if value.is_null() && spec.flags.contains(TypeFlags::MAYBE_NULL) {
                self.need(value);
                continue;
            }
            if !spec.flags.contains(TypeFlags::MAYBE_NULL) {
                self.expect_not_null(&argument)?;
            }
            let is_packet = matches!(value.ty, Ty::Packet { .. });
            self.expect(
                &argument,
                !is_packet || prototype.accesses_packets,
                Expected::Memory,
            )?;
            self.check_helper_argument(helper, prototype, &argument, &mut found)?;
            if value.reference != 0 {
                found.reference = value.reference;
            }
            if spec.flags.contains(TypeFlags::RELEASE) && spec.kind != Kind::Dynptr {
                found.released = Some(self.expect_reference(&argument)?);
            }
        }
        Ok(found)
    }

    fn check_helper_argument(
        &mut self,
        helper: Helper,
        prototype: &Prototype,
        argument: &Argument,
        found: &mut Arguments,
    ) -> Step {
        let (index, value) = (usize::from(argument.number) - 1, &argument.value);
        let spec = &prototype.arguments[index];
        match (spec.kind, value.ty) {
            (Kind::Integer, _) => self.expect(argument, value.is_scalar(), Expected::Number),
            (Kind::ConstMapPtr, Ty::Map(map)) => {
                // The map that goes with a timer is the one that holds it.
                let is_same = found.map.replace(map).is_none_or(|holder| holder == map);
                require(is_same, || {
                    self.refuse_call(CallFault::WrongMap(self.maps.name(map).to_owned()))
                })
            }
            (Kind::ConstMapPtr, _) => Err(self.mismatch(argument, Expected::Map)),
            (Kind::MapKey | Kind::MapValue, _) => {
                self.check_key_or_value(helper, spec, argument, found)
            }
            (Kind::Mem, _) => {
                self.check_memory_type(spec, argument)?;
                let Some(size) = spec
                    .size
                    .filter(|_| spec.flags.contains(TypeFlags::FIXED_SIZE))
                else {
                    return require(!spec.flags.contains(TypeFlags::FIXED_SIZE), || {
                        self.unmodelled_call()
                    });
                };
                let is_aligned = value
                    .fixed_offset()
                    .is_none_or(|offset| offset % i64::from(size) == 0);
                let must_be_aligned = spec.flags.contains(TypeFlags::ALIGNED);
                self.check(
                    is_aligned || !must_be_aligned,
                    VerifierFault::Misaligned,
                    value,
                )?;
                self.expect_memory(argument, size.into(), intent(spec))
            }
            (Kind::ConstSize | Kind::ConstSizeOrZero, _) if index > 0 => {
                let (memory, memory_spec) = (
                    self.argument(argument.number - 1)?,
                    &prototype.arguments[index - 1],
                );
                let may_be_empty = spec.kind == Kind::ConstSizeOrZero;
                found.size =
                    self.expect_sized_memory(&memory, argument, may_be_empty, intent(memory_spec))?;
                Ok(())
            }
            (Kind::ConstAllocSizeOrZero, _) => {
                self.expect_constant(argument).map(|size| found.size = size)
            }
            (Kind::Ctx, _) => self.expect_context(argument),
            (Kind::Socket, ty) => self.expect(
                argument,
                ty == Ty::Socket(SocketKind::Full),
                Expected::Socket,
            ),
            (Kind::SockCommon | Kind::BtfIdSockCommon, Ty::Socket(_)) => Ok(()),
            (Kind::SockCommon, _) => Err(self.mismatch(argument, Expected::Socket)),
            (Kind::BtfIdSockCommon, _) => self.expect_usable_struct(argument, "sock_common"),
            (Kind::BtfId, _) => match (spec.btf_type, found.kptr) {
                (Some(name), _) => self.expect_usable_struct(argument, name),
                (None, Some(kptr)) => {
                    let target = self.kptr_target(kptr)?;
                    let name = self.types.name(target);
                    let fits = matches!(value.ty, Ty::Struct(id, trust) if trust != Trust::Untrusted && self.types.name(id) == name);
                    self.expect(argument, fits, Expected::Struct(name.to_owned()))
                }
                (None, None) => Err(self.unmodelled_call()),
            },
            (Kind::PercpuBtfId, ty) => self.expect(
                argument,
                matches!(ty, Ty::Struct(_, Trust::PerCpu)),
                Expected::Field("per-CPU variable"),
            ),
            (Kind::RingbufMem, ty) => self.expect(
                argument,
                matches!(
                    ty,
                    Ty::Memory {
                        kind: MemoryKind::Ringbuf,
                        ..
                    }
                ),
                Expected::Reservation,
            ),
            (Kind::Func, Ty::Function(function)) if !self.is_global(function as usize) => {
                found.callback = Some(function as usize);
                Ok(())
            }
            (Kind::Func, _) => Err(self.mismatch(argument, Expected::Callback)),
            (Kind::Stack, ty) => {
                self.expect(argument, matches!(ty, Ty::Stack { .. }), Expected::Stack)
            }
            (Kind::ConstStr, _) => self.constant_string(argument).map(drop),
            (Kind::SpinLock, _) => self.expect_field(argument, "bpf_spin_lock", |kind| {
                (kind == FieldKind::SpinLock).then_some(())
            }),
            (Kind::Timer, ty) => {
                self.expect_field(argument, "bpf_timer", |kind| {
                    (kind == FieldKind::Timer).then_some(())
                })?;
                // Which of the inner maps holds a timer is not tracked.
                found.map = if let Ty::MapValue(map @ (MapId::Declared(_) | MapId::Data(_))) = ty {
                    Some(map)
                } else {
                    return Err(self.unmodelled_call());
                };
                Ok(())
            }
            (Kind::KptrDest, _) => {
                found.kptr = Some(self.expect_field(argument, "kptr", |kind| match kind {
                    FieldKind::Kptr(kptr) if kptr.holds_reference => Some(kptr),
                    _ => None,
                })?);
                Ok(())
            }
            (Kind::Dynptr, _) => self.check_dynptr_argument(spec, argument, found),
            _ => Err(self.unmodelled_call()),
        }
    }

    fn check_key_or_value(
        &mut self,
        helper: Helper,
        spec: &Spec,
        argument: &Argument,
        found: &Arguments,
    ) -> Step {
        let id = found.map.ok_or_else(|| self.unmodelled_call())?;
        let map = self.maps.get(id)?;
        if spec.kind == Kind::MapValue
            && matches!(map.kind, MapType::Sockmap | MapType::Sockhash)
            && helper == Helper::MapUpdateElem
        {
            return match argument.value.ty {
                Ty::Socket(_) => Ok(()),
                _ => self.expect_usable_struct(argument, "sock_common"),
            };
        }
        let size = if spec.kind == Kind::MapKey {
            map.key_size
        } else {
            map.value_size
        };
        require(size > 0, || match map.kind.has_no_keys() {
            true => self.refuse_call(CallFault::WrongMap(self.maps.name(id).to_owned())),
            false => ModelGap::UnsizedMap(self.maps.name(id).to_owned()).into(),
        })?;
        if !matches!(
            argument.value.ty,
            Ty::Stack { .. } | Ty::Packet { .. } | Ty::MapKey(_) | Ty::MapValue(_)
        ) {
            self.expect(
                argument,
                self.has(rule::ANY_MEMORY_AS_KEYS),
                Expected::Memory,
            )?;
            self.check_memory_type(
                &Spec {
                    flags: spec.flags | TypeFlags::READ_ONLY,
                    ..*spec
                },
                argument,
            )?;
        }
        // A bloom filter's "peek" only reads the value.
        let is_lookup = map.kind == MapType::BloomFilter;
        self.expect_memory(
            argument,
            size,
            if is_lookup {
                Intent::Read
            } else {
                intent(spec)
            },
        )
    }

    /// `mem_types`: what a parameter for memory takes, whatever its size.
    fn check_memory_type(&self, spec: &Spec, argument: &Argument) -> Step {
        let only_reads =
            || spec.flags.contains(TypeFlags::READ_ONLY) || !self.has(rule::READ_ONLY_PARAMETERS);
        let fits = match argument.value.ty {
            Ty::Stack { .. } | Ty::Packet { .. } | Ty::MapKey(_) | Ty::MapValue(_) => true,
            Ty::Memory {
                kind: MemoryKind::Untrusted,
                ..
            } => false,
            Ty::Memory {
                kind: MemoryKind::ReadOnly | MemoryKind::PacketSlice { is_read_only: true },
                ..
            }
            | Ty::Buffer { is_read_only: true } => only_reads(),
            Ty::Memory { .. } | Ty::Buffer { .. } => true,
            Ty::Struct(_, Trust::Trusted) => spec.flags.contains(TypeFlags::READ_ONLY),
            Ty::Context => self.has_plain_context() && self.has(rule::VARIABLE_SYSCALL_CONTEXT),
            // Until it is tested for null, older verifiers take it for a value of the outer map.
            Ty::Map(_) if argument.value.may_be_null && !self.has(rule::TYPED_INNER_MAPS) => {
                return Err(self.unmodelled_call());
            }
            _ => false,
        };
        self.expect(argument, fits, Expected::Memory)
    }

    fn expect_usable_struct(&mut self, argument: &Argument, name: &str) -> Step {
        let Ty::Struct(_, trust) = argument.value.ty else {
            return Err(self.mismatch(argument, Expected::Struct(name.to_owned())));
        };
        let is_usable = matches!(trust, Trust::Legacy | Trust::Trusted | Trust::Rcu);
        require(is_usable, || {
            self.refuse(
                argument,
                ArgumentRefusal::Untrusted(self.pointee(&argument.value)),
            )
        })?;
        self.expect_struct(argument, name)
    }

    fn check_dynptr_argument(
        &mut self,
        spec: &Spec,
        argument: &Argument,
        found: &mut Arguments,
    ) -> Step {
        let kind = match spec.flags {
            flags if flags.contains(TypeFlags::DYNPTR_RINGBUF) => Some(DynptrKind::Ringbuf),
            flags if flags.contains(TypeFlags::DYNPTR_LOCAL) => Some(DynptrKind::Local),
            _ => None,
        };
        if spec.flags.contains(TypeFlags::UNINIT) {
            let kind = kind.ok_or_else(|| self.unmodelled_call())?;
            if kind == DynptrKind::Local {
                let data = self.argument(1)?;
                self.expect(
                    &data,
                    matches!(data.value.ty, Ty::MapValue(_)),
                    Expected::Memory,
                )?;
            }
            let reference = if kind == DynptrKind::Ringbuf {
                self.acquire()
            } else {
                0
            };
            return self.create_dynptr(argument, kind, reference);
        }
        let dynptr = self.expect_dynptr(argument, kind)?;
        if spec.flags.contains(TypeFlags::RELEASE) {
            let is_own = matches!(argument.value.ty, Ty::Stack { .. }) && dynptr.reference != 0;
            require(is_own, || {
                self.refuse(argument, ArgumentRefusal::NotAcquired)
            })?;
            self.release_dynptr(dynptr.reference);
        }
        found.dynptr = Some(dynptr);
        Ok(())
    }
}

fn intent(spec: &Spec) -> Intent {
    match spec.flags {
        flags if flags.contains(TypeFlags::UNINIT) => Intent::Fill,
        flags if flags.contains(TypeFlags::WRITE) => Intent::Update,
        _ => Intent::Read,
    }
}
