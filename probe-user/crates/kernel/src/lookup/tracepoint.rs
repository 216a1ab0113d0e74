//! Describes a tracepoint's arguments as a function.

use std::sync::Arc;

use anyhow::{Result, bail};
use kcompat_btf::{
    Bytes, Kind, Type, TypeId,
    layout::{Body, Member, Shape, ShapeBuilder, Spelling},
};

use crate::{kernel::Unit, tracepoint::ITERATOR};

/// Returns the arguments of the tracepoint `name`, as a function. `callback` is its `btf_trace_`
/// typedef.
pub fn tracepoint_arguments(unit: Unit<'_>, name: &str, callback: TypeId) -> Result<Member> {
    let (btf, iterator) = (unit.btf, format!("{ITERATOR}{name}"));
    let mut builder = ShapeBuilder::new(btf);
    let with_names = btf.find(Kind::Function, &iterator).next();
    let prototype = match (with_names, btf.get(btf.resolve(callback)?)?) {
        (Some(function), _) | (None, Type::Pointer(function)) => {
            builder.definition(name, function)?
        }
        _ => bail!("the BTF is damaged: a tracepoint's callback is no pointer"),
    };
    let Body::Function { parameters, .. } = &prototype.shape.body else {
        bail!("the BTF is damaged: a tracepoint's callback is no function");
    };
    let parameters: Vec<_> = parameters.iter().skip(1).cloned().collect();
    let declared: Vec<_> = parameters
        .iter()
        .map(|parameter| parameter.spelling.declare(&parameter.name))
        .collect();
    let void = Spelling::named("void");
    let returns = Box::new(Member {
        name: "return".to_owned(),
        spelling: void.clone().into(),
        shape: Arc::new(Shape::new(Bytes(0), Body::Opaque)),
        ..prototype.clone()
    });
    let body = Body::Function {
        returns,
        parameters,
        variadic: false,
    };
    Ok(Member {
        spelling: void.function(declared).into(),
        shape: Arc::new(Shape::new(Bytes(0), body)),
        ..prototype
    })
}
