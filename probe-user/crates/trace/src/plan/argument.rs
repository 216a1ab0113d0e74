//! The types that the eBPF programs expect of a hooked function's arguments.

use kcompat_btf::{Btf, Kind, Type, TypeId};

/// The expected type of an argument. Typedefs and qualifiers make no difference.
#[derive(Clone, Copy)]
pub enum Argument {
    /// An integer of any size and signedness.
    Integer,
    /// A pointer to anything.
    Pointer,
    VoidPointer,
    /// A pointer to the struct with this name.
    PointerTo(&'static str),
}

impl Argument {
    /// Whether the type `id` is as expected. A type that cannot be decoded is not.
    pub fn matches(self, btf: &Btf, id: TypeId) -> bool {
        let resolve = |id| btf.get_shallow(btf.resolve(id).ok()?).ok();
        match (self, resolve(id)) {
            (Self::Integer, Some(Type::Int { .. })) | (Self::Pointer, Some(Type::Pointer(_))) => {
                true
            }
            (Self::VoidPointer, Some(Type::Pointer(pointee))) => {
                matches!(resolve(pointee), Some(Type::Void))
            }
            (Self::PointerTo(expected), Some(Type::Pointer(pointee))) => matches!(
                resolve(pointee),
                Some(Type::Record { kind, name, .. } | Type::Forward { kind, name })
                    if kind == Kind::Struct && name == expected
            ),
            _ => false,
        }
    }
}
