//! Reducing a kernel's layout to the facts that a lock of version 1 holds.

use std::sync::Arc;

use kcompat_btf::layout::{Body, Member, Pointee, Shape};

/// `member` without signedness, and without what lies behind its pointers' outlines.
pub fn reduce(member: &Member) -> Member {
    Member {
        shape: shape(&member.shape),
        ..member.clone()
    }
}

fn shape(whole: &Shape) -> Arc<Shape> {
    let body = match &whole.body {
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
    Arc::new(Shape::new(whole.size, body))
}
