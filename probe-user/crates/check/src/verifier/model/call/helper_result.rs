//! What a helper returns.

use kcompat_btf::Kind as BtfKind;
use kcompat_releases::{
    helpers::{Kind, Prototype, TypeFlags},
    uapi::{
        Helper::{self, *},
        MapType,
    },
    verifier::{self as rule, MAX_ERRNO},
};

use super::helper_argument::Arguments;
use crate::{
    diagnostic::ModelGap,
    verifier::model::{
        scalar::Bounds,
        stack::position,
        state::Byte,
        stop::{Step, require},
        usage::Use,
        value::{DynptrKind, MapId, MemoryKind, SocketKind, Trust, Ty, Value},
        verifier::Verifier,
    },
};

impl Verifier<'_> {
    pub fn helper_result(
        &mut self,
        helper: Helper,
        prototype: &Prototype,
        arguments: &Arguments,
    ) -> Step<Value> {
        let spec = prototype.returns;
        let mut may_be_null = spec.flags.contains(TypeFlags::MAYBE_NULL);
        let trust = if spec.flags.contains(TypeFlags::TRUSTED) {
            Trust::Trusted
        } else {
            Trust::Legacy
        };
        let mut result = match (spec.kind, arguments.map) {
            (Kind::Void, _) => return Ok(Value::UNSET),
            (Kind::Integer, _) => {
                return Ok(Value::scalar(self.integer_result(helper, arguments)?));
            }
            (Kind::MapValue, Some(map)) => {
                may_be_null &= !(helper == MapLookupElem && self.has_constant_key(map)?);
                self.looked_up(map)?
            }
            (Kind::Socket, _) => Value::new(Ty::Socket(SocketKind::Full)),
            (Kind::SockCommon, _) => Value::new(Ty::Socket(SocketKind::Common)),
            (Kind::TcpSock, _) => Value::new(Ty::Socket(SocketKind::Tcp)),
            (Kind::Mem, _) => self.memory_result(arguments)?,
            (Kind::MemOrBtfId, _) => match self.state.frame().registers[1].ty {
                Ty::Struct(id, _) => self.types.pointer_to(id, trust),
                _ => return Err(self.unmodelled_call()),
            },
            (Kind::BtfId, _) => {
                let id = match arguments.kptr {
                    Some(kptr) => Some(self.kptr_target(kptr)?),
                    None => spec
                        .btf_type
                        .and_then(|name| self.types.find(BtfKind::Struct, name)),
                };
                let id = id.ok_or_else(|| self.unmodelled_call())?;
                Value::new(Ty::Struct(
                    id,
                    if self.types.is_local(id) {
                        Trust::Owned
                    } else {
                        trust
                    },
                ))
            }
            _ => return Err(self.unmodelled_call()),
        };
        result = self.or_null(result, may_be_null);
        let is_socket_lookup = helper == MapLookupElem && result.ty == Ty::Socket(SocketKind::Full);
        if is_socket_lookup
            || matches!(
                helper,
                SkLookupTcp | SkLookupUdp | SkcLookupTcp | RingbufReserve | KptrXchg
            )
        {
            result = self.acquired(result);
        } else if helper.casts_socket() {
            result.reference = arguments.reference;
        }
        Ok(result)
    }

    fn integer_result(&mut self, helper: Helper, arguments: &Arguments) -> Step<Bounds> {
        let bounds = if helper.returns_length()
            && (helper != GetTaskStack || self.has(rule::TASK_STACK_LENGTHS))
        {
            Bounds::between(-MAX_ERRNO, arguments.size)
        } else if helper == GetSmpProcessorId && self.has(rule::CPU_NUMBER_BOUNDS) {
            self.reads_cpu_number = true;
            Bounds::between(0, self.last_cpu)
        } else if helper == GetRetval {
            self.retval_range()?
                .filter(|_| self.has(rule::CHECKED_SET_RETVAL))
                .map_or(Bounds::ANY, |(min, max)| Bounds::between(min, max))
        } else {
            Bounds::ANY
        };
        Ok(bounds)
    }

    /// Returns what a lookup in `id` finds.
    fn looked_up(&mut self, id: MapId) -> Step<Value> {
        let map = self.maps.get(id)?;
        let ty = match (map.kind, id) {
            (MapType::ArrayOfMaps | MapType::HashOfMaps, MapId::Declared(index)) => {
                Ty::Map(MapId::Inner(index))
            }
            (MapType::Xskmap, _) => Ty::Socket(SocketKind::Xdp),
            (MapType::Sockmap | MapType::Sockhash, _) => Ty::Socket(SocketKind::Full),
            _ => {
                require(map.value_size > 0, || {
                    ModelGap::UnsizedMap(self.maps.name(id).to_owned())
                })?;
                Ty::MapValue(id)
            }
        };
        let id = if map.fields.is_empty() {
            0
        } else {
            self.new_id()
        };
        Ok(Value {
            id,
            ..Value::new(ty)
        })
    }

    /// Whether the key is a constant that the array `id` has: `get_constant_map_key`.
    fn has_constant_key(&mut self, id: MapId) -> Step<bool> {
        let (map, key) = (self.maps.get(id)?, self.state.frame().registers[2]);
        let (Ty::Stack { frame }, Some(offset), MapId::Declared(_)) =
            (key.ty, key.fixed_offset(), id)
        else {
            return Ok(false);
        };
        let (index, byte) = position(offset);
        let slot = *self.slot(frame.into(), index);
        let constant = match slot.bytes.get(byte..byte + 4) {
            Some([Byte::Zero, Byte::Zero, Byte::Zero, Byte::Zero]) => Some(0),
            Some([Byte::Spill, Byte::Spill, Byte::Spill, Byte::Spill]) if byte == 0 => {
                slot.value.constant()
            }
            _ => None,
        };
        let is_present = matches!(map.kind, MapType::Array | MapType::PercpuArray)
            && constant.is_some_and(|key| (0..map.max_entries).contains(&key))
            && self.has(rule::CONSTANT_KEYS);
        if is_present {
            self.usage.mark(slot.value.node, Use::Precise);
        }
        Ok(is_present)
    }

    /// Returns a reservation in a ring buffer, or a slice of a dynptr.
    fn memory_result(&mut self, arguments: &Arguments) -> Step<Value> {
        let size = u32::try_from(arguments.size).map_err(|_| self.unmodelled_call())?;
        let Some(dynptr) = arguments.dynptr else {
            return Ok(Value::memory(size, MemoryKind::Ringbuf));
        };
        let kind = match dynptr.dynptr_kind() {
            Some(DynptrKind::Packet) => MemoryKind::PacketSlice {
                is_read_only: false,
            },
            _ => MemoryKind::Writable,
        };
        Ok(Value {
            dynptr: dynptr.id,
            reference: dynptr.reference,
            ..Value::memory(size, kind)
        })
    }
}
