//! The type and bounds of a register or a stack slot, like the verifier's `bpf_reg_state`.

use kcompat_btf::TypeId;

use super::{scalar::Bounds, usage::Node};

/// Tells apart pointers, references and copies of a scalar. Ids start at 1, and 0 is none.
pub type Id = u32;

#[derive(Clone, Copy, Debug)]
pub struct Value {
    pub ty: Ty,
    /// A scalar's value, or the variable part of a pointer's offset.
    pub bounds: Bounds,
    /// The constant part of a pointer's offset, or what was added to a scalar since it was copied.
    pub offset: i32,
    pub may_be_null: bool,
    /// Shared by copies, so that a test of one tells about all.
    pub id: Id,
    /// The reference that keeps the pointer valid.
    pub reference: Id,
    /// The dynptr that the pointer is a slice of.
    pub dynptr: Id,
    pub node: Node,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Ty {
    Unset,
    Scalar,
    Context,
    Stack {
        frame: u8,
    },
    Map(MapId),
    MapKey(MapId),
    MapValue(MapId),
    /// `checked` bytes from the pointer's base are known to be in the packet.
    Packet {
        is_meta: bool,
        checked: PacketRange,
    },
    PacketEnd,
    FlowKeys,
    Socket(SocketKind),
    Memory {
        size: u32,
        kind: MemoryKind,
    },
    /// Memory whose size is checked when the program is attached.
    Buffer {
        is_read_only: bool,
    },
    Struct(StructId, Trust),
    /// The address of the subprogram with this index.
    Function(u32),
    /// A pointer to a dynptr that the program may not change.
    ConstDynptr(DynptrKind),
    /// On the stack only: one of the two slots of a dynptr.
    Dynptr {
        kind: DynptrKind,
        is_first: bool,
    },
    /// On the stack only: a slot of an open-coded iterator.
    Iterator(IteratorSlot),
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum MapId {
    Declared(u32),
    /// A map that is held in the declared one.
    Inner(u32),
    /// The array behind a section of global data.
    Data(u32),
    /// The `__kconfig` extern with this index.
    Kconfig(u32),
}

/// What comparisons with the packet's end have shown.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum PacketRange {
    Bytes(u16),
    AtOrPastEnd,
    PastEnd,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum SocketKind {
    Full,
    Common,
    Tcp,
    Xdp,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum MemoryKind {
    Writable,
    ReadOnly,
    /// A reservation in a ring buffer.
    Ringbuf,
    /// A slice of a dynptr to a packet.
    PacketSlice {
        is_read_only: bool,
    },
    /// Any kernel memory, which can be read at any offset.
    Untrusted,
}

/// A struct, in the BTF with this index in the [`Types`](super::types::Types).
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct StructId {
    pub btf: u16,
    pub id: TypeId,
}

/// What the verifier guarantees about a pointer to a struct.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Trust {
    /// Helpers take it, and kfuncs that need trust take it only if it holds a reference.
    Legacy,
    Trusted,
    /// Valid until the RCU read-side section ends.
    Rcu,
    /// It can only be read.
    Untrusted,
    PerCpu,
    User,
    /// An object of the program's own type, which the program holds a reference to.
    Owned,
    /// Such an object in a list or a tree, which is valid while the lock is held.
    Linked,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum DynptrKind {
    Local,
    Ringbuf,
    Packet,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct IteratorSlot {
    pub ty: StructId,
    pub is_drained: bool,
    /// `Rcu` if it was made under an RCU lock that it needs, and `Untrusted` once that is gone.
    pub trust: Trust,
}

impl Value {
    pub const UNSET: Self = Self::new(Ty::Unset);
    pub const ANY: Self = Self::scalar(Bounds::ANY);

    pub const fn new(ty: Ty) -> Self {
        Self {
            ty,
            bounds: Bounds::ZERO,
            offset: 0,
            may_be_null: false,
            id: 0,
            reference: 0,
            dynptr: 0,
            node: Node::NONE,
        }
    }

    pub const fn scalar(bounds: Bounds) -> Self {
        Self {
            bounds,
            ..Self::new(Ty::Scalar)
        }
    }

    pub const fn memory(size: u32, kind: MemoryKind) -> Self {
        Self::new(Ty::Memory { size, kind })
    }

    pub const fn packet(is_meta: bool) -> Self {
        let checked = PacketRange::Bytes(0);
        Self::new(Ty::Packet { is_meta, checked })
    }

    pub fn is_scalar(&self) -> bool {
        self.ty == Ty::Scalar
    }

    /// Returns the value of a scalar that is constant.
    pub fn constant(&self) -> Option<i64> {
        self.bounds.value().filter(|_| self.is_scalar())
    }

    pub fn is_null(&self) -> bool {
        self.constant() == Some(0)
    }

    /// Returns a pointer's whole offset, if that is constant.
    pub fn fixed_offset(&self) -> Option<i64> {
        Some(self.bounds.value()?.wrapping_add(self.offset.into()))
    }

    /// Whether the pointer is as it was first given, with nothing added.
    pub fn is_unmoved(&self) -> bool {
        self.offset == 0 && self.bounds == Bounds::ZERO
    }

    pub fn dynptr_kind(&self) -> Option<DynptrKind> {
        match self.ty {
            Ty::Dynptr { kind, .. } | Ty::ConstDynptr(kind) => Some(kind),
            _ => None,
        }
    }

    /// `is_trusted_reg`.
    pub fn is_trusted(&self) -> bool {
        use Trust::{Linked, Owned, Trusted};
        self.reference != 0
            || matches!(
                self.ty,
                Ty::Socket(_) | Ty::Map(_) | Ty::Struct(_, Trusted | Owned | Linked)
            )
    }

    /// Makes the value an unknown scalar, as the verifier does with a pointer that became invalid.
    pub fn invalidate(&mut self) {
        *self = Self {
            node: self.node,
            ..Self::ANY
        };
    }
}
