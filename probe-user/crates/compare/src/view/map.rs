//! A struct's bytes as a map: a row for each 8, with its holes and its changes marked.

use std::ops::Range;

use kcompat_btf::{
    Bits,
    layout::{Body, Shape},
};
use kcompat_report::html::Html;

use crate::type_diff::{Change, ChangeKind, describe};

const ROW: u64 = 64;
pub const LEGEND: &str = "+ added · − removed · ↔ resized · ≠ retyped or renamed · ↓ ↑ moved · • changed inside · hatched: hole";

/// Which layout of a comparison a map is of.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Side {
    Old,
    New,
}

/// Some bits that members share, or a hole.
struct Block {
    bits: Range<u64>,
    names: Vec<String>,
    title: String,
    /// The sign and the class.
    mark: (&'static str, &'static str),
}

/// Draws nothing if `shape` has no members. If it `is_partial`, its gaps may be trimmed members.
pub fn draw(page: &mut Html, shape: &Shape, is_partial: bool, changes: &[Change], side: Side) {
    if !matches!(shape.body, Body::Record { .. }) {
        return;
    }
    page.open("div", "map");
    let mut is_in_row = false;
    for block in blocks(shape, is_partial, changes, side) {
        let (mut at, end) = (block.bits.start, block.bits.end);
        while at < end {
            // All the whole rows of one member are drawn as one.
            let whole = if at % ROW == 0 { (end - at) / ROW } else { 0 };
            let next = if whole > 0 {
                at + whole * ROW
            } else {
                end.min((at / ROW + 1) * ROW)
            };
            if !is_in_row {
                page.open("div", ["", "", "two", "many"][whole.min(3) as usize])
                    .element("i", "", &(at / 8).to_string());
            }
            let name = if at == block.bits.start {
                format!("{}{}", block.mark.0, block.names.join(" | "))
            } else {
                "…".to_owned()
            };
            let size = if whole > 1 {
                format!(" ({})", describe::size(Bits(end - block.bits.start)))
            } else {
                String::new()
            };
            let width = if whole > 0 {
                String::new()
            } else {
                format!("--bits:{}", next - at)
            };
            page.open_with(
                "span",
                &[
                    ("class", block.mark.1),
                    ("style", &width),
                    ("title", &block.title),
                ],
            )
            .text(&(name + &size))
            .close();
            (at, is_in_row) = (next, next % ROW != 0);
            if !is_in_row {
                page.close();
            }
        }
    }
    if is_in_row {
        page.close();
    }
    page.close();
}

fn blocks(shape: &Shape, is_partial: bool, changes: &[Change], side: Side) -> Vec<Block> {
    let mut members = shape.flat_members();
    members.retain(|placed| placed.member.size().0 > 0);
    members.sort_by_key(|placed| placed.offset);
    let (mut blocks, mut end) = (Vec::<Block>::new(), 0);
    let hole = |bits: Range<u64>| {
        let size = describe::size(Bits(bits.end - bits.start));
        let (name, title) = if is_partial {
            ("not described", format!("{size} not described"))
        } else {
            ("hole", format!("hole of {size}"))
        };
        Block {
            bits,
            names: vec![name.to_owned()],
            title,
            mark: ("", "hole"),
        }
    };
    for placed in members {
        let (member, start) = (placed.member, placed.offset.0);
        let title = format!(
            "{}: {} at {}",
            member.spelling.declare(&member.name),
            describe::size(member.size()),
            describe::offset(placed.offset)
        );
        let (mark, own_end) = (
            mark(&member.name, changes, side),
            (placed.offset + member.size()).0,
        );
        match blocks.last_mut().filter(|_| start < end) {
            Some(union) => {
                union.names.push(format!("{}{}", mark.0, member.name));
                union.title += &format!("; {title}");
                union.bits.end = end.max(own_end);
            }
            None => {
                blocks.extend((start > end).then(|| hole(end..start)));
                blocks.push(Block {
                    bits: start..own_end,
                    names: vec![member.name.clone()],
                    title,
                    mark,
                });
            }
        }
        end = end.max(own_end);
    }
    let size = Bits::from(shape.size).0;
    blocks.extend((size > end).then(|| hole(end..size)));
    blocks
}

/// The mark of the weightiest change to the member `name`.
fn mark(name: &str, changes: &[Change], side: Side) -> (&'static str, &'static str) {
    let rank = |change: &Change| match (&change.kind, change.path.strip_prefix(name)) {
        (ChangeKind::Renamed { to }, _) if to == name && side == Side::New => {
            Some((3, "≠ ", "changed"))
        }
        (ChangeKind::Added { .. }, Some("")) => (side == Side::New).then_some((5, "+ ", "added")),
        (ChangeKind::Removed, Some("")) => (side == Side::Old).then_some((5, "− ", "removed")),
        (ChangeKind::Resized { .. }, Some("")) => Some((4, "↔ ", "changed")),
        (ChangeKind::Moved { from, to }, Some("")) => {
            Some((2, if to > from { "↓ " } else { "↑ " }, "moved"))
        }
        (_, Some("")) => Some((3, "≠ ", "changed")),
        (_, Some(rest)) if rest.starts_with(['.', '[']) => Some((1, "• ", "")),
        _ => None,
    };
    changes
        .iter()
        .filter_map(rank)
        .max()
        .map_or(("", ""), |(_, sign, class)| (sign, class))
}
