//! The kinds of CO-RE relocation.

use strum::{FromRepr, IntoStaticStr};

/// `enum bpf_core_relo_kind`.
#[derive(Clone, Copy, Debug, Eq, FromRepr, IntoStaticStr, PartialEq)]
#[repr(u32)]
pub enum RelocationKind {
    #[strum(serialize = "byte_off")]
    FieldOffset,
    #[strum(serialize = "byte_sz")]
    FieldSize,
    #[strum(serialize = "field_exists")]
    FieldExists,
    #[strum(serialize = "signed")]
    FieldSigned,
    #[strum(serialize = "lshift_u64")]
    FieldLeftShift,
    #[strum(serialize = "rshift_u64")]
    FieldRightShift,
    #[strum(serialize = "local_type_id")]
    LocalTypeId,
    #[strum(serialize = "target_type_id")]
    TargetTypeId,
    #[strum(serialize = "type_exists")]
    TypeExists,
    #[strum(serialize = "type_size")]
    TypeSize,
    #[strum(serialize = "enumval_exists")]
    EnumValueExists,
    #[strum(serialize = "enumval_value")]
    EnumValue,
    #[strum(serialize = "type_matches")]
    TypeMatches,
}

impl RelocationKind {
    /// Returns the name that libbpf logs.
    pub fn libbpf_name(self) -> &'static str {
        self.into()
    }

    /// Whether the result depends on the kernel's types.
    pub fn needs_candidate(self) -> bool {
        self != Self::LocalTypeId
    }

    /// Whether it asks for a type's size or id in the kernel. Loaders differ on those of a missing type.
    pub fn is_size_or_id(self) -> bool {
        matches!(self, Self::TypeSize | Self::TargetTypeId)
    }

    /// Whether libbpf's result is 0 if no candidate matches. Otherwise the instruction is poisoned.
    pub fn defaults_to_zero(self) -> bool {
        self == Self::FieldExists || !(self.is_field_based() || self == Self::EnumValue)
    }

    pub(super) fn is_field_based(self) -> bool {
        self as u32 <= Self::FieldRightShift as u32
    }

    pub(super) fn is_enumerator_based(self) -> bool {
        matches!(self, Self::EnumValue | Self::EnumValueExists)
    }
}
