//! A tracepoint's arguments and its record, as definitions.

use std::sync::Arc;

use anyhow::{Result, bail};
use kcompat_btf::{
    Bytes, Kind, Type, TypeId,
    layout::{Body, Member, Shape, ShapeBuilder, Spelling},
};

use crate::{Unit, tracepoint::ITERATOR};

/// The arguments of the tracepoint `name`, as a function. `callback` is its typedef.
pub fn arguments(unit: Unit<'_>, name: &str, callback: TypeId) -> Result<Member> {
    let (btf, iterator) = (unit.btf, format!("{ITERATOR}{name}"));
    let mut builder = ShapeBuilder::new(btf);
    let named = btf.find(Kind::Function, &iterator).next();
    let whole = match (named, btf.get(btf.resolve(callback)?)?) {
        (Some(function), _) | (None, Type::Pointer(function)) => {
            builder.definition(name, function)?
        }
        _ => bail!("the BTF is damaged: a tracepoint's callback is no pointer"),
    };
    let Body::Function { parameters, .. } = &whole.shape.body else {
        bail!("the BTF is damaged: a tracepoint's callback is no function");
    };
    let parameters: Vec<_> = parameters.iter().skip(1).cloned().collect();
    let declared: Vec<_> = parameters
        .iter()
        .map(|one| one.spelling.declare(&one.name))
        .collect();
    let void = Spelling::named("void");
    let returns = Box::new(Member {
        name: "return".to_owned(),
        spelling: void.clone(),
        shape: Arc::new(Shape::new(Bytes(0), Body::Opaque)),
        ..whole.clone()
    });
    let body = Body::Function {
        returns,
        parameters,
        variadic: false,
    };
    Ok(Member {
        spelling: void.function(declared),
        shape: Arc::new(Shape::new(Bytes(0), body)),
        ..whole
    })
}
