//! Draws a struct in HTML as rows of 8 bytes, with its holes and changed members marked.

use std::ops::Range;

use kcompat_btf::{Bits, layout::Shape};
use kcompat_report::escape_controls;
use maud::{Markup, html};

use crate::type_diff::{Change, ChangeKind, describe};

const ROW_BITS: u64 = 64;

/// Which of two compared layouts a map shows.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Side {
    Old,
    New,
}

/// How a region is highlighted. Of several changes to one member, the greatest is shown.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Mark {
    Hole,
    Unchanged,
    ChangedInside,
    MovedUp,
    MovedDown,
    RetypedOrRenamed,
    Resized,
    Added,
    Removed,
}

/// The bits of one member, of the members of a union, or of a hole.
struct Region {
    bits: Range<u64>,
    label: String,
    tooltip: String,
    mark: Mark,
}

/// The part of a region that lies in one row, or that fills several whole rows.
struct Piece<'a> {
    bits: Range<u64>,
    region: &'a Region,
}

/// Returns the key to the marks.
pub fn legend() -> Markup {
    html! {
        p.faint.legend {
            "+ added · − removed · ↔ resized · ≠ retyped or renamed · ↓ ↑ moved · "
            "• changed inside · hatched: hole"
        }
    }
}

/// Returns the map of a struct or union. If it `is_partial`, its gaps may be trimmed members.
pub fn draw(shape: &Shape, is_partial: bool, changes: &[Change], side: Side) -> Markup {
    let regions = regions(shape, is_partial, changes, side);
    let pieces: Vec<_> = regions.iter().flat_map(Region::pieces).collect();
    html! {
        div.map {
            @for row in pieces.chunk_by(|piece, _| piece.bits.end % ROW_BITS != 0) {
                div class=[row[0].height_class()] {
                    i { (row[0].bits.start / 8) }
                    @for piece in row { (piece.draw()) }
                }
            }
        }
    }
}

/// Returns regions that cover `shape` from start to end.
fn regions(shape: &Shape, is_partial: bool, changes: &[Change], side: Side) -> Vec<Region> {
    let mut members = shape.flat_members();
    members.retain(|flat| flat.member.size().0 > 0);
    members.sort_by_key(|flat| flat.offset);
    let mut regions = Vec::<Region>::new();
    let mut covered = 0;
    for flat in members {
        let member = flat.member;
        let bits = flat.offset.0..(flat.offset + member.size()).0;
        let mark = Mark::of(&member.name, changes, side);
        let label = format!("{}{}", mark.sign(), member.name);
        let tooltip = format!(
            "{}: {} at {}",
            member.spelling.declare(&member.name),
            describe::size(member.size()),
            describe::offset(flat.offset)
        );
        let end = covered.max(bits.end);
        match regions.last_mut() {
            Some(union) if bits.start < covered => {
                union.label += &format!(" | {label}");
                union.tooltip += &format!("; {tooltip}");
                union.bits.end = end;
            }
            _ => {
                regions.extend(Region::gap(covered..bits.start, is_partial));
                regions.push(Region {
                    bits,
                    label,
                    tooltip,
                    mark,
                });
            }
        }
        covered = end;
    }
    regions.extend(Region::gap(covered..Bits::from(shape.size).0, is_partial));
    regions
}

impl Region {
    /// Returns the region for `bits` that no member covers, unless there are none.
    fn gap(bits: Range<u64>, is_partial: bool) -> Option<Self> {
        if bits.is_empty() {
            return None;
        }
        let size = describe::size(Bits(bits.end - bits.start));
        let (label, tooltip) = if is_partial {
            ("not described", format!("{size} not described"))
        } else {
            ("hole", format!("hole of {size}"))
        };
        Some(Self {
            bits,
            label: label.to_owned(),
            tooltip,
            mark: Mark::Hole,
        })
    }

    /// Splits the region into the rest of its first row, its whole rows, and the remainder.
    fn pieces(&self) -> impl Iterator<Item = Piece<'_>> {
        let Range { start, end } = self.bits;
        let head_end = start
            .checked_next_multiple_of(ROW_BITS)
            .map_or(end, |row| row.min(end));
        let tail_start = (end - end % ROW_BITS).max(head_end);
        [start..head_end, head_end..tail_start, tail_start..end]
            .into_iter()
            .filter(|bits| !bits.is_empty())
            .map(|bits| Piece { bits, region: self })
    }
}

impl Piece<'_> {
    fn width(&self) -> u64 {
        self.bits.end - self.bits.start
    }

    fn height_class(&self) -> Option<&'static str> {
        match self.width() / ROW_BITS {
            0 | 1 => None,
            2 => Some("two"),
            _ => Some("many"),
        }
    }

    fn draw(&self) -> Markup {
        let Region {
            bits,
            label,
            tooltip,
            mark,
        } = self.region;
        let style = (self.width() < ROW_BITS).then(|| format!("--bits:{}", self.width()));
        html! {
            span class=[mark.class()] style=[style] title=(escape_controls(tooltip)) {
                @if self.bits.start == bits.start { (escape_controls(label)) } @else { "…" }
                @if self.width() > ROW_BITS {
                    " (" (describe::size(Bits(bits.end - bits.start))) ")"
                }
            }
        }
    }
}

impl Mark {
    /// Returns the mark for the member `name`.
    fn of(name: &str, changes: &[Change], side: Side) -> Self {
        let mark = |change: &Change| match (&change.kind, change.path.strip_prefix(name)) {
            (ChangeKind::Renamed { to }, _) if to == name && side == Side::New => {
                Self::RetypedOrRenamed
            }
            (kind, Some("")) => match kind {
                ChangeKind::Added { .. } if side == Side::New => Self::Added,
                ChangeKind::Removed if side == Side::Old => Self::Removed,
                ChangeKind::Added { .. } | ChangeKind::Removed => Self::Unchanged,
                ChangeKind::Resized { .. } => Self::Resized,
                ChangeKind::Moved { from, to } if to > from => Self::MovedDown,
                ChangeKind::Moved { .. } => Self::MovedUp,
                _ => Self::RetypedOrRenamed,
            },
            (_, Some(rest)) if rest.starts_with(['.', '[']) => Self::ChangedInside,
            _ => Self::Unchanged,
        };
        changes.iter().map(mark).fold(Self::Unchanged, Self::max)
    }

    fn sign(self) -> &'static str {
        match self {
            Self::Hole | Self::Unchanged => "",
            Self::ChangedInside => "• ",
            Self::MovedUp => "↑ ",
            Self::MovedDown => "↓ ",
            Self::RetypedOrRenamed => "≠ ",
            Self::Resized => "↔ ",
            Self::Added => "+ ",
            Self::Removed => "− ",
        }
    }

    fn class(self) -> Option<&'static str> {
        match self {
            Self::Unchanged | Self::ChangedInside => None,
            Self::Hole => Some("hole"),
            Self::MovedUp | Self::MovedDown => Some("moved"),
            Self::RetypedOrRenamed | Self::Resized => Some("changed"),
            Self::Added => Some("added"),
            Self::Removed => Some("removed"),
        }
    }
}
