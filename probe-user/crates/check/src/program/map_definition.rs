//! How a map's definition is written, which decides the loaders that can read it.

use kcompat_btf::{Btf, Type, TypeId};

/// The five 32-bit words that every `struct bpf_map_def` starts with.
const LEGACY_LEN: usize = 20;
const LEGACY_VALUE_SIZE: std::ops::Range<usize> = 8..12;

/// The form of a [`Map`](super::Map)'s definition.
#[derive(Debug, Default)]
pub struct MapDefinition {
    pub binding: Binding,
    /// `None` for a definition in BTF.
    pub legacy: Option<LegacyLength>,
    /// The members of the definition, and of its inner map's.
    pub members: Vec<Member>,
    pub key_type: Option<TypeId>,
    pub value_type: Option<TypeId>,
    /// Whether anything gives the value a size other than 0.
    pub has_value_size: bool,
    /// The entry functions of the programs in a program array's initialiser.
    pub programs: Vec<usize>,
}

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Binding {
    #[default]
    Global,
    Weak,
    Local,
}

/// How a legacy definition compares with the five usual words.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum LegacyLength {
    Short,
    /// Any further bytes are zero.
    Usual,
    Extended,
}

#[derive(Debug)]
pub struct Member {
    pub name: String,
    /// Whether it is written with `__ulong`, which makes it an enum.
    pub is_wide: bool,
}

impl MapDefinition {
    pub(super) fn from_bytes(bytes: &[u8]) -> Self {
        let is_set = |bytes: &[u8]| bytes.iter().any(|&byte| byte != 0);
        Self {
            legacy: Some(match bytes.get(LEGACY_LEN..) {
                None => LegacyLength::Short,
                Some(rest) if is_set(rest) => LegacyLength::Extended,
                Some(_) => LegacyLength::Usual,
            }),
            has_value_size: bytes.get(LEGACY_VALUE_SIZE).is_some_and(is_set),
            ..Self::default()
        }
    }

    pub(super) fn from_type(btf: &Btf, ty: TypeId) -> Self {
        let own = btf.resolved_fields(ty);
        let member = |name| Some(own.iter().find(|field| field.name == name)?.ty);
        let pointee = |name| btf.pointee(member(name)?);
        let inner = member("values").and_then(|values| match resolved(btf, values)? {
            Type::Array { element, .. } => btf.pointee(element),
            _ => None,
        });
        let inner = inner
            .map(|inner| btf.resolved_fields(inner))
            .unwrap_or_default();
        // `__uint(value_size, N)` points to an array of N integers, so either form has a size.
        let has_size =
            |name| pointee(name).is_some_and(|ty| btf.size_of(ty).is_ok_and(|size| size.0 != 0));
        Self {
            members: (own.iter().chain(&inner))
                .map(|field| Member {
                    name: field.name.to_owned(),
                    is_wide: matches!(resolved(btf, field.ty), Some(Type::Enum { .. })),
                })
                .collect(),
            key_type: pointee("key"),
            value_type: pointee("value"),
            has_value_size: has_size("value") || has_size("value_size"),
            ..Self::default()
        }
    }

    pub fn has_member(&self, name: &str) -> bool {
        self.members.iter().any(|member| member.name == name)
    }
}

fn resolved(btf: &Btf, ty: TypeId) -> Option<Type<'_>> {
    btf.get_shallow(btf.resolve(ty).ok()?).ok()
}
