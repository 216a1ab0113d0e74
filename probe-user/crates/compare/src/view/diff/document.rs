//! The result of `diff` as a document: the root changes with their effects, then lists of names.

use anyhow::Result;
use kcompat_btf::layout::Member;
use kcompat_kernel::Kernel;
use kcompat_report::{
    View,
    document::{Block, Card, Document, Section, Span, Table, TextLayout, Tone},
    escape_controls,
    json::KernelEntry,
    words::join_limited,
};
use maud::html;

use super::{
    grouping::{self, Existence, RootChange},
    json,
};
use crate::{
    diff::{Diff, Entry},
    type_diff::{Change, describe},
    view::byte_map::{self, Side},
};

/// How many names are listed where there may be thousands, unless all changes are asked for.
const MAX_NAMES: usize = 12;
/// How many members a page draws in all. The types with the most effects come first.
const MAX_DRAWN_MEMBERS: usize = 25_000;

/// The result of `diff`, and what is needed to present it.
pub struct DiffView<'a> {
    /// The old kernel and the new one.
    pub kernels: &'a [Kernel; 2],
    pub diff: &'a Diff,
    /// The inputs that could not be read.
    pub errors: &'a [String],
    /// Whether to list every change in place of a summary.
    pub all_changes: bool,
}

impl View for DiffView<'_> {
    fn document(&self) -> Document<'_> {
        let roots = grouping::root_changes(self.diff);
        let is_open = roots.len() <= Card::MAX_OPEN;
        let legend = (!roots.is_empty()).then(|| Block::figure(byte_map::legend));
        let mut budget = MAX_DRAWN_MEMBERS;
        let roots = roots
            .into_iter()
            .map(move |root| self.root_section(root, is_open, &mut budget));
        let not_comparable = grouping::not_comparable(self.diff)
            .map(|(title, names)| (title, vec![self.join_names(&names)]));
        let lists = grouping::removed_and_added(self.diff)
            .chain(not_comparable)
            .map(move |(title, names)| {
                Block::Section(Section {
                    title,
                    remark: String::new(),
                    card: Some(Card {
                        is_open,
                        preview: String::new(),
                    }),
                    body: vec![Block::Names(names)],
                })
            });
        let [old, new] = self.kernels;
        Document {
            heading: Some(format!("{} -> {}", old.label(), new.label())),
            conclusion: Some(Tone::Strong.span(totals(self.diff))),
            filter_hint: "Filter by name or member",
            errors: self.errors,
            ..Document::new("kcompat diff", legend.into_iter().chain(roots).chain(lists))
        }
    }

    fn json(&self) -> Result<String> {
        let body = json::Body::new(self.diff);
        kcompat_report::json::render::<KernelEntry<'_>>(self.kernels, body, self.errors)
    }
}

impl<'a> DiffView<'a> {
    /// A section that starts open also has the byte maps of its effects.
    fn root_section(&self, root: RootChange<'a>, is_open: bool, budget: &mut usize) -> Block<'a> {
        let mut body = vec![Block::List(if self.all_changes {
            describe::each_change(root.changes)
        } else {
            describe::outline(root.changes)
        })];
        body.extend(self.byte_maps(None, root.sides, root.changes, budget));
        if !root.effects.is_empty() {
            let header = ["Because of it", "Size", "Change"];
            let rows = root.effects.iter().map(|entry| self.effect_row(entry));
            body.push(Block::Table(Table::new(TextLayout::Caption, &header, rows)));
        }
        for entry in root.effects.iter().filter(|_| is_open) {
            let title = Some(grouping::title(entry));
            body.extend(self.byte_maps(title, entry.sides.as_ref(), &entry.changes, budget));
        }
        if !root.also_affected.is_empty() {
            let names: Vec<_> = root
                .also_affected
                .iter()
                .map(|entry| entry.name.clone())
                .collect();
            let text = format!("It also changed {}", self.join_names(&names));
            body.push(Block::Paragraph(Tone::Faint.span(text)));
        }
        let preview = match root.effects.len() + root.also_affected.len() {
            0 => String::new(),
            affected => format!("changed {affected} more"),
        };
        Block::Section(Section {
            title: root.title,
            remark: sizes(root.sides),
            card: Some(Card { is_open, preview }),
            body,
        })
    }

    fn effect_row(&self, entry: &Entry) -> [Span; 3] {
        let changes = if self.all_changes {
            describe::each_change(&entry.changes).join("; ")
        } else {
            summarize_effect(&entry.changes)
        };
        [
            Tone::Plain.span(grouping::title(entry)),
            Tone::Caution.span(sizes(entry.sides.as_ref())),
            Tone::Plain.span(changes),
        ]
    }

    /// Returns the old and the new byte map side by side, and takes their members from `budget`.
    fn byte_maps(
        &self,
        title: Option<String>,
        sides: Option<&'a [Member; 2]>,
        changes: &'a [Change],
        budget: &mut usize,
    ) -> Option<Block<'a>> {
        let [old, new] = sides?;
        let members = old.shape.members().len() + new.shape.members().len();
        if members == 0 {
            return None;
        }
        let fits = members <= *budget;
        if fits {
            *budget -= members;
        }
        let kernels = self.kernels;
        Some(Block::figure(move || {
            html! {
                @if let Some(title) = &title { h2 { (escape_controls(title)) } }
                @if fits {
                    div.maps {
                        @for (kernel, (member, side)) in
                            kernels.iter().zip([(old, Side::Old), (new, Side::New)])
                        {
                            div {
                                h3 { (escape_controls(kernel.label())) }
                                (byte_map::draw(&member.shape, false, changes, side))
                            }
                        }
                    }
                } @else {
                    p.faint { "Give diff this name to see its byte maps." }
                }
            }
        }))
    }

    fn join_names(&self, names: &[String]) -> String {
        let limit = if self.all_changes {
            usize::MAX
        } else {
            MAX_NAMES
        };
        join_limited(names, limit)
    }
}

/// Summarizes the changes to the outer layout or, if there are none, names the first member that
/// changed inside.
fn summarize_effect(changes: &[Change]) -> String {
    let outer: Vec<_> = changes
        .iter()
        .filter(|change| change.depth == 0)
        .cloned()
        .collect();
    match changes.first() {
        Some(first) if outer.is_empty() => {
            let member = first.path.split(['.', '[']).next().unwrap_or_default();
            format!("inside {member}")
        }
        _ => describe::summary(&outer).join("; "),
    }
}

/// Returns `32 -> 24 bytes` or `32 bytes`, or nothing for what has no size.
fn sizes(sides: Option<&[Member; 2]>) -> String {
    match sides.map(|sides| sides.each_ref().map(Member::size)) {
        Some([old, new]) if old != new => {
            format!("{} -> {}", describe::offset(old), describe::size(new))
        }
        Some([size, _]) if size.0 > 0 => describe::size(size),
        _ => String::new(),
    }
}

fn totals(diff: &Diff) -> String {
    let [changed, added, removed] =
        [None, Some(Existence::Added), Some(Existence::Removed)].map(|wanted| {
            diff.entries
                .iter()
                .filter(|entry| Existence::of(entry) == wanted)
                .count()
        });
    let totals = format!("{changed} changed, {added} added, {removed} removed");
    match diff.unknown.len() {
        0 => totals,
        unknown => format!("{totals}, {unknown} not comparable"),
    }
}
