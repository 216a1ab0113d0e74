//! The result of `show` as JSON.

use kcompat_btf::{Bits, Bytes, layout};
use kcompat_kernel::{
    Attachability, Kernel,
    lookup::{self, ItemKind, Presence},
};
use kcompat_report::words::letter;
use schemars::JsonSchema;
use serde::Serialize;

use super::table::searched;
use crate::{
    show::{self, Axis},
    view::change::Change,
};

#[derive(JsonSchema, Serialize)]
pub struct Body<'a> {
    items: Vec<Item<'a>>,
}

/// One name, as one kind of thing.
#[derive(JsonSchema, Serialize)]
pub(super) struct Item<'a> {
    name: &'a str,
    /// `struct`, `union`, `enum`, `typedef`, `function`, `member`, `constant`, `tracepoint` or its `record`; null if no kernel has the name.
    kind: Option<&'static str>,
    kernels: Vec<InKernel<'a>>,
    /// The comparisons that found a change.
    differences: Vec<Difference<'a>>,
    /// Near matches, if no kernel has the name.
    suggestions: &'a [String],
}

#[derive(JsonSchema, Serialize)]
struct InKernel<'a> {
    /// The kernel's label.
    kernel: &'a str,
    status: Status,
    /// Each distinct definition once. A function or tracepoint that BTF does not describe has none.
    definitions: Vec<Definition<'a>>,
    /// If it is absent: what was searched.
    #[serde(skip_serializing_if = "Option::is_none")]
    searched: Option<String>,
    /// If it is unknown: why.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    /// For a function: whether it can be probed.
    #[serde(skip_serializing_if = "Option::is_none")]
    probe: Option<&'a Attachability>,
}

#[derive(JsonSchema, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Present,
    Absent,
    Unknown,
}

#[derive(JsonSchema, Serialize)]
struct Definition<'a> {
    /// The first module that has it; null if vmlinux does.
    module: Option<&'a str>,
    /// Every module that has it, unless vmlinux does.
    modules: &'a [String],
    /// The letter of its outer layout in this result.
    layout: Option<String>,
    /// Whether it is from trimmed BTF, and may lack members or what its pointers point to.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    partial: bool,
    /// In bytes; null for a function.
    size: Option<Bytes>,
    /// The type in C. For a typedef, the type that it stands for.
    #[serde(rename = "type")]
    spelling: String,
    /// For a member path: its offset from the start of the type.
    #[serde(skip_serializing_if = "Option::is_none")]
    bit_offset: Option<Bits>,
    /// For a member path: its size.
    #[serde(skip_serializing_if = "Option::is_none")]
    bit_size: Option<Bits>,
    /// The direct members of a struct or a union; otherwise empty.
    members: Vec<Member<'a>>,
    /// For an enum.
    #[serde(skip_serializing_if = "Option::is_none")]
    values: Option<Vec<Value<'a>>>,
    /// For a function.
    #[serde(flatten)]
    prototype: Option<Prototype<'a>>,
}

#[derive(JsonSchema, Serialize)]
struct Member<'a> {
    /// Null if it is anonymous.
    name: Option<&'a str>,
    #[serde(rename = "type")]
    spelling: String,
    /// From the start of the definition, for the members of an anonymous member too.
    bit_offset: Bits,
    bit_size: Bits,
    bitfield: bool,
    /// For an anonymous struct or union.
    #[serde(skip_serializing_if = "Option::is_none")]
    members: Option<Vec<Self>>,
}

#[derive(JsonSchema, Serialize)]
struct Value<'a> {
    name: &'a str,
    value: i128,
}

#[derive(JsonSchema, Serialize)]
struct Prototype<'a> {
    returns: String,
    parameters: Vec<Parameter<'a>>,
    variadic: bool,
}

#[derive(JsonSchema, Serialize)]
struct Parameter<'a> {
    name: Option<&'a str>,
    #[serde(rename = "type")]
    spelling: String,
}

/// How one definition differs between two kernels.
#[derive(JsonSchema, Serialize)]
struct Difference<'a> {
    axis: Axis,
    from: &'a str,
    to: &'a str,
    /// Null where the definition is absent.
    from_layout: Option<String>,
    to_layout: Option<String>,
    changes: Vec<Change<'a>>,
}

impl<'a> Body<'a> {
    pub(super) fn new(kernels: &'a [Kernel], items: &'a [show::NameResult]) -> Self {
        let items = items.iter().map(|found| item(kernels, found)).collect();
        Self { items }
    }
}

pub(super) fn item<'a>(kernels: &'a [Kernel], item: &'a show::NameResult) -> Item<'a> {
    let in_kernel = |(index, (kernel, presence)): (usize, (&'a Kernel, &'a Presence))| {
        let (status, searched, reason) = match presence {
            Presence::Present(_) => (Status::Present, None, None),
            Presence::Absent => (Status::Absent, Some(searched(kernel)), None),
            Presence::Unknown { why } => (Status::Unknown, None, Some(why.as_str())),
        };
        let definitions = presence
            .definitions()
            .iter()
            .map(|found| definition(item, found))
            .collect();
        InKernel {
            kernel: kernel.label(),
            status,
            definitions,
            searched,
            reason,
            probe: item.reach.get(index),
        }
    };
    let difference = |found: &'a show::Difference| Difference {
        axis: found.axis,
        from: kernels[found.from].label(),
        to: kernels[found.to].label(),
        from_layout: found.layouts.0.map(letter),
        to_layout: found.layouts.1.map(letter),
        changes: found.changes.iter().map(Change::from).collect(),
    };
    Item {
        name: &item.name,
        kind: item.kind.map(ItemKind::word),
        kernels: kernels
            .iter()
            .zip(&item.presence)
            .enumerate()
            .map(in_kernel)
            .collect(),
        differences: item
            .differences
            .iter()
            .filter(|found| !found.changes.is_empty())
            .map(difference)
            .collect(),
        suggestions: &item.suggestions.names,
    }
}

fn definition<'a>(item: &show::NameResult, found: &'a lookup::Definition) -> Definition<'a> {
    let (member, is_path) = (&found.member, item.kind == Some(ItemKind::Member));
    let (mut values, mut prototype) = (None, None);
    match &member.shape.body {
        layout::Body::Enum { values: list, .. } => {
            values = Some(
                list.iter()
                    .map(|(name, value)| Value {
                        name,
                        value: *value,
                    })
                    .collect(),
            )
        }
        layout::Body::Function {
            returns,
            parameters,
            variadic,
        } => {
            let parameter = |found: &'a layout::Member| Parameter {
                name: name(found),
                spelling: found.spelling.declare(""),
            };
            prototype = Some(Prototype {
                returns: returns.spelling.declare(""),
                parameters: parameters.iter().map(parameter).collect(),
                variadic: *variadic,
            });
        }
        _ => {}
    }
    Definition {
        module: found.modules.first().map(String::as_str),
        modules: &found.modules,
        layout: item.layout_of(found).map(letter),
        partial: found.is_partial,
        size: prototype.is_none().then_some(member.shape.size),
        spelling: member.spelling.declare(""),
        bit_offset: is_path.then_some(member.offset),
        bit_size: is_path.then(|| member.size()),
        members: members(member, Bits(0)),
        values,
        prototype,
    }
}

fn members(parent: &layout::Member, start: Bits) -> Vec<Member<'_>> {
    let describe = |member| {
        let (name, bit_offset) = (name(member), start + member.offset);
        let is_anonymous_record =
            name.is_none() && matches!(member.shape.body, layout::Body::Record { .. });
        Member {
            name,
            spelling: member.spelling.declare(""),
            bit_offset,
            bit_size: member.size(),
            bitfield: member.width.is_some(),
            members: is_anonymous_record.then(|| members(member, bit_offset)),
        }
    };
    parent.shape.members().iter().map(describe).collect()
}

fn name(member: &layout::Member) -> Option<&str> {
    Some(member.name.as_str()).filter(|name| !name.is_empty())
}
