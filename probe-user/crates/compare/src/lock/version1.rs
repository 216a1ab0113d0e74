//! Reduces a kernel's layout to the facts that a lock of version 1 holds.

use std::sync::Arc;

use kcompat_btf::layout::{Body, Member, Pointee, Shape};

/// Returns `member` without signedness, and with only the outline of each pointer's target.
pub fn reduce(member: &Member) -> Member {
    Member {
        shape: shape(&member.shape),
        ..member.clone()
    }
}

fn shape(full: &Shape) -> Arc<Shape> {
    let body = match &full.body {
        Body::Opaque => Body::Opaque,
        Body::Integer(_) | Body::Float { is_int_kind: true } => Body::Integer(None),
        &Body::Float { is_int_kind } => Body::Float { is_int_kind },
        Body::Pointer(to) => Body::Pointer(Pointee::from_text(to.outline.clone())),
        Body::Array { len, element } => Body::Array {
            len: *len,
            element: shape(element),
        },
        Body::Record { kind, members } => Body::Record {
            kind: *kind,
            members: members.iter().map(reduce).collect(),
        },
        Body::Enum { values, .. } => Body::Enum {
            values: values.clone(),
            is_signed: None,
        },
        Body::Function {
            returns,
            parameters,
            variadic,
        } => Body::Function {
            returns: Box::new(reduce(returns)),
            parameters: parameters.iter().map(reduce).collect(),
            variadic: *variadic,
        },
    };
    Arc::new(Shape::new(full.size, body))
}
