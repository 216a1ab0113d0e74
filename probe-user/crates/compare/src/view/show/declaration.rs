//! Prints a definition as C, with offsets, sizes and holes.

use kcompat_btf::{
    Bits, Kind,
    layout::{Body, Member, Shape},
};
use kcompat_kernel::lookup::{Definition, ItemKind};

use crate::{show::NameResult, type_diff::describe};

const INDENT: &str = "    ";
/// A longer type or declaration overruns its column, and does not widen it for all the others.
const MAX_TYPE_WIDTH: usize = 36;
const MAX_CODE_WIDTH: usize = 76;

/// A line of C, and the offset and size that go beside it.
struct Line {
    code: String,
    offset_and_size: Option<(String, String)>,
}

impl From<String> for Line {
    fn from(code: String) -> Self {
        Self {
            code,
            offset_and_size: None,
        }
    }
}

/// Returns the declaration of `item` as `definition` has it.
pub fn lines(item: &NameResult, definition: &Definition) -> Vec<String> {
    let member = &definition.member;
    let declared = member.spelling.declare(&item.name);
    let (opening, closing) = match item.kind {
        Some(ItemKind::Named(Kind::Typedef)) => (
            format!("typedef {}", type_name(member)),
            format!("}} {};", item.name),
        ),
        Some(ItemKind::Member) => (type_name(member), format!("}} {};", item.name)),
        _ => (type_name(member), "};".to_owned()),
    };
    let mut lines = Vec::new();
    match (&member.shape.body, item.kind) {
        (Body::Record { .. }, _) => {
            lines.push(Line {
                code: format!("{opening} {{"),
                offset_and_size: Some(("offset".into(), "size".into())),
            });
            push_members(
                &member.shape,
                member.offset,
                1,
                definition.is_partial,
                &mut lines,
            );
            lines.push(closing.into());
        }
        (Body::Enum { values, .. }, _) => {
            lines.push(format!("{opening} {{").into());
            lines.extend(
                values
                    .iter()
                    .map(|(name, value)| format!("{INDENT}{name} = {value},").into()),
            );
            if item.kind == Some(ItemKind::Constant) {
                lines.push(format!("{INDENT}...").into());
            }
            lines.push(closing.into());
        }
        (_, Some(ItemKind::Named(Kind::Typedef))) => {
            lines.push(format!("typedef {declared};").into())
        }
        _ => lines.push(format!("{declared}{};", bitfield_suffix(member)).into()),
    }
    align(lines)
}

/// Returns the type's name as it is written before a `{`.
fn type_name(member: &Member) -> String {
    member.spelling.base.trim_end_matches(" {...}").to_owned()
}

fn bitfield_suffix(member: &Member) -> String {
    member
        .width
        .map(|width| format!(":{}", width.0))
        .unwrap_or_default()
}

/// Adds a line for each member and hole. In a definition that `is_partial`,
/// a gap may be members that were trimmed away.
fn push_members(shape: &Shape, start: Bits, depth: usize, is_partial: bool, lines: &mut Vec<Line>) {
    let indent = INDENT.repeat(depth);
    let is_anonymous_record = |member: &Member| {
        member.name.is_empty() && matches!(member.shape.body, Body::Record { .. })
    };
    let type_widths = shape
        .members()
        .iter()
        .filter(|member| !is_anonymous_record(member))
        .map(|member| member.spelling.base.len());
    let type_width = type_widths
        .filter(|&width| width <= MAX_TYPE_WIDTH)
        .max()
        .unwrap_or(0);
    let gap = |from: Bits, to: Bits, noun: &str| {
        let size = Bits(to.0.checked_sub(from.0).filter(|&bits| bits > 0)?);
        let (number, unit) = size
            .whole_bytes()
            .map_or((size.0, "bit"), |bytes| (bytes.0, "byte"));
        Some(Line::from(if is_partial {
            format!("{indent}/* {} not described */", describe::size(size))
        } else {
            format!("{indent}/* {number}-{unit} {noun} */")
        }))
    };

    let mut end = Bits(0);
    for member in shape.members() {
        lines.extend(gap(end, member.offset, "hole"));
        end = end.max(member.offset + member.size());
        let at = start + member.offset;
        let offset_and_size = Some(match member.width {
            Some(width) => (
                format!("{}:{}", at.0 / 8, at.0 % 8),
                format!(":{}", width.0),
            ),
            None => (describe::offset(at), member.shape.size.to_string()),
        });
        if is_anonymous_record(member) {
            lines.push(Line {
                code: format!("{indent}{} {{", type_name(member)),
                offset_and_size,
            });
            push_members(&member.shape, at, depth + 1, is_partial, lines);
            lines.push(format!("{indent}}};").into());
        } else {
            let (name, spelling) = (&member.name, &member.spelling);
            // Names line up, with a pointer's star hanging to their left.
            let (before, after) = spelling.around_name();
            let stars = if before.is_empty() { " " } else { &before };
            let code = format!(
                "{indent}{:type_width$} {stars}{name}{after}{};",
                spelling.base,
                bitfield_suffix(member)
            );
            lines.push(Line {
                code,
                offset_and_size,
            });
        }
    }
    lines.extend(gap(end, shape.size.into(), "padding"));
}

/// Puts the offsets and sizes in columns beside the code.
fn align(lines: Vec<Line>) -> Vec<String> {
    let widths = lines
        .iter()
        .filter(|line| line.offset_and_size.is_some())
        .map(|line| line.code.len());
    let width = widths
        .filter(|&width| width <= MAX_CODE_WIDTH)
        .max()
        .unwrap_or(0);
    let join = |Line {
                    code,
                    offset_and_size,
                }: Line| match offset_and_size {
        Some((offset, size)) => format!("{code:width$} {offset:>8} {size:>5}"),
        None => code,
    };
    lines.into_iter().map(join).collect()
}
