//! What `diff` found, as a page with the old and the new layouts side by side.

use kcompat_btf::layout::Member;
use kcompat_report::html::Html;

use super::{View, sizes, title};
use crate::{
    type_diff::Change,
    view::map::{self, Side},
};

/// With more stories than this, each is closed at first.
const MOST_OPEN: usize = 8;
/// How many members are drawn on one page. The weightiest types come first.
const MOST_DRAWN: usize = 25_000;
/// How many names that came or went the filter takes as one.
const NAMES_IN_A_LINE: usize = 8;

pub fn render(view: View<'_>, errors: &[String]) -> String {
    let mut page = Html::new(
        "kcompat diff",
        &format!("{}: {}", view.heading(), view.totals()),
    );
    page.filter("Filter by name or member");
    page.problems(errors);
    page.element("p", "faint", map::LEGEND);
    let (stories, mut room) = (view.stories(), MOST_DRAWN);
    let is_short = stories.len() <= MOST_OPEN;
    let open = if is_short { "open" } else { "" };
    for story in &stories {
        page.open_with("details", &[("class", "card item"), ("open", open)]);
        page.open("summary", "")
            .element("b", "", &story.title)
            .element("span", "faint", &sizes(story.sides));
        let effects = story.effects.len() + story.also.len();
        if effects > 0 {
            page.element("span", "faint", &format!("changed {effects} more"));
        }
        page.close().list(view.words(story.changes));
        maps(&mut page, view, story.sides, story.changes, &mut room);
        if !story.effects.is_empty() {
            page.table(
                &["Because of it", "Size", "Change"],
                story.effects.iter().map(|entry| view.effect(entry)),
            );
        }
        for entry in story.effects.iter().filter(|_| is_short) {
            page.element("h2", "", &title(entry));
            maps(
                &mut page,
                view,
                entry.sides.as_ref(),
                &entry.changes,
                &mut room,
            );
        }
        if let Some(words) = view.also(story) {
            page.element("p", "faint", &words);
        }
        page.close();
    }
    for roll in view.rolls() {
        page.open_with("details", &[("class", "card item"), ("open", open)])
            .open("summary", "")
            .element("b", "", &roll.title)
            .close();
        for names in roll.names.chunks(NAMES_IN_A_LINE) {
            page.element("div", "item", &names.join(", "));
        }
        page.close();
    }
    page.finish()
}

fn maps(
    page: &mut Html,
    view: View<'_>,
    sides: Option<&[Member; 2]>,
    changes: &[Change],
    room: &mut usize,
) {
    let Some(sides) = sides else { return };
    let members: usize = sides.iter().map(|side| side.shape.members().len()).sum();
    match room.checked_sub(members) {
        _ if members == 0 => {}
        Some(left) => {
            *room = left;
            page.open("div", "maps");
            for ((member, side), kernel) in
                sides.iter().zip([Side::Old, Side::New]).zip(view.kernels)
            {
                page.open("div", "").element("h3", "", kernel.label());
                map::draw(page, &member.shape, false, changes, side);
                page.close();
            }
            page.close();
        }
        None => _ = page.element("p", "faint", "Give diff this name to see its byte maps."),
    }
}
