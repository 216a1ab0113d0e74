//! libbpf's three tests of whether a target type is compatible with a local one.

use anyhow::{Result, ensure};
use kcompat_btf::{Btf, Field, MAX_DEPTH, Type, TypeId, essential_name};

/// A type, with the BTF that it is in.
type TypeRef<'a> = (&'a Btf, TypeId);

/// The most pairs that one test compares. Nested members and prototypes multiply them.
const MAX_PAIRS: usize = 1_000_000;

#[derive(Clone, Copy, Eq, PartialEq)]
enum Test {
    /// `bpf_core_fields_are_compat`.
    Fields,
    /// `bpf_core_types_are_compat`.
    Types,
    /// `bpf_core_types_match`.
    Match,
    /// The same behind a pointer, where structs need only have the same name.
    MatchPointee,
}

/// Whether a field of the type `target` can be read as one of the type `local`.
pub(super) fn fields_are_compatible(local: TypeRef<'_>, target: TypeRef<'_>) -> Result<bool> {
    Comparison::of(local, target, Test::Fields)
}

/// Whether two types of one name, or two prototypes, are of the same kind all the way down.
pub fn are_compatible(local: TypeRef<'_>, target: TypeRef<'_>) -> Result<bool> {
    Ok(local.0.is_same_kind(local.1, target.0, target.1)
        && Comparison::of(local, target, Test::Types)?)
}

/// Whether `target` has every member that `local` has, with the same names and matching types.
pub(super) fn types_match(local: TypeRef<'_>, target: TypeRef<'_>) -> Result<bool> {
    Comparison::of(local, target, Test::Match)
}

struct Comparison<'a> {
    local: &'a Btf,
    target: &'a Btf,
    pairs: usize,
}

fn is_same_name(local: &str, target: &str) -> bool {
    essential_name(local) == essential_name(target)
}

impl<'a> Comparison<'a> {
    fn of(local: TypeRef<'a>, target: TypeRef<'a>, test: Test) -> Result<bool> {
        Self {
            local: local.0,
            target: target.0,
            pairs: 0,
        }
        .compare(local.1, target.1, test, 0)
    }

    fn compare(&mut self, local: TypeId, target: TypeId, test: Test, depth: usize) -> Result<bool> {
        use Type::{Array, Enum, Float, Forward, Int, Pointer, Prototype, Record, Void};
        self.pairs += 1;
        ensure!(
            depth < MAX_DEPTH && self.pairs < MAX_PAIRS,
            "the types are nested too deeply to compare"
        );
        let depth = depth + 1;
        let (local, target) = (self.local.resolve(local)?, self.target.resolve(target)?);
        let names = (self.local.name_of(local), self.target.name_of(target));
        let is_match = matches!(test, Test::Match | Test::MatchPointee);
        if is_match && !is_same_name(names.0, names.1) {
            return Ok(false);
        }
        let encodings = (self.local.encoding(local), self.target.encoding(target));
        let (local, target) = (self.local.get(local)?, self.target.get(target)?);
        Ok(match (local, target, test) {
            (Record { .. }, Record { .. }, Test::Fields)
            | (Pointer(_), Pointer(_), Test::Fields)
            | (Float { .. }, Float { .. }, Test::Fields)
            | (Enum { .. }, Enum { .. }, Test::Types)
            | (Forward { .. }, Forward { .. }, Test::Types) => true,
            (Enum { .. }, Enum { .. }, Test::Fields)
            | (Forward { .. }, Forward { .. }, Test::Fields) => {
                names.0.is_empty() || names.1.is_empty() || is_same_name(names.0, names.1)
            }
            (Void, Void, _) => test != Test::Fields,
            (Int { size: own, .. }, Int { size: other, .. }, _) if is_match => {
                own == other && encodings.0.is_signed == encodings.1.is_signed
            }
            (Int { .. }, Int { .. }, _) => {
                !encodings.0.has_bit_offset && !encodings.1.has_bit_offset
            }
            (Pointer(own), Pointer(other), _) => {
                let test = if is_match { Test::MatchPointee } else { test };
                self.compare(own, other, test, depth)?
            }
            (
                Array { element: own, len },
                Array {
                    element: other,
                    len: other_len,
                },
                _,
            ) => (!is_match || len == other_len) && self.compare(own, other, test, depth)?,
            (
                Enum { size, values, .. },
                Enum {
                    size: other_size,
                    values: others,
                    ..
                },
                _,
            ) => {
                let is_found =
                    |name: &str| others.iter().any(|(other, _)| is_same_name(name, other));
                size == other_size && values.iter().all(|(name, _)| is_found(name))
            }
            (Record { kind: own, .. }, Record { kind: other, .. }, Test::Types)
            | (Forward { kind: own, .. }, Forward { kind: other, .. }, _)
            | (
                Record { kind: own, .. } | Forward { kind: own, .. },
                Record { kind: other, .. } | Forward { kind: other, .. },
                Test::MatchPointee,
            ) => own == other,
            (
                Record { kind, fields, .. },
                Record {
                    kind: other_kind,
                    fields: others,
                    ..
                },
                _,
            ) => kind == other_kind && self.has_members(&fields, &others, test, depth)?,
            (
                Prototype {
                    returns,
                    parameters,
                    variadic,
                },
                Prototype {
                    returns: other_returns,
                    parameters: others,
                    variadic: other_variadic,
                },
                Test::Types | Test::Match | Test::MatchPointee,
            ) => {
                let mut is_equal = parameters.len() == others.len() && variadic == other_variadic;
                for (own, other) in parameters.iter().zip(&others) {
                    is_equal = is_equal && self.compare(own.1, other.1, test, depth)?;
                }
                is_equal && self.compare(returns, other_returns, test, depth)?
            }
            _ => false,
        })
    }

    /// Whether each of the `local` members matches a `target` member of the same name.
    fn has_members(
        &mut self,
        local: &[Field<'_>],
        target: &[Field<'_>],
        test: Test,
        depth: usize,
    ) -> Result<bool> {
        if local.len() > target.len() {
            return Ok(false);
        }
        'members: for member in local {
            for other in target {
                if is_same_name(member.name, other.name)
                    && self.compare(member.ty, other.ty, test, depth)?
                {
                    continue 'members;
                }
            }
            return Ok(false);
        }
        Ok(true)
    }
}
