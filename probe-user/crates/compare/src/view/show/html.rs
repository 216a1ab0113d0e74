//! The page of `show` for a browser.

use kcompat_btf::layout::Body;
use kcompat_report::{html::Html, text::letter, words::count};

use super::{Row, Section, View, listing, section, title, variants};
use crate::{
    show::NameResult,
    type_diff::{self, describe},
    view::map::{self, Side},
};

/// With more items than this, each is closed at first.
const MOST_OPEN: usize = 8;

pub fn render(view: View<'_>, errors: &[String]) -> String {
    let items = &view.page.items;
    let mut page = Html::new(
        "kcompat show",
        &format!(
            "{} on {}",
            count(items.len(), "name"),
            count(view.kernels.len(), "kernel")
        ),
    );
    page.filter("Filter by name, member or kernel");
    page.problems(errors);
    for item in items {
        let open = if items.len() <= MOST_OPEN { "open" } else { "" };
        page.open_with("details", &[("class", "card item"), ("open", open)]);
        page.open("summary", "")
            .element("b", "", &title(item))
            .element("span", "faint", &count(item.layouts.len(), "layout"))
            .close();
        layouts(&mut page, view, item);
        for Section { title, rows } in section::sections(view, item) {
            page.element("h3", "", &title);
            page.table(
                &["Kernels", "Layout", "Size", "Notes"],
                rows.into_iter().map(Row::into_cells),
            );
        }
        page.close();
    }
    page.finish()
}

/// Each layout is marked where it differs from the one that it was first compared with.
fn layouts(page: &mut Html, view: View<'_>, item: &NameResult) {
    page.open("div", "maps");
    let mut has_maps = false;
    for (index, variant) in variants(item) {
        let member = &variant.definition.member;
        let mut bases = item
            .differences
            .iter()
            .filter(|one| one.layouts.1 == Some(index))
            .filter_map(|one| one.layouts.0);
        let base = bases.find(|&base| base < index);
        let against = base
            .map(|base| format!(", against {}", letter(base)))
            .unwrap_or_default();
        let size = if member.size().0 == 0 {
            String::new()
        } else {
            format!(": {}", describe::size(member.size()))
        };
        page.open("div", "")
            .element("h3", "", &format!("{}{size}{against}", letter(index)));
        let is_record = matches!(member.shape.body, Body::Record { .. });
        let changes =
            base.map(|base| type_diff::compare(&item.layouts[base].definition().member, member));
        map::draw(
            page,
            &member.shape,
            variant.definition.is_partial,
            &changes.unwrap_or_default(),
            Side::New,
        );
        has_maps |= is_record;
        page.open_with("details", &[("open", if is_record { "" } else { "open" })]);
        page.element(
            "summary",
            "faint",
            &format!("As declared on {}", count(variant.kernels.len(), "kernel")),
        )
        .element("p", "faint", &view.labels(variant));
        page.open("pre", "");
        for line in listing::lines(item, &variant.definition) {
            page.element("div", "", &line);
        }
        page.close().close().close();
    }
    page.close();
    if has_maps {
        page.element("p", "faint", map::LEGEND);
    }
}
