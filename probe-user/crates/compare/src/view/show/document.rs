//! The result of `show` as a document: for each name, its changes along each axis and its layouts.

use anyhow::Result;
use kcompat_btf::layout::Body;
use kcompat_kernel::Kernel;
use kcompat_report::{
    View,
    document::{Block, Card, Document, Figure, Listing, Section},
    json::KernelEntry,
    words::{count, letter},
};

use super::{declaration, json, table::GroupTable};
use crate::{
    show::{Axis, KernelGroup, NameResult, Variant},
    type_diff::{self, describe},
    view::byte_map::{self, Side},
};

/// The result of `show`, and what is needed to present it.
pub struct ShowView<'a> {
    pub kernels: &'a [Kernel],
    pub groups: &'a [KernelGroup],
    pub items: &'a [NameResult],
    /// The inputs that could not be read.
    pub errors: &'a [String],
    /// Whether to list every change in place of a summary.
    pub all_changes: bool,
}

impl View for ShowView<'_> {
    fn document(&self) -> Document<'_> {
        let items = self.items;
        let names = count(items.len(), "name");
        Document {
            subtitle: Some(format!(
                "{names} on {}",
                count(self.kernels.len(), "kernel")
            )),
            filter_hint: "Filter by name, member or kernel",
            errors: self.errors,
            ..Document::new("kcompat show", items.iter().map(|item| self.section(item)))
        }
    }

    fn json(&self) -> Result<String> {
        let body = json::Body::new(self.kernels, self.items);
        kcompat_report::json::render::<KernelEntry<'_>>(self.kernels, body, self.errors)
    }
}

impl<'a> ShowView<'a> {
    fn section(&self, item: &'a NameResult) -> Block<'a> {
        let mut body = Vec::new();
        for (group_index, group) in self.groups.iter().enumerate() {
            let table = GroupTable {
                kernels: self.kernels,
                item,
                group,
                group_index,
                all_changes: self.all_changes,
            };
            let table = Block::Table(table.build());
            body.push(Block::section(self.group_title(group), vec![table]));
        }
        let mut listings = Vec::new();
        for (index, layout) in item.layouts.iter().enumerate() {
            let variants = layout.variants.iter();
            listings.extend(variants.map(|variant| self.listing(item, index, variant)));
        }
        let has_maps = listings.iter().any(|listing| listing.figure.is_some());
        body.push(Block::Listings(listings));
        body.extend(has_maps.then(|| Block::figure(byte_map::legend)));
        Block::Section(Section {
            title: match item.kind {
                Some(kind) => format!("{} {}", kind.word(), item.name),
                None => item.name.clone(),
            },
            remark: String::new(),
            card: Some(Card {
                is_open: self.items.len() <= Card::MAX_OPEN,
                preview: count(item.layouts.len(), "layout"),
            }),
            body,
        })
    }

    /// Returns the axis and what the kernels have in common, such as `Arch (debian, 6.12)`.
    fn group_title(&self, group: &KernelGroup) -> String {
        let axis = match group.axis {
            Axis::Version => "Version",
            Axis::Arch => "Arch",
            Axis::Flavour => "Flavour",
            Axis::Other if self.groups.len() == 1 => "Kernels",
            Axis::Other => "Other kernels",
        };
        if group.common.is_empty() {
            axis.to_owned()
        } else {
            format!("{axis} ({})", group.common.join(", "))
        }
    }

    /// Returns one declaration of the layout at `index`. Its byte map marks the changes from the
    /// first earlier layout that it was compared with.
    fn listing(&self, item: &'a NameResult, index: usize, variant: &'a Variant) -> Listing<'a> {
        let definition = &variant.definition;
        let member = &definition.member;
        let baseline = item
            .differences
            .iter()
            .find_map(|difference| match difference.layouts {
                (Some(from), Some(to)) if to == index && from < index => Some(from),
                _ => None,
            });
        let key = letter(index);
        let mut title = format!("Layout {key}");
        if member.size().0 > 0 {
            title += &format!(": {}", describe::size(member.size()));
        }
        let draw = move || {
            let old = baseline.map(|baseline| &item.layouts[baseline].definition().member);
            let changes = old.map_or_else(Vec::new, |old| type_diff::compare(old, member));
            byte_map::draw(&member.shape, definition.is_partial, &changes, Side::New)
        };
        if let Some(baseline) = baseline {
            title += &format!(", against {}", letter(baseline));
        }
        let is_record = matches!(member.shape.body, Body::Record { .. });
        let kernels = variant.kernels.iter();
        Listing {
            key,
            title,
            kernels: kernels
                .map(|&kernel| self.kernels[kernel].label())
                .collect(),
            lines: declaration::lines(item, definition),
            figure: is_record.then(|| Box::new(draw) as Figure<'a>),
        }
    }
}
