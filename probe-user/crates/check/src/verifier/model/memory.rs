//! Loads and stores, by the type of their pointer: `check_mem_access`.

use kcompat_btf::Kind;
use kcompat_releases::verifier::{self as rule, MAX_OFFSET, context};

use super::{
    fields::FieldKind,
    scalar::Bounds,
    stack::Intent,
    state::Role,
    stop::{Step, require},
    value::{MapId, MemoryKind, PacketRange, SocketKind, Trust, Ty, Value},
    verifier::Verifier,
};
use crate::{
    core_relo::Resolution,
    diagnostic::{FeatureUser, ModelGap, VerifierFault},
    loader::ResizedLoad,
    program::{
        Reference,
        flow::{DataSource, LoadFacts as _},
        insn::{Insn, class, mode},
    },
};

/// The size of `struct bpf_flow_keys`.
const FLOW_KEYS_SIZE: i64 = 56;
/// Values of an atomic instruction's `imm`.
const FETCH: i32 = 0x01;
const COMPARE_EXCHANGE: i32 = 0xf1;
const LOAD_ACQUIRE: i32 = 0x100;
const STORE_RELEASE: i32 = 0x110;

/// A load, or a store of `stored`.
#[derive(Clone, Copy)]
pub struct Access {
    /// From the pointer.
    pub offset: i64,
    pub size: u8,
    pub stored: Option<Value>,
    /// The register that holds `stored`.
    pub source: Option<u8>,
}

impl Access {
    pub fn is_write(&self) -> bool {
        self.stored.is_some()
    }

    /// Returns what a load gives if nothing is known of the memory's contents.
    pub fn unknown(&self) -> Value {
        Value::scalar(Bounds::of_size(self.size))
    }
}

impl Verifier<'_> {
    pub fn load_or_store(&mut self, insn: Insn, relocated: Option<u64>) -> Step {
        let access = Access {
            offset: relocated.map_or(insn.offset.into(), u64::cast_signed),
            size: self.resized().unwrap_or(insn.size()),
            stored: None,
            source: None,
        };
        let is_atomic = insn.class() == class::STX && insn.mode() == mode::ATOMIC;
        let is_reserved_zero = if insn.class() == class::ST {
            insn.src == 0
        } else {
            is_atomic || insn.imm == 0
        };
        require(is_reserved_zero, || VerifierFault::InvalidOperand)?;
        if is_atomic {
            return self.atomic(insn, access);
        }
        if insn.class() == class::LDX {
            let pointer = self.read(insn.src)?;
            let mut value = self.access(&pointer, access)?;
            if insn.mode() == mode::MEMSX {
                self.check(value.is_scalar(), VerifierFault::NotAccessible, &pointer)?;
                let is_linked = value.id != 0 && !self.has(rule::UNLINKED_SIGNED_FILLS);
                value = Value {
                    node: value.node,
                    bounds: value.bounds.sign_extended(access.size),
                    ..if is_linked { value } else { Value::ANY }
                };
            }
            return self.write(insn.dst, value);
        }
        let source = (insn.class() == class::STX).then_some(insn.src);
        let stored = source.map_or(
            Ok(Value::scalar(Bounds::exactly(insn.imm.into()))),
            |source| self.read(source),
        )?;
        let pointer = self.read(insn.dst)?;
        self.access(
            &pointer,
            Access {
                stored: Some(stored),
                source,
                ..access
            },
        )
        .map(drop)
    }

    /// Returns the size that CO-RE gives the current load or store, if it changes it.
    fn resized(&self) -> Option<u8> {
        let Reference::Relocation(index) = self.object.references[self.at] else {
            return None;
        };
        let Resolution::Found { result, .. } = &self.load.resolved.relocations.resolutions[index]
        else {
            return None;
        };
        let (local, kernel) = self.object.relocations[index]
            .local
            .operand
            .zip(result.operand)?;
        let is_resized = local.size != kernel.size
            && self.object.loader.rules().resized_load != ResizedLoad::KeepsWidth;
        u8::try_from(kernel.size)
            .ok()
            .filter(|size| is_resized && [1, 2, 4, 8].contains(size))
    }

    fn atomic(&mut self, insn: Insn, access: Access) -> Step {
        let is_ordered = matches!(insn.imm, LOAD_ACQUIRE | STORE_RELEASE);
        let is_known = matches!(insn.imm & !FETCH, 0x00 | 0x40 | 0x50 | 0xa0)
            || matches!(insn.imm, 0xe1 | COMPARE_EXCHANGE);
        require(is_ordered || (is_known && access.size >= 4), || {
            VerifierFault::InvalidOperand
        })?;
        let operand = self.read(insn.src)?;
        let pointer = if insn.imm == LOAD_ACQUIRE {
            operand
        } else {
            self.read(insn.dst)?
        };
        let is_rewritten = matches!(
            pointer.ty,
            Ty::Context | Ty::Packet { .. } | Ty::FlowKeys | Ty::Socket(_)
        );
        self.check(!is_rewritten, VerifierFault::NotAccessible, &pointer)?;
        self.check(
            is_aligned(&pointer, access),
            VerifierFault::Misaligned,
            &pointer,
        )?;
        if insn.imm == STORE_RELEASE {
            let access = Access {
                stored: Some(operand),
                source: Some(insn.src),
                ..access
            };
            return self.access(&pointer, access).map(drop);
        }
        let old = self.access(&pointer, access)?;
        if insn.imm == LOAD_ACQUIRE {
            return self.write(insn.dst, old);
        }
        self.access(
            &pointer,
            Access {
                stored: Some(Value::ANY),
                ..access
            },
        )?;
        match insn.imm {
            COMPARE_EXCHANGE => self.read(0).and_then(|_| self.write(0, old)),
            op if op & FETCH != 0 => self.write(insn.src, old),
            _ => Ok(()),
        }
    }

    /// `BPF_LD | BPF_ABS` and `BPF_LD | BPF_IND`, which end the program if the packet is too short.
    pub fn classic_load(&mut self, insn: Insn) -> Step {
        let is_allowed = self.program_type.has_classic_loads() && (insn.dst, insn.offset) == (0, 0);
        require(is_allowed, || VerifierFault::InvalidOperand)?;
        let context = self.read(6)?;
        self.check(
            context.ty == Ty::Context,
            VerifierFault::NotAccessible,
            &context,
        )?;
        self.check(context.is_unmoved(), VerifierFault::Moved, &context)?;
        self.check_nothing_is_held()?;
        if insn.mode() == mode::IND {
            self.read(insn.src)?;
        }
        if self.state.frame().role == Role::Static && self.has(rule::ABNORMAL_RETURNS) {
            self.queue_return(Value::scalar(Bounds::ZERO))?;
        }
        self.set_result(Value::ANY);
        Ok(())
    }

    /// Checks `access`, and returns what it loads.
    fn access(&mut self, pointer: &Value, access: Access) -> Step<Value> {
        self.check(!pointer.may_be_null, VerifierFault::MaybeNull, pointer)?;
        let (size, is_write) = (i64::from(access.size), access.is_write());
        let loaded = match pointer.ty {
            Ty::Stack { frame } => {
                self.check(
                    is_aligned(pointer, access),
                    VerifierFault::Misaligned,
                    pointer,
                )?;
                let span = self.stack_span(pointer, frame, access.offset, size, is_write)?;
                match access.stored {
                    Some(value) => self
                        .store_to_stack(&span, access.size, value, access.source)
                        .map(|()| value)?,
                    None => self.load_from_stack(&span, access.size)?,
                }
            }
            Ty::MapValue(map) => self.access_map_value(pointer, map, access)?,
            Ty::Context => self.access_context(pointer, access)?,
            Ty::Socket(kind) => {
                let layout = match kind {
                    SocketKind::Full => &context::SOCKET,
                    SocketKind::Common => &context::COMMON_SOCKET,
                    SocketKind::Tcp => &context::TCP_SOCKET,
                    SocketKind::Xdp => &context::XDP_SOCKET,
                };
                self.access_layout(layout, access)?
                    .ok_or_else(|| VerifierFault::NoMemberAt {
                        name: layout.name.to_owned(),
                        offset: access.offset,
                        size,
                    })?
            }
            Ty::Struct(id, trust) => self.access_struct(pointer, (id, trust), access)?,
            Ty::Map(_) => self.access_map_struct(pointer, access)?,
            _ => {
                self.check_region(pointer, access.offset, size, is_write)?;
                access.unknown()
            }
        };
        self.check_same_pointer(pointer.ty)?;
        Ok(loaded)
    }

    /// The kernel rewrites accesses through some types of pointer, so each instruction can have
    /// only one of those: `reg_type_mismatch`.
    fn check_same_pointer(&mut self, ty: Ty) -> Step {
        let first = *self.accessed.entry(self.at).or_insert(ty);
        let is_rewritten = |ty| matches!(ty, Ty::Context | Ty::Socket(_) | Ty::Struct(..));
        match (first, ty) {
            _ if first == ty || !(is_rewritten(first) || is_rewritten(ty)) => Ok(()),
            (Ty::Struct(..), Ty::Struct(..)) => Ok(()),
            (Ty::Struct(..), Ty::Memory { .. }) | (Ty::Memory { .. }, Ty::Struct(..)) => {
                require(self.has(rule::UNTRUSTED_MEMORY), || {
                    VerifierFault::MixedPointers
                })
            }
            _ => Err(VerifierFault::MixedPointers.into()),
        }
    }

    fn access_map_value(&mut self, pointer: &Value, id: MapId, access: Access) -> Step<Value> {
        let map = self.maps.get(id)?;
        let start = pointer.fixed_offset().map(|offset| offset + access.offset);
        if let Some(field) = start.and_then(|start| map.fields.at(start))
            && let FieldKind::Kptr(kptr) = field.kind
            && access.size == 8
        {
            return self.access_kptr(pointer, kptr, access);
        }
        self.check_region(
            pointer,
            access.offset,
            access.size.into(),
            access.is_write(),
        )?;
        let source = match id {
            MapId::Data(section) => DataSource::Section(section),
            MapId::Kconfig(index) => DataSource::Kconfig(index),
            _ => return Ok(access.unknown()),
        };
        let known = start.filter(|_| map.is_read_only).and_then(|start| {
            self.env
                .constant(source, start as usize, access.size.into())
        });
        Ok(known.map_or(access.unknown(), |known| {
            Value::scalar(Bounds::between(known.min, known.max))
        }))
    }

    /// A map is a kernel struct that begins with a `bpf_map`.
    fn access_map_struct(&mut self, pointer: &Value, access: Access) -> Step<Value> {
        self.require_feature(rule::MAP_STRUCT_ACCESS, || FeatureUser::Program)?;
        self.check(!access.is_write(), VerifierFault::ReadOnly, pointer)?;
        let id = self.types.find(Kind::Struct, "bpf_map");
        let id = id.filter(|&id| access.offset < self.types.size(id));
        let id = id.ok_or_else(|| ModelGap::Access(self.pointee(pointer)))?;
        self.access_struct(pointer, (id, Trust::Legacy), access)
    }

    /// Checks that `size` bytes at `offset` from `pointer` are inside memory that has no types.
    fn check_region(&mut self, pointer: &Value, offset: i64, size: i64, is_write: bool) -> Step {
        let (range, offset) = (pointer.bounds.wide, offset + i64::from(pointer.offset));
        let is_bounded = range.umax < MAX_OFFSET as u64;
        let mut reach =
            is_bounded.then(|| (range.smin + offset, range.umax as i64 + offset + size));
        let (limit, is_read_only) = match pointer.ty {
            Ty::MapValue(id) => {
                let map = self.maps.get(id)?;
                self.check(
                    is_write || !map.is_write_only,
                    VerifierFault::WriteOnly,
                    pointer,
                )?;
                let field = reach.and_then(|(start, end)| map.fields.overlapping(start..end));
                require(
                    field.is_none_or(|field| field.kind != FieldKind::Other),
                    || ModelGap::Access(self.pointee(pointer)),
                )?;
                self.check(field.is_none(), VerifierFault::SpecialField, pointer)?;
                (map.value_size, map.is_read_only)
            }
            Ty::MapKey(id) => (self.maps.get(id)?.key_size, true),
            Ty::Memory {
                kind: MemoryKind::Untrusted,
                ..
            } => return self.check(!is_write, VerifierFault::ReadOnly, pointer),
            Ty::Memory { size, kind } => (
                size.into(),
                matches!(
                    kind,
                    MemoryKind::ReadOnly | MemoryKind::PacketSlice { is_read_only: true }
                ),
            ),
            Ty::Packet { checked, .. } => {
                // What was checked counts from wherever the variable part has led.
                reach = (range.smin >= 0).then_some((offset, offset + size));
                let bytes = if let PacketRange::Bytes(bytes) = checked {
                    bytes
                } else {
                    0
                };
                (bytes.into(), !self.program_type.may_write_packets())
            }
            Ty::FlowKeys => (FLOW_KEYS_SIZE, false),
            Ty::Buffer { is_read_only } => {
                self.check(
                    pointer.bounds == Bounds::ZERO,
                    VerifierFault::Moved,
                    pointer,
                )?;
                (MAX_OFFSET, is_read_only)
            }
            _ => return self.check(false, VerifierFault::NotAccessible, pointer),
        };
        self.check(
            !(is_write && is_read_only),
            VerifierFault::ReadOnly,
            pointer,
        )?;
        let is_inside = reach.is_some_and(|(start, end)| start >= 0 && end <= limit);
        require(is_inside, || VerifierFault::OutOfBounds {
            pointee: self.pointee(pointer),
            size: limit,
            reach,
        })
    }

    /// Checks `size` bytes at `pointer` that a helper is to use: `check_helper_mem_access`.
    pub fn pass_memory(&mut self, pointer: &Value, size: i64, intent: Intent) -> Step {
        match pointer.ty {
            Ty::Stack { frame } => self.pass_stack(pointer, frame, size, intent),
            Ty::Struct(id, trust) => {
                self.check(
                    intent == Intent::Read || trust == Trust::Owned,
                    VerifierFault::ReadOnly,
                    pointer,
                )?;
                self.member_at(pointer, (id, trust), 0, size).map(drop)
            }
            Ty::Context if self.has_plain_context() => Ok(()),
            _ => self.check_region(pointer, 0, size, intent != Intent::Read),
        }
    }
}

fn is_aligned(pointer: &Value, access: Access) -> bool {
    let offset = Bounds::exactly(access.offset + i64::from(pointer.offset));
    pointer.bounds.bits.plus(offset.bits).max() & (u64::from(access.size) - 1) == 0
}
