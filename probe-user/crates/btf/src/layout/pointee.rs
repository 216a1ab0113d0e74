//! The canonical form of a pointer's target, by which pointers are compared.
//!
//! The form is text, because lock files store it as it is.

use std::fmt::Write as _;

use anyhow::Result;

use super::{spelling::specifier, walk::Walk};
use crate::{Btf, Integer, Type, TypeId, record::kind, types::Scalar};

/// The target of a pointer, with no typedef, qualifier or parameter name in it. Structs, unions
/// and enums are named and not followed.
#[derive(Clone, Debug)]
pub struct Pointee {
    /// The form without signedness, array length or prototype: `8-byte integer`, `function`.
    pub outline: String,
    /// The full form: `8-byte signed integer`, `function (8-byte float) returning void`.
    pub signature: String,
}

impl Pointee {
    pub(super) fn of(btf: &Btf, id: TypeId) -> Result<Self> {
        let mut signature = String::new();
        write_signature(btf, id, Use::Pointee, &mut Walk::default(), &mut signature)?;
        Ok(Self {
            // Writing the signature has shown that the type has no cycle.
            outline: outline(btf, id)?,
            signature,
        })
    }

    /// Returns a target of which only `text` is known, as in a lock file.
    pub fn from_text(text: String) -> Self {
        Self {
            outline: text.clone(),
            signature: text,
        }
    }
}

fn outline(btf: &Btf, id: TypeId) -> Result<String> {
    let id = btf.resolve(id)?;
    if btf.kind_of(id) == kind::FUNC_PROTO {
        return Ok("function".to_owned());
    }
    Ok(match btf.get_shallow(id)? {
        Type::Pointer(target) => format!("pointer to {}", outline(btf, target)?),
        Type::Array { element, .. } => format!("array of {}", outline(btf, element)?),
        Type::Int { size, .. } => format!("{size}-byte integer"),
        Type::Float { size, .. } => format!("{size}-byte float"),
        named => specifier(&named),
    })
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum Use {
    Pointee,
    /// A parameter or a return value. A struct's size decides how it is passed.
    Value,
}

fn write_signature(
    btf: &Btf,
    given: TypeId,
    usage: Use,
    walk: &mut Walk,
    text: &mut String,
) -> Result<()> {
    let id = btf.resolve(given)?;
    walk.enter(id)?;
    // An anonymous type has no name but its typedef's.
    let tag = |name| match name {
        "" => (btf.last_typedef(given)).map_or("{...}", |alias| btf.name_of(alias)),
        name => name,
    };
    match btf.get_shallow(id)? {
        Type::Pointer(target) => {
            text.push_str("pointer to ");
            write_signature(btf, target, Use::Pointee, walk, text)?;
        }
        Type::Array { element, len } => {
            write!(text, "array {len} of ")?;
            write_signature(btf, element, Use::Pointee, walk, text)?;
        }
        Type::Int { size, .. } | Type::Float { size, .. } => match btf.scalar(id) {
            Some(Scalar::Integer(kind @ (Integer::Bool | Integer::Char))) if size.0 == 1 => {
                text.push_str(kind.name());
            }
            Some(Scalar::Integer(kind)) => write!(text, "{size}-byte {}", kind.name())?,
            _ => write!(text, "{size}-byte float")?,
        },
        Type::Prototype {
            returns,
            parameters,
            variadic,
        } => {
            text.push_str("function (");
            let mut separator = "";
            for (_, parameter) in parameters {
                text.push_str(std::mem::replace(&mut separator, ", "));
                write_signature(btf, parameter, Use::Value, walk, text)?;
            }
            if variadic {
                write!(text, "{separator}...")?;
            }
            text.push_str(") returning ");
            write_signature(btf, returns, Use::Value, walk, text)?;
        }
        Type::Record {
            kind, name, size, ..
        } if usage == Use::Value => write!(text, "{size}-byte {} {}", kind.keyword(), tag(name))?,
        Type::Record { kind, name, .. } | Type::Forward { kind, name } => {
            write!(text, "{} {}", kind.keyword(), tag(name))?;
        }
        Type::Enum { name, .. } => write!(text, "enum {}", tag(name))?,
        _ => text.push_str("void"),
    }
    walk.leave();
    Ok(())
}
