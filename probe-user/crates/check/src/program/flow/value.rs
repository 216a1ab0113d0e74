//! The abstract value of a register or a stack slot, like the verifier's `bpf_reg_state`.

use super::{facts::DataSource, reachability::AddressBase, scalar::Scalar};

/// The verifier's type for a kernel address.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) enum AddressType {
    /// A pointer, or not known to be anything else.
    Pointer,
    Scalar,
    /// A spilled pointer that became a scalar when a helper read its slot.
    Forgotten,
}

/// A word that may be an address of kernel memory.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) struct Address {
    pub base: AddressBase,
    /// `None` once anything but a compile-time constant has been added.
    pub offset: Option<i32>,
    pub ty: AddressType,
}

/// An offset of `None` is unknown.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) enum Value {
    Scalar(Scalar),
    Context {
        offset: i32,
        is_relocated: bool,
    },
    Stack {
        frame: u8,
        offset: Option<i32>,
    },
    Data {
        source: DataSource,
        offset: Option<i32>,
    },
    /// The address of the subprogram with this index.
    Function(u32),
    /// Any other pointer that is not null.
    Pointer,
    Address(Address),
    /// On the stack only: the copy of kernel memory with this index.
    Copy(u32),
    /// A value that may point into a `pt_regs`, at this offset. Only `pt_regs_use` creates these.
    PtRegs(Option<i32>),
}

impl Value {
    pub const ANY: Self = Self::Scalar(Scalar::ANY);
    pub const CONTEXT: Self = Self::Context {
        offset: 0,
        is_relocated: false,
    };

    pub fn address(base: AddressBase, ty: AddressType) -> Self {
        Self::Address(Address {
            base,
            offset: Some(0),
            ty,
        })
    }

    pub fn scalar(self) -> Scalar {
        match self {
            Self::Scalar(scalar) => scalar,
            _ => Scalar::ANY,
        }
    }

    pub fn is_never_null(self) -> bool {
        !matches!(
            self,
            Self::Scalar(_) | Self::Address(_) | Self::Copy(_) | Self::PtRegs(_)
        )
    }

    pub fn is_stack(self) -> bool {
        matches!(self, Self::Stack { .. })
    }

    pub fn is_pt_regs(self) -> bool {
        matches!(self, Self::PtRegs(_))
    }

    /// Whether every concrete value that `other` allows is allowed here.
    pub fn subsumes(self, other: Self) -> bool {
        match (self, other) {
            (Self::Scalar(own), Self::Scalar(other)) => own.contains(other),
            _ => self.joined(other, false) == self,
        }
    }

    /// Returns a value that subsumes both. With `widen`, a range that would grow becomes unbounded.
    pub fn joined(self, other: Self, widen: bool) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::PtRegs(_), Self::PtRegs(_)) => Self::PtRegs(None),
            (taint @ Self::PtRegs(_), _) | (_, taint @ Self::PtRegs(_)) => taint,
            (Self::Scalar(own), Self::Scalar(other)) if own.contains(other) => self,
            (Self::Scalar(own), Self::Scalar(other)) if !widen => Self::Scalar(own.join(other)),
            (Self::Stack { frame, .. }, Self::Stack { frame: other, .. }) if frame == other => {
                Self::Stack {
                    frame,
                    offset: None,
                }
            }
            _ if self.is_never_null() && other.is_never_null() => Self::Pointer,
            _ => Self::ANY,
        }
    }
}
