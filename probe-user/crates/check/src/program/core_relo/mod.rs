//! Computes CO-RE relocations as libbpf's `relo_core.c` does.
//!
//! As there, *local* types are the object's and *target* types are the kernel's. Nothing here
//! patches an instruction: the caller chooses among the candidates, and decides what is poisoned.

mod compatible;
mod kind;
mod relocation;
mod spec;
mod value;

pub use self::{
    compatible::are_compatible,
    kind::RelocationKind,
    relocation::Relocation,
    spec::{Member, Mismatch, find_member},
    value::{Operand, OperandClass, RelocationResult},
};
